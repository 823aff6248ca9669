"""Precomputed similarities: a dense matrix, or a sparse one that stores the allowed pairs."""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy import sparse

from ..common.arrays import FloatArray, IntArray
from ..common.threads import ThreadPool
from ..neighbors.brute_force import PrecomputedTiles, find_neighbors_brute_force, split_into_tiles
from ..neighbors.graph import NeighborGraph, build_neighbor_graph
from .quantile import compute_pair_quantile, compute_weighted_quantile, convert_to_counts
from .similarities import Similarities, compute_median_preference


def compute_graph_preference(
    compute_quantile: Callable[[float], float], max_similarity: float
) -> float:
    """Return the default preference of a graph: `compute_median_preference`, unless that ties.

    Where it equals the lowest edge weight, as in an unweighted graph, rounding would decide whether
    those edges join their rows. It is then lowered by half that weight, so that they do.
    """
    preference = compute_median_preference(compute_quantile, max_similarity)
    if preference > compute_quantile(0.0):
        return preference
    return preference - (abs(preference) or abs(max_similarity) or 1.0) / 2


def resolve_max_similarity(max_value: float) -> float:
    """Return the largest off-diagonal value as a float, or 0 if all pairs are forbidden."""
    return float(max_value) if max_value > -np.inf else 0.0


def build_graph_from_pairs(
    rows: IntArray, columns: IntArray, values: FloatArray, n_rows: int
) -> NeighborGraph:
    """Return the complete rows that these off-diagonal pairs form; `rows` is ascending."""
    lengths = np.bincount(rows, minlength=n_rows)
    candidates = columns.astype(np.int32), values.astype(np.float64)
    return build_neighbor_graph(
        lengths, np.full(n_rows, -np.inf), *candidates, lengths.copy(), -np.inf
    )


def wrap_similarity_matrix(
    matrix: Any, weights: FloatArray | None, pool: ThreadPool
) -> Similarities:
    if sparse.issparse(matrix):
        return SparseSimilarities(matrix, weights)
    return DenseSimilarities(matrix, weights, pool)


class DenseSimilarities(Similarities):
    """A dense matrix of any dtype and memory order, which is not copied."""

    def __init__(self, matrix: Any, weights: FloatArray | None, pool: ThreadPool) -> None:
        self._matrix, self.weights, self._pool = matrix, weights, pool
        self.n_rows, self._tiles = len(matrix), PrecomputedTiles(matrix)
        self.ids = np.arange(self.n_rows)
        maxima = pool.map(self._find_off_diagonal_max, split_into_tiles(self.n_rows, self.n_rows))
        self.max_similarity = resolve_max_similarity(max(maxima))

    def _find_off_diagonal_max(self, chunk: slice, _: int) -> float:
        rows = self._matrix[chunk]
        diagonal_block = rows[:, chunk][~np.eye(len(rows), dtype=bool)]
        parts = rows[:, : chunk.start], diagonal_block, rows[:, chunk.stop :]
        return max((float(part.max()) for part in parts if part.size), default=-np.inf)

    def find_neighbors(
        self,
        rows: IntArray,
        n_neighbors: IntArray,
        threshold: float,
        search_cutoffs: FloatArray | None = None,
    ) -> NeighborGraph:
        return find_neighbors_brute_force(
            self._tiles, rows, rows, n_neighbors, threshold, search_cutoffs
        )

    def compute_pairs(self, rows: IntArray, lengths: IntArray, columns: IntArray) -> FloatArray:
        return self._tiles.compute_pairs(rows, lengths, columns)

    def compute_quantile(self, quantile: float, seed: int) -> float:
        return compute_pair_quantile(
            self._tiles,
            quantile,
            np.asarray,
            is_symmetric=False,
            weights=self.weights,
            pool=self._pool,
            seed=seed,
        )

    def compute_default_preference(self, seed: int) -> float:
        """Return the median, unless it ties with the lowest similarity.

        That value then marks unrelated rows, like the zeros of an adjacency matrix. A preference
        halfway to the next value keeps such rows apart.
        """
        preference, next_value = super().compute_default_preference(seed), self.max_similarity
        has_forbidden_pairs = False
        for chunk in split_into_tiles(self.n_rows, self.n_rows):
            rows = self._matrix[chunk].astype(np.float64, copy=False)
            if ((rows < preference) & (rows > -np.inf)).any():
                return preference
            has_forbidden_pairs |= rows.min() == -np.inf
            next_value = rows.min(where=rows > preference, initial=next_value)
        if has_forbidden_pairs:
            return compute_graph_preference(
                lambda quantile: self.compute_quantile(quantile, seed), self.max_similarity
            )
        return max(preference, (preference + float(next_value)) / 2)

    def find_nearest_exemplars(
        self, exemplars: IntArray, graphs: Sequence[NeighborGraph] = ()
    ) -> tuple[IntArray, FloatArray]:
        def label_chunk(chunk: slice, _: int) -> IntArray:
            return self._matrix[chunk].take(exemplars, axis=1).argmax(axis=1)

        chunks = split_into_tiles(self.n_rows, len(exemplars))
        labels = np.concatenate(self._pool.map(label_chunk, chunks))
        labels[exemplars] = np.arange(len(exemplars))
        values = self._matrix[self.ids, exemplars[labels]].astype(np.float64)
        values[exemplars] = 0
        return labels, values

    def compute_medoid_scores(self, members: IntArray, indptr: IntArray) -> FloatArray:
        scores = np.zeros(self.n_rows)
        for start, stop in pairwise(indptr):
            cluster = members[start:stop]
            if len(cluster) == 1:
                continue
            for chunk in split_into_tiles(len(cluster), len(cluster)):
                rows = cluster[chunk, np.newaxis]
                tile = self._matrix[rows, cluster].astype(np.float64, copy=False)
                np.fill_diagonal(tile[:, chunk], 0)
                if self.weights is not None:
                    tile *= self.weights[rows]
                scores[start:stop] += tile.sum(axis=0)
        return scores


