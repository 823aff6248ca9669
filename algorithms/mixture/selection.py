"""Model selection: the number of components, the covariance type, the initialization, the clusters.

The candidate with the lowest BIC is kept, and components that share a mode of the density form one
cluster. docs/model-selection.md describes each step.
"""

from dataclasses import dataclass
from functools import cache, cached_property
from itertools import product
from math import ceil, log
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from scipy.linalg import orth
from scipy.special import entr, expit
from sklearn.utils import check_array, check_random_state
lazy from scipy.spatial.distance import cdist

from ..common.arrays import BoolArray, FloatArray, IntArray
from ..common.estimators import warn_caller
from ..common.progress import open_progress_bar
from ..common.subspace import estimate_leading_subspace
from ..common.threads import ThreadPool, open_thread_pool
from .base import COVARIANCE_MODELS, COVARIANCE_TYPES, compute_responsibilities, run_e_step
from .centered_data import CenteredData
from .covariance import MixtureParameters
from .em import EMResult, EMSolver, Initialization
from .initialization import WardTree, initialize_from_labels, initialize_parameters
from .regularization import (
    Regularizer,
    compute_variance_floors,
    estimate_scales,
    find_outliers,
    find_redundant_features,
    get_min_cluster_size,
    select_evenly,
    thin_copies,
)

# A mixture whose `separation_` is lower has weak structure. It is the depth of the valley between
# two equal Gaussians that are about 3 standard deviations apart.
WEAK_SEPARATION = 0.25

# Affects results: the rows of the sample. The second size is used if the first has fewer than
# `_MIN_ROWS_PER_COMPONENT` (test_sample_size_warning). Ward's linkage is quadratic in this size.
_SAMPLE_SIZES, _MIN_ROWS_PER_COMPONENT = (4000, 8000), 20
# Affects results: wider data is projected on this many directions (benchmarks/peers/selection.py).
_MAX_DIMENSIONS = 20
# Affects results, as a fraction of the total variance, untuned: a smaller axis is rounding error.
_MIN_VARIANCE_RATIO = 1e-10
# Affects results: the largest ratio of consecutive numbers of components in the scan.
_GRID_RATIO = 1.5
# Affects results, untuned: the rows that are tried as the center of an inserted component, and the
# nearest neighbors that form it.
_N_INSERTION_ROWS, _N_INSERTION_NEIGHBORS = 500, 20
# Affects results (benchmarks/peers/selection.py): a valley separates two components if it is this
# many standard errors deep in the data, or below this fraction of the peak in the model.
_MIN_VALLEY_Z_SCORE, _MIN_SADDLE_RATIO = 2.0, 0.1
# Affects results: the kernel bandwidth for that test, as a fraction of the distance of the means.
_VALLEY_BANDWIDTH = 0.125
# Affects results, in rows, untuned: components that share less responsibility are not adjacent.
_MIN_OVERLAP = 1e-3


class SelectionOptions(NamedTuple):
    """The parameters of `GaussianMixture` with these names. `candidates` is None for "auto"."""

    candidates: list[int] | None = None
    covariance_type: str = "auto"
    init_params: str = "auto"
    tol: float = 1e-3
    reg_covar: float | str = "auto"
    max_iter: int = 100
    n_init: int = 1
    random_state: Any = None
    verbose: int = 0

    @property
    def is_automatic(self) -> bool:
        return self.candidates is None or "auto" in (self.covariance_type, self.init_params)

    @property
    def has_choices(self) -> bool:
        return self.is_automatic or len(self.candidates or []) > 1

    @property
    def max_components(self) -> int:
        """The largest candidate, and so the fewest rows that a fit needs."""
        return self.candidates[-1] if self.candidates else 1


class Selection(NamedTuple):
    """A fitted mixture and the choices behind it, which become attributes of `GaussianMixture`."""

    result: EMResult
    init_params: str
    bics: dict[int, float]
    em_seconds: float
    component_labels: IntArray
    outlier_mask: BoolArray
    separation: float | None


@dataclass
class _Candidate:
    bic: float
    covariance_type: str
    init_params: str
    result: EMResult
    log_likelihoods: FloatArray

    @property
    def n_components(self) -> int:
        return len(self.result.parameters.weights)

    def __lt__(self, other: _Candidate) -> bool:
        """Order by BIC, and equal (infinite) values by the number of parameters."""
        own, others = (fit.result.parameters.count_parameters() for fit in (self, other))
        return (self.bic, own) < (other.bic, others)


