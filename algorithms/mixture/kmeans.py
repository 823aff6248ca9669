"""The k-means that initializes a mixture: greedy k-means++, then Lloyd's algorithm.

The random draws, the stopping rule and the treatment of empty clusters are scikit-learn's, so a
seed gives its labels. Centers are relative to `CenteredData.offset`, and distances are squared.
"""

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.jit import jit_kernel
from ..common.threads import ThreadPool, divide_ceil, split_into_chunks, split_into_tasks
from .centered_data import CenteredData
from .simd import (
    FLOAT32_LANES,
    allocate_aligned,
    find_first_lane,
    load,
    mask_greater,
    multiply_four_rows,
    reduce_add,
    round_up,
    select_greater,
)
from .sketch import UNDERFLOW_ERROR, Sketch, compute_squared_distance

# Affects results: the defaults of scikit-learn's KMeans, in iterations and as a fraction of the
# mean feature variance (test_kmeans.py).
_MAX_ITER, _TOL = 300, 1e-4
# Affects results, as a fraction of the total variance, untuned: a smaller distance to a center is
# the rounding error of that center.
_MIN_RELOCATION_DISTANCE = 1e-24
# Speed only, as long as this factor raises a float32 value, or a tile's sum of them, above the
# exact one. Untuned.
_ROUND_UP_FACTOR = 1 + 1e-5
# Speed only, in multiplications, untuned: the cost of reading one value that is not in a cache.
_ROW_READ_FLOPS = 16


def run_kmeans(
    data: CenteredData, n_clusters: int, random_state: np.random.RandomState, pool: ThreadPool
) -> IntArray:
    """Return the labels of one run of k-means from k-means++ centers."""
    sketch = Sketch(data, n_clusters + 1, pool)
    centers = data.take_rows(_select_center_rows(sketch, n_clusters, random_state))
    sums = _ClusterSums(data, n_clusters, pool)
    tolerance = _TOL * data.variances.mean()
    for _ in range(_MAX_ITER):
        labels = sketch.find_nearest_centers(centers)
        if not sums.update_labels(labels) and sums.sizes.all():
            return labels
        if not sums.sizes.all():
            _relocate_empty_clusters(sums, centers)
        previous_centers, centers = centers, sums.compute_means()
        if ((centers - previous_centers) ** 2).sum() <= tolerance:
            break
    return sketch.find_nearest_centers(centers)


def select_kmeans_plusplus_rows(
    data: CenteredData, n_clusters: int, random_state: np.random.RandomState, pool: ThreadPool
) -> IntArray:
    """Return the indices of the rows that greedy k-means++ selects as centers."""
    return _select_center_rows(Sketch(data, n_clusters, pool), n_clusters, random_state)


def assign_nearest_centers(data: CenteredData, centers: FloatArray, pool: ThreadPool) -> IntArray:
    """Return the index of each point's nearest center; a tie goes to the lowest index."""
    return Sketch(data, 1, pool).find_nearest_centers(centers)


def compute_cluster_means(
    data: CenteredData, labels: IntArray, n_clusters: int, pool: ThreadPool | None = None
) -> FloatArray:
    """Return the weighted means. An empty cluster gets that of the cluster with the most weight."""
    sums = _ClusterSums(data, n_clusters, pool or ThreadPool(1))
    sums.update_labels(labels)
    return sums.compute_means()


class _ClusterSums:
    """The weighted sum of each cluster's points, updated incrementally as labels change.

    One task updates a cluster, in row order, so the sums do not depend on the number of threads.
    """

    def __init__(self, data: CenteredData, n_clusters: int, pool: ThreadPool) -> None:
        self.data, self.pool = data, pool
        self.labels: IntArray = np.full(data.n_samples, -1, np.int32)
        self.point_sums = np.zeros((n_clusters, data.n_features))
        self.weight_sums = np.zeros(n_clusters)
        self.sizes = np.zeros(n_clusters, np.int64)

    def update_labels(self, labels: IntArray) -> int:
        """Switch to `labels`; return the number of points of positive weight that changed."""
        data, n_clusters = self.data, len(self.sizes)
        changed_rows = np.flatnonzero(self.labels != labels)

        def update_chunk(chunk: slice, _: int) -> int:
            # Copies, because neighboring clusters share cache lines.
            sums = [array[chunk].copy() for array in arrays]
            n_added = _update_cluster_sums(
                data.X, data.offset, data.weights, changed_rows, self.labels, labels, chunk.start,
                *sums,
            )  # fmt: skip
            for array, chunk_sums in zip(arrays, sums, strict=True):
                array[chunk] = chunk_sums
            return n_added

        arrays = self.point_sums, self.weight_sums, self.sizes
        flops_per_cluster = _ROW_READ_FLOPS * data.n_features * len(changed_rows) / n_clusters
        # Every task scans all changed rows, so a thread gets only one.
        n_tasks = min(
            len(split_into_tasks(n_clusters, flops_per_cluster, self.pool)), self.pool.n_workers
        )
        chunks = split_into_chunks(n_clusters, divide_ceil(n_clusters, n_tasks))
        n_changed = sum(self.pool.map(update_chunk, chunks))
        self.labels = labels
        return n_changed

    def compute_means(self) -> FloatArray:
        clusters = np.where(self.sizes > 0, np.arange(len(self.sizes)), self.weight_sums.argmax())
        return self.point_sums[clusters] / self.weight_sums[clusters, None]


