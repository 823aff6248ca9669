from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.distance import cdist
from sklearn.decomposition import PCA

from clusterlab.datasets.generators import make_tight_clusters, make_uniform_square
from clusterlab.harness.probes.optimum import OptimalExemplars
from clusterlab.harness.probes.partitions import Algorithm1Partitions, DLAPPartitions
from clusterlab.harness.probes.spectrum import RulePCAEM, count_dimensions
from clusterlab.harness.scoring import score_agreement


@pytest.mark.parametrize("seed", range(4))
def test_optimal_exemplars_match_enumeration(seed):
    X = make_uniform_square(10, seed).points
    distances = cdist(X, X, "sqeuclidean")
    expected = min(
        distances[:, subset].min(axis=1).sum() + 2 * size
        for size in range(1, 11)
        for subset in combinations(range(10), size)
    )
    model = OptimalExemplars(preference=-2).fit(X)
    exemplars = model.cluster_centers_indices_
    cost = distances[np.arange(10), exemplars[model.labels_]].sum() + 2 * len(exemplars)
    assert cost == pytest.approx(expected)


def test_count_dimensions_rules():
    eigenvalues = np.array([100, 96, 92, 9, 4, 1, 1, 1.0])
    assert count_dimensions(eigenvalues, np.r_[1e4, eigenvalues[1:]]) == {
        "variance": 4,
        "uncentered_variance": 1,
        "singular_value_sum": 7,
        "largest_singular_value": 3,
        "largest_eigenvalue": 2,
        "eigenvalue_floor": 4,
    }


def test_rule_pca_em_matches_sklearn_dimensions():
    X, labels = make_tight_clusters(200, 0, n_features=20, n_components=4)
    model = RulePCAEM(4, random_state=0).fit(X)
    assert model.n_dimensions_ == PCA(0.95).fit(X).n_components_
    assert score_agreement(labels, model.labels_)["ari"] == 1


@pytest.mark.parametrize("probe_class", [Algorithm1Partitions, DLAPPartitions])
def test_partitions_share_edges(probe_class):
    X = make_uniform_square(400, 0).points
    edge_counts = probe_class(threshold=-10, preference=-10).fit(X).diagnostics_["edges"]
    assert list(edge_counts) == [1, 2, 4, 8, 16]
    for n_partitions, n_edges in edge_counts.items():
        assert 1 <= n_edges * n_partitions / edge_counts[1] < 1.5
