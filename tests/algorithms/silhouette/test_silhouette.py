"""The silhouette, compared with its definition and with scikit-learn."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn import metrics
from sklearn.datasets import load_iris
from sklearn.neighbors import kneighbors_graph, radius_neighbors_graph

from clusterlab.algorithms import silhouette_samples, silhouette_score
from clusterlab.algorithms.common import threads
from clusterlab.algorithms.common.threads import ThreadPool
from clusterlab.algorithms.silhouette import euclidean, silhouette_of_rows
from clusterlab.algorithms.silhouette.euclidean import LowerBounds, build_sketch, find_sketch_basis
from clusterlab.algorithms.silhouette.grouping import sort_into_clusters
from clusterlab.datasets.generators import make_latent_mixture

IRIS, SPECIES = load_iris(return_X_y=True)


def make_random_basis(n_features):
    shape = n_features, (n_features + 1) // 2
    return np.linalg.qr(np.random.default_rng(0).normal(size=shape)).Q.T


def make_sketch_bounds(clusters, basis, pool):
    return LowerBounds(clusters, build_sketch(clusters, basis, pool), pool)


# Replacements for `_select_bounds_by_cost` that each force one strategy.
STRATEGIES = {
    "all_pairs": lambda clusters, pool: None,
    "statistics": lambda clusters, pool: LowerBounds(clusters, None, pool),
    "full_sketch": lambda clusters, pool: make_sketch_bounds(clusters, None, pool),
    "subspace_sketch": lambda clusters, pool: make_sketch_bounds(
        clusters, make_random_basis(clusters.points.shape[1]), pool
    ),
}


def compute_reference_silhouettes(X, labels, metric="euclidean"):
    """Use distances from coordinate differences, which are free of cancellation."""
    return metrics.silhouette_samples(cdist(X, X, metric), labels, metric="precomputed")


@st.composite
def draw_clustering(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    n_samples = draw(st.sampled_from([5, 60, 300, 700]))
    n_features = draw(st.sampled_from([1, 2, 7, 40]))
    n_clusters = draw(st.integers(2, min(n_samples - 1, 40)))
    labels = rng.choice(n_clusters, n_samples, p=rng.dirichlet(np.full(n_clusters, 0.5)))
    labels[:2] = 0, 1
    centers = rng.normal(size=(n_clusters, n_features)) * draw(st.sampled_from([0, 1, 5, 1e6]))
    noise = rng.normal(size=(n_samples, n_features)) * rng.uniform(0, 2, n_clusters)[labels, None]
    X = centers[labels] + noise
    if draw(st.booleans()):
        X = X.round()
    return X * 2.0 ** draw(st.sampled_from([-200, 0, 200])), labels


@pytest.mark.parametrize("strategy", STRATEGIES)
@given(draw_clustering())
def test_silhouette_samples_euclidean_strategies(strategy, clustering):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(euclidean, "_select_bounds_by_cost", STRATEGIES[strategy])
        patch.setattr(euclidean, "_BOUNDS_PER_BLOCK", 2000)
        actual = silhouette_samples(*clustering)
    assert_allclose(actual, compute_reference_silhouettes(*clustering), rtol=0, atol=1e-8)


@pytest.mark.parametrize("strategy", ["statistics", "full_sketch", "subspace_sketch"])
@given(draw_clustering())
def test_lower_bounds_below_means(strategy, clustering):
    X, labels = clustering
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    with ThreadPool() as pool:
        clusters = sort_into_clusters(X, labels, sizes, pool)
        squared_bounds, _ = STRATEGIES[strategy](clusters, pool).evaluate_rows(np.arange(len(X)))
    distances = cdist(clusters.points, clusters.points)
    means = np.add.reduceat(distances, clusters.indptr[:-1], axis=1) / sizes
    is_other_cluster = clusters.labels[:, None] != np.arange(len(sizes))
    assert (squared_bounds[is_other_cluster] <= means[is_other_cluster] ** 2).all()


def test_sketch_random_labels():
    X = make_latent_mixture(2000, 0, n_features=300, n_components=100, rank=20).points
    labels = np.arange(2000) % 40
    with ThreadPool() as pool:
        clusters = sort_into_clusters(X, labels, np.bincount(labels), pool)
        basis = find_sketch_basis(clusters.points)
        squared_bounds, _ = make_sketch_bounds(clusters, basis, pool).evaluate_rows(np.arange(2000))
    means = metrics.euclidean_distances(clusters.points).reshape(2000, 40, 50).mean(axis=2)
    means[np.arange(2000), clusters.labels] = np.inf
    n_unpruned = (squared_bounds <= means.min(axis=1, keepdims=True) ** 2).sum(axis=1)
    assert len(basis) == 20
    assert n_unpruned.mean() < 3


@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "chebyshev"])
@given(draw_clustering())
def test_silhouette_samples_other_metrics(metric, clustering):
    actual = silhouette_samples(*clustering, metric=metric)
    assert_allclose(actual, compute_reference_silhouettes(*clustering, metric), rtol=0, atol=1e-8)


@pytest.mark.parametrize("variant", ["default", "duplicate_rows", "outlier_first_row", "uint8"])
def test_silhouette_samples_wide_input(variant):
    X, labels = np.random.default_rng(0).normal(1e6, 1, (40, 4000)), np.arange(40) % 3
    if variant == "duplicate_rows":
        X[20:] = X[:20]
    elif variant == "outlier_first_row":
        X[0] *= 1e3
    elif variant == "uint8":
        X = (X * 50 % 256).astype(np.uint8)
    expected = compute_reference_silhouettes(X, labels)
    assert_allclose(silhouette_samples(X, labels), expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    "variant", ["small_integers", "large_integers", "fractions_with_integer_norms"]
)
def test_silhouette_samples_float32_products(variant):
    rng = np.random.default_rng(0)
    X = rng.integers(5000 if variant == "large_integers" else 256, size=(90, 200)).astype(float)
    X[:60:2] = X[1:60:2]
    if variant == "fractions_with_integer_norms":
        X = np.zeros_like(X)  # Each column's median is 0, so centering changes nothing.
        for row in X:
            row[rng.choice(200, 16, replace=False)] = rng.integers(200, size=16) * 2 + 0.25
    labels = np.arange(90) % 3
    expected = compute_reference_silhouettes(X, labels)
    assert_allclose(silhouette_samples(X, labels), expected, rtol=0, atol=1e-13)


@pytest.mark.parametrize("shape", [(40, 9000), (700, 600)])
def test_silhouette_samples_independent_of_thread_count(monkeypatch, shape):
    X, labels = np.random.default_rng(0).normal(size=shape), np.arange(shape[0]) % 3
    results = []
    for n_threads in 1, 3:
        monkeypatch.setattr(threads, "get_requested_threads", lambda count=n_threads: count)
        results.append(silhouette_samples(X, labels))
    assert_array_equal(*results)


@pytest.mark.parametrize("sparse_class", [sparse.csr_array, sparse.csr_matrix, sparse.coo_array])
def test_silhouette_samples_sparse_distances(sparse_class):
    """Iris has duplicate rows, whose zero distance is not stored."""
    distances = cdist(IRIS, IRIS).astype(np.float32)
    expected = metrics.silhouette_samples(distances.astype(float), SPECIES, metric="precomputed")
    actual = silhouette_samples(sparse_class(distances), SPECIES, metric="precomputed")
    assert_allclose(actual, expected, rtol=0, atol=1e-14)


@pytest.mark.parametrize(
    ("graph", "message"),
    [
        (kneighbors_graph(IRIS, 10, mode="distance"), r"1,500 values for 22,350 pairs .* \(0, 1\)"),
        (kneighbors_graph(IRIS, 148, mode="distance"), r"lacks \(0, 118\)"),
        (radius_neighbors_graph(IRIS, 0.5, mode="distance"), r"lacks \(0, 1\)"),
    ],
)
def test_silhouette_score_neighbor_graph_error(graph, message):
    with pytest.raises(ValueError, match=message):
        silhouette_score(graph, SPECIES, metric="precomputed")


def test_silhouette_samples_large_clusters():
    """Clusters that are split among threads give correct and reproducible results."""
    X = np.random.default_rng(0).normal(size=(6500, 2))
    labels = np.digitize(X[:, 0], [0, 2.5])
    actual = silhouette_samples(X, labels)
    assert_allclose(actual, metrics.silhouette_samples(X, labels), atol=1e-9)
    assert_array_equal(actual, silhouette_samples(X, labels))


@pytest.mark.parametrize(
    ("X", "kwargs"),
    [
        (IRIS, {"metric": "cosine"}),
        (IRIS * (np.arange(150) > 2)[:, None], {"metric": "cosine"}),
        (IRIS, {"metric": "manhattan", "n_jobs": 1}),
        (IRIS, {"metric": "minkowski", "p": 3}),
        (IRIS, {"metric": "seuclidean"}),
        (IRIS, {"metric": lambda a, b: abs(a[0] - b[0])}),
        (IRIS, {"sample_size": 40, "random_state": 3}),
        (cdist(IRIS, IRIS) * np.arange(150), {"metric": "precomputed"}),
        (cdist(IRIS, IRIS), {"metric": "precomputed", "sample_size": 40, "random_state": 3}),
        (sparse.csr_array(IRIS), {}),
        (sparse.random_array((150, 400), density=0.02, rng=0), {}),
        (pd.DataFrame(IRIS), {}),
        (np.asfortranarray(IRIS), {}),
        (IRIS.astype(np.float32), {}),
        ((IRIS * 10).astype(np.uint8), {}),
        (IRIS.tolist(), {}),
    ],
)
def test_silhouette_score_matches_sklearn(X, kwargs):
    labels = np.array(["setosa", "versicolor", "virginica"])[SPECIES]
    expected = metrics.silhouette_score(X, labels, **kwargs)
    assert silhouette_score(X, list(labels), **kwargs) == pytest.approx(expected, abs=1e-7)


def test_silhouette_samples_constant_features():
    X = np.c_[np.full(150, 7.0), IRIS, np.arange(150) == 3, np.zeros(150)]
    expected = compute_reference_silhouettes(X, SPECIES)
    assert_allclose(silhouette_samples(X, SPECIES), expected, rtol=0, atol=1e-12)
    assert_array_equal(silhouette_samples(X[:, :1], SPECIES), 0)


def test_silhouette_samples_nonconsecutive_labels_and_singleton():
    X, labels = [[0], [1], [10]], [1, 1, 3]
    assert_allclose(silhouette_samples(X, labels), [0.9, 8 / 9, 0])
    matlab_silhouettes = silhouette_samples(X, labels, metric="sqeuclidean", singleton_score=1)
    assert_allclose(matlab_silhouettes, [99 / 100, 80 / 81, 1])


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_silhouette_samples_far_from_origin(metric):
    outlier = [[-1e15, 0]]
    X, labels = np.vstack([IRIS[:, :2] + [5e8, 4e9], outlier]), [*SPECIES, 3]
    actual = silhouette_samples(X, labels, metric=metric)
    assert_allclose(actual, compute_reference_silhouettes(X, labels, metric), atol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
def test_silhouette_samples_duplicate_rows(metric):
    X = np.vstack([np.full((9, 3), 0.1), np.full((20, 3), 7.0)])
    actual = silhouette_samples(X, [0] * 3 + [1] * 6 + [2] * 20, metric=metric)
    assert_array_equal(actual, [0] * 9 + [1] * 20)


def test_silhouette_samples_memory_many_clusters():
    n_samples, n_clusters, rng = 35_000, 15_000, np.random.default_rng(0)
    X, labels = rng.random((n_samples, 2)), np.arange(n_samples) % n_clusters
    silhouette_samples(X[:9], labels[:9] % 2)  # Compile outside the measurement.
    tracemalloc.start()
    actual = silhouette_samples(X, labels)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < n_samples * n_clusters / 2

    sizes = np.bincount(labels)
    for row in rng.choice(n_samples, 50):
        sums = np.bincount(labels, np.linalg.norm(X - X[row], axis=1))
        a = sums[labels[row]] / (sizes[labels[row]] - 1)
        b = np.delete(sums / sizes, labels[row]).min()
        assert actual[row] == pytest.approx((b - a) / max(a, b), abs=1e-9)


@pytest.mark.parametrize(
    ("X", "labels", "kwargs", "message"),
    [
        (IRIS, [0] * 150, {}, "undefined for one cluster"),
        (IRIS, range(150), {}, "one cluster per point"),
        (IRIS, [0, 1], {}, "150 rows"),
        (IRIS, [0, 1, np.nan] * 50, {}, "NaN"),
        (IRIS * np.nan, SPECIES, {}, "NaN"),
        (IRIS, ["a", "b", None] * 50, {}, "missing value"),
        (IRIS, pd.Series(["a", "b", None] * 50, dtype="string"), {}, "missing value"),
        pytest.param(
            [[-1e308], [-1e308], [1e308]],
            [0, 0, 1],
            {},
            "overflow",
            marks=pytest.mark.filterwarnings("ignore::RuntimeWarning"),
        ),
        (IRIS, SPECIES, {"metric": "unknown_metric"}, "unknown_metric"),
        (IRIS, SPECIES, {"sample_size": -5}, "sample_size"),
        (IRIS, SPECIES, {"metric": "precomputed"}, "square"),
        (np.ones((150, 150)), SPECIES, {"metric": "precomputed"}, "diagonal"),
        (-cdist(IRIS, IRIS), SPECIES, {"metric": "precomputed"}, "Negative"),
    ],
)
def test_silhouette_score_invalid_input(X, labels, kwargs, message):
    with pytest.raises(ValueError, match=message):
        silhouette_score(X, labels, **kwargs)


@pytest.mark.parametrize("scale", [1e-300, 1e-160, 1e160, 1e300])
@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("n_column_copies", [1, 512])
def test_silhouette_samples_scale_invariance(n_column_copies, metric, scale):
    X, labels = np.tile(IRIS[:100], n_column_copies), SPECIES[:100]
    actual = silhouette_samples(X * scale, labels, metric=metric)
    assert_allclose(actual, silhouette_samples(X, labels, metric=metric), atol=1e-9)


@pytest.mark.parametrize("metric", ["euclidean", "sqeuclidean"])
@pytest.mark.parametrize("n_clusters", [2, 900])
def test_silhouette_of_rows_matches_samples(metric, n_clusters):
    rng = np.random.default_rng(0)
    X, labels = rng.normal(size=(2500, 3)), rng.integers(n_clusters, size=2500)
    rows, kwargs = rng.choice(2500, 300), {"metric": metric, "singleton_score": 1}
    expected = silhouette_samples(X, labels, **kwargs)[rows]
    assert_allclose(silhouette_of_rows(X, labels, rows, **kwargs), expected)


@pytest.mark.parametrize("separation", [0, 3])
def test_silhouette_of_rows_lower_bounds(monkeypatch, separation):
    rng = np.random.default_rng(0)
    labels = rng.integers(6, size=900)
    X, rows = rng.normal(size=(900, 2)) + separation * labels[:, None], rng.choice(900, 700)
    monkeypatch.setattr(euclidean, "_estimate_bounds_costs", lambda *_: (0, 0))
    monkeypatch.setattr(euclidean, "_BOUNDS_PER_BLOCK", 1000)
    expected = compute_reference_silhouettes(X, labels)[rows]
    assert_allclose(silhouette_of_rows(X, labels, rows), expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("rows", [[], [0.5], [150], [-1], [[0]]])
def test_silhouette_of_rows_invalid_rows(rows):
    with pytest.raises(ValueError, match="integers from 0 to 149"):
        silhouette_of_rows(IRIS, SPECIES, rows)


@pytest.mark.parametrize(
    ("X", "metric", "message"),
    [(IRIS, "cosine", "got 'cosine'"), (sparse.csr_array(IRIS), "euclidean", "X must be dense")],
)
def test_silhouette_of_rows_unsupported_input(X, metric, message):
    with pytest.raises(ValueError, match=message):
        silhouette_of_rows(X, SPECIES, [0], metric=metric)