class _Valley(NamedTuple):
    """The drop of the density between two means, from the lower of the peaks on either side."""

    z_score: float  # In standard errors.
    depth: float  # As a fraction of that peak, less one standard error.


class ScreenedData(NamedTuple):
    """The data with zero weight on its outliers, and a sample of the remaining rows."""

    data: CenteredData
    sample: CenteredData
    outlier_mask: BoolArray
    regularizer: Regularizer


def screen_data(
    data: CenteredData, options: SelectionOptions, sample_size: int = _SAMPLE_SIZES[0]
) -> ScreenedData:
    """Exclude the outliers, draw the sample, and set the variance floors of discrete features."""
    max_components = options.max_components
    rows = data.active_rows
    if len(rows) > (sample_size := max(sample_size, 2 * max_components)):
        seed = check_random_state(options.random_state).randint(2**31)
        rows = np.random.default_rng(seed).choice(rows, sample_size, replace=False)
    outlier_mask, unrepresented_rows = find_outliers(data, rows)
    inlier_rows = rows[~outlier_mask[rows]]
    inlier_rows = np.union1d(inlier_rows[thin_copies(data.X[inlier_rows])], unrepresented_rows)
    if len(inlier_rows) < max(max_components, 2):
        outlier_mask[:], inlier_rows = False, rows
    weights = data.frequencies
    if outlier_mask.any():
        data = CenteredData(data.X, np.where(outlier_mask, 0, weights), data.offset)
    points = np.ascontiguousarray(data.X[inlier_rows], np.float64)
    sample = CenteredData(points, weights[inlier_rows], data.offset)
    floors = compute_variance_floors(points, weights[inlier_rows])
    return ScreenedData(data, sample, outlier_mask, Regularizer(options.reg_covar, data, floors))


def compute_bic_penalty(covariance_type: str, sizes: FloatArray, n_features: int) -> float:
    """Return BIC's penalty for components of `sizes` rows, corrected for small samples.

    As in AICc, a Gaussian's parameters count n / (n − d − 2) times if its d × d covariance is
    estimated from n rows. The penalty is infinite if a component has too few rows.
    """
    n_components, n_samples = len(sizes), sizes.sum()
    if covariance_type == "tied":
        sizes = np.array([n_samples])
    n_used_rows = {
        "full": n_features + 2,
        "tied": n_features + n_components + 1,
        "diag": 3,
        "spherical": 1 + 2 / n_features,
    }[covariance_type]
    if sizes.min() <= n_used_rows:
        return np.inf
    n_parameters = COVARIANCE_MODELS[covariance_type].count_parameters(n_components, n_features)
    n_parameters += n_components * n_features
    correction = float(np.mean(sizes / (sizes - n_used_rows)))
    return (n_parameters * correction + n_components - 1) * log(n_samples)


