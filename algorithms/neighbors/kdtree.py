"""A k-d tree that finds a separate number of nearest neighbors for each query."""

from typing import NamedTuple

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.jit import jit_kernel
from ..common.threads import ThreadPool, divide_ceil
from .graph import NeighborGraph, build_neighbor_graph, select_kth_largest

# Affects results (the order of `KDTree.order`, and hence ties), in points, untuned. Every leaf is
# padded to this size, so that its distances take a few full SIMD operations.
_LEAF_SIZE = 32
# Speed only, in pairs, untuned: the most that one kernel call is initially sized for.
_MAX_BATCH_PAIRS = 1 << 18
# Speed only, in points, untuned: a smaller node's whole subtree is built by one thread.
_MIN_PARALLEL_POINTS = 4096


class _Nodes(NamedTuple):
    """A binary tree in heap order: an internal node j has the children 2j + 1 and 2j + 2."""

    boxes: FloatArray  # (n_nodes, n_features, 2): the lower and upper bounds
    leaf_indices: IntArray  # (n_nodes,): −1 for an internal node
    coordinates: FloatArray  # (n_leaves, n_features, _LEAF_SIZE): NaN in the padding
    point_indices: IntArray  # (n_leaves * _LEAF_SIZE,)


class KDTree:
    """Search dense `points` by negative squared Euclidean or negative Manhattan distance.

    The tree is the same with and without a `pool` to build it.

    Attributes
    ----------
    order : int32 ndarray of shape (n_samples,)
        The indices of the points, leaf by leaf. Points that are close in it are close in space.
    """

    def __init__(
        self, points: FloatArray, is_manhattan: bool, pool: ThreadPool | None = None
    ) -> None:
        n_samples, n_features = points.shape
        n_leaves = divide_ceil(n_samples, _LEAF_SIZE)
        n_nodes = 2 << (n_leaves - 1).bit_length()
        self.is_manhattan = is_manhattan
        self.order = np.arange(n_samples, dtype=np.int32)
        self._nodes = _Nodes(
            boxes=np.empty((n_nodes, n_features, 2)),
            leaf_indices=np.full(n_nodes, -1),
            coordinates=np.full((n_leaves, n_features, _LEAF_SIZE), np.nan),
            point_indices=np.zeros(n_leaves * _LEAF_SIZE, np.int32),
        )
        ranges = np.zeros((n_nodes, 2), np.int64)
        ranges[0, 1] = n_samples

        def split_nodes(depth: int, n_levels: int) -> None:
            def split_subtree(root: int, _: int) -> None:
                _build_subtree(points, self.order, self._nodes, ranges, root, n_levels)

            roots = range(2**depth - 1, 2 ** (depth + 1) - 1)
            if pool:
                pool.map(split_subtree, roots)
            else:
                split_subtree(0, 0)

        # Split the top levels one at a time, until there is a subtree for each worker.
        depth = 0
        while pool and 2**depth < pool.n_workers and n_samples >> depth >= _MIN_PARALLEL_POINTS:
            split_nodes(depth, 1)
            depth += 1
        split_nodes(depth, n_nodes.bit_length() - 1 - depth)
        self._nodes.point_indices[:n_samples] = self.order

    def renumber_points(self) -> None:
        """Make later searches identify each point by its index in `order`."""
        self._nodes.point_indices[:] = np.arange(len(self._nodes.point_indices))

    def find_neighbors(
        self,
        queries: FloatArray,
        self_indices: IntArray,
        n_neighbors: IntArray,
        min_neg_distance: float,
    ) -> NeighborGraph:
        """Return the graph of the nearest points, with negative distances as its similarities.

        Parameters
        ----------
        queries : ndarray of shape (n_queries, n_features)
        self_indices : ndarray of shape (n_queries,)
            The point that each query excludes, or −1 for none.
        n_neighbors : ndarray of shape (n_queries,)
            The number of neighbors to find. Points that tie with the last one are included.
        min_neg_distance : float
            Pairs below this value are never listed.
        """
        lengths, cutoffs = np.empty(len(queries), np.int64), np.empty(len(queries))
        graphs, start = [], 0
        capacity = 2 * min(int(n_neighbors.sum()), _MAX_BATCH_PAIRS) + 4 * _LEAF_SIZE
        while start < len(queries):
            neighbors, neg_distances = np.empty(capacity, np.int32), np.empty(capacity)
            n_completed = _collect_candidates(
                self._nodes, self.is_manhattan, queries[start:], self_indices[start:],
                n_neighbors[start:], min_neg_distance, lengths[start:], cutoffs[start:],
                neighbors, neg_distances,
            )  # fmt: skip
            if not n_completed:
                capacity *= 2
                continue
            batch = slice(start, start + n_completed)
            candidates = lengths[batch], cutoffs[batch], neighbors, neg_distances
            graphs.append(build_neighbor_graph(*candidates, n_neighbors[batch], min_neg_distance))
            start = batch.stop
        return NeighborGraph.concatenate(graphs)


