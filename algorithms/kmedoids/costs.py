"""The interface through which the solver reads the cost of assigning a row to a medoid."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.jit import jit_helper, jit_kernel
from ..common.threads import ThreadPool, divide_ceil, split_into_chunks
from ..neighbors.graph import NeighborGraph
from .swaps import CostGraph


class Nearest(NamedTuple):
    """Each row's cheapest targets, by ascending cost and then by index; +inf pads a row."""

    indices: IntArray  # (n_rows, n_neighbors), int32
    costs: FloatArray  # (n_rows, n_neighbors)

    @classmethod
    def allocate(cls, n_rows: int, n_neighbors: int) -> Nearest:
        """Return uninitialized arrays, so that the threads that fill them share that work."""
        shape = n_rows, n_neighbors
        return cls(np.empty(shape, np.int32), np.empty(shape))

    def fill_from_tile(self, chunk: slice, tile: FloatArray, limits: FloatArray) -> None:
        """Fill the rows `chunk` with the costs in `tile` that are below their `limits`."""
        _insert_tile(tile, limits, self.indices[chunk], self.costs[chunk])

    def fill_from_graph(self, chunk: slice, graph: NeighborGraph, limits: FloatArray) -> None:
        """As `fill_from_tile`, for a graph whose similarities are negative costs, in any order."""
        _insert_graph(graph, limits, self.indices[chunk], self.costs[chunk])


class Costs(ABC):
    """The non-negative, unweighted costs among `n_rows` rows. A medoid's own cost is 0.

    Attributes
    ----------
    offset : float
        The similarity of two different rows is `offset` minus their cost.
    is_sparse : bool
        Whether the input lists the allowed pairs, so that `list_all_pairs` suits any size.
    """

    n_rows: int
    pool: ThreadPool
    offset = 0.0
    is_sparse = False

    @abstractmethod
    def find_nearest(
        self,
        rows: IntArray,
        targets: IntArray,
        n_neighbors: int,
        typical_cost: float = 0.0,
        limits: FloatArray | None = None,
    ) -> Nearest:
        """Return for each of `rows` the `n_neighbors` cheapest `targets`, as indices into these.

        Costs may have errors that are small relative to `typical_cost`; 0 makes them exact. A row
        lists only costs below its entry of `limits`.
        """

    @abstractmethod
    def list_all_pairs(self, rows: IntArray) -> CostGraph:
        """Return a new, unweighted graph among `rows`, each of which is a candidate."""

    @abstractmethod
    def compute_spreads(self, rows: IntArray, weights: FloatArray, labels: IntArray) -> FloatArray:
        """Return a score for each of `rows` that is low if it suits its cluster as the medoid."""

    def _map_chunks[Result](
        self, task_function: Callable[[slice], Result], n_rows: int, max_chunk_size: int
    ) -> list[Result]:
        """Apply `task_function` to equal chunks of ``range(n_rows)``, whatever the thread count."""
        chunk_size = divide_ceil(n_rows, divide_ceil(n_rows, max(1, max_chunk_size)))
        chunks = split_into_chunks(n_rows, chunk_size)
        return self.pool.map(lambda chunk, _: task_function(chunk), chunks)


class SubsetCosts(Costs):
    """A view of `costs` whose row i is the row ``ids[i]``."""

    def __init__(self, costs: Costs, ids: IntArray) -> None:
        self.n_rows, self.pool, self._costs, self._ids = len(ids), costs.pool, costs, ids
        self.offset, self.is_sparse = costs.offset, costs.is_sparse

    def find_nearest(
        self,
        rows: IntArray,
        targets: IntArray,
        n_neighbors: int,
        typical_cost: float = 0.0,
        limits: FloatArray | None = None,
    ) -> Nearest:
        ids = self._ids
        return self._costs.find_nearest(ids[rows], ids[targets], n_neighbors, typical_cost, limits)

    def list_all_pairs(self, rows: IntArray) -> CostGraph:
        return self._costs.list_all_pairs(self._ids[rows])

    def compute_spreads(self, rows: IntArray, weights: FloatArray, labels: IntArray) -> FloatArray:
        return self._costs.compute_spreads(self._ids[rows], weights, labels)


def resolve_limits(limits: FloatArray | None, n_rows: int) -> FloatArray:
    return np.full(n_rows, np.inf) if limits is None else limits