def _relocate_empty_clusters(sums: _ClusterSums, centers: FloatArray) -> None:
    """Give each empty cluster one of the points that are farthest from their centers."""
    data, empty_clusters = sums.data, np.flatnonzero(sums.sizes == 0)
    distances = _compute_assigned_distances(data.X, data.offset, centers, sums.labels)
    distances *= data.weights > 0
    # With fewer distinct rows than clusters, every point already coincides with its center.
    if distances.max() > _MIN_RELOCATION_DISTANCE * data.variances.sum():
        n_empty, labels = len(empty_clusters), sums.labels.copy()
        labels[np.argpartition(distances, -n_empty)[: -n_empty - 1 : -1]] = empty_clusters
        sums.update_labels(labels)


def _select_center_rows(
    sketch: Sketch, n_clusters: int, random_state: np.random.RandomState
) -> IntArray:
    weights = sketch.data.weights
    n_local_trials = 2 + int(np.log(n_clusters))
    rows = [random_state.choice(len(weights), p=weights / weights.sum())]
    if n_clusters > 1:
        state = _KMeansPlusPlusState(sketch, n_local_trials)
        state.add_first_center(rows[0])
        for uniform_draws in random_state.uniform(size=(n_clusters - 1, n_local_trials)):
            rows.append(state.add_best_candidate(uniform_draws))
    return np.array(rows, np.int64)


class _KMeansPlusPlusState:
    """Each point's distance to the nearest center selected so far.

    The potential is the weighted sum of these distances, and a candidate's gain is the amount by
    which it would reduce the potential.
    """

    def __init__(self, sketch: Sketch, n_local_trials: int) -> None:
        self.sketch, self.data = sketch, sketch.data
        n_samples, n_tiles = self.data.n_samples, sketch.n_tiles
        self.n_centers = 0
        self.min_distances = np.full(n_samples, np.inf)
        self.trial_distances, self.best_distances = np.empty(n_samples), np.empty(n_samples)
        self.tile_potentials = np.zeros(n_tiles)
        # `min_distances` in the sketch's units, rounded up.
        self.distance_upper_bounds = allocate_aligned(n_tiles, FLOAT32_LANES, dtype=np.float32)
        self.tiled_weights = allocate_aligned(n_tiles, FLOAT32_LANES, dtype=np.float32)
        self.tiled_weights.ravel()[:n_samples] = self.data.weights
        # For each tile and candidate, a bit for each point that may be nearest to the candidate.
        self.lane_masks = np.full((n_tiles, round_up(n_local_trials, 4)), (1 << FLOAT32_LANES) - 1)
        self.chunks = sketch.split_tiles(n_local_trials)

    def add_first_center(self, row: int) -> None:
        self._evaluate_candidate(self.data.take_rows(np.array([row])), 0)
        self._accept_candidate(0, self.trial_distances)

    def add_best_candidate(self, uniform_draws: FloatArray) -> int:
        """Sample a row for each draw; add the first with the largest gain, and return its index."""
        sketch, data = self.sketch, self.data
        rows = _sample_rows(uniform_draws, self.tile_potentials, data.weights, self.min_distances)
        candidates = data.take_rows(rows)
        matrix, biases = sketch.transform_centers(candidates)

        def bound_chunk(chunk: slice, _: int) -> FloatArray:
            return _compute_gain_upper_bounds(
                sketch.get_tiles(chunk), matrix, biases, self.distance_upper_bounds[chunk],
                self.tiled_weights[chunk], self.lane_masks[chunk],
            )  # fmt: skip

        scaled_bounds = sum(sketch.pool.map(bound_chunk, self.chunks), np.zeros(len(matrix)))
        gain_bounds = (scaled_bounds[: len(rows)] * (_ROUND_UP_FACTOR / sketch.scale**2)).tolist()
        best_candidate, best_gain = 0, -1.0
        for candidate in sorted(range(len(rows)), key=lambda index: -gain_bounds[index]):
            if gain_bounds[candidate] < best_gain:
                break
            gain = self._evaluate_candidate(candidates, candidate)
            if (gain, -candidate) > (best_gain, -best_candidate):
                best_candidate, best_gain = candidate, gain
                self.trial_distances, self.best_distances = (
                    self.best_distances,
                    self.trial_distances,
                )
        self._accept_candidate(best_candidate, self.best_distances)
        return rows[best_candidate]

    def _evaluate_candidate(self, candidates: FloatArray, candidate: int) -> float:
        """Return the exact gain of ``candidates[candidate]``, and fill `trial_distances`."""
        data, pool = self.data, self.sketch.pool

        def evaluate_chunk(chunk: slice, _: int) -> float:
            return _compute_gain(
                data.X, data.offset, data.weights, candidates, candidate, self.lane_masks[chunk],
                chunk.start, self.min_distances, self.trial_distances,
            )  # fmt: skip

        return sum(pool.map(evaluate_chunk, self._split_attracted_points(data.n_features + 8)))

    def _accept_candidate(self, candidate: int, new_distances: FloatArray) -> None:
        def update_chunk(chunk: slice, _: int) -> None:
            rows = slice(chunk.start * FLOAT32_LANES, chunk.stop * FLOAT32_LANES)
            _update_min_distances(
                self.lane_masks[chunk], candidate, new_distances[rows], self.data.weights[rows],
                self.sketch.scale, self.min_distances[rows], self.distance_upper_bounds[chunk],
                self.tile_potentials[chunk],
            )  # fmt: skip

        self.sketch.pool.map(update_chunk, self._split_attracted_points(FLOAT32_LANES))
        self.n_centers += 1

    def _split_attracted_points(self, values_per_point: int) -> list[slice]:
        """Split the tiles into tasks that read `values_per_point` of a candidate's points."""
        # A new center attracts about 1 / (n_centers + 1) of the points.
        values_per_tile = 4 + FLOAT32_LANES * values_per_point / (self.n_centers + 1)
        return split_into_tasks(
            self.sketch.n_tiles, _ROW_READ_FLOPS * values_per_tile, self.sketch.pool
        )