@jit_kernel
def _build_subtree(
    points: FloatArray, order: IntArray, nodes: _Nodes, ranges: IntArray, root: int, n_levels: int
) -> None:
    """Split each node near the median of its widest feature, at a multiple of the leaf size.

    The nodes are `root` and its descendants, `n_levels` levels in all.

    Parameters
    ----------
    points : ndarray of shape (n_samples, n_features)
    order : ndarray of shape (n_samples,)
        Permuted in place into leaf order.
    nodes : _Nodes
        Output, except for `point_indices`.
    ranges : ndarray of shape (n_nodes, 2)
        Each node's start and stop in `order`. Those of the children are written.
    """
    offset, split_values = ranges[root, 0], np.empty(ranges[root, 1] - ranges[root, 0])
    # Depth first, so that the points of a small subtree stay in cache.
    stack, depth = np.full(64, root), 1
    while depth:
        depth -= 1
        node = stack[depth]
        start, stop = ranges[node, 0], ranges[node, 1]
        if start == stop or node + 1 >= (root + 1) << n_levels:
            continue
        box, split_feature = nodes.boxes[node], 0
        for feature in range(points.shape[1]):
            lower, upper = np.inf, -np.inf
            for i in range(start, stop):
                value = points[order[i], feature]
                lower, upper = min(lower, value), max(upper, value)
            box[feature, 0], box[feature, 1] = lower, upper
            if upper - lower > box[split_feature, 1] - box[split_feature, 0]:
                split_feature = feature
        if stop - start <= _LEAF_SIZE:
            leaf = start // _LEAF_SIZE
            nodes.leaf_indices[node] = leaf
            for i in range(start, stop):
                for feature in range(points.shape[1]):
                    nodes.coordinates[leaf, feature, i - start] = points[order[i], feature]
            continue
        values = split_values[start - offset : stop - offset]
        for i in range(start, stop):
            values[i - start] = points[order[i], split_feature]
        n_leaves = (stop - start + _LEAF_SIZE - 1) // _LEAF_SIZE
        split = start + n_leaves // 2 * _LEAF_SIZE
        select_kth_largest(values, order[start:stop], split - start)
        ranges[2 * node + 1, 0], ranges[2 * node + 1, 1] = start, split
        ranges[2 * node + 2, 0], ranges[2 * node + 2, 1] = split, stop
        stack[depth], stack[depth + 1] = 2 * node + 2, 2 * node + 1
        depth += 2


@jit_kernel(inline="always")
def _compute_box_bound(
    boxes: FloatArray, node: int, queries: FloatArray, query: int, is_manhattan: bool
) -> float:
    """Return the negative distance from ``queries[query]`` to the bounding box of `node`."""
    bound = 0.0
    for feature in range(queries.shape[1]):
        value = queries[query, feature]
        difference = max(boxes[node, feature, 0] - value, value - boxes[node, feature, 1], 0.0)
        bound -= difference if is_manhattan else difference * difference
    return bound


