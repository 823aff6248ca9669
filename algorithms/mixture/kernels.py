"""The compiled kernels of the E step and the M step, which process tiles of samples.

A score is log(weight × density) of one sample under one component. A component's log normalizer
is its score at its own mean. A score that is its component's cutoff or more below the sample's best
gives a responsibility of 0. Shapes that all kernels share:

    tiles                        (n_tiles, n_features, LANES)
    scores, responsibilities     (n_tiles, n_components, LANES)
    log_normalizers, cutoffs     (n_components,)
    weight_sums                  (n_components,)
    reference_means              (n_components, n_features)
    first_moments                (n_components, n_features)

Indices are cast to `np.uint64` so that Numba omits its check for negative indices.
"""

from typing import Any

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.jit import jit_helper, jit_kernel
from .simd import (
    BLOCK_WIDTH,
    LANES,
    REGISTER_WIDTH,
    allocate_aligned,
    broadcast,
    count_lanes,
    exp,
    find_first_lane,
    fma,
    load,
    load_register,
    mask_greater,
    multiply_four_rows,
    reduce_add,
    round_up,
    select_greater,
    sqrt,
    store,
)

# Affects results (summation order only): the samples in one panel of `accumulate_full_moments`, a
# multiple of `LANES`, and the tiles in one chunk of `accumulate_diagonal_moments`
# (benchmarks/peers/mixture.py).
_PANEL_SAMPLES, _CHUNK_TILES = 256, 32


@jit_kernel
def score_diagonal(
    tiles: FloatArray,
    scales: FloatArray,
    biases: FloatArray,
    log_normalizers: FloatArray,
    scores: FloatArray,
) -> None:
    """Fill `scores` for diagonal covariances, two components at a time.

    `scales` and `biases` have shape (n_components, n_features), and ``x * scales + biases`` is the
    standardized deviation of x from each mean.
    """
    n_components = len(log_normalizers)
    for tile in range(len(tiles)):
        for component in range(0, n_components, 2):
            k0, k1 = np.uint64(component), np.uint64(min(component + 1, n_components - 1))
            distance0 = distance1 = broadcast(0.0)
            for feature in range(scales.shape[1]):
                x = load(tiles, (tile, feature, 0))
                y = fma(x, scales[k0, feature], biases[k0, feature])
                distance0 = fma(y, y, distance0)
                y = fma(x, scales[k1, feature], biases[k1, feature])
                distance1 = fma(y, y, distance1)
            store(scores, (tile, k0, 0), fma(distance0, -0.5, log_normalizers[k0]))
            store(scores, (tile, k1, 0), fma(distance1, -0.5, log_normalizers[k1]))


@jit_kernel
def whiten_tiles(tiles: FloatArray, whitening_matrix: FloatArray, out: FloatArray) -> None:
    """Write ``whitening_matrix @ tiles`` to `out`, of shape (n_tiles, n_padded, LANES).

    `whitening_matrix` is lower triangular, of shape (n_padded, n_features), where n_padded is
    n_features rounded up to a multiple of 4.
    """
    n_padded, n_features = whitening_matrix.shape
    biases = np.zeros(n_padded)
    for tile in range(len(tiles)):
        for first_row in range(0, n_padded, 4):
            row, width = first_row, min(first_row + 4, n_features)
            for y in multiply_four_rows(whitening_matrix, biases, first_row, tiles, tile, width):
                store(out, (tile, row, 0), y)
                row += 1


