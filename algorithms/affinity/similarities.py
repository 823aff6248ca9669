"""The interface through which affinity propagation reads its input, and its form for points."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import accumulate

import numpy as np
from scipy import sparse

from ..common.arrays import FloatArray, IntArray
from ..common.jit import jit_kernel
from ..common.threads import ThreadPool
from ..neighbors.brute_force import (
    DenseProductTiles,
    ExactTiles,
    PrecomputedTiles,
    SimilarityTiles,
    find_neighbors_brute_force,
    make_point_tiles,
)
from ..neighbors.distances import (
    Metric,
    PointArray,
    compute_neg_distances,
    compute_symmetric_neg_distances,
)
from ..neighbors.graph import NeighborGraph
from ..neighbors.kdtree import KDTree
from ..neighbors.search import find_nearest_targets, should_use_tree
from .quantile import MAX_EXACT_ROWS, compute_pair_quantile

# Speed only, in rows searched at a time by brute force and in a k-d tree: short enough for Ctrl-C
# to take effect soon. Untuned choices.
_BLOCK_SIZE, _TREE_BLOCK_SIZE = 1024, 8192
# Speed only: the factor by which a list grows at most, which is larger where a search costs more.
# benchmarks/peers/affinity.py measures both searches.
_GROWTH_FACTOR, _TREE_GROWTH_FACTOR = 8, 3
# Speed only, in rows: up to here, computing all distances costs less than avoiding some. An
# untuned choice.
_MAX_DIRECT_ROWS = 200
# Affects results (the row order, and so the sample of a quantile above `MAX_EXACT_ROWS`): the
# dimensions of the random projection that orders rows for cache locality. An untuned choice.
_N_ORDERING_DIMENSIONS = 6
# Speed only, in pairs scored in one task of the thread pool. An untuned choice.
_MEDOID_PAIRS_PER_TASK = 1 << 17
# Affects results: the cosine distance of parallel rows after rounding to float32
# (test_cosine_parallel_rows).
_COSINE_TOLERANCE = 1e-14


def compute_median_preference(
    compute_quantile: Callable[[float], float], max_similarity: float, tolerance: float = 0.0
) -> float:
    """Return the median similarity or, if that is `max_similarity`, a typical lower one.

    Where most rows are equal, the plain median would make each other row its own cluster.
    """
    if abs((median := compute_quantile(0.5)) - max_similarity) > tolerance:
        return median
    if compute_quantile(0.0) >= max_similarity - tolerance:
        return max_similarity - tolerance**0.5  # below the sum of all rows' rounding errors
    quantile = 0.25
    while compute_quantile(quantile) >= max_similarity - tolerance:
        quantile /= 2
    return compute_quantile(quantile / 2)


class Similarities(ABC):
    """The similarities of `n_rows` rows, in the row order that suits the neighbor search.

    Attributes
    ----------
    ids : ndarray of shape (n_rows,)
        Each row's index in the input.
    weights : ndarray of shape (n_rows,) or None
        How many times each row counts.
    max_similarity : float
        The largest similarity between two rows; for points, that of equal ones.
    tolerance : float
        How far rounding can lower the similarity of rows that should be equal.
    block_size : int
        The number of rows to search at a time.
    growth_factor : int
        The factor by which to extend a neighbor list at most.
    """

    n_rows: int
    ids: IntArray
    weights: FloatArray | None
    max_similarity = 0.0
    tolerance = 0.0
    block_size = _BLOCK_SIZE
    growth_factor = _GROWTH_FACTOR

    @abstractmethod
    def find_neighbors(
        self,
        rows: IntArray,
        n_neighbors: IntArray,
        threshold: float,
        search_cutoffs: FloatArray | None = None,
    ) -> NeighborGraph:
        """List each row's `n_neighbors` best pairs with s ≥ `threshold`, unweighted and contiguous.

        A list may end earlier, once it has all pairs down to the row's `search_cutoffs`.
        """

    @abstractmethod
    def compute_pairs(self, rows: IntArray, lengths: IntArray, columns: IntArray) -> FloatArray:
        """Return the unweighted similarities of ``rows[i]`` to the next ``lengths[i]`` columns."""

    @abstractmethod
    def compute_quantile(self, quantile: float, seed: int) -> float:
        """Return a quantile of the finite similarities."""

    @abstractmethod
    def find_nearest_exemplars(
        self, exemplars: IntArray, graphs: Sequence[NeighborGraph] = ()
    ) -> tuple[IntArray, FloatArray]:
        """Return each row's most similar exemplar and their similarity, −inf if all are forbidden.

        The exemplar is an index into `exemplars`, and the first wins a tie. `graphs` may save a
        search: they are consecutive blocks of all rows' nearest neighbors, weighted or not.
        """

    @abstractmethod
    def compute_medoid_scores(self, members: IntArray, indptr: IntArray) -> FloatArray:
        """Return Σ weight(i) · s(i,k) over the other rows i of k's cluster, for each member k.

        Cluster c is ``members[indptr[c]:indptr[c + 1]]``. A constant per cluster may be omitted.
        """

    def apply_weights(self, graph: NeighborGraph, rows: IntArray) -> NeighborGraph:
        """Multiply the similarities in `graph`, which lists `rows`, by those rows' weights."""
        return graph.scale_rows(None if self.weights is None else self.weights[rows])

    def list_all_pairs(self, rows: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
        """Return the lengths, columns and similarities of complete rows, unsorted."""
        lengths = np.full(len(rows), self.n_rows)
        columns = np.tile(np.arange(self.n_rows, dtype=np.int32), len(rows))
        values = self.compute_pairs(rows, lengths, columns)
        values[np.arange(len(rows)) * self.n_rows + rows] = -np.inf
        return lengths, columns, values

    def find_nearest_neighbors(self) -> NeighborGraph:
        """List every row's most similar neighbor, and any that tie with it."""
        return self.find_neighbors(np.arange(self.n_rows), np.ones(self.n_rows, np.int64), -np.inf)

    def compute_default_preference(self, seed: int) -> float:
        return compute_median_preference(
            lambda quantile: self.compute_quantile(quantile, seed),
            self.max_similarity,
            self.tolerance,
        )


class PointSimilarities(Similarities):
    """The similarities of `points`, as `Metric.prepare_points` returns them, under `metric`.

    The attributes `points` and `weights` are reordered by `ids`.
    """

    def __init__(
        self, points: PointArray, metric: Metric, weights: FloatArray | None, pool: ThreadPool
    ) -> None:
        self.n_rows, self.metric, self._pool = points.shape[0], metric, pool
        self.ids = np.arange(self.n_rows)
        self.tolerance = _COSINE_TOLERANCE if metric.name == "cosine" else 0.0
        self._tree = KDTree(points, metric.is_manhattan, pool) if should_use_tree(points) else None
        if self._tree:
            self._tree.renumber_points()
            self.ids = self._tree.order
            self.block_size, self.growth_factor = _TREE_BLOCK_SIZE, _TREE_GROWTH_FACTOR
        elif not sparse.issparse(points) and self.n_rows > self.block_size:
            # Close rows list the same neighbors, so adjacent ones find them in cache.
            shape = points.shape[1], _N_ORDERING_DIMENSIONS
            projection = points @ np.random.default_rng(0).normal(size=shape)
            self.ids = KDTree(projection, False, pool).order
        is_reordered = self._tree or (self.n_rows > self.block_size and not sparse.issparse(points))
        # `take` copies narrow rows several times faster than indexing.
        self.points = points.take(self.ids, axis=0) if is_reordered else points
        self.weights = None if weights is None else weights[self.ids]
        if not self._tree and isinstance(self.tiles, DenseProductTiles):
            self.tiles.cache_upper_bounds(pool)

    @cached_property
    def tiles(self) -> SimilarityTiles:
        if self.n_rows <= _MAX_DIRECT_ROWS:
            return PrecomputedTiles(
                compute_symmetric_neg_distances(self.points, self.metric.is_manhattan, self._pool)
            )
        return make_point_tiles(self.points, self.points, self.metric.is_manhattan)

    def find_neighbors(
        self,
        rows: IntArray,
        n_neighbors: IntArray,
        threshold: float,
        search_cutoffs: FloatArray | None = None,
    ) -> NeighborGraph:
        metric = self.metric
        min_neg_distance = metric.compute_min_neg_distance(float(threshold))
        if self._tree:
            graph = self._tree.find_neighbors(
                self.points.take(rows, axis=0), rows, n_neighbors, min_neg_distance
            )
        else:
            cutoff = None if search_cutoffs is None else metric.to_neg_distance(search_cutoffs)
            graph = find_neighbors_brute_force(
                self.tiles, rows, rows, n_neighbors, min_neg_distance, cutoff
            )
        return graph._replace(
            max_unlisted_similarity=metric.to_similarity(graph.max_unlisted_similarity),
            similarities=metric.to_similarity(graph.similarities),
        )

    def compute_pairs(self, rows: IntArray, lengths: IntArray, columns: IntArray) -> FloatArray:
        points, metric = self.points, self.metric
        return metric.to_similarity(
            compute_neg_distances(points, points, rows, lengths, columns, metric.is_manhattan)
        )

    def compute_quantile(self, quantile: float, seed: int) -> float:
        points, is_sampled = self.points, self.n_rows > MAX_EXACT_ROWS
        return compute_pair_quantile(
            ExactTiles(points, points, self.metric.is_manhattan) if is_sampled else self.tiles,
            quantile,
            self.metric.to_similarity,
            is_symmetric=True,
            weights=self.weights,
            pool=self._pool,
            seed=seed,
        )

    def find_nearest_exemplars(
        self, exemplars: IntArray, graphs: Sequence[NeighborGraph] = ()
    ) -> tuple[IntArray, FloatArray]:
        points, metric, pool = self.points, self.metric, self._pool
        if not graphs:
            return find_nearest_targets(points, points[exemplars], metric, pool)
        exemplar_labels = np.full(self.n_rows, -1, np.int32)
        exemplar_labels[exemplars] = np.arange(len(exemplars))
        labels, values = np.empty(self.n_rows, np.int64), np.empty(self.n_rows)
        offsets = [0, *accumulate(len(graph.start) for graph in graphs)]

        def label_block(block: int, _: int) -> None:
            chunk = slice(offsets[block], offsets[block + 1])
            _find_listed_exemplars(graphs[block], chunk.start, exemplar_labels, labels[chunk])
            rows, columns = np.arange(chunk.start, chunk.stop), exemplars[labels[chunk]]
            values[chunk] = self.compute_pairs(rows, np.ones_like(rows), columns.astype(np.int32))

        pool.map(label_block, range(len(graphs)))
        if len(rows := np.flatnonzero(labels < 0)):
            labels[rows], values[rows] = find_nearest_targets(
                points[rows], points[exemplars], metric, pool
            )
        return labels, values

    def compute_medoid_scores(self, members: IntArray, indptr: IntArray) -> FloatArray:
        return compute_point_medoid_scores(
            self.points, self.weights, members, indptr, self.metric, self._pool
        )


def compute_point_medoid_scores(
    points: PointArray,
    weights: FloatArray | None,
    members: IntArray,
    indptr: IntArray,
    metric: Metric,
    pool: ThreadPool,
) -> FloatArray:
    """`Similarities.compute_medoid_scores` for `points`, without building a search structure."""
    member_weights = np.ones(len(members)) if weights is None else weights[members]
    if metric.name in ("sqeuclidean", "cosine") and not sparse.issparse(points):
        return metric.to_similarity(
            _compute_centroid_scores(points, member_weights, members, indptr)
        )
    sizes = np.diff(indptr)
    cluster_starts, cluster_sizes = np.repeat(indptr[:-1], sizes), np.repeat(sizes, sizes)
    cumulative_pairs = np.cumsum(cluster_sizes)
    pair_offsets = np.arange(0, cumulative_pairs[-1], _MEDOID_PAIRS_PER_TASK)
    chunk_starts = np.unique(np.searchsorted(cumulative_pairs, pair_offsets, "right"))

    def score_chunk(chunk: slice, _: int) -> FloatArray:
        lengths = cluster_sizes[chunk]
        starts = np.cumsum(lengths) - lengths
        member_indices = np.arange(lengths.sum()) + np.repeat(
            cluster_starts[chunk] - starts, lengths
        )
        columns = members[member_indices].astype(np.int32)
        neg_distances = compute_neg_distances(
            points, points, members[chunk], lengths, columns, metric.is_manhattan
        )
        weighted = metric.to_similarity(neg_distances) * member_weights[member_indices]
        return np.add.reduceat(weighted, starts)

    chunks = list(map(slice, chunk_starts, [*chunk_starts[1:], len(members)], strict=True))
    return np.concatenate(pool.map(score_chunk, chunks))


@jit_kernel
def _find_listed_exemplars(
    graph: NeighborGraph, first_row: int, exemplar_labels: IntArray, labels: IntArray
) -> None:
    """Write each row's nearest exemplar to `labels`, or −1 if its list shows none or a tie.

    `graph` and `labels` cover the rows from `first_row` on. `exemplar_labels`, of shape (n_rows,),
    is −1 for a row that is no exemplar.
    """
    for row in range(len(labels)):
        label = exemplar_labels[first_row + row]
        max_similarity = 0.0 if label >= 0 else -np.inf
        for pair in range(np.uint64(graph.start[row]), np.uint64(graph.stop[row])):
            if graph.similarities[pair] < max_similarity:
                break
            neighbor_label = exemplar_labels[np.uint32(graph.neighbors[pair])]
            if neighbor_label >= 0:
                label = neighbor_label if max_similarity == -np.inf else np.int32(-1)
                max_similarity = graph.similarities[pair]
        labels[row] = label if max_similarity > graph.max_unlisted_similarity[row] else -1


@jit_kernel
def _compute_centroid_scores(
    points: FloatArray, weights: FloatArray, members: IntArray, indptr: IntArray
) -> FloatArray:
    """Return −Σ w‖x − y‖² up to a constant: minus the cluster's weight times ‖centroid − y‖².

    `points` has shape (n_rows, n_features); `weights`, `members` and the result have shape
    (n_members,), and `indptr` has shape (n_clusters + 1,). Nothing is mutated.
    """
    scores, centroid = np.empty(len(members)), np.empty(points.shape[1])
    for cluster in range(len(indptr) - 1):
        # Relative to a member, the two points of a pair tie exactly wherever they lie.
        origin, weight_sum = points[members[indptr[cluster]]], 0.0
        centroid[:] = 0.0
        for index in range(indptr[cluster], indptr[cluster + 1]):
            point = points[members[index]]
            weight_sum += weights[index]
            for axis in range(len(centroid)):
                centroid[axis] += weights[index] * (point[axis] - origin[axis])
        for axis in range(len(centroid)):
            centroid[axis] /= weight_sum
        for index in range(indptr[cluster], indptr[cluster + 1]):
            point, squared_distance = points[members[index]], 0.0
            for axis in range(len(centroid)):
                squared_distance += (point[axis] - origin[axis] - centroid[axis]) ** 2
            scores[index] = -weight_sum * squared_distance
    return scores