@jit_kernel
def _collect_candidates(
    nodes: _Nodes,
    is_manhattan: bool,
    queries: FloatArray,
    self_indices: IntArray,
    n_neighbors: IntArray,
    min_neg_distance: float,
    lengths: IntArray,
    cutoffs: FloatArray,
    neighbors: IntArray,
    neg_distances: FloatArray,
) -> int:
    """Search depth first until the output is full; return the number of completed queries.

    The inputs are those of `KDTree.find_neighbors`.

    Parameters
    ----------
    lengths, cutoffs : ndarray of shape (n_queries,)
        Output: each query's number of candidates, which are all its pairs at or above its cutoff.
    neighbors, neg_distances : ndarray of shape (capacity,)
        Output: the unsorted candidates, query after query.
    """
    boxes, coordinates, point_indices = nodes.boxes, nodes.coordinates, nodes.point_indices
    stack, stack_bounds, leaf_values = np.empty(64, np.int64), np.empty(64), np.empty(_LEAF_SIZE)
    capacity = len(neg_distances)
    value_buffer, index_buffer = np.empty(capacity), np.empty(capacity, np.int32)
    start = query = 0
    # Consecutive queries are usually close, so each one predicts the cutoff of the next.
    cutoff_per_neighbor, cutoff = -np.inf, min_neg_distance
    while query < len(queries):
        k, stop, depth = n_neighbors[query], start, 1
        cutoff = max(min_neg_distance, cutoff_per_neighbor * (k + 1))
        max_candidates = 2 * k + 8
        stack[0], stack_bounds[0] = 0, 0.0
        while depth:
            depth -= 1
            node = stack[depth]
            if stack_bounds[depth] < cutoff:
                continue
            leaf = nodes.leaf_indices[node]
            if leaf < 0:
                left = _compute_box_bound(boxes, 2 * node + 1, queries, query, is_manhattan)
                right = _compute_box_bound(boxes, 2 * node + 2, queries, query, is_manhattan)
                # Push the nearer child last, so that it is visited first.
                is_left_nearer = left >= right
                stack[depth], stack_bounds[depth] = 2 * node + 1 + is_left_nearer, min(left, right)
                stack[depth + 1] = 2 * node + 2 - is_left_nearer
                stack_bounds[depth + 1] = max(left, right)
                depth += 2
                continue
            if stop + _LEAF_SIZE > capacity:
                return query
            for i in range(_LEAF_SIZE):
                leaf_values[i] = 0.0
            for feature in range(queries.shape[1]):
                value = queries[query, feature]
                for i in range(_LEAF_SIZE):
                    difference = abs(coordinates[leaf, feature, i] - value)
                    leaf_values[i] -= difference if is_manhattan else difference * difference
            for i in range(_LEAF_SIZE):
                neg_distance, neighbor = leaf_values[i], point_indices[leaf * _LEAF_SIZE + i]
                neg_distances[np.uint64(stop)], neighbors[np.uint64(stop)] = neg_distance, neighbor
                stop += (neg_distance >= cutoff) & (neighbor != self_indices[query])
            if stop - start > max_candidates:
                # Raise the cutoff. Selecting on a copy keeps the order of ties independent of k.
                for pair in range(start, stop):
                    value_buffer[pair - start] = neg_distances[pair]
                cutoff = select_kth_largest(value_buffer[: stop - start], index_buffer, k - 1)
                previous_stop, stop = stop, start
                for pair in range(start, previous_stop):
                    neg_distances[stop], neighbors[stop] = neg_distances[pair], neighbors[pair]
                    stop += neg_distances[stop] >= cutoff
                max_candidates = max(max_candidates, 2 * (stop - start))
        n_candidates = stop - start
        if n_candidates < k and cutoff > min_neg_distance:
            # The predicted cutoff was too high: repeat this query with a lower one, or with none.
            cutoff_per_neighbor = cutoff_per_neighbor * 2 if 3 * n_candidates > k else -np.inf
            continue
        lengths[query], cutoffs[query] = n_candidates, cutoff
        # Aim for 1.3k + 3 candidates, with a damped power law between count and distance.
        count_ratio = (1.3 * k + 3) / (n_candidates + 1)
        cutoff_per_neighbor = cutoff / (k + 1) * count_ratio ** (1.5 / max(2, queries.shape[1]))
        if not cutoff_per_neighbor < 0:
            cutoff_per_neighbor = -np.inf
        start, query = stop, query + 1
    return query
