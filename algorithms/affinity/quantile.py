"""A quantile of all N² similarities, computed without storing them."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..common.arrays import FloatArray
from ..common.threads import ThreadPool
from ..neighbors.brute_force import SimilarityTiles, find_columns_in_range, split_into_tiles

# Affects results: above this many rows, the quantile is estimated from this many sampled pairs,
# provided that 1% of them are allowed. Untuned choices, which docs/affinity.md states.
MAX_EXACT_ROWS, _N_ESTIMATE_PAIRS = 20_000, 1 << 20
# Speed only, in standard deviations of the sample rank: the first bracket's half-width, which
# misses the quantile about once in 2,000 samples.
_BRACKET_SIGMAS = 3.5
# Affects results: the smallest fraction of the largest weight that still counts as one row
# (test_sample_weight_tiny).
_MIN_RELATIVE_WEIGHT = 1e-9


class _Bracket(NamedTuple):
    """The tile values in an interval with their counts, and the counts above it and in total."""

    values: FloatArray
    counts: FloatArray
    count_above: float
    total_count: float


def compute_pair_quantile(
    tiles: SimilarityTiles,
    quantile: float,
    to_similarity: Callable[[FloatArray], FloatArray],
    *,
    is_symmetric: bool,
    weights: FloatArray | None,
    pool: ThreadPool,
    seed: int,
) -> float:
    """Return `np.quantile` of the finite similarities, with row i repeated ``weights[i]`` times.

    A sample of pairs brackets the quantile, and one pass keeps only the pairs in the bracket.
    Above `MAX_EXACT_ROWS` rows, the result is the quantile of the sample. `to_similarity` is an
    increasing function of the tile values. Symmetric tiles have a zero diagonal and no −inf.
    """
    n_rows = tiles.n_targets
    weights = None if weights is None else convert_to_counts(weights)
    n_pairs = _N_ESTIMATE_PAIRS if n_rows > MAX_EXACT_ROWS else int(0.5 * n_rows ** (4 / 3))
    sample = _sample_pairs(tiles, n_pairs, weights, seed)
    if n_rows > MAX_EXACT_ROWS and len(sample) > _N_ESTIMATE_PAIRS // 100:
        return float(np.quantile(to_similarity(sample), quantile))
    sample = np.concatenate([[-np.inf], np.sort(sample), [np.inf]])
    half_width = _BRACKET_SIGMAS * np.sqrt(len(sample) * quantile * (1 - quantile)) + 2
    while True:
        sample_ranks = quantile * len(sample) + np.array([-half_width, half_width])
        low, high = sample[sample_ranks.clip(0, len(sample) - 1).astype(int)]
        values, counts, count_above, total_count = _collect_bracket(
            tiles, low, high, is_symmetric, weights, pool
        )
        if not total_count:
            return 0.0
        ranks, fraction = _compute_ranks(quantile, total_count)
        ranks -= 0.0 if low == -np.inf else total_count - count_above - counts.sum()
        if ranks[0] >= 0 and (ranks[1] < counts.sum() or high == np.inf):
            return _interpolate_ranks(to_similarity(values), counts, ranks, fraction)
        half_width *= 4


def compute_weighted_quantile(
    values: FloatArray, quantile: float, counts: FloatArray | None = None
) -> float:
    """Return `np.quantile` of `values`, each repeated `counts` times, or 0 if there are none."""
    if not len(values):
        return 0.0
    if counts is None:
        return float(np.quantile(values, quantile))
    return _interpolate_ranks(values, counts, *_compute_ranks(quantile, float(counts.sum())))


def convert_to_counts(weights: FloatArray) -> FloatArray:
    """Scale `weights` up, if any is below 1, so that the smallest counts as one row."""
    min_weight = max(float(weights.min()), _MIN_RELATIVE_WEIGHT * float(weights.max()))
    return weights / min(1.0, min_weight)


def _compute_ranks(quantile: float, total_count: float) -> tuple[FloatArray, float]:
    """Return the two ranks around `quantile`, and its distance from the first."""
    rank = quantile * (total_count - 1)
    return np.array([np.floor(rank), min(np.ceil(rank), total_count - 1)]), rank % 1


def _interpolate_ranks(
    values: FloatArray, counts: FloatArray, ranks: FloatArray, fraction: float
) -> float:
    order = np.argsort(values)
    indices = np.searchsorted(np.cumsum(counts[order]), ranks, side="right")
    lower, upper = values[order[indices.clip(max=len(values) - 1)]]
    return float(lower + (upper - lower) * fraction)


def _sample_pairs(
    tiles: SimilarityTiles, n_pairs: int, weights: FloatArray | None, seed: int
) -> FloatArray:
    """Return the finite values among `n_pairs` random pairs."""
    probabilities = None if weights is None else weights / weights.sum()
    rng = np.random.default_rng(seed)
    rows, columns = rng.choice(tiles.n_targets, (2, n_pairs), p=probabilities)
    values = tiles.compute_pairs(
        np.sort(rows), np.ones(n_pairs, np.int64), columns.astype(np.int32)
    )
    return values[values > -np.inf]


def _collect_bracket(
    tiles: SimilarityTiles,
    low: float,
    high: float,
    is_symmetric: bool,
    weights: FloatArray | None,
    pool: ThreadPool,
) -> _Bracket:
    """Scan all pairs, or the upper triangle if `is_symmetric`, for values from `low` to `high`."""
    n_rows = tiles.n_targets
    row_weights = np.ones(n_rows) if weights is None else weights

    def scan_chunk(chunk: slice, _: int) -> tuple[FloatArray, FloatArray, float, float]:
        """Return the values and their counts, the count above, and that of forbidden pairs."""
        rows, first_column = np.arange(chunk.start, chunk.stop), chunk.start if is_symmetric else 0
        tile, scale = tiles.compute_upper_bounds(rows, first_column)
        count_forbidden = 0.0
        if is_symmetric:
            tile[:, : len(rows)][np.tri(len(rows), dtype=bool)] = -np.inf
        elif tile.min() == -np.inf:
            count_forbidden = row_weights[chunk] @ (tile == -np.inf) @ row_weights
        lower = np.full(len(rows), low / scale)
        upper = (high + tiles.compute_error_bounds(rows, high if high < np.inf else 0.0)) / scale
        column_weights = None if weights is None else weights[first_column:]
        lengths, columns, weights_above = find_columns_in_range(tile, lower, upper, column_weights)
        columns += np.int32(first_column)
        values = tiles.compute_pairs(rows, lengths, columns)
        counts = np.repeat(row_weights[chunk], lengths) * row_weights[columns]
        count_above = float(row_weights[chunk] @ weights_above + counts[values > high].sum())
        # Most pairs may equal an endpoint, so those are only counted.
        is_interior = (values > low) & (values < high)
        endpoints = np.array([endpoint for endpoint in {low, high} if np.isfinite(endpoint)])
        endpoint_counts = [counts[values == endpoint].sum() for endpoint in endpoints]
        return (
            np.append(values[is_interior], endpoints),
            np.append(counts[is_interior], endpoint_counts),
            count_above,
            count_forbidden,
        )

    chunk_results = pool.map(scan_chunk, split_into_tiles(n_rows, n_rows))
    values, counts, counts_above, counts_forbidden = zip(*chunk_results, strict=True)
    total_count = float(row_weights.sum() ** 2 - sum(counts_forbidden))
    if not is_symmetric:
        return _Bracket(
            np.concatenate(values), np.concatenate(counts), sum(counts_above), total_count
        )
    diagonal_count = float(row_weights @ row_weights)
    return _Bracket(
        np.concatenate([*values, [0.0]]),
        np.append(2 * np.concatenate(counts), diagonal_count if high >= 0 else 0.0),
        2 * sum(counts_above) + (diagonal_count if high < 0 else 0.0),
        total_count,
    )