@jit_kernel
def score_dense(
    tiles: FloatArray,
    components: IntArray,
    whitening_matrices: FloatArray,
    biases: FloatArray,
    log_normalizers: FloatArray,
    cutoffs: FloatArray,
    hint_bounds: IntArray,
    min_active_lanes: int,
    next_blocks: IntArray,
    best_scores: FloatArray,
    scores: FloatArray,
) -> None:
    """Fill `scores` for the components with a dense covariance, and update `best_scores`.

    Each whitened coordinate adds to the squared distance, so a component gets a score of −∞ as soon
    as all samples of a tile are past its cutoff.

    Parameters
    ----------
    components : ndarray of shape (n_dense,)
    whitening_matrices : ndarray of shape (n_dense * n_padded, n_features)
        The stacked lower triangular matrices, each padded to a multiple of 4 rows.
    biases : ndarray of shape (n_dense * n_padded,)
        The negated whitened means.
    hint_bounds : ndarray of shape (n_tiles + 1,)
        The likely components of tile t are ``hint_bounds[t]`` to ``hint_bounds[t + 1]``, inclusive.
        These are scored first, which tightens the cutoff.
    min_active_lanes : int
        A tile with fewer samples within the cutoff keeps partial scores, for `finish_scores`.
    next_blocks : ndarray of shape (n_dense, n_tiles)
        Output, for those tiles only: the first block of `BLOCK_WIDTH` rows that the scores lack.
    best_scores : ndarray of shape (n_tiles, LANES)
        Each sample's highest score so far.
    """
    n_features = tiles.shape[1]
    n_padded = len(whitening_matrices) // len(components)
    for is_hinted_pass in (True, False):
        for index in range(len(components)):
            component = components[index]
            log_normalizer = log_normalizers[component]
            cutoff_score = log_normalizer + cutoffs[component]
            for tile in range(len(tiles)):
                low, high = hint_bounds[tile], hint_bounds[tile + 1]
                if ((low <= component) & (component <= high)) != is_hinted_pass:
                    continue
                best = load(best_scores, (tile, 0))
                cutoff = (cutoff_score - best) * 2
                distance = broadcast(0.0)
                is_complete = False
                for first_row in range(0, n_padded, 4):
                    mask = mask_greater(cutoff, distance)
                    if not mask:
                        distance = broadcast(np.inf)
                        break
                    can_defer = not is_hinted_pass and first_row % BLOCK_WIDTH == 0
                    if can_defer and first_row > 0 and count_lanes(mask) < min_active_lanes:
                        next_blocks[index, tile] = first_row // BLOCK_WIDTH
                        break
                    row, width = index * n_padded + first_row, min(first_row + 4, n_features)
                    y0, y1, y2, y3 = multiply_four_rows(
                        whitening_matrices, biases, row, tiles, tile, width
                    )
                    distance = fma(y0, y0, fma(y1, y1, distance)) + fma(y2, y2, y3 * y3)
                    is_complete = width == n_features
                score = fma(distance, -0.5, log_normalizer)
                store(scores, (tile, component, 0), score)
                if is_complete:
                    store(best_scores, (tile, 0), select_greater(score, best, score, best))


@jit_kernel
def normalize_scores(
    scores: FloatArray,
    cutoffs: FloatArray,
    weights: FloatArray,
    log_likelihoods: FloatArray,
    labels: IntArray,
) -> bool:
    """Overwrite `scores` with responsibilities times `weights`, of shape (n_tiles, LANES).

    Fill `log_likelihoods` and `labels`, of shape (n_rows,). Return whether any sample has a
    non-zero responsibility in more than one component.
    """
    n_components = scores.shape[1]
    has_soft_assignments = False
    lane_results = np.empty((3, LANES))
    for tile in range(len(scores)):
        best, label = broadcast(-np.inf), broadcast(0.0)
        for component in range(n_components):
            score = load(scores, (tile, component, 0))
            label = select_greater(score, best, component, label)
            best = select_greater(score, best, score, best)
        ratio_sum, assigned_mask = broadcast(0.0), 0
        for component in range(n_components):
            log_ratio = load(scores, (tile, component, 0)) - best
            ratio = broadcast(0.0)
            mask = mask_greater(log_ratio, -cutoffs[component])
            if mask:
                ratio = select_greater(log_ratio, -cutoffs[component], exp(log_ratio), 0)
                ratio_sum = ratio_sum + ratio
                has_soft_assignments |= (assigned_mask & mask) != 0
                assigned_mask |= mask
            store(scores, (tile, component, 0), ratio)
        scale = load(weights, (tile, 0)) / ratio_sum
        for component in range(n_components):
            store(scores, (tile, component, 0), load(scores, (tile, component, 0)) * scale)
        store(lane_results, (0, 0), best)
        store(lane_results, (1, 0), ratio_sum)
        store(lane_results, (2, 0), label)
        for lane in range(min(LANES, len(labels) - tile * LANES)):
            log_sum = np.log(lane_results[1, lane]) if lane_results[1, lane] != 1 else 0.0
            log_likelihoods[tile * LANES + lane] = lane_results[0, lane] + log_sum
            labels[tile * LANES + lane] = np.int32(lane_results[2, lane])
    return has_soft_assignments


