"""The methods of `init_params`. Those that scikit-learn has use the same random draws."""

import numpy as np
from sklearn.exceptions import ConvergenceWarning
lazy from scipy.cluster.hierarchy import ward
lazy from scipy.spatial.distance import pdist

from ..common.arrays import FloatArray, IntArray, sort_by_label
from ..common.estimators import warn_caller
from ..common.resources import check_memory
from ..common.threads import ThreadPool
from .centered_data import CenteredData
from .em import BatchConsumer, EMSolver, Initialization
from .kmeans import (
    assign_nearest_centers,
    compute_cluster_means,
    run_kmeans,
    select_kmeans_plusplus_rows,
)
from .regularization import drop_redundant_features

# The methods that assign every sample to one component.
PARTITION_METHODS = {"kmeans", "random_labels", "random_centres"}
INIT_METHODS = PARTITION_METHODS | {"k-means++", "random", "random_from_data"}


class WardTree:
    """Ward's hierarchy of `points`, which gives a partition for every number of clusters.

    A cluster is a range of leaves in the dendrogram, and a merge removes one boundary between
    ranges. Merges with fewer than `min_size` points on one side are undone last.
    """

    def __init__(self, points: FloatArray, min_size: int) -> None:
        n_points = len(points)
        check_memory(8 * n_points**2, f"Ward's linkage of {n_points:,} rows", "Set init_params.")
        linkage = ward(pdist(points))
        children = linkage[:, :2].astype(np.intp)
        sizes = np.r_[np.ones(n_points), linkage[:, 3]].astype(np.intp)
        starts = np.zeros(len(sizes), np.intp)
        for node, (left, right) in reversed(list(enumerate(children.tolist(), start=n_points))):
            starts[left], starts[right] = starts[node], starts[node] + sizes[left]
        is_large = sizes[children].min(axis=1) >= min_size
        order = np.argsort(is_large, kind="stable")[::-1]
        self._leaf_indices, self._boundaries = starts[:n_points], starts[children[order, 1]]
        self._heights = linkage[is_large & (linkage[:, 2] > 0), 2][::-1]

    def find_largest_gap(self) -> int:
        """Return the number of clusters at the largest ratio of consecutive merge heights."""
        ratios = self._heights[:-1] / self._heights[1:]
        return int(ratios.argmax()) + 2 if len(ratios) else 1

    def cut(self, n_clusters: int) -> IntArray:
        """Return each point's label in the partition into `n_clusters`."""
        boundaries = np.sort(self._boundaries[: n_clusters - 1])
        return np.searchsorted(boundaries, self._leaf_indices, side="right").astype(np.int32)


def _select_random_rows(
    data: CenteredData, n_rows: int, random_state: np.random.RandomState
) -> IntArray:
    rows = data.active_rows
    return rows[random_state.choice(len(rows), size=n_rows, replace=False)]


def compute_initial_labels(
    method: str,
    data: CenteredData,
    n_components: int,
    random_state: np.random.RandomState,
    pool: ThreadPool,
) -> IntArray:
    """Return the labels of `method`, which is one of `PARTITION_METHODS`."""
    if method == "random_labels":
        # Round-robin assignment in random order leaves no component empty.
        labels: IntArray = np.zeros(data.n_samples, np.int32)
        rows = data.active_rows
        labels[rows] = random_state.permutation(len(rows)) % n_components
        return labels
    data = drop_redundant_features(data)
    if method == "random_centres":
        centers = data.take_rows(_select_random_rows(data, n_components, random_state))
        return assign_nearest_centers(data, centers, pool)
    labels = run_kmeans(data, n_components, random_state, pool)
    if (n_distinct := np.count_nonzero(np.bincount(labels))) < n_components:
        warn_caller(
            f"k-means found {n_distinct} distinct clusters for n_components={n_components}. "
            f"X probably has only {n_distinct} distinct rows.",
            ConvergenceWarning,
        )
    return labels


def initialize_from_labels(solver: EMSolver, labels: IntArray) -> Initialization:
    """Estimate the parameters from a hard assignment of all samples."""
    means = compute_cluster_means(solver.data, labels, solver.n_components, solver.pool)
    order = sort_by_label(labels, solver.n_components)
    parameters = solver.run_m_step(
        lambda consumer: solver.e_step.assign_labels(order, labels[order], consumer), means
    )
    return Initialization(parameters, labels)


def _initialize_from_seed_rows(solver: EMSolver, row_indices: IntArray) -> Initialization:
    """Estimate each component from one row."""
    labels = np.arange(solver.n_components)
    parameters = solver.run_m_step(
        lambda consumer: solver.e_step.assign_labels(row_indices, labels, consumer),
        solver.data.take_rows(row_indices),
    )
    return Initialization(parameters)


def _initialize_randomly(solver: EMSolver, random_state: np.random.RandomState) -> Initialization:
    """Estimate the parameters from random responsibilities."""
    saved_state = random_state.get_state()

    def produce_batches(consumer: BatchConsumer) -> None:
        random_state.set_state(saved_state)  # A second pass must repeat the same draws.
        solver.e_step.assign_randomly(random_state, consumer)

    reference_means = np.tile(solver.data.mean, (solver.n_components, 1))
    return Initialization(solver.run_m_step(produce_batches, reference_means))


def initialize_parameters(
    method: str, solver: EMSolver, random_state: np.random.RandomState
) -> Initialization:
    """Return the initialization of `method`, which is one of `INIT_METHODS`."""
    data, n_components, pool = solver.data, solver.n_components, solver.pool
    if method in PARTITION_METHODS:
        labels = compute_initial_labels(method, data, n_components, random_state, pool)
        return initialize_from_labels(solver, labels)
    if method == "random":
        return _initialize_randomly(solver, random_state)
    if method == "k-means++":
        row_indices = select_kmeans_plusplus_rows(
            drop_redundant_features(data), n_components, random_state, pool
        )
    else:
        row_indices = _select_random_rows(data, n_components, random_state)
    return _initialize_from_seed_rows(solver, row_indices)
