"""The textbook baselines, against loops over the paper's equations and against scikit-learn."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.spatial.distance import cdist
from sklearn.cluster import AffinityPropagation
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import adjusted_rand_score

from clusterlab.algorithms.affinity.textbook.equations import (
    update_availabilities,
    update_responsibilities,
)
from clusterlab.algorithms.affinity.textbook.estimators import (
    TextbookFAP,
    TextbookFSAP,
    TextbookLAP,
)
from clusterlab.algorithms.affinity.textbook.spark import merge_edges, split_edges
from clusterlab.datasets.generators import make_uniform_square

SEEDS = st.integers(0, 10**6)


def run_naive_iteration(s, a, r, damping):
    """Eqs. 2 to 4 and 6, on dicts by (i, k)."""
    for i, k in s:
        others = [a[row, j] + s[row, j] for row, j in s if row == i and j != k]
        r[i, k] = (1 - damping) * (s[i, k] - max(others, default=-np.inf)) + damping * r[i, k]
    for i, k in s:
        support = sum(max(0, r[j, k]) for j, column in s if column == k and j not in (i, k))
        updated = support if i == k else min(0, r[k, k] + support)
        a[i, k] = (1 - damping) * updated + damping * a[i, k]


@settings(max_examples=20, derandomize=True, deadline=None)
@given(seed=SEEDS, threshold=st.sampled_from([-0.5, -3.0, None]), integer=st.booleans())
def test_updates_match_naive_loops(seed, threshold, integer):
    X = make_uniform_square(10, seed, integer).points
    edges = TextbookLAP(threshold=threshold, preference=-2).build_graph(X)
    s = dict(zip(zip(edges.i, edges.k, strict=True), edges.s, strict=True))
    a, r = dict.fromkeys(s, 0.0), dict.fromkeys(s, 0.0)
    for _ in range(4):
        run_naive_iteration(s, a, r, 0.6)
        edges = update_availabilities(update_responsibilities(edges, 0.6), 0.6)
    np.testing.assert_allclose([edges.a, edges.r], [[*a.values()], [*r.values()]], atol=1e-12)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(seed=SEEDS, metric=st.sampled_from(["sqeuclidean", "euclidean"]))
def test_fap_matches_dense(seed, metric):
    X = make_uniform_square(150, seed).points
    fap, dense = (cls(preference=-4, metric=metric).fit(X) for cls in (TextbookFAP, TextbookLAP))
    assert fap.n_pairs_ < dense.n_pairs_ == 150 * 149
    assert (fap.n_iter_, fap.labels_.tolist()) == (dense.n_iter_, dense.labels_.tolist())


def test_dense_matches_sklearn_up_to_medoid_refinement():
    X = make_uniform_square(200, 0).points
    model = TextbookLAP(convergence_iter=15).fit(X)
    expected = AffinityPropagation(random_state=0).fit(X)
    assert model.preference_ == pytest.approx(-np.median(cdist(X, X) ** 2))
    exemplars = model.cluster_centers_indices_
    assert len(exemplars) == len(expected.cluster_centers_indices_)
    assert np.array_equal(model.labels_, cdist(X, X[exemplars]).argmin(axis=1))
    assert adjusted_rand_score(model.labels_, expected.labels_) > 0.8


def test_graph_sizes():
    X = make_uniform_square(700, 0).points
    n_close_pairs = np.count_nonzero(cdist(X, X, "sqeuclidean") <= 3) - 700
    for estimator, expected in (
        (TextbookLAP(threshold=-3, preference=-3), n_close_pairs),
        (TextbookLAP(mean_neighbors=12, preference=-3), 12 * 700),
        (TextbookLAP(threshold=-3, mean_neighbors=50, preference=-3), n_close_pairs),
        (TextbookFSAP(n_neighbors=12, preference=-3), 12 * 700),
    ):
        assert estimator.fit(X).n_pairs_ == expected


def test_isolated_point_is_exemplar():
    X = np.array([[0.0], [1.0], [2.5], [100.0]])
    model = TextbookLAP(threshold=-10, preference=-5).fit(X)
    assert model.cluster_centers_indices_[model.labels_].tolist() == [1, 1, 1, 3]


def test_tie_noise_resolves_equal_points():
    X = np.repeat([[0.0], [10.0]], 2, axis=0)
    assert TextbookLAP(preference=-5).fit(X).labels_.tolist() == [0, 1, 2, 3]
    model = TextbookLAP(preference=-5, tie_noise=1e-3, random_state=0).fit(X)
    assert model.labels_.tolist() == [0, 0, 1, 1]


def test_max_iter_warning():
    with pytest.warns(ConvergenceWarning, match="max_iter=3"):
        model = TextbookFSAP(max_iter=3).fit(make_uniform_square(30, 0).points)
    assert (model.n_iter_, model.converged_) == (3, False)


def test_undefined_distance_error():
    with pytest.raises(ValueError, match="cosine distance is not finite"):
        TextbookLAP(metric="cosine", preference=-1).fit([[0, 0], [1, 1]])


@pytest.mark.parametrize("n_partitions", [1, 3, 40])
def test_split_and_merge_restore_edges(n_partitions):
    edges = TextbookFSAP(preference=-3).build_graph(make_uniform_square(30, 0).points)
    parts = split_edges(edges, "k", n_partitions)
    assert all((part.k % n_partitions == index).all() for index, part in parts)
    np.testing.assert_array_equal(merge_edges(reversed(parts))[0], edges)