@jit_kernel
def compress_scores(
    scores: FloatArray, thresholds: FloatArray
) -> tuple[IntArray, IntArray, FloatArray]:
    """Return the `scores` above `thresholds`, of shape (n_tiles, LANES), in CSC format.

    Component c has the samples ``indices[indptr[c]:indptr[c + 1]]`` of the returned `indptr`,
    `indices` and `values`.
    """
    n_components = scores.shape[1]
    indptr = np.zeros(n_components + 1, np.int64)
    for tile in range(len(scores)):
        threshold = load(thresholds, (tile, 0))
        for component in range(n_components):
            mask = mask_greater(load(scores, (tile, component, 0)), threshold)
            indptr[component + 1] += count_lanes(mask)
    cursors = np.empty(n_components, np.int64)
    for component in range(n_components):
        cursors[component] = indptr[component]
        indptr[component + 1] += indptr[component]
    indices, values = np.empty(indptr[-1], np.int64), np.empty(indptr[-1])
    for tile in range(len(scores)):
        threshold = load(thresholds, (tile, 0))
        for component in range(n_components):
            mask = mask_greater(load(scores, (tile, component, 0)), threshold)
            while mask:
                lane = find_first_lane(mask)
                mask &= mask - 1
                cursor = cursors[component]
                indices[cursor], values[cursor] = tile * LANES + lane, scores[tile, component, lane]
                cursors[component] += 1
    return indptr, indices, values


@jit_kernel
def accumulate_diagonal_moments(
    tiles: FloatArray,
    responsibilities: FloatArray,
    reference_means: FloatArray,
    weight_sums: FloatArray,
    first_moments: FloatArray,
    second_moments: FloatArray,
) -> None:
    """Add to the last three arguments.

    The moments are taken about `reference_means`, two features at a time. `second_moments` has
    shape (n_components, n_features). Tiles without responsibility are skipped.
    """
    n_components, n_features = reference_means.shape
    active_tiles = np.empty(_CHUNK_TILES, np.uint64)
    for first_tile in range(0, len(tiles), _CHUNK_TILES):
        for component in range(n_components):
            n_active, weight_sum = 0, broadcast(0.0)
            for tile in range(first_tile, min(first_tile + _CHUNK_TILES, len(tiles))):
                responsibility = load(responsibilities, (tile, component, 0))
                weight_sum = weight_sum + responsibility
                active_tiles[n_active] = tile
                n_active += mask_greater(responsibility, 0) != 0
            if n_active == 0:
                continue
            weight_sums[component] += reduce_add(weight_sum)
            for feature in range(0, n_features, 2):
                i, j = np.uint64(feature), np.uint64(min(feature + 1, n_features - 1))
                sum_i = square_sum_i = sum_j = square_sum_j = broadcast(0.0)
                mean_i, mean_j = reference_means[component, i], reference_means[component, j]
                for index in range(n_active):
                    responsibility = load(responsibilities, (active_tiles[index], component, 0))
                    deviation = load(tiles, (active_tiles[index], i, 0)) - mean_i
                    term = deviation * responsibility
                    sum_i, square_sum_i = sum_i + term, fma(term, deviation, square_sum_i)
                    deviation = load(tiles, (active_tiles[index], j, 0)) - mean_j
                    term = deviation * responsibility
                    sum_j, square_sum_j = sum_j + term, fma(term, deviation, square_sum_j)
                first_moments[component, i] += reduce_add(sum_i)
                second_moments[component, i] += reduce_add(square_sum_i)
                if j != i:
                    first_moments[component, j] += reduce_add(sum_j)
                    second_moments[component, j] += reduce_add(square_sum_j)


@jit_helper
def _load_four_rows(array: FloatArray, row: int, column: int) -> Any:
    return (
        load_register(array, (row, column)),
        load_register(array, (row + 1, column)),
        load_register(array, (row + 2, column)),
        load_register(array, (row + 3, column)),
    )


@jit_helper
def _store_four_rows(array: FloatArray, row: int, column: int, registers: Any) -> None:
    store(array, (row, column), registers[0])
    store(array, (row + 1, column), registers[1])
    store(array, (row + 2, column), registers[2])
    store(array, (row + 3, column), registers[3])


@jit_helper
def _fma_four_rows(x: Any, y: Any, sums: Any) -> Any:
    return (
        fma(x, y[0], sums[0]),
        fma(x, y[1], sums[1]),
        fma(x, y[2], sums[2]),
        fma(x, y[3], sums[3]),
    )


