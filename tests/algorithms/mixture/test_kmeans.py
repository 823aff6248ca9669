"""The k-means initialization gives scikit-learn's labels for the same seed."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from clusterlab.algorithms.common import threads
from clusterlab.algorithms.common.threads import open_thread_pool
from clusterlab.algorithms.mixture import sketch
from clusterlab.algorithms.mixture.centered_data import CenteredData
from clusterlab.algorithms.mixture.initialization import compute_initial_labels
from clusterlab.algorithms.mixture.kmeans import compute_cluster_means


def assert_labels_match_sklearn(X, n_clusters, seed=0, weights=None):
    data, random_state = CenteredData(X, weights), np.random.RandomState(seed)
    with open_thread_pool() as pool:
        actual = compute_initial_labels("kmeans", data, n_clusters, random_state, pool)
    expected = KMeans(n_clusters, random_state=seed).fit(X, sample_weight=weights).labels_
    assert_array_equal(actual, expected)


@given(
    n_samples=st.integers(30, 400),
    n_features=st.integers(1, 40),
    n_clusters=st.integers(1, 9),
    seed=st.integers(0, 1000),
)
def test_kmeans_random_shapes(n_samples, n_features, n_clusters, seed):
    X = make_blobs(n_samples, n_features, centers=5, cluster_std=6, random_state=seed)[0]
    weights = np.random.default_rng(seed).uniform(0.9, 1.1, n_samples) if seed % 2 else None
    assert_labels_match_sklearn(X, n_clusters, seed, weights)


def test_kmeans_projected_sketch(monkeypatch):
    monkeypatch.setattr(sketch, "_MIN_PROJECTION_VALUES", 0)
    rng = np.random.default_rng(0)
    X = make_blobs(900, 12, centers=20, cluster_std=4, random_state=0)[0]
    X = X @ rng.normal(size=(12, 400)) + rng.normal(0, 4, (900, 400))
    assert sketch._find_projection_basis(CenteredData(X)).shape[1] < 134
    assert_labels_match_sklearn(X, 20)


def test_kmeans_many_threads(monkeypatch):
    monkeypatch.setattr(threads, "get_requested_threads", lambda: 5)
    monkeypatch.setattr(threads, "_MIN_FLOPS_PER_TASK", 100)
    X, labels = make_blobs(400, 6, centers=9, cluster_std=6, random_state=0)
    assert_labels_match_sklearn(X, 9)
    data, labels = CenteredData(X), labels.astype(np.int32)
    with open_thread_pool() as pool:
        actual = compute_cluster_means(data, labels, 9, pool)
    assert_array_equal(actual, compute_cluster_means(data, labels, 9))


def test_kmeans_distances_below_float32_precision():
    X = make_blobs(300, 3, centers=6, random_state=0)[0]
    X[::2] += 1e5
    assert_labels_match_sklearn(X, 8)
