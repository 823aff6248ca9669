"""Neighbor lists, quantiles and nearest exemplars, compared with the full similarity matrix."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from clusterlab.algorithms.affinity import quantile as quantile_module
from clusterlab.algorithms.affinity.precomputed import DenseSimilarities
from clusterlab.algorithms.affinity.similarities import PointSimilarities
from clusterlab.algorithms.common.threads import ThreadPool
from clusterlab.algorithms.neighbors.distances import METRICS, Metric
from clusterlab.algorithms.neighbors.graph import build_neighbor_graph
from clusterlab.algorithms.neighbors.kdtree import KDTree

SEEDS = st.integers(0, 2**32 - 1)
DISTRIBUTIONS = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "tied": lambda rng, shape: rng.integers(1, 4, shape).astype(float),
    "heavy_tailed": lambda rng, shape: rng.lognormal(0, 4, shape),
    "distant_clusters": lambda rng, shape: (
        rng.normal(size=shape) + 1e7 * rng.integers(2, size=(shape[0], 1))
    ),
    "small_magnitude": lambda rng, shape: 1e-60 * rng.normal(size=shape),
    "sparse": lambda rng, shape: np.c_[
        np.ones(shape[0]), rng.random(shape) * (rng.random(shape) < 0.2)
    ],
}


@st.composite
def draw_similarities(draw):
    """Draw `PointSimilarities` and their full matrix, which is checked against SciPy."""
    rng = np.random.default_rng(draw(SEEDS))
    distribution = draw(st.sampled_from(list(DISTRIBUTIONS)))
    n_samples = draw(st.sampled_from([2, 33, 250, 420]))
    n_features = draw(st.sampled_from([1, 2, 3, 5, 20, 80]))
    metric = Metric(draw(st.sampled_from(METRICS)))
    X = DISTRIBUTIONS[distribution](rng, (n_samples, n_features))
    weights = rng.integers(1, 4, n_samples).astype(float) if draw(st.booleans()) else None
    points = metric.prepare_points(sparse.csr_array(X) if distribution == "sparse" else X)
    similarities = PointSimilarities(points, metric, weights, ThreadPool(1))

    X_ordered = X[similarities.ids]
    expected = -cdist(X_ordered, X_ordered, metric.name.replace("manhattan", "cityblock"))
    matrix = similarities.list_all_pairs(np.arange(n_samples))[2].reshape(n_samples, n_samples)
    np.fill_diagonal(matrix, 0)
    assert_allclose(matrix, expected, rtol=1e-12, atol=1e-14 if metric.name == "cosine" else 0)
    return similarities, matrix


@settings(max_examples=120)
@given(draw_similarities(), SEEDS)
def test_find_neighbors_matches_full_sort(case, seed):
    (similarities, matrix), rng = case, np.random.default_rng(seed)
    threshold = rng.choice(matrix.ravel()) if seed % 2 else -np.inf
    rows = np.sort(rng.choice(similarities.n_rows, 20))
    n_neighbors = rng.integers(1, 2 * similarities.n_rows, 20) // rng.integers(1, 30) + 1
    graph = similarities.find_neighbors(rows, n_neighbors, threshold)
    np.fill_diagonal(matrix, -np.inf)
    for index, row in enumerate(rows):
        values = matrix[row]
        expected = np.sort(values[(values >= threshold) & (values > -np.inf)])[::-1]
        pairs, length = slice(graph.start[index], graph.stop[index]), graph.lengths[index]
        assert length >= min(n_neighbors[index], len(expected))
        assert_array_equal(graph.similarities[pairs], expected[:length])
        assert_array_equal(values[graph.neighbors[pairs]], expected[:length])
        assert (expected[length:] <= graph.max_unlisted_similarity[index]).all()


@settings(max_examples=120)
@given(draw_similarities(), st.sampled_from([0, 0.013, 0.5, 0.9, 0.999, 1]))
def test_compute_quantile_weights_as_repeated_rows(case, quantile):
    similarities, matrix = case
    if similarities.weights is not None:
        rows = np.repeat(np.arange(similarities.n_rows), similarities.weights.astype(int))
        matrix = matrix[np.ix_(rows, rows)]
    expected = np.quantile(matrix, quantile)
    assert similarities.compute_quantile(quantile, 0) == pytest.approx(expected, rel=1e-9, abs=0)


@given(SEEDS, st.sampled_from([3, 100, 300]), st.floats(0, 1))
def test_compute_quantile_excludes_forbidden_pairs(seed, n_samples, quantile):
    rng, shape = np.random.default_rng(seed), (n_samples, n_samples)
    matrix = np.where(rng.random(shape) < 0.4, -np.inf, rng.normal(size=shape).round(seed % 5))
    matrix[0, 1] = 0
    actual = DenseSimilarities(matrix, None, ThreadPool(1)).compute_quantile(quantile, seed)
    assert actual == pytest.approx(np.quantile(matrix[matrix > -np.inf], quantile), abs=1e-9)


def test_compute_quantile_sampled_above_limit(monkeypatch):
    X = np.random.default_rng(0).random((2000, 2))
    similarities = PointSimilarities(X, Metric("sqeuclidean"), None, ThreadPool(1))
    exact = similarities.compute_quantile(0.5, 0)
    monkeypatch.setattr(quantile_module, "MAX_EXACT_ROWS", 1000)
    estimate = similarities.compute_quantile(0.5, 0)
    assert estimate != exact
    assert estimate == similarities.compute_quantile(0.5, 0)
    assert estimate == pytest.approx(exact, 0.01)


@settings(max_examples=60)
@given(draw_similarities(), SEEDS, st.sampled_from([0, 2, 20]))
def test_find_nearest_exemplars_matches_argmax(case, seed, n_listed):
    similarities, matrix = case
    n_samples = similarities.n_rows
    exemplars = np.random.default_rng(seed).permutation(n_samples)[: n_samples // 2 + 1]
    graphs = []
    for rows in np.array_split(np.arange(n_samples), 2) if n_listed else ():
        graph = similarities.find_neighbors(rows, np.full(len(rows), n_listed), -np.inf)
        graphs.append(similarities.apply_weights(graph, rows))
    nearest, max_similarities = similarities.find_nearest_exemplars(exemplars, graphs)
    assert_array_equal(max_similarities, matrix[:, exemplars].max(axis=1))
    assert_array_equal(nearest, similarities.find_nearest_exemplars(exemplars)[0])
    # Distinct squared distances can have the same rounded square root.
    if similarities.metric.name != "euclidean":
        assert_array_equal(nearest, matrix[:, exemplars].argmax(axis=1))


@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), max_size=300), st.integers(1, 40))
def test_build_neighbor_graph_stable_sort(values, n_copies):
    similarities = np.tile(np.array(values, float), n_copies)
    n_pairs = len(similarities)
    graph = build_neighbor_graph(
        lengths=np.array([n_pairs]),
        max_unlisted_similarity=np.array([-np.inf]),
        neighbors=np.arange(n_pairs, dtype=np.int32),
        similarities=similarities.copy(),
        n_neighbors=np.array([n_pairs + 1]),
        min_similarity=-np.inf,
    )
    assert_array_equal(graph.neighbors, np.argsort(-similarities, kind="stable"))


@pytest.mark.parametrize("n_workers", [1, 2, 5])
def test_kdtree_parallel_build(n_workers):
    points = np.random.default_rng(0).integers(300, size=(20_001, 2)).astype(float)
    with ThreadPool() as pool:
        pool.n_workers = n_workers
        tree = KDTree(points, False, pool)
    expected = KDTree(points, False)
    assert_array_equal(tree.order, expected.order)
    query = points[:500], np.arange(500), np.full(500, 3), -np.inf
    np.testing.assert_equal(
        tuple(tree.find_neighbors(*query)), tuple(expected.find_neighbors(*query))
    )
