"""The EM loop, with scikit-learn's order of steps and its stopping rule.

The E step passes each batch of responsibilities directly to the M step's accumulators, so no array
has shape (n_samples, n_components). One thread takes a batch through both steps. The batches depend
on the shape of the problem alone, and are summed in order, so any thread count gives the same bits.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from ..common.arrays import FloatArray, IntArray, sort_by_label
from ..common.threads import ThreadPool, divide_ceil, split_into_chunks
from .centered_data import CenteredData, fill_tiles
from .covariance import CovarianceModel, MixtureParameters
from .kernels import normalize_scores
from .regularization import Regularizer
from .simd import LANES, allocate_aligned, count_tiles, round_up
from .sufficient_statistics import SampleBatch, SufficientStatistics

# Affects results (below rounding), in nats: a score this far below the sample's best has a
# responsibility under 1e-20, which is set to 0 (test_fit_matches_sklearn).
_MAX_CUTOFF = 46.0
# Affects results (rounding only), in nats: the lowest cutoff of `compute_cutoffs`. It omits 1e-13
# of a sample's likelihood, about the rounding error of a score (test_fit_cutoffs_within_rounding).
_MIN_CUTOFF = 30.0
# Affects results (rounding only): the fewest features for `compute_cutoffs`, and the factor by
# which a sum of squares may shrink in an iteration with those (test_fit_collapse_within_rounding).
_MIN_CUTOFF_FEATURES, _MAX_SHRINKAGE = 48, 100
# Affects results (summation order only): the usual and the most float64 values in a batch's tiles
# and scores, and the fewest rows that fit in those (benchmarks/peers/mixture.py;
# test_responsibilities_peak_memory).
_BATCH_VALUES, _MAX_BATCH_VALUES, _MIN_BATCH_ROWS = 1 << 18, 1 << 23, 256
# Affects results (summation order only), in multiplications: the Python overhead of a batch, with a
# margin for threads that wait for the GIL (benchmarks/peers/threads.py).
_BATCH_OVERHEAD_FLOPS = 1e6
# Affects results (summation order only), untuned: the most threads that the batches are sized for.
_MAX_THREADS = 64
# Affects results (summation order only), untuned: the most features of a batch's sums of products.
_MAX_PRODUCT_FEATURES = 48
# Speed only, in float64 values: the largest data whose tiles are cached between iterations, which
# saves an eighth of the time with few components. The cap of 32 MB is an untuned choice.
_MAX_CACHED_VALUES = 1 << 22
# Speed only, untuned: the batches per thread whose sums are in memory at once, and their values.
_PENDING_BATCHES_PER_WORKER, _PENDING_VALUES_PER_WORKER = 16, 1 << 22
# Affects results (summation order only), in multiplications per sample and component: below this,
# sorting the samples by label costs more than it saves (benchmarks/peers/mixture.py).
_MIN_FLOPS_FOR_SORTING = 100
# Speed only, in multiplications: the cost of normalizing one score, and of copying one value to a
# tile. Untuned estimates.
_NORMALIZE_FLOPS, _FILL_FLOPS = 24, 16

_NO_HINTS = np.zeros(0, np.int32)

# Receives each batch while it holds weighted responsibilities, on any thread. The buffers are
# then reused. If it returns a function, the calling thread runs that, in the order of the batches.
BatchConsumer = Callable[[SampleBatch], Callable[[], None] | None]
# Makes one pass over the data for a consumer. A second call must give the same responsibilities.
BatchProducer = Callable[[BatchConsumer], object]


class EStepResult(NamedTuple):
    labels: IntArray
    log_likelihoods: FloatArray
    # Whether any sample has a non-zero responsibility in more than one component.
    has_soft_assignments: bool


class Initialization(NamedTuple):
    parameters: MixtureParameters
    # The hard assignment that `parameters` were estimated from, if there is one.
    labels: IntArray | None = None
    lower_bound: float = -np.inf


class EMResult(NamedTuple):
    parameters: MixtureParameters
    labels: IntArray
    lower_bound: float
    lower_bounds: list[float]
    converged: bool
    n_moved: int
    reg_covar: FloatArray


class EStep:
    """Produces responsibilities batch by batch, in buffers that all iterations reuse."""

    def __init__(
        self, data: CenteredData, n_components: int, pool: ThreadPool, is_iterated: bool = False
    ) -> None:
        self.data, self.n_components, self.pool = data, n_components, pool
        values_per_row = data.n_features + n_components
        # A batch must be larger than its sums, or allocating and adding those would dominate.
        sums_per_feature = data.n_features if data.n_features < _MAX_PRODUCT_FEATURES else 2
        sum_values = n_components * data.n_features * sums_per_feature
        self._min_batch_rows = divide_ceil(2 * sum_values, values_per_row)
        max_rows = max(_BATCH_VALUES // values_per_row, self._min_batch_rows, _MIN_BATCH_ROWS)
        max_rows = min(max_rows, max(1, _MAX_BATCH_VALUES // values_per_row), data.n_samples)
        self._max_batch_tiles = count_tiles(max_rows)
        n_pending = min(_PENDING_BATCHES_PER_WORKER, 1 + _PENDING_VALUES_PER_WORKER // sum_values)
        self._group_size = n_pending * pool.n_workers
        self._all_rows = np.arange(data.n_samples)
        is_small = data.X.size <= _MAX_CACHED_VALUES and not data.is_memory_mapped
        self._can_cache = is_iterated and is_small
        self._cached_tiles: FloatArray | None = None
        self._worker_buffers: dict[int, tuple[FloatArray, FloatArray]] = {}

    def run(
        self,
        parameters: MixtureParameters,
        label_hints: IntArray | None = None,
        consumer: BatchConsumer | None = None,
        cutoffs: FloatArray | float = _MAX_CUTOFF,
    ) -> EStepResult:
        """Score all samples, and pass each batch of responsibilities to `consumer`.

        `label_hints`, such as the previous labels, lets the scorer skip distant components sooner.
        A score that is `cutoffs`, or its component's entry, below the best gets no responsibility.
        """
        data, covariance = self.data, parameters.covariance
        cutoffs = np.full(self.n_components, cutoffs)
        with np.errstate(divide="ignore"):
            log_weights = np.log(parameters.weights)
            score_batch = covariance.make_scorer(data, parameters.means, log_weights, cutoffs)
        flops = covariance.estimate_flops(data.n_features)
        prefers_sorting = covariance.prefers_sorted_samples and flops >= _MIN_FLOPS_FOR_SORTING
        if label_hints is not None and prefers_sorting:
            order = sort_by_label(label_hints, self.n_components)
        else:
            order, label_hints = self._all_rows, None
        labels, log_likelihoods = np.empty(data.n_samples, np.int32), np.empty(data.n_samples)
        soft_batches: list[bool] = []

        def fill_responsibilities(batch: SampleBatch, chunk: slice) -> None:
            n_rows = len(batch.row_indices)
            rows = chunk if label_hints is None else batch.row_indices
            score_batch(batch, _NO_HINTS if label_hints is None else label_hints[rows])
            weights = np.zeros((len(batch.tiles), LANES))
            weights.ravel()[:n_rows] = data.weights[rows]
            outputs = np.empty(n_rows), np.empty(n_rows, np.int32)
            soft_batches.append(normalize_scores(batch.scores, cutoffs, weights, *outputs))
            log_likelihoods[rows], labels[rows] = outputs

        self._map_batches(order, flops + _NORMALIZE_FLOPS, fill_responsibilities, consumer)
        return EStepResult(labels, log_likelihoods, any(soft_batches))

    def assign_labels(
        self, row_indices: IntArray, labels: IntArray, consumer: BatchConsumer
    ) -> None:
        """Pass the rows `row_indices` to `consumer`, with one-hot responsibilities for `labels`."""

        def fill_responsibilities(batch: SampleBatch, chunk: slice) -> None:
            tiles, lanes = np.divmod(np.arange(len(batch.row_indices)), LANES)
            batch.scores[:] = 0
            batch.scores[tiles, labels[chunk], lanes] = self.data.weights[batch.row_indices]

        self._map_batches(row_indices, _NORMALIZE_FLOPS, fill_responsibilities, consumer)

    def assign_randomly(self, random_state: np.random.RandomState, consumer: BatchConsumer) -> None:
        """Pass all rows to `consumer`, with normalized uniform random responsibilities."""

        def fill_responsibilities(batch: SampleBatch, chunk: slice) -> None:
            tiles, lanes = np.divmod(np.arange(len(batch.row_indices)), LANES)
            draws = random_state.uniform(size=(len(tiles), self.n_components))
            draws *= (self.data.weights[chunk] / draws.sum(axis=1))[:, None]
            batch.scores[-1] = 0
            batch.scores[tiles, :, lanes] = draws

        # The batches must draw in order.
        self._map_batches(self._all_rows, 0, fill_responsibilities, consumer, is_serial=True)

    def _map_batches(
        self,
        row_indices: IntArray,
        flops_per_score: float,
        fill_responsibilities: Callable[[SampleBatch, slice], None],
        consumer: BatchConsumer | None,
        is_serial: bool = False,
    ) -> None:
        """Pass each batch to `fill_responsibilities`, with its slice, and then to `consumer`."""
        data, use_cache = self.data, self._can_cache and row_indices is self._all_rows
        is_filled = use_cache and self._cached_tiles is not None
        if use_cache and not is_filled:
            self._cached_tiles = allocate_aligned(
                count_tiles(data.n_samples), data.n_features, LANES
            )

        def process_batch(chunk: slice, worker_index: int) -> Callable[[], None] | None:
            tiles, scores = self._get_buffers(worker_index)
            n_tiles = count_tiles(chunk.stop - chunk.start)
            if use_cache and self._cached_tiles is not None:
                tiles = self._cached_tiles[chunk.start // LANES :]
            batch = SampleBatch(row_indices[chunk], tiles[:n_tiles], scores[:n_tiles])
            if not is_filled:
                fill_tiles(data.X, batch.row_indices, data.offset, 1.0, batch.tiles)
            fill_responsibilities(batch, chunk)
            return consumer(batch) if consumer else None

        chunks = self._split_rows(len(row_indices), flops_per_score)
        for group in split_into_chunks(len(chunks), 1 if is_serial else self._group_size):
            for apply_update in self.pool.map(process_batch, chunks[group]):
                if apply_update:
                    apply_update()

    def _split_rows(self, n_rows: int, flops_per_score: float) -> list[slice]:
        """Split ``range(n_rows)`` into equal batches."""
        flops_per_row = self.n_components * flops_per_score + _FILL_FLOPS * self.data.n_features
        # With a thread each, n batches take n × overhead + work / n, which this n minimizes.
        best_count = math.sqrt(n_rows * flops_per_row / _BATCH_OVERHEAD_FLOPS)
        count = min(best_count, n_rows / max(self._min_batch_rows, _MIN_BATCH_ROWS), _MAX_THREADS)
        # A multiple of a power of two divides evenly among the usual numbers of threads.
        n_tiles = count_tiles(n_rows)
        n_batches = round_up(
            divide_ceil(n_tiles, self._max_batch_tiles), 1 << int(count / 2).bit_length()
        )
        return split_into_chunks(n_rows, divide_ceil(n_tiles, n_batches) * LANES)

    def _get_buffers(self, worker_index: int) -> tuple[FloatArray, FloatArray]:
        """Return a worker's tiles and scores, which its first batch allocates."""
        if worker_index not in self._worker_buffers:
            self._worker_buffers[worker_index] = (
                allocate_aligned(self._max_batch_tiles, self.data.n_features, LANES),
                allocate_aligned(self._max_batch_tiles, self.n_components, LANES),
            )
        return self._worker_buffers[worker_index]


