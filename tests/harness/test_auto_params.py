import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.datasets import make_blobs

from clusterlab.harness.auto_params import (
    Task,
    choose_preference,
    choose_sample_size,
    resolve_params,
    resolve_standardize,
)

POINTS, _ = make_blobs(90, 3, centers=3, center_box=(-30, 30), random_state=1)


def test_choose_preference_skewed_data():
    points = np.random.default_rng(0).normal(size=(40_000, 2)) ** 3
    tree = KDTree(points)
    assert 4e6 < tree.count_neighbors(tree, np.sqrt(-choose_preference(points))) < 4e7


@pytest.mark.parametrize(
    ("method", "user_params", "expected"),
    [
        ("em", {}, {"n_clusters": "auto", "covariance_type": "auto", "init_params": "auto"}),
        (
            "em",
            {"n_components": 2, "init_params": "kmeans"},
            {"covariance_type": "auto", "n_init": 5},
        ),
        ("em", {"n_clusters": 1, "means_init": [[0, 0, 0]]}, {"n_init": 5}),
        ("kmeans", {}, {"n_clusters": 3, "n_init": 5}),
        ("kmedoids", {}, {"n_clusters": 3}),
        ("kmedoids", {"preference": -9}, {}),
        ("ap", {}, {}),
        ("ap", {"n_clusters": 4}, {}),
        ("sklearn.cluster.Birch", {}, {"n_clusters": 3}),
    ],
)
def test_resolve_params_defaults(method, user_params, expected):
    resolved = resolve_params(method, user_params, Task(POINTS))
    assert resolved.params == user_params | expected and resolved.searched_n_clusters is None


def test_resolve_params_defers_preference_search():
    resolved = resolve_params("fsap", {"n_clusters": 3}, Task(POINTS))
    assert resolved.params == {"n_neighbors": 60} and resolved.searched_n_clusters == 3


@pytest.mark.parametrize(
    ("n_clusters", "expected"), [(None, 5000), (2, 2000), (200, 4000), (10**5, None)]
)
def test_choose_sample_size(n_clusters, expected):
    task = Task(np.empty((10**6, 0)))
    assert choose_sample_size("ap", {"n_clusters": n_clusters}, task) == expected
    assert choose_sample_size("kmedoids", {"n_clusters": n_clusters}, task) is None


@pytest.mark.parametrize(
    ("method", "names", "expected"),
    [
        ("ap", ["damping"], None),
        ("ap", ["preference"], False),
        ("sklearn.cluster.Birch", ["n_clusters"], None),
        ("sklearn.cluster.DBSCAN", ["eps"], False),
    ],
)
def test_resolve_standardize(method, names, expected):
    assert resolve_standardize(None, [(method, names)]) is expected
    assert resolve_standardize(True, [(method, names)]) is True


@pytest.mark.parametrize(
    ("n_distant_rows", "sample_size", "expected", "is_sample_sufficient"),
    [(120, 40, True, True), (12, 1, True, False), (0, 40, False, False)],
)
def test_has_distinct_groups(
    monkeypatch, n_distant_rows, sample_size, expected, is_sample_sufficient
):
    monkeypatch.setattr("clusterlab.harness.auto_params._N_GROUP_SAMPLE_ROWS", sample_size)
    points = np.random.default_rng(0).normal(size=(240, 2))
    points[:n_distant_rows] += 8
    task = Task(points)
    assert task.has_distinct_groups() == expected
    assert ("selected_n_clusters" not in vars(task)) == is_sample_sufficient
