"""Predict the size of the clusters, and hence their number and the memory, from a sample of rows.

A row's cluster reaches its m-th neighbor if one more exemplar there would not pay: what the row and
its nearer neighbors would gain over an exemplar as distant as the m-th is less than −preference.
"""

from typing import NamedTuple

import numpy as np

from ..common import resources
from ..common.arrays import FloatArray
from ..neighbors.graph import BYTES_PER_PAIR, MEMORY_HINT
from .messages import PAIR_DTYPE
from .similarities import Similarities

# Affects results (the start of a search): the sample has about this many pairs, in this range of
# rows, and lists this multiple of the mean cluster size. Untuned choices.
_N_SAMPLED_PAIRS, _MIN_SAMPLED_ROWS, _MAX_SAMPLED_ROWS, _MAX_SIZE_RATIO = 1 << 16, 64, 512, 6
# Limit only, in neighbors: a fit with larger clusters would take over 100 GB.
_MAX_SAMPLED_NEIGHBORS = 1 << 16
# Limit only: a list spans at least this multiple of its cluster's range of similarity, which in
# many dimensions covers most rows (test_memory_prediction_lower_bound).
_MIN_RANGE_RATIO = 2
# Limit only, in rows: a smaller fit soon reaches the checks of its growth. An untuned choice.
_MIN_PREDICTED_ROWS = 12_000
# Speed only, in bytes: the growth that needs no first query. An untuned choice.
_INITIAL_HEADROOM = 64 << 20
# Limit only: the fraction of the free memory that may be claimed before the next query. An untuned
# choice.
_HEADROOM_FRACTION = 0.1


class _RowSample(NamedTuple):
    """Arrays of shape (n_sampled_rows, n_neighbors), which are −inf beyond the end of a list."""

    similarities: FloatArray
    preferences: FloatArray  # below this preference, the row's cluster includes the neighbor
    shares: FloatArray  # the row's share of the weight of that cluster


def _sample_rows(
    similarities: Similarities, n_sampled: int, n_neighbors: int, threshold: float
) -> _RowSample:
    n_rows = similarities.n_rows
    n_sampled = min(n_sampled, n_rows)
    rows = np.arange(n_sampled) * n_rows // n_sampled
    graph = similarities.find_neighbors(rows, np.full(n_sampled, n_neighbors), threshold)
    is_listed = np.arange(n_neighbors) < graph.lengths[:, np.newaxis]
    pairs = (graph.start[:, np.newaxis] + np.arange(n_neighbors))[is_listed]
    values, weights = np.zeros((2, *is_listed.shape))
    values[is_listed] = graph.similarities[pairs]
    row_weights: FloatArray | float = 1.0
    if similarities.weights is None:
        weights[is_listed] = 1.0
    else:
        weights[is_listed] = similarities.weights[graph.neighbors[pairs]]
        row_weights = similarities.weights[rows, np.newaxis]
    cluster_weights = row_weights + weights.cumsum(axis=1)
    preferences = cluster_weights * values - (weights * values).cumsum(axis=1)
    return _RowSample(
        np.where(is_listed, values, -np.inf),
        np.where(is_listed, preferences, -np.inf),
        row_weights / cluster_weights,
    )


def estimate_preferences(similarities: Similarities, cluster_counts: FloatArray) -> FloatArray:
    """Return the preference at which there would be each of `cluster_counts`, which are similar.

    The rows' shares of their clusters add up to the number of clusters.
    """
    n_rows = similarities.n_rows
    n_neighbors = int(_MAX_SIZE_RATIO * n_rows / cluster_counts.mean())
    n_neighbors = min(n_neighbors, n_rows - 1, _MAX_SAMPLED_NEIGHBORS)
    n_sampled = min(max(_N_SAMPLED_PAIRS // n_neighbors, _MIN_SAMPLED_ROWS), _MAX_SAMPLED_ROWS)
    _, preferences, shares = _sample_rows(similarities, n_sampled, n_neighbors, -np.inf)
    is_listed = preferences > -np.inf
    if not is_listed.any():
        return np.zeros(len(cluster_counts))
    reductions = -np.diff(shares, prepend=1.0)[is_listed] * (n_rows / len(shares))
    preferences = preferences[is_listed]
    order = np.argsort(-preferences)
    ranks = np.searchsorted(reductions[order].cumsum(), n_rows - cluster_counts)
    return preferences[order[ranks.clip(max=len(order) - 1)]]


def check_predicted_memory(similarities: Similarities, preference: float, threshold: float) -> None:
    """Raise a MemoryError if even a low estimate of the lists and messages will not fit."""
    n_rows, n_neighbors = similarities.n_rows, _MIN_SAMPLED_ROWS
    if n_rows < _MIN_PREDICTED_ROWS:
        return
    while True:
        values, preferences, _ = _sample_rows(
            similarities, _MIN_SAMPLED_ROWS, n_neighbors, threshold
        )
        is_in_cluster = preferences > preference
        nearest = np.nan_to_num(values[:, :1], neginf=0.0)
        ranges = np.max(nearest - values, axis=1, where=is_in_cluster, initial=0, keepdims=True)
        lengths = (values >= nearest - _MIN_RANGE_RATIO * ranges).sum(axis=1)
        row_bytes = BYTES_PER_PAIR * lengths + PAIR_DTYPE.itemsize * is_in_cluster.sum(axis=1)
        resources.check_memory(n_rows * row_bytes.mean(), "The neighbor lists", MEMORY_HINT)
        if lengths.max() < n_neighbors:
            return
        n_neighbors = min(8 * n_neighbors, n_rows)


class MemoryGuard:
    """`check_memory` for frequent requests. A query of the system takes as long as a block."""

    def __init__(self) -> None:
        self._headroom: float = _INITIAL_HEADROOM

    def check_growth(self, n_bytes: float, purpose: str, n_temporary_bytes: float = 0) -> None:
        """Raise a MemoryError that names `purpose` unless `n_bytes` more will fit.

        `n_temporary_bytes` must fit too, but do not count against later requests.
        """
        self._headroom -= n_bytes
        if self._headroom < n_temporary_bytes:
            resources.check_memory(n_bytes + n_temporary_bytes, purpose, MEMORY_HINT)
            self._headroom = _HEADROOM_FRACTION * resources.get_available_memory() - n_bytes
