"""The kernels for many features, which process single pairs of a sample and a component.

The kernels of `kernels.py` can skip a component only for a whole tile of samples. Here a vector
holds a block of `BLOCK_WIDTH` features of one sample, so that each pair is skipped on its own.

Indices are cast to `np.uint64` so that Numba omits its check for negative indices.
"""

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.jit import jit_kernel
from ..common.threads import divide_ceil, split_into_chunks
from .simd import (
    BLOCK_WIDTH,
    LANES,
    allocate_aligned,
    broadcast,
    fma,
    load,
    load_block,
    mask_greater,
    prefetch,
    reduce_add,
    round_up,
    store,
)

# Affects results (summation order only), a multiple of `LANES`: the samples that stay in cache
# while their moments are summed (the same benchmark).
_PANEL_ROWS = 128


def pack_whitening_matrices(
    whitening_matrices: FloatArray, biases: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Convert these arguments of `score_dense` to the `blocks` and `biases` of `finish_scores`.

    `whitening_matrices` has shape (n_dense, n_padded, n_features), `biases` (n_dense, n_padded).
    """
    n_dense, n_padded, n_features = whitening_matrices.shape
    chunks = split_into_chunks(n_padded, BLOCK_WIDTH)
    blocks = allocate_aligned(n_dense, len(chunks), n_features, BLOCK_WIDTH)
    for block, chunk in enumerate(chunks):
        rows = whitening_matrices[:, chunk, : chunk.stop]
        blocks[:, block, : chunk.stop, : rows.shape[1]] = rows.mT
    return blocks, np.pad(biases, [(0, 0), (0, -n_padded % BLOCK_WIDTH)])


@jit_kernel
def finish_scores(
    rows: FloatArray,
    components: IntArray,
    blocks: FloatArray,
    biases: FloatArray,
    cutoffs: FloatArray,
    next_blocks: IntArray,
    best_scores: FloatArray,
    scores: FloatArray,
) -> None:
    """Complete the partial `scores` that `score_dense` left, and update `best_scores`.

    After each block of whitened coordinates, the samples that are past the component's cutoff
    are dropped, with a score of −∞.

    Parameters
    ----------
    rows : ndarray of shape (n_rows, n_features)
    components : ndarray of shape (n_dense,)
    blocks : ndarray of shape (n_dense, n_blocks, n_features, BLOCK_WIDTH)
        The rows of the lower triangular whitening matrices, transposed in blocks.
    biases : ndarray of shape (n_dense, n_blocks * BLOCK_WIDTH)
    cutoffs : ndarray of shape (n_components,)
    next_blocks : ndarray of shape (n_dense, n_tiles)
        The first block that a partial score lacks, or 0 for a complete score.
    best_scores : ndarray of shape (n_tiles * LANES,)
    scores : ndarray of shape (n_tiles, n_components, LANES)
    """
    n_rows, n_features = rows.shape
    active_rows = np.empty(n_rows + 6, np.uint64)
    active_scores = np.empty(len(active_rows))
    for index in range(len(components)):
        component, n_active = components[index], np.int64(0)
        for block in range(1, blocks.shape[1]):
            for tile in range(len(scores)):
                if next_blocks[index, tile] == block:
                    for lane in range(min(LANES, n_rows - tile * LANES)):
                        active_rows[n_active] = tile * LANES + lane
                        active_scores[n_active] = scores[tile, component, lane]
                        n_active += 1
                    store(scores, (tile, component, 0), broadcast(-np.inf))
            n_kept = np.uint64(0)
            for slot in range(n_active):
                row, score = active_rows[slot], active_scores[slot]
                active_rows[n_kept], active_scores[n_kept] = row, score
                n_kept += np.uint64(score > best_scores[row] - cutoffs[component])
            n_active = np.int64(n_kept)
            for slot in range(n_active, n_active + 5):  # Pad the last group of six.
                active_rows[slot], active_scores[slot] = 0, 0.0
            width = np.uint64(min((block + 1) * BLOCK_WIDTH, n_features))
            bias = load_block(biases, (index, block * BLOCK_WIDTH))
            for slot in range(0, n_active, 6):
                i0, i1, i2 = active_rows[slot], active_rows[slot + 1], active_rows[slot + 2]
                i3, i4, i5 = active_rows[slot + 3], active_rows[slot + 4], active_rows[slot + 5]
                y0 = y1 = y2 = y3 = y4 = y5 = bias
                for feature in range(width):
                    column = load_block(blocks, (index, block, feature, 0))
                    y0 = fma(column, rows[i0, feature], y0)
                    y1 = fma(column, rows[i1, feature], y1)
                    y2 = fma(column, rows[i2, feature], y2)
                    y3 = fma(column, rows[i3, feature], y3)
                    y4 = fma(column, rows[i4, feature], y4)
                    y5 = fma(column, rows[i5, feature], y5)
                active_scores[slot] -= 0.5 * reduce_add(y0 * y0)
                active_scores[slot + 1] -= 0.5 * reduce_add(y1 * y1)
                active_scores[slot + 2] -= 0.5 * reduce_add(y2 * y2)
                active_scores[slot + 3] -= 0.5 * reduce_add(y3 * y3)
                active_scores[slot + 4] -= 0.5 * reduce_add(y4 * y4)
                active_scores[slot + 5] -= 0.5 * reduce_add(y5 * y5)
        for slot in range(n_active):
            sample = np.int64(active_rows[slot])
            scores[sample // LANES, component, sample % LANES] = active_scores[slot]
            best_scores[sample] = max(best_scores[sample], active_scores[slot])


def compute_diagonal_moments(
    X: FloatArray,
    offset: FloatArray,
    row_indices: IntArray,
    responsibilities: FloatArray,
    reference_means: FloatArray,
) -> tuple[FloatArray, FloatArray, FloatArray]:
    """Return the weight sums and both moments of ``X[row_indices] - offset``.

    `responsibilities` has shape (n_tiles, n_components, LANES). The moments are taken about
    `reference_means`, and have its shape, (n_components, n_features).
    """
    n_components, n_features = reference_means.shape
    panel = _allocate_panel(round_up(n_features, 2 * BLOCK_WIDTH))
    means, first_moments, second_moments = allocate_aligned(3, n_components, panel.shape[1])
    means[:, :n_features], weight_sums = reference_means, np.zeros(n_components)
    _accumulate_diagonal_rows(
        X, offset, row_indices, responsibilities, means, panel, weight_sums, first_moments,
        second_moments,
    )  # fmt: skip
    return weight_sums, first_moments[:, :n_features], second_moments[:, :n_features]


def _allocate_panel(n_features: int) -> FloatArray:
    """Return zeroed rows of an odd number of blocks, so that a column uses all cache sets."""
    n_blocks = divide_ceil(n_features, BLOCK_WIDTH) | 1
    return allocate_aligned(_PANEL_ROWS, n_blocks * BLOCK_WIDTH)


@jit_kernel
def _accumulate_diagonal_rows(
    X: FloatArray,
    offset: FloatArray,
    row_indices: IntArray,
    responsibilities: FloatArray,
    means: FloatArray,
    panel: FloatArray,
    weight_sums: FloatArray,
    first_moments: FloatArray,
    second_moments: FloatArray,
) -> None:
    """Add to the last three arguments, for the pairs with a non-zero responsibility.

    `panel`, of shape (n_panel_rows, n_padded), is a scratch buffer. `means` and both moments have
    shape (n_components, n_padded).
    """
    n_components, n_features = len(means), len(offset)
    # Component c has the pairs indptr[c] to indptr[c + 1] - 1.
    indptr = np.zeros(n_components + 1, np.uint64)
    pair_rows = np.empty(n_components * len(panel), np.uint64)
    pair_weights = np.empty(n_components * len(panel))
    for start in range(0, len(row_indices), len(panel)):
        n_rows = min(len(panel), len(row_indices) - start)
        for index in range(n_rows):
            row = np.uint64(row_indices[start + index])
            for feature in range(n_features):
                panel[index, feature] = X[row, feature] - offset[feature]
        n_pairs = np.uint64(0)
        for component in range(n_components):
            weight_sum = broadcast(0.0)
            for index in range(0, n_rows, LANES):
                tile = np.uint64((start + index) // LANES)
                responsibility = load(responsibilities, (tile, component, 0))
                if not mask_greater(responsibility, 0):
                    continue
                weight_sum = weight_sum + responsibility
                for lane in range(LANES):
                    weight = responsibilities[tile, component, lane]
                    pair_rows[n_pairs], pair_weights[n_pairs] = index + lane, weight
                    n_pairs += np.uint64(weight > 0)
            weight_sums[component] += reduce_add(weight_sum)
            indptr[component + 1] = n_pairs
        for i in range(0, n_features, 2 * BLOCK_WIDTH):
            j = i + BLOCK_WIDTH
            for component in range(n_components):
                mean_i, mean_j = (
                    load_block(means, (component, i)),
                    load_block(means, (component, j)),
                )
                sum_i = load_block(first_moments, (component, i))
                sum_j = load_block(first_moments, (component, j))
                square_sum_i = load_block(second_moments, (component, i))
                square_sum_j = load_block(second_moments, (component, j))
                for pair in range(indptr[component], indptr[component + 1]):
                    deviation = load_block(panel, (pair_rows[pair], i)) - mean_i
                    term = deviation * pair_weights[pair]
                    sum_i, square_sum_i = sum_i + term, fma(term, deviation, square_sum_i)
                    deviation = load_block(panel, (pair_rows[pair], j)) - mean_j
                    term = deviation * pair_weights[pair]
                    sum_j, square_sum_j = sum_j + term, fma(term, deviation, square_sum_j)
                store(first_moments, (component, i), sum_i)
                store(first_moments, (component, j), sum_j)
                store(second_moments, (component, i), square_sum_i)
                store(second_moments, (component, j), square_sum_j)


def compute_full_moments(
    X: FloatArray, offset: FloatArray, row_indices: IntArray, weights: FloatArray, mean: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the weighted first and second moments of ``X[row_indices] - offset`` about `mean`."""
    n_features = len(mean)
    panel = _allocate_panel(n_features)
    first_moments, lower = np.zeros(n_features), allocate_aligned(panel.shape[1], panel.shape[1])
    _accumulate_scatter(X, offset, row_indices, weights, mean, panel, first_moments, lower)
    lower = lower[:n_features, :n_features]
    return first_moments, np.where(np.tri(n_features, dtype=bool), lower, lower.T)


@jit_kernel
def _accumulate_scatter(
    X: FloatArray,
    offset: FloatArray,
    row_indices: IntArray,
    weights: FloatArray,
    mean: FloatArray,
    panel: FloatArray,
    first_moments: FloatArray,
    lower: FloatArray,
) -> None:
    """Add to `first_moments` and to the lower triangle of `lower`, of shape (n_padded, n_padded).

    `panel`, of shape (n_panel_rows, n_padded), is a zeroed scratch buffer for the deviations times
    √weight.
    """
    n_features = len(mean)
    for start in range(0, len(row_indices), len(panel)):
        n_rows = np.uint64(min(len(panel), len(row_indices) - start))
        for index in range(n_rows):
            row = np.uint64(row_indices[np.uint64(start) + index])
            sqrt_weight = np.sqrt(weights[np.uint64(start) + index])
            for feature in range(n_features):
                deviation = ((X[row, feature] - offset[feature]) - mean[feature]) * sqrt_weight
                panel[index, feature] = deviation
                first_moments[feature] += deviation * sqrt_weight
        next_index = start + len(panel)
        stop_index = min(next_index + len(panel), len(row_indices))
        for j in range(0, n_features, BLOCK_WIDTH):
            for i in range(j, n_features, 4):
                if next_index < stop_index:  # Load the next panel's rows during the products.
                    for feature in range(0, n_features, 8):
                        prefetch(X, (row_indices[next_index], feature))
                    next_index += 1
                sum0, sum1 = load_block(lower, (i, j)), load_block(lower, (i + 1, j))
                sum2, sum3 = load_block(lower, (i + 2, j)), load_block(lower, (i + 3, j))
                for index in range(n_rows):
                    block = load_block(panel, (index, j))
                    sum0 = fma(block, panel[index, np.uint64(i)], sum0)
                    sum1 = fma(block, panel[index, np.uint64(i + 1)], sum1)
                    sum2 = fma(block, panel[index, np.uint64(i + 2)], sum2)
                    sum3 = fma(block, panel[index, np.uint64(i + 3)], sum3)
                store(lower, (i, j), sum0)
                store(lower, (i + 1, j), sum1)
                store(lower, (i + 2, j), sum2)
                store(lower, (i + 3, j), sum3)