@jit_kernel
def _update_cluster_sums(
    X: FloatArray,
    offset: FloatArray,
    weights: FloatArray,
    changed_rows: IntArray,
    old_labels: IntArray,
    new_labels: IntArray,
    first_cluster: int,
    point_sums: FloatArray,
    weight_sums: FloatArray,
    sizes: IntArray,
) -> int:
    """Move the `changed_rows` of positive weight to their new clusters.

    `X` has the shape (n_samples, n_features), and the weights and labels (n_samples,); a label of
    −1 is no cluster. Updates `point_sums`, of shape (n_clusters, n_features), and `weight_sums`
    and `sizes`, of shape (n_clusters,), which cover the clusters from `first_cluster` on. Returns
    the number of rows that were added to those.
    """
    n_added = 0
    for row in changed_rows:
        for label, sign in (old_labels[row], -1), (new_labels[row], 1):
            cluster = label - first_cluster
            if 0 <= cluster < len(sizes) and weights[row] > 0:
                n_added += sign > 0
                sizes[cluster] += sign
                weight = sign * weights[row]
                weight_sums[cluster] += weight
                for feature in range(len(offset)):
                    centered = X[row, feature] - offset[feature]
                    point_sums[np.uint64(cluster), feature] += weight * centered
    return n_added


@jit_kernel
def _compute_assigned_distances(
    X: FloatArray, offset: FloatArray, centers: FloatArray, labels: IntArray
) -> FloatArray:
    """Return the distance from each row i of `X` to ``centers[labels[i]]``, as (n_samples,)."""
    distances = np.empty(len(labels))
    for row in range(len(labels)):
        distances[row] = compute_squared_distance(X, row, offset, centers, labels[row])
    return distances


@jit_kernel
def _sample_rows(
    uniform_draws: FloatArray,
    tile_potentials: FloatArray,
    weights: FloatArray,
    min_distances: FloatArray,
) -> IntArray:
    """Return a row for each draw, with probability proportional to ``weights * min_distances``.

    These two have the shape (n_samples,), and `tile_potentials`, their product's sum in each tile,
    (n_tiles,).
    """
    potential = 0.0
    for tile in range(len(tile_potentials)):
        potential += tile_potentials[tile]
    rows = np.empty(len(uniform_draws), np.int64)
    for index in range(len(uniform_draws)):
        threshold, cumulative, tile = uniform_draws[index] * potential, 0.0, 0
        while tile < len(tile_potentials) - 1 and cumulative + tile_potentials[tile] < threshold:
            cumulative += tile_potentials[tile]
            tile += 1
        row = tile * FLOAT32_LANES
        while row < len(weights) - 1 and cumulative + weights[row] * min_distances[row] < threshold:
            cumulative += weights[row] * min_distances[row]
            row += 1
        rows[index] = row
    return rows