class _ModelSearch:
    """Fits candidate mixtures to `data`, and keeps the best one of each covariance type.

    `views` maps a name to the rows of `data` in the coordinates of one Ward initialization.
    """

    def __init__(
        self,
        data: CenteredData,
        regularizer: Regularizer,
        options: SelectionOptions,
        pool: ThreadPool,
        views: dict[str, FloatArray],
    ) -> None:
        self.data, self.regularizer, self.options, self.pool = data, regularizer, options, pool
        self.min_size = get_min_cluster_size(data.n_samples)
        is_auto = options.init_params == "auto"
        self.trees = {
            name: WardTree(view, self.min_size) for name, view in views.items() if is_auto
        }
        self.best: dict[str, _Candidate] = {}
        self.bics: dict[int, float] = {}
        self.em_seconds = 0.0

    def run(self) -> _Candidate:
        """Return the candidate with the lowest BIC."""
        candidates, types = self.options.candidates, _get_covariance_types(self.options)
        steps = list(product(types, candidates or [0]))
        with open_progress_bar("Model selection", len(steps), bool(self.options.verbose)) as update:
            for index, (covariance_type, n_components) in enumerate(steps):
                if not n_components:
                    self._search_n_components(covariance_type)
                else:
                    self._record_candidate(self._fit(n_components, covariance_type))
                    if self.trees and n_components > 1:
                        self._insert_component(self._fit(n_components - 1, covariance_type))
                best = min(self.best.values())
                update(index + 1, f"{best.n_components} components, BIC {best.bic:.6g}")
        return best

    def _search_n_components(self, covariance_type: str) -> None:
        """Scan a geometric grid without EM, run EM up to its best point, and refine the number.

        The scan never stops early: far below the true number, the BIC need not decrease.
        """
        n_distinct = len(np.unique(self.data.X, axis=0))
        limit = min(self.data.n_samples // self.min_size, n_distinct)
        points = np.geomspace(1, limit, 1 + ceil(log(limit, _GRID_RATIO))).round().astype(int)
        # The minimum for many separated groups is narrower than the grid's steps.
        gaps = [tree.find_largest_gap() for tree in self.trees.values()]
        grid = sorted({*points.tolist(), *gaps})
        upper = min(grid, key=lambda k: self._score_grid_point(k, covariance_type))

        @cache
        def compute_bic(k: int) -> float:
            return (
                self._record_candidate(self._fit(k, covariance_type)) if 1 <= k <= limit else np.inf
            )

        # EM gains most where a partition fits worst, so the scan overestimates the number.
        n_components = min((k for k in grid if k <= upper), key=compute_bic)
        step = max(1, n_components // 4)
        while step:
            previous = n_components
            n_components = min(previous, previous - step, previous + step, key=compute_bic)
            if n_components == previous:
                step //= 2
        while self.trees and (best := self.best[covariance_type]).n_components < limit:
            self._insert_component(best)
            if self.best[covariance_type] is best:
                break

    def _score_grid_point(self, n_components: int, covariance_type: str) -> float:
        sizes = np.full(n_components, self.data.total_weight / n_components)
        if compute_bic_penalty(covariance_type, sizes, self.data.n_features) == np.inf:
            return np.inf
        solver = self._create_solver(n_components, covariance_type)
        initialization, _ = self._choose_initialization(
            solver, check_random_state(self.options.random_state)
        )
        return _evaluate_bic(solver, initialization.parameters)[0]

    def _fit(self, n_components: int, covariance_type: str) -> _Candidate:
        solver = self._create_solver(n_components, covariance_type)
        random_state = check_random_state(self.options.random_state)
        n_init = 1 if self.trees else self.options.n_init
        return min(
            self._run_em(solver, *self._choose_initialization(solver, random_state))
            for _ in range(n_init)
        )

    def _choose_initialization(
        self, solver: EMSolver, random_state: np.random.RandomState
    ) -> tuple[Initialization, str]:
        """Return `init_params`' initialization, or Ward's with the lowest BIC, and its name."""
        if not self.trees:
            self.regularizer.reset()
            name = self.options.init_params
            return initialize_parameters(name, solver, random_state), name
        initializations = [
            (_reset_and_initialize(solver, tree.cut(solver.n_components)), name)
            for name, tree in self.trees.items()
        ]
        return min(initializations, key=lambda pair: _evaluate_bic(solver, pair[0].parameters)[0])

    def _insert_component(self, candidate: _Candidate) -> None:
        """Fit one more component, from the neighborhood whose density `candidate` most underrates.

        This is a step of greedy EM. It finds a tight group within a wide one, which no partition
        by distance isolates.
        """
        neighbors, log_densities = self._neighborhoods
        excesses = log_densities - candidate.log_likelihoods[neighbors].mean(axis=1)
        labels = candidate.result.labels.copy()
        labels[neighbors[excesses.argmax()]] = candidate.n_components
        solver = self._create_solver(candidate.n_components + 1, candidate.covariance_type)
        self._record_candidate(
            self._run_em(solver, _reset_and_initialize(solver, labels), "insertion")
        )

    @cached_property
    def _neighborhoods(self) -> tuple[IntArray, FloatArray]:
        """Some rows' nearest neighbors, and the log-densities there up to a constant."""
        scales = estimate_scales(self.data.X, self.regularizer.reg_covar)
        points = (self.data.X - self.data.offset) / scales
        distances = cdist(select_evenly(points, _N_INSERTION_ROWS), points, "sqeuclidean")
        n_neighbors = min(_N_INSERTION_NEIGHBORS, len(points) // 4)
        neighbors = np.argpartition(distances, n_neighbors)[:, : n_neighbors + 1]
        squared_radii = distances[np.arange(len(distances)), neighbors[:, -1]]
        squared_radii += (self.regularizer.reg_covar / scales**2).sum() + np.finfo(float).tiny
        return neighbors, -self.data.n_features / 2 * np.log(squared_radii)

    def _create_solver(self, n_components: int, covariance_type: str) -> EMSolver:
        covariance_class = COVARIANCE_MODELS[covariance_type]
        return EMSolver(self.data, n_components, covariance_class, self.regularizer, self.pool)

    def _run_em(self, solver: EMSolver, initialization: Initialization, name: str) -> _Candidate:
        start_time = perf_counter()
        result = solver.run(initialization, self.options.max_iter, self.options.tol, lambda _: None)
        self.em_seconds += perf_counter() - start_time
        bic, log_likelihoods = _evaluate_bic(solver, result.parameters, result.labels)
        return _Candidate(
            bic, COVARIANCE_TYPES[solver.covariance_class], name, result, log_likelihoods
        )

    def _record_candidate(self, candidate: _Candidate) -> float:
        """Update `best` and `bics` with `candidate`, and return its BIC."""
        covariance_type, n_components = candidate.covariance_type, candidate.n_components
        self.best[covariance_type] = min(self.best.get(covariance_type, candidate), candidate)
        self.bics[n_components] = min(self.bics.get(n_components, np.inf), candidate.bic)
        return candidate.bic


def _get_covariance_types(options: SelectionOptions) -> list[str]:
    return [*COVARIANCE_MODELS] if options.covariance_type == "auto" else [options.covariance_type]


def _reset_and_initialize(solver: EMSolver, labels: IntArray) -> Initialization:
    solver.regularizer.reset()
    return initialize_from_labels(solver, labels)


def _evaluate_bic(
    solver: EMSolver, parameters: MixtureParameters, label_hints: IntArray | None = None
) -> tuple[float, FloatArray]:
    """Return the corrected BIC of `parameters`, and each row's log-likelihood."""
    data, result = solver.data, solver.e_step.run(parameters, label_hints)
    sizes = parameters.weights / parameters.weights.sum() * data.total_weight
    penalty = compute_bic_penalty(COVARIANCE_TYPES[solver.covariance_class], sizes, data.n_features)
    log_likelihood = solver.average_log_likelihoods(result) * data.total_weight
    return penalty - 2 * log_likelihood, result.log_likelihoods


def _create_sample_search(
    screened: ScreenedData, options: SelectionOptions, pool: ThreadPool
) -> _ModelSearch:
    """Return the search on the sample, without redundant features and in few dimensions."""
    data, regularizer = screened.sample, screened.regularizer
    regularizer.reset()
    is_kept = ~find_redundant_features(data)
    is_kept |= not is_kept.any()
    points, reg_covar = (data.X - data.offset)[:, is_kept], regularizer.reg_covar[is_kept]
    points -= points.mean(axis=0)
    scales = np.sqrt(points.var(axis=0) + reg_covar + np.finfo(float).tiny)
    standardized = points / scales
    views: dict[str, FloatArray] = {"ward-standardized": standardized, "ward": points}
    if points.shape[1] > _MAX_DIMENSIONS and points.any():
        # Standardizing hides groups among noise features, and not doing so among large units.
        axes = {name: _find_principal_axes(view) for name, view in views.items()}
        views = {name: view @ axes[name] for name, view in views.items()}
        basis = orth(
            np.hstack(
                [axes["ward-standardized"], _normalize_columns(axes["ward"] * scales[:, None])]
            )
        )
        basis = basis @ _find_principal_axes(standardized @ basis, _MAX_DIMENSIONS)
        points, reg_covar = standardized @ basis, (reg_covar / scales**2) @ basis**2
        standardized = points
    if points.shape[1] < data.n_features:
        data = CenteredData(np.ascontiguousarray(points), data.frequencies)
        regularizer = Regularizer("auto", data, reg_covar)
    if points.any():
        rotated = standardized @ _find_principal_axes(standardized, _MAX_DIMENSIONS)
        views["ward-whitened"] = rotated / rotated.std(axis=0)
    return _ModelSearch(data, regularizer, options, pool, views)


def _normalize_columns(columns: FloatArray) -> FloatArray:
    return columns / np.linalg.norm(columns, axis=0)


def _find_principal_axes(points: FloatArray, max_axes: int = _MAX_DIMENSIONS // 2) -> FloatArray:
    """Return the leading axes of the centered `points` as columns, up to their numerical rank."""
    n_directions = min(2 * max_axes, *points.shape)
    return estimate_leading_subspace(points, n_directions, _MIN_VARIANCE_RATIO)[0][-max_axes:].T


def _search_sample(
    data: CenteredData, options: SelectionOptions, pool: ThreadPool
) -> tuple[ScreenedData, _ModelSearch, _Candidate]:
    """Run the search on a sample, and again on a larger one if it finds many components."""
    for sample_size in _SAMPLE_SIZES:
        screened = screen_data(data, options, sample_size)
        search = _create_sample_search(screened, options, pool)
        best = search.run()
        has_enough_rows = best.n_components * _MIN_ROWS_PER_COMPONENT <= sample_size
        if has_enough_rows or options.candidates or len(data.active_rows) <= sample_size:
            return screened, search, best
    warn_caller(
        f"Model selection found {best.n_components} components in a sample of {sample_size:,} "
        "rows, which is too small to resolve that many. Set n_components if X has more."
    )
    return screened, search, best


def select_mixture(data: CenteredData, options: SelectionOptions, pool: ThreadPool) -> Selection:
    """Return the best mixture, fitted to all rows of `data` except the outliers."""
    component_labels: IntArray
    if not options.is_automatic:
        screened = screen_data(data, options)
        search = _ModelSearch(screened.data, screened.regularizer, options, pool, views={})
        best = search.run()
        result, component_labels, separation = best.result, np.arange(best.n_components), None
    else:
        screened, search, best = _search_sample(data, options, pool)
        component_labels, separation = _find_clusters(search, best)
        parameters = best.result.parameters
        if search.data is not screened.sample:
            parameters = _restore_features(screened, best, options, pool)
        start_time = perf_counter()
        screened.regularizer.reset()
        covariance_class = type(parameters.covariance)
        solver = EMSolver(
            screened.data, best.n_components, covariance_class, screened.regularizer, pool
        )
        result = solver.run(
            Initialization(parameters), options.max_iter, options.tol, lambda _: None
        )
        search.em_seconds += perf_counter() - start_time
    bics = dict(sorted(search.bics.items()))
    return Selection(
        result,
        best.init_params,
        bics,
        search.em_seconds,
        component_labels,
        screened.outlier_mask,
        separation,
    )


def _restore_features(
    screened: ScreenedData, best: _Candidate, options: SelectionOptions, pool: ThreadPool
) -> MixtureParameters:
    """Estimate the partition of `best` on all features, with the type of the lowest BIC there."""
    data, labels, types = screened.sample, best.result.labels, _get_covariance_types(options)
    sizes = np.bincount(labels, data.frequencies, best.n_components)
    estimable = [
        name for name in types if compute_bic_penalty(name, sizes, data.n_features) < np.inf
    ]
    fits = {}
    for name in estimable or types[-1:]:
        solver = EMSolver(
            data, best.n_components, COVARIANCE_MODELS[name], screened.regularizer, pool
        )
        parameters = _reset_and_initialize(solver, labels).parameters
        fits[_evaluate_bic(solver, parameters)[0]] = parameters
    return fits[min(fits)]


def choose_n_clusters(X: Any, random_state: Any = 0) -> int:
    """Return the `n_clusters_` of a `GaussianMixture` with all three "auto" parameters.

    It omits the EM iterations on all rows, for methods that need only the number.
    """
    X = check_array(X, dtype=[np.float64, np.float32], order="C", ensure_all_finite=False)
    if len(X) == 1:
        return 1
    options = SelectionOptions(random_state=random_state)
    with open_thread_pool() as pool:
        _, search, best = _search_sample(CenteredData(X), options, pool)
    return int(_find_clusters(search, best)[0].max()) + 1


def _find_clusters(search: _ModelSearch, candidate: _Candidate) -> tuple[IntArray, float]:
    """Return each component's cluster, and the mean depth of the valleys between the clusters.

    Components are merged only if their number was not given. As in ToMATo, the saddles are visited
    from the highest, so that a component of background noise joins one cluster and bridges none.
    """
    data, parameters = search.data, candidate.result.parameters
    responsibilities = compute_responsibilities(CenteredData(data.X, None, data.offset), parameters)
    peaks = _compute_log_densities(parameters, parameters.means)
    saddles = _find_saddles(data, parameters, responsibilities)
    # Each component's root is the component with the highest peak in its cluster.
    roots = np.arange(len(peaks))
    for log_density, pair, valley in saddles if search.options.candidates is None else []:
        lower, higher = sorted(roots[pair], key=peaks.__getitem__)
        is_high = log_density > peaks[lower] + log(_MIN_SADDLE_RATIO)
        if is_high and valley.z_score < _MIN_VALLEY_Z_SCORE:
            roots[roots == lower] = higher
    if not np.ptp(roots):
        # Without any valley, components that ICL prefers to one Gaussian are still a partition.
        icl = candidate.bic + 2 * data.frequencies @ entr(responsibilities).sum(axis=1)
        is_partition = icl < search.bics.get(1, np.inf)
        return np.arange(len(roots)) if is_partition else np.zeros_like(roots), 0.0
    depths = np.ones(len(peaks))
    # Only roots are compared: between two components in the tails, no valley is measurable.
    for _, pair, valley in saddles:
        if roots[pair].tolist() == pair:
            depths[pair] = np.minimum(depths[pair], valley.depth)
    separation = float(np.average(depths[roots], weights=parameters.weights))
    return np.unique(roots, return_inverse=True)[1], separation


def _compute_log_densities(parameters: MixtureParameters, points: FloatArray) -> FloatArray:
    data = CenteredData(np.ascontiguousarray(points), offset=np.zeros(points.shape[1]))
    return run_e_step(data, parameters).log_likelihoods


def _find_saddles(
    data: CenteredData, parameters: MixtureParameters, responsibilities: FloatArray
) -> list[tuple[float, list[int], _Valley]]:
    """Return (log-density, components, valley) for each adjacent pair, highest first.

    The log-density is the lowest on the pair's ridgeline, the curve through all its critical points
    (Ray and Lindsay, 2005).
    """
    means, (n_components, n_features) = parameters.means, parameters.means.shape
    covariances = parameters.covariance.build_covariances()
    if not parameters.covariance.is_matrix:
        covariances = covariances.reshape(n_components, -1, 1) * np.eye(n_features)
    covariances = np.broadcast_to(covariances, (n_components, n_features, n_features))
    labels = responsibilities.argmax(axis=1)
    overlaps = np.triu(responsibilities.T @ responsibilities, 1)
    fractions = expit(np.linspace(-6, 6, 25))[:, None, None]
    points, frequencies = data.X - data.offset, data.frequencies
    pairs, ridgelines, valleys = np.argwhere(overlaps > _MIN_OVERLAP).tolist(), [], []
    for first, second in pairs:
        difference = means[second] - means[first]
        blends = fractions * covariances[first] + (1 - fractions) * covariances[second]
        directions = np.linalg.solve(blends, difference)
        ridgelines.append(means[first] + fractions[:, 0] * directions @ covariances[first])
        # The middle direction is Fisher's discriminant.
        direction, rows = directions[len(directions) // 2], (labels == first) | (labels == second)
        deviations = points[rows] - means[first]
        valleys.append(_measure_valley(deviations, frequencies[rows], difference, direction))
    if not pairs:
        return []
    log_densities = _compute_log_densities(parameters, np.vstack(ridgelines))
    minimums = log_densities.reshape(len(pairs), -1).min(axis=1).tolist()
    return sorted(zip(minimums, pairs, valleys, strict=True), reverse=True)


def _measure_valley(
    deviations: FloatArray, frequencies: FloatArray, difference: FloatArray, direction: FloatArray
) -> _Valley:
    """Estimate the density of `deviations` along `direction`, from 0 to `difference`.

    A mixture has ripples along a ring or a uniform region, so this uses the rows instead.
    """
    positions = deviations @ direction / (difference @ direction or 1)
    offsets = (positions[:, None] - np.linspace(0, 1, 11)) / _VALLEY_BANDWIDTH
    counts = frequencies @ np.exp(-(offsets**2) / 2) + np.finfo(float).tiny
    index = counts.argmin()
    bottom, peak = counts[index], min(counts[: index + 1].max(), counts[index:].max())
    # A Poisson count with a Gaussian kernel has a variance of 1 / √2 times its mean.
    error = np.sqrt((peak + bottom) / np.sqrt(2))
    return _Valley(float((peak - bottom) / error), float(max(peak - bottom - error, 0) / peak))