class SparseSimilarities(Similarities):
    """A sparse matrix. A pair that it does not store is forbidden; a stored 0 is a similarity."""

    def __init__(self, matrix: Any, weights: FloatArray | None) -> None:
        self.n_rows, self.weights = matrix.shape[0], weights
        self.ids = np.arange(self.n_rows)
        matrix = sparse.csr_array(matrix, dtype=np.float64, copy=True)
        matrix.sum_duplicates()
        rows, is_allowed = np.repeat(self.ids, np.diff(matrix.indptr)), matrix.data > -np.inf
        # Quantiles include the diagonal; the graph does not.
        self._finite_values, self._pair_counts = matrix.data[is_allowed], None
        if weights is not None:
            counts = convert_to_counts(weights)
            self._pair_counts = (counts[rows] * counts[matrix.indices])[is_allowed]
        is_allowed &= rows != matrix.indices
        self.max_similarity = resolve_max_similarity(matrix.data[is_allowed].max(initial=-np.inf))
        self._pair_rows = rows[is_allowed]
        self._graph = build_graph_from_pairs(
            self._pair_rows, matrix.indices[is_allowed], matrix.data[is_allowed], self.n_rows
        )

    def find_neighbors(
        self,
        rows: IntArray,
        n_neighbors: IntArray,
        threshold: float,
        search_cutoffs: FloatArray | None = None,
    ) -> NeighborGraph:
        lengths, columns, values = self.list_all_pairs(rows)
        thresholds = np.full(len(rows), float(threshold))
        return build_neighbor_graph(lengths, thresholds, columns, values, n_neighbors, threshold)

    def compute_pairs(self, rows: IntArray, lengths: IntArray, columns: IntArray) -> FloatArray:
        stored_keys = self._pair_rows * self.n_rows + self._graph.neighbors
        requested_keys = np.repeat(rows, lengths) * self.n_rows + columns
        _, requested_indices, stored_indices = np.intersect1d(
            requested_keys, stored_keys, return_indices=True
        )
        values = np.full(len(requested_keys), -np.inf)
        values[requested_indices] = self._graph.similarities[stored_indices]
        return values

    def list_all_pairs(self, rows: IntArray) -> tuple[IntArray, IntArray, FloatArray]:
        graph = self._graph.take_rows(rows)
        return graph.lengths, graph.neighbors, graph.similarities

    def compute_quantile(self, quantile: float, seed: int) -> float:
        return compute_weighted_quantile(self._finite_values, quantile, self._pair_counts)

    def compute_default_preference(self, seed: int) -> float:
        return compute_graph_preference(
            lambda quantile: self.compute_quantile(quantile, seed), self.max_similarity
        )

    def find_nearest_exemplars(
        self, exemplars: IntArray, graphs: Sequence[NeighborGraph] = ()
    ) -> tuple[IntArray, FloatArray]:
        exemplar_labels = np.full(self.n_rows, -1)
        exemplar_labels[exemplars] = np.arange(len(exemplars))
        # Each list is sorted by descending similarity, then by column, so its first exemplar wins.
        exemplar_pairs = np.flatnonzero(exemplar_labels[self._graph.neighbors] >= 0)
        rows, first_indices = np.unique(self._pair_rows[exemplar_pairs], return_index=True)
        best_pairs = exemplar_pairs[first_indices]
        labels, values = np.zeros(self.n_rows, np.int64), np.full(self.n_rows, -np.inf)
        labels[rows] = exemplar_labels[self._graph.neighbors[best_pairs]]
        values[rows] = self._graph.similarities[best_pairs]
        labels[exemplars], values[exemplars] = exemplar_labels[exemplars], 0
        return labels, values

    def compute_medoid_scores(self, members: IntArray, indptr: IntArray) -> FloatArray:
        sizes, labels = np.diff(indptr), np.empty(self.n_rows, np.int64)
        labels[members] = np.repeat(np.arange(len(sizes)), sizes)
        is_intra_cluster = labels[self._pair_rows] == labels[self._graph.neighbors]
        columns = self._graph.neighbors[is_intra_cluster]
        values = self._graph.scale_rows(self.weights).similarities[is_intra_cluster]
        scores = np.bincount(columns, values, self.n_rows)
        # A medoid must be allowed for every other row of its cluster.
        is_eligible = np.bincount(columns, minlength=self.n_rows) == sizes[labels] - 1
        return np.where(is_eligible, scores, -np.inf)[members]