def convert_to_graph(costs: FloatArray) -> CostGraph:
    """Return the complete graph of `costs`, whose shape is (n_candidates, n_rows)."""
    n_candidates, n_rows = costs.shape
    rows = np.empty(costs.shape, np.int32)
    rows[:] = np.arange(n_rows, dtype=np.int32)
    return CostGraph(n_rows, np.arange(n_candidates + 1) * n_rows, rows.ravel(), costs.ravel())


def build_cost_graph(lists: list[Nearest], weights: FloatArray, n_candidates: int) -> CostGraph:
    """Return the graph of the finite pairs in `lists` times their rows' `weights`.

    The indices in `lists` are below `n_candidates`.
    """
    indptr = np.zeros(n_candidates + 1, np.int64)
    for nearest in lists:
        _count_pairs(nearest, indptr)
    np.cumsum(indptr, out=indptr)
    graph = CostGraph(len(weights), indptr, np.empty(indptr[-1], np.int32), np.empty(indptr[-1]))
    for nearest in lists:
        _scatter_pairs(nearest, weights, graph)
    return graph


@jit_helper
def _clear_row(indices: IntArray, costs: FloatArray, row: int) -> None:
    """Fill a `Nearest`'s `row` with padding."""
    for slot in range(costs.shape[1]):
        indices[row, slot], costs[row, slot] = 0, np.inf


@jit_helper
def _insert_pair(
    indices: IntArray, costs: FloatArray, row: int, size: int, index: int, cost: float
) -> int:
    """Insert a pair into a `Nearest`'s `row`, which has `size` pairs; return the new size."""
    n_neighbors, slot = costs.shape[1], size
    while slot and (
        cost < costs[row, slot - 1]
        or (cost == costs[row, slot - 1] and index < indices[row, slot - 1])
    ):
        if slot < n_neighbors:
            costs[row, slot], indices[row, slot] = costs[row, slot - 1], indices[row, slot - 1]
        slot -= 1
    if slot < n_neighbors:
        costs[row, slot], indices[row, slot] = cost, index
    return min(size + 1, n_neighbors)


@jit_kernel
def _insert_tile(
    tile: FloatArray, limits: FloatArray, indices: IntArray, costs: FloatArray
) -> None:
    """Fill a `Nearest`'s arrays from `tile`, of shape (n_rows, n_targets)."""
    n_rows, n_neighbors = costs.shape
    for row in range(n_rows):
        size, limit = 0, limits[row]
        _clear_row(indices, costs, row)
        for target in range(tile.shape[1]):
            if tile[row, target] < limit:
                size = _insert_pair(indices, costs, row, size, target, max(tile[row, target], 0.0))
                if size == n_neighbors:
                    limit = costs[row, n_neighbors - 1]


@jit_kernel
def _insert_graph(
    graph: NeighborGraph, limits: FloatArray, indices: IntArray, costs: FloatArray
) -> None:
    """Fill a `Nearest`'s arrays from `graph`, whose similarities are negative costs."""
    for row in range(len(costs)):
        size = 0
        _clear_row(indices, costs, row)
        for pair in range(graph.start[row], graph.stop[row]):
            cost = 0.0 - graph.similarities[pair]
            if cost < limits[row]:
                size = _insert_pair(indices, costs, row, size, graph.neighbors[pair], cost)


@jit_kernel
def _count_pairs(nearest: Nearest, counts: IntArray) -> None:
    """Add each candidate's number of finite pairs in `nearest` to `counts`."""
    indices, costs = nearest
    for row in range(len(costs)):
        for slot in range(costs.shape[1]):
            if costs[row, slot] == np.inf:
                break
            counts[indices[row, slot]] += 1


@jit_kernel
def _scatter_pairs(nearest: Nearest, weights: FloatArray, graph: CostGraph) -> None:
    """Write the weighted pairs of `nearest` to `graph`, moving each column's `indptr` backward."""
    indices, costs = nearest
    _, indptr, rows, pair_costs = graph
    for row in range(len(costs) - 1, -1, -1):
        for slot in range(costs.shape[1]):
            if costs[row, slot] == np.inf:
                break
            indptr[indices[row, slot]] = pair = indptr[indices[row, slot]] - 1
            rows[pair], pair_costs[pair] = row, weights[row] * costs[row, slot]