def compute_cutoffs(data: CenteredData, weights: FloatArray) -> FloatArray:
    """Return the cutoffs past which a sample would not change a component's float64 weight sum."""
    half_ulps = 2.0**-53 * data.n_samples * weights
    min_responsibilities = np.maximum(half_ulps / data.weights.max(), math.exp(-_MAX_CUTOFF))
    return np.maximum(-np.log(min_responsibilities), _MIN_CUTOFF)


def has_collapsed(previous: MixtureParameters, updated: MixtureParameters) -> bool:
    """Return whether a sum shrank so much that the cutoffs of `previous` were too low for it."""
    previous_sums, updated_sums = (
        parameters.weights[:, None] * parameters.covariance.get_variances()
        for parameters in (previous, updated)
    )
    return bool((previous_sums > _MAX_SHRINKAGE * updated_sums).any())


def finish_m_step(
    statistics: SufficientStatistics,
    run_second_pass: Callable[[FloatArray], SufficientStatistics],
    covariance_class: type[CovarianceModel],
    regularizer: Regularizer,
) -> MixtureParameters:
    """Estimate the parameters from the `statistics` of all samples.

    If there is cancellation, `run_second_pass` accumulates them again, about the new means.
    """
    statistics.finalize()
    if statistics.has_cancellation(regularizer.reg_covar):
        statistics = run_second_pass(statistics.centroids)
        statistics.finalize()
    covariance = covariance_class.from_statistics(statistics, regularizer)
    # As in scikit-learn, an initialization from seed rows gives weights with a sum below 1.
    counts = statistics.effective_counts
    weights = counts / max(statistics.data.n_samples, counts.sum())
    return MixtureParameters(weights, statistics.means, covariance)