@jit_kernel
def _compute_gain_upper_bounds(
    tiles: FloatArray,
    matrix: FloatArray,
    biases: FloatArray,
    distance_upper_bounds: FloatArray,
    tiled_weights: FloatArray,
    lane_masks: IntArray,
) -> FloatArray:
    """Return an upper bound on each candidate's gain in the sketch's units, as (n_candidates,).

    Parameters
    ----------
    tiles : float32 ndarray of shape (n_tiles, n_dimensions + 1, FLOAT32_LANES)
    matrix, biases : ndarray
        The candidates, as `SketchedCenters`.
    distance_upper_bounds, tiled_weights : float32 ndarray of shape (n_tiles, FLOAT32_LANES)
    lane_masks : ndarray of shape (n_tiles, n_candidates)
        Output: a bit for each point whose distance the candidate may reduce.
    """
    gain_bounds = np.zeros(len(matrix))
    n_dimensions = matrix.shape[1]
    for tile in range(len(tiles)):
        threshold = load(distance_upper_bounds, (tile, 0)) - load(tiles, (tile, n_dimensions, 0))
        for block in range(0, len(matrix), 4):
            candidate = block
            for product in multiply_four_rows(matrix, biases, block, tiles, tile, n_dimensions):
                gain = threshold - product
                lane_masks[tile, candidate] = mask_greater(gain, 0)
                if lane_masks[tile, candidate]:
                    positive_gain = select_greater(gain, 0, gain, 0)
                    weighted_gain = positive_gain * load(tiled_weights, (tile, 0))
                    gain_bounds[candidate] += reduce_add(weighted_gain)
                candidate += 1
    return gain_bounds


@jit_kernel
def _compute_gain(
    X: FloatArray,
    offset: FloatArray,
    weights: FloatArray,
    candidates: FloatArray,
    candidate: int,
    lane_masks: IntArray,
    first_tile: int,
    min_distances: FloatArray,
    trial_distances: FloatArray,
) -> float:
    """Return the exact gain of ``candidates[candidate]`` over the tiles from `first_tile` on.

    Parameters
    ----------
    X : ndarray of shape (n_samples, n_features)
    offset : ndarray of shape (n_features,)
    weights, min_distances : ndarray of shape (n_samples,)
    candidates : ndarray of shape (n_candidates, n_features)
    lane_masks : ndarray of shape (n_tiles, at least n_candidates)
    trial_distances : ndarray of shape (n_samples,)
        Output, for the points in the masks only: `min_distances` with the candidate as a center.
    """
    gain = 0.0
    for tile in range(len(lane_masks)):
        mask = lane_masks[tile, candidate]
        while mask:
            row = (first_tile + tile) * FLOAT32_LANES + find_first_lane(mask)
            mask &= mask - 1
            if row < len(X):
                distance = compute_squared_distance(X, row, offset, candidates, candidate)
                trial_distances[row] = min(distance, min_distances[row])
                gain += weights[row] * (min_distances[row] - trial_distances[row])
    return gain


@jit_kernel
def _update_min_distances(
    lane_masks: IntArray,
    candidate: int,
    new_distances: FloatArray,
    weights: FloatArray,
    scale: float,
    min_distances: FloatArray,
    distance_upper_bounds: FloatArray,
    tile_potentials: FloatArray,
) -> None:
    """Apply `new_distances` to the points in the candidate's masks.

    Parameters
    ----------
    lane_masks : ndarray of shape (n_tiles, n_candidates)
    new_distances, weights : ndarray of shape (n_samples,)
    min_distances : ndarray of shape (n_samples,)
        Updated in place, like the next two.
    distance_upper_bounds : float32 ndarray of shape (n_tiles, FLOAT32_LANES)
    tile_potentials : ndarray of shape (n_tiles,)
    """
    for tile in range(len(lane_masks)):
        mask = lane_masks[tile, candidate]
        if mask:
            tile_potentials[tile] = 0.0
            for lane in range(min(FLOAT32_LANES, len(min_distances) - tile * FLOAT32_LANES)):
                row = tile * FLOAT32_LANES + lane
                if mask >> lane & 1:
                    min_distances[row] = new_distances[row]
                    distance_upper_bounds[tile, lane] = (
                        new_distances[row] * scale * scale * _ROUND_UP_FACTOR + UNDERFLOW_ERROR
                    )
                tile_potentials[tile] += weights[row] * min_distances[row]
