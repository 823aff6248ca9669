"""A full covariance for each component: dense, or low-rank if the component has few samples."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from threading import Lock
from typing import ClassVar, Self

import numpy as np

from ..common.arrays import FloatArray, IntArray
from ..common.resources import check_memory
from ..common.threads import ThreadPool, split_into_tasks
from .centered_data import CenteredData
from .covariance import CovarianceModel, Scorer, compute_log_normalizers
from .kernels import compress_scores, score_dense
from .low_rank import LowRank, ScoreBounds, estimate_low_rank
from .regularization import Regularizer, compute_whitening_matrix, invert_precision_factor
from .row_kernels import finish_scores, pack_whitening_matrices
from .simd import LANES, round_up
from .sufficient_statistics import FullStatistics, LowRankStatistics, SampleBatch

# Affects results (rounding, and the draws of `sample`): from this many features, the moments are
# summed from gathered rows and components may be low-rank (benchmarks/peers/mixture.py;
# test_random_shapes_match_sklearn covers both sides).
_MIN_LOW_RANK_FEATURES = 48
# Affects results (summation order only): from this many features, a tile with fewer than this many
# samples near a component is finished sample by sample (`embeddings` in
# benchmarks/peers/mixture.py; test_fit_sparse_responsibilities_matches_sklearn).
_MIN_DEFERRED_FEATURES, _MIN_ACTIVE_LANES = 48, LANES * 3 // 4


def _allocate_whitening_matrices(n_matrices: int, n_features: int) -> FloatArray:
    return np.zeros((n_matrices, round_up(n_features, 4), n_features))


@dataclass
class Full(CovarianceModel):
    """``covariance_type="full"``.

    Attributes
    ----------
    dense_components : ndarray of shape (n_dense,)
        The components with a dense covariance, in ascending order.
    dense_covariances : ndarray of shape (n_dense, n_features, n_features)
    whitening_matrices : ndarray of shape (n_dense, n_padded, n_features)
        Padded with rows of zeros to a multiple of 4.
    low_rank_covariances : dict
        The covariance of each other component.
    feature_order : ndarray of shape (n_features,)
        The features by descending variance, the order in which `LowRank.probes` uses them.
    """

    dense_components: IntArray
    dense_covariances: FloatArray
    whitening_matrices: FloatArray
    low_rank_covariances: dict[int, LowRank]
    feature_order: IntArray

    prefers_sorted_samples = True
    _renamed_attributes: ClassVar[dict[str, str]] = {
        "dense": "dense_components",
        "whiteners": "whitening_matrices",
        "factors": "low_rank_covariances",
        "columns": "feature_order",
    }

    @staticmethod
    def get_shape(n_components: int, n_features: int) -> tuple[int, ...]:
        return n_components, n_features, n_features

    @property
    def fitted_shape(self) -> tuple[int, ...]:
        n_components = len(self.dense_components) + len(self.low_rank_covariances)
        return self.get_shape(n_components, len(self.feature_order))

    @staticmethod
    def count_parameters(n_components: int, n_features: int) -> int:
        return n_components * n_features * (n_features + 1) // 2

    @staticmethod
    def create_statistics(
        data: CenteredData, reference_means: FloatArray, pool: ThreadPool, is_second_pass: bool
    ) -> FullStatistics | LowRankStatistics:
        if data.n_features >= _MIN_LOW_RANK_FEATURES:
            return LowRankStatistics(data, reference_means, pool)
        return FullStatistics(data, reference_means, pool)

    @classmethod
    def from_statistics(
        cls, statistics: FullStatistics | LowRankStatistics, regularizer: Regularizer
    ) -> Self:
        n_features = statistics.data.n_features
        components, covariances = statistics.pop_dense_covariances()
        whitening_matrices = _allocate_whitening_matrices(len(components), n_features)
        weights = statistics.effective_counts[components]
        regularizer.factorize_covariances(
            covariances, weights, whitening_matrices[:, :n_features], statistics.pool
        )
        feature_order = np.argsort(-statistics.data.variances, kind="stable")
        low_rank_covariances = (
            _estimate_low_rank_covariances(statistics, regularizer, feature_order)
            if isinstance(statistics, LowRankStatistics)
            else {}
        )
        return cls(components, covariances, whitening_matrices, low_rank_covariances, feature_order)

    @classmethod
    def from_covariances(cls, covariances: FloatArray) -> Self:
        return cls._from_dense(covariances, list(map(compute_whitening_matrix, covariances)))

    @classmethod
    def from_precisions_cholesky(cls, factors: FloatArray) -> Self:
        covariances, whitening_matrices = zip(*map(invert_precision_factor, factors), strict=True)
        return cls._from_dense(np.array(covariances), whitening_matrices)

    @classmethod
    def _from_dense(cls, covariances: FloatArray, whitening_matrices: Sequence[FloatArray]) -> Self:
        n_components, n_features, _ = covariances.shape
        matrices = _allocate_whitening_matrices(n_components, n_features)
        matrices[:, :n_features] = whitening_matrices
        return cls(np.arange(n_components), covariances, matrices, {}, np.arange(n_features))

    def make_scorer(
        self, data: CenteredData, means: FloatArray, log_weights: FloatArray, cutoffs: FloatArray
    ) -> Scorer:
        return _FullScorer(self, data, means, log_weights, cutoffs).score_batch

    def get_variances(self) -> FloatArray:
        variances = np.empty(self.fitted_shape[:2])
        variances[self.dense_components] = np.einsum("kii->ki", self.dense_covariances)
        for component, covariance in self.low_rank_covariances.items():
            variances[component] = covariance.noise_scales**2
        return variances

    def compute_log_determinants(self) -> FloatArray:
        n_components, n_features, _ = self.fitted_shape
        log_determinants = np.empty(n_components)
        diagonals = np.einsum("kii->ki", self.whitening_matrices[:, :n_features])
        log_determinants[self.dense_components] = -2 * np.log(diagonals).sum(axis=1)
        for component, covariance in self.low_rank_covariances.items():
            log_determinants[component] = covariance.log_determinant
        return log_determinants

    def estimate_flops(self, n_features: int) -> float:
        return n_features * (n_features + 4) / 2

    def build_covariances(self) -> FloatArray:
        return self._stack_matrices(self.dense_covariances, LowRank.build_covariance)

    def build_precisions_cholesky(self) -> FloatArray:
        dense_factors = self.whitening_matrices[:, : len(self.feature_order)].mT
        return self._stack_matrices(dense_factors, LowRank.build_precision_cholesky)

    def draw_samples(
        self, component: int, mean: FloatArray, n_samples: int, random_state: np.random.RandomState
    ) -> FloatArray:
        if component in self.low_rank_covariances:
            return mean + self.low_rank_covariances[component].draw_samples(n_samples, random_state)
        covariance = self.dense_covariances[np.searchsorted(self.dense_components, component)]
        return random_state.multivariate_normal(mean, covariance, n_samples)

    def _stack_matrices(
        self, dense_matrices: FloatArray, build_matrix: Callable[[LowRank], FloatArray]
    ) -> FloatArray:
        """Return one matrix per component, using `build_matrix` for the low-rank ones."""
        n_components, n_features, _ = self.fitted_shape
        check_memory(
            8 * (n_components + 4) * n_features**2,
            f"{n_components} dense matrices of {n_features:,} × {n_features:,}",
            "The methods predict, score and sample do not need them.",
        )
        matrices = np.empty(self.fitted_shape)
        matrices[self.dense_components] = dense_matrices
        for component, covariance in self.low_rank_covariances.items():
            matrices[component] = build_matrix(covariance)
        return matrices


def _estimate_low_rank_covariances(
    statistics: LowRankStatistics, regularizer: Regularizer, feature_order: IntArray
) -> dict[int, LowRank]:
    """Return the covariance of each low-rank component, in ascending order of component."""
    samples, pool = statistics.low_rank_samples, statistics.pool
    if not samples:
        return {}
    components = sorted(samples)
    covariances: dict[int, LowRank] = {}

    def estimate_chunk(chunk: slice, _: int) -> None:
        for component in components[chunk]:
            covariances[component] = estimate_low_rank(
                *samples[component],
                statistics.mean_shifts[component],
                statistics.effective_counts[component],
                regularizer,
                feature_order,
            )

    flops = float(np.mean([len(rows) * rows.size for rows, _ in samples.values()]))
    pool.map(estimate_chunk, split_into_tasks(len(components), flops, pool))
    return {component: covariances[component] for component in components}


class _FullScorer:
    """Scores dense components, and low-rank ones where an upper bound does not exclude them."""

    def __init__(
        self,
        model: Full,
        data: CenteredData,
        means: FloatArray,
        log_weights: FloatArray,
        cutoffs: FloatArray,
    ) -> None:
        self.model, self.data, self.means, self.cutoffs = model, data, means, cutoffs
        self.log_normalizers = compute_log_normalizers(
            log_weights, model.compute_log_determinants(), data.n_features
        )
        self.biases = -np.matvec(model.whitening_matrices, means[model.dense_components])
        self._packed_matrices: tuple[FloatArray, FloatArray] | None = None
        self._packing_lock = Lock()
        if model.low_rank_covariances:
            self.bounds = ScoreBounds(model.low_rank_covariances, model.feature_order, means)

    def score_batch(self, batch: SampleBatch, label_hints: IntArray) -> None:
        n_rows = len(batch.row_indices)
        best_scores = np.full((len(batch.tiles), LANES), -np.inf)
        # With a best score of +∞, padding lanes never prevent a component from being skipped.
        best_scores.ravel()[n_rows:] = np.inf
        if not self.model.low_rank_covariances:
            self._score_dense(batch, label_hints, best_scores)
            return

        batch.scores[:] = -np.inf
        upper_bounds = self.bounds.compute_upper_bounds(batch.tiles, self.log_normalizers)
        # Score each sample's component of highest bound first, which excludes most others.
        thresholds = np.maximum(best_scores, np.nextafter(upper_bounds.max(axis=1), -np.inf))
        self._score_low_rank(batch, upper_bounds, thresholds, best_scores)
        if len(self.model.dense_components):
            self._score_dense(batch, label_hints, best_scores)
        thresholds = best_scores - self.cutoffs.max()
        self._score_low_rank(batch, upper_bounds, thresholds, best_scores)
        # Padding lanes have zero weight, but need one finite score to avoid a division by zero.
        batch.scores[-1, 0, (n_rows - 1) % LANES + 1 :] = 0

    def _get_packed_matrices(self) -> tuple[FloatArray, FloatArray]:
        """Pack the matrices on first use, which well-separated components never reach."""
        with self._packing_lock:
            if self._packed_matrices is None:
                matrices = self.model.whitening_matrices
                self._packed_matrices = pack_whitening_matrices(matrices, self.biases)
            return self._packed_matrices

    def _score_dense(
        self, batch: SampleBatch, label_hints: IntArray, best_scores: FloatArray
    ) -> None:
        """Score the dense components. Updates `batch.scores` and `best_scores`."""
        components, n_features = self.model.dense_components, self.data.n_features
        min_active_lanes = _MIN_ACTIVE_LANES if n_features >= _MIN_DEFERRED_FEATURES else 0
        next_blocks = np.zeros((len(components), len(batch.tiles)), np.int32)
        hint_bounds = np.full(len(batch.tiles) + 1, -1, np.int32)
        if len(label_hints):
            hint_bounds[:-1], hint_bounds[-1] = label_hints[::LANES], label_hints[-1]
        score_dense(
            batch.tiles, components, self.model.whitening_matrices.reshape(-1, n_features),
            self.biases.ravel(), self.log_normalizers, self.cutoffs, hint_bounds, min_active_lanes,
            next_blocks, best_scores, batch.scores,
        )  # fmt: skip
        if min_active_lanes and next_blocks.any():
            finish_scores(
                self.data.take_rows(batch.row_indices), components, *self._get_packed_matrices(),
                self.cutoffs, next_blocks, best_scores.ravel(), batch.scores,
            )  # fmt: skip

    def _score_low_rank(
        self,
        batch: SampleBatch,
        upper_bounds: FloatArray,
        thresholds: FloatArray,
        best_scores: FloatArray,
    ) -> None:
        """Score the pairs with `upper_bounds` above `thresholds`, and set those bounds to −∞.

        Updates `batch.scores` and `best_scores`.
        """
        indptr, indices, _ = compress_scores(upper_bounds, thresholds)
        for index in np.flatnonzero(np.diff(indptr)).tolist():
            component = self.bounds.components[index]
            samples = indices[indptr[index] : indptr[index + 1]]
            tile_indices, lanes = np.divmod(samples, LANES)
            distances = self.model.low_rank_covariances[component].compute_squared_distances(
                self.data.take_rows(batch.row_indices[samples], self.means[component])
            )
            scores = self.log_normalizers[component] - distances / 2
            batch.scores[tile_indices, component, lanes] = scores
            best_scores.ravel()[samples] = np.maximum(best_scores.ravel()[samples], scores)
            upper_bounds[tile_indices, index, lanes] = -np.inf