class EMSolver:
    """EM for one data set, number of components and covariance type."""

    def __init__(
        self,
        data: CenteredData,
        n_components: int,
        covariance_class: type[CovarianceModel],
        regularizer: Regularizer,
        pool: ThreadPool,
    ) -> None:
        self.data, self.n_components, self.pool = data, n_components, pool
        self.covariance_class, self.regularizer = covariance_class, regularizer
        self.e_step = EStep(data, n_components, pool, is_iterated=True)

    def run_m_step(self, producer: BatchProducer, reference_means: FloatArray) -> MixtureParameters:
        """Estimate the parameters from the responsibilities that `producer` supplies."""
        statistics = self._create_statistics(reference_means)
        producer(statistics.prepare_update)
        return self._estimate_parameters(statistics, producer)

    def run_iteration(
        self,
        parameters: MixtureParameters,
        label_hints: IntArray | None,
        hard_labels: IntArray | None = None,
        cutoffs: FloatArray | float = _MAX_CUTOFF,
    ) -> tuple[MixtureParameters, EStepResult]:
        """Run one E step and one M step.

        If `parameters` were estimated from the hard assignment `hard_labels` and the E step
        reproduces it, they are a fixed point: the same object is returned without an M step.
        """
        statistics = self._create_statistics(parameters.means)
        run_e_step = partial(self.e_step.run, parameters, label_hints, cutoffs=cutoffs)
        result = run_e_step(statistics.prepare_update)
        if (
            hard_labels is not None
            and not result.has_soft_assignments
            and np.array_equal(result.labels, hard_labels)
        ):
            return parameters, result
        return self._estimate_parameters(statistics, run_e_step), result

    def run(
        self,
        initialization: Initialization,
        max_iter: int,
        tol: float,
        callback: Callable[[list[float]], None],
    ) -> EMResult:
        """Iterate until convergence, calling `callback` with the lower bounds after each step."""
        parameters, hard_labels, lower_bound = initialization
        # Low-rank parameters are as large as the data, so keep at most two sets in memory.
        del initialization
        initial_labels = labels = hard_labels
        lower_bounds: list[float] = []
        is_fixed_point = converged = False
        # Without regularization, an omitted term could decide whether a covariance is singular.
        is_regularized = self.regularizer.reg_covar.all()
        adapts_cutoffs = is_regularized and self.data.n_features >= _MIN_CUTOFF_FEATURES
        while len(lower_bounds) < max_iter and not converged:
            previous_bound = lower_bound
            if not is_fixed_point:
                cutoffs = (
                    compute_cutoffs(self.data, parameters.weights)
                    if adapts_cutoffs
                    else _MAX_CUTOFF
                )
                updated, result = self.run_iteration(parameters, labels, hard_labels, cutoffs)
                if adapts_cutoffs and has_collapsed(parameters, updated):
                    # Repeat this iteration, and run all later ones, with `_MAX_CUTOFF`.
                    adapts_cutoffs = False
                    del updated
                    continue
                is_fixed_point = updated is parameters
                parameters, labels = updated, result.labels
                hard_labels = None if result.has_soft_assignments else labels
                initial_labels = labels if initial_labels is None else initial_labels
                lower_bound = self.average_log_likelihoods(result)
            lower_bounds.append(lower_bound)
            converged = abs(lower_bound - previous_bound) < tol
            callback(lower_bounds)
        if labels is None or not is_fixed_point:
            labels = self.e_step.run(parameters, labels).labels
        n_moved = 0
        if initial_labels is not None:
            n_moved = int(np.count_nonzero(self.data.weights[labels != initial_labels]))
        return EMResult(
            parameters=parameters,
            labels=labels,
            lower_bound=lower_bound if lower_bounds else -np.inf,
            lower_bounds=lower_bounds,
            converged=converged,
            n_moved=n_moved,
            reg_covar=self.regularizer.reg_covar,
        )

    def average_log_likelihoods(self, result: EStepResult) -> float:
        """Return the weighted mean of an E step's log-likelihoods."""
        return float(result.log_likelihoods @ self.data.weights) / self.data.n_samples

    def _create_statistics(
        self, reference_means: FloatArray, is_second_pass: bool = False
    ) -> SufficientStatistics:
        return self.covariance_class.create_statistics(
            self.data, reference_means, self.pool, is_second_pass
        )

    def _estimate_parameters(
        self, statistics: SufficientStatistics, producer: BatchProducer
    ) -> MixtureParameters:
        def run_second_pass(reference_means: FloatArray) -> SufficientStatistics:
            second_statistics = self._create_statistics(reference_means, is_second_pass=True)
            producer(second_statistics.prepare_update)
            return second_statistics

        return finish_m_step(statistics, run_second_pass, self.covariance_class, self.regularizer)