@jit_helper
def _accumulate_panel(
    panel: FloatArray, n_features: int, n_columns: int, lane_sums: FloatArray
) -> None:
    """Add the products of the rows of ``panel[:, :n_columns]`` to `lane_sums`, upper triangle only.

    See `allocate_panel` for the shapes.
    """
    for j in range(0, n_features, 4):
        # Eight accumulators and their six operands fit in the sixteen registers of AVX2.
        for i in range(j, n_features + 1, 2):
            sums0 = _load_four_rows(lane_sums, j, i * REGISTER_WIDTH)
            sums1 = _load_four_rows(lane_sums, j, (i + 1) * REGISTER_WIDTH)
            for column in range(0, n_columns, REGISTER_WIDTH):
                y = _load_four_rows(panel, j, column)
                sums0 = _fma_four_rows(load_register(panel, (i, column)), y, sums0)
                sums1 = _fma_four_rows(load_register(panel, (i + 1, column)), y, sums1)
            _store_four_rows(lane_sums, j, i * REGISTER_WIDTH, sums0)
            _store_four_rows(lane_sums, j, (i + 1) * REGISTER_WIDTH, sums1)


@jit_helper
def _pop_lane_sum(lane_sums: FloatArray, j: int, i: int) -> float:
    """Return the sum of the products of the panel rows `j` and `i`, and reset it to zero."""
    register = load_register(lane_sums, (j, i * REGISTER_WIDTH))
    store(lane_sums, (j, i * REGISTER_WIDTH), register * 0.0)
    return reduce_add(register)


@jit_kernel
def accumulate_full_moments(
    tiles: FloatArray,
    responsibilities: FloatArray,
    reference_means: FloatArray,
    weight_sums: FloatArray,
    first_moments: FloatArray,
    second_moments: FloatArray,
    panel: FloatArray,
    lane_sums: FloatArray,
) -> None:
    """Fill `weight_sums` and both moments, which are zero on entry.

    A component's deviations from its reference mean, times √responsibility, are packed into
    `panel`, whose rows are then multiplied. Tiles without responsibility are skipped.
    `second_moments` has shape (n_components, n_features, n_features). `panel` and `lane_sums` are
    scratch buffers from `allocate_panel`.
    """
    n_features = reference_means.shape[1]
    for component in range(len(reference_means)):
        # A literal 0 would compile `_accumulate_panel` a second time.
        n_columns, weight_sum = np.int64(0), broadcast(0.0)
        for tile in range(len(tiles)):
            responsibility = load(responsibilities, (tile, component, 0))
            if mask_greater(responsibility, 0):
                weight_sum = weight_sum + responsibility
                sqrt_weights = sqrt(responsibility)
                store(panel, (n_features, n_columns), sqrt_weights)
                for feature in range(n_features):
                    mean = reference_means[component, feature]
                    deviations = load(tiles, (tile, feature, 0)) - mean
                    store(panel, (feature, n_columns), deviations * sqrt_weights)
                n_columns += LANES
            if n_columns >= (_PANEL_SAMPLES if tile < len(tiles) - 1 else 1):
                _accumulate_panel(panel, n_features, n_columns, lane_sums)
                n_columns = np.int64(0)
        if not mask_greater(weight_sum, 0):
            continue
        weight_sums[component] = reduce_add(weight_sum)
        for j in range(n_features):
            first_moments[component, j] = _pop_lane_sum(lane_sums, j, n_features)
            for i in range(j, n_features):
                moment = _pop_lane_sum(lane_sums, j, i)
                second_moments[component, j, i] = second_moments[component, i, j] = moment


def allocate_panel(n_features: int) -> tuple[FloatArray, FloatArray]:
    """Return the zeroed scratch buffers of `accumulate_full_moments`.

    With n_padded equal to `n_features` rounded up to a multiple of 4:

    Returns
    -------
    panel : ndarray of shape (n_padded + 2, more than _PANEL_SAMPLES)
        One column per sample. Row `n_features` holds √responsibility.
    lane_sums : ndarray of shape (n_padded, (n_padded + 2) * REGISTER_WIDTH)
        One register of partial sums for each pair of panel rows.
    """
    n_padded = round_up(n_features, 4)
    panel = allocate_aligned(n_padded + 2, _PANEL_SAMPLES + REGISTER_WIDTH)
    return panel, allocate_aligned(n_padded, len(panel) * REGISTER_WIDTH)
