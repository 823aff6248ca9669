"""The methods of a fitted mixture, and its lazily built, editable covariance attributes."""

from functools import cached_property
from typing import Any
from zlib import crc32

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from ..common.arrays import FloatArray, IntArray
from ..common.estimators import LazyAttributesMixin, check_sample_weight
from ..common.resources import check_memory
from ..common.threads import open_thread_pool
from .centered_data import CenteredData, check_input
from .covariance import CovarianceModel, MixtureParameters
from .diagonal import Diagonal, Spherical
from .em import BatchConsumer, EStep, EStepResult
from .full import Full
from .regularization import SingularCovarianceError
from .sufficient_statistics import SampleBatch
from .tied import Tied

COVARIANCE_MODELS: dict[str, type[CovarianceModel]] = {
    "full": Full,
    "tied": Tied,
    "diag": Diagonal,
    "spherical": Spherical,
}
COVARIANCE_TYPES = {model: name for name, model in COVARIANCE_MODELS.items()}
# If they are inconsistent, scikit-learn predicts with the first and samples from the last.
_COVARIANCE_ATTRIBUTES = ("precisions_cholesky_", "precisions_", "covariances_")

_Checksum = tuple[tuple[int, ...], int]


def check_parameter_array(values: Any, name: str, shape: tuple[int, ...]) -> FloatArray:
    """Return a finite float64 copy of the parameter or attribute `name`, which has `shape`."""
    options = {"dtype": np.float64, "order": "C", "ensure_2d": False, "allow_nd": True}
    array = check_array(values, copy=True, input_name=name, **options)
    if array.shape != shape:
        raise ValueError(f"{name} must have shape {shape}; got {array.shape}.")
    return array


def convert_to_covariance_model(
    values: Any, name: str, covariance_type: str, n_components: int, n_features: int
) -> CovarianceModel:
    """Validate and convert `precisions_init` or a covariance attribute, as `name` specifies."""
    covariance_class = COVARIANCE_MODELS[covariance_type]
    is_matrix = covariance_class.is_matrix
    shape = covariance_class.get_shape(n_components, n_features)
    array = check_parameter_array(values, name, shape)
    is_factor = name == "precisions_cholesky_"
    try:
        if not ((is_factor or np.allclose(array, array.mT)) if is_matrix else array.all()):
            raise SingularCovarianceError
        if is_factor:
            return covariance_class.from_precisions_cholesky(array)
        if name == "covariances_":
            return covariance_class.from_covariances(array)
        if is_matrix:
            return covariance_class.from_precisions_cholesky(np.linalg.cholesky(array))
        return covariance_class.from_covariances(1 / array)
    except SingularCovarianceError, np.linalg.LinAlgError:
        requirement = "symmetric and positive-definite" if is_matrix else "positive"
        raise ValueError(f"{name} must describe covariances that are {requirement}.") from None


def _compute_precisions(precisions_cholesky: FloatArray, is_matrix: bool) -> FloatArray:
    if not is_matrix:
        return precisions_cholesky**2
    check_memory(precisions_cholesky.nbytes, "precisions_", "The predict method does not need it.")
    return precisions_cholesky @ precisions_cholesky.mT


def _compute_checksum(values: Any) -> _Checksum:
    array = np.ascontiguousarray(values, np.float64)
    return array.shape, crc32(array.data)


def run_e_step(
    data: CenteredData, parameters: MixtureParameters, consumer: BatchConsumer | None = None
) -> EStepResult:
    """Score `data` with a new thread pool, and pass the responsibilities to `consumer`."""
    with open_thread_pool() as pool:
        return EStep(data, len(parameters.weights), pool).run(parameters, consumer=consumer)


def compute_responsibilities(
    data: CenteredData, parameters: MixtureParameters, memberships: FloatArray | None = None
) -> FloatArray:
    """Return the responsibilities, times `memberships` of shape (n_components, n_clusters)."""
    n_columns = len(parameters.weights) if memberships is None else memberships.shape[1]
    check_memory(
        8 * data.n_samples * n_columns,
        f"The probabilities of n_samples={data.n_samples} and n_components={n_columns}",
        "Pass fewer samples at a time.",
    )
    probabilities = np.empty((data.n_samples, n_columns))

    def store_batch(batch: SampleBatch) -> None:
        rows = slice(batch.row_indices[0], batch.row_indices[-1] + 1)
        values = batch.get_dense_responsibilities()
        probabilities[rows] = values if memberships is None else values @ memberships

    run_e_step(data, parameters, store_batch)
    return probabilities


class CovarianceAttributesMixin(LazyAttributesMixin):
    """Builds the three covariance attributes on first access, and detects changes to them.

    The fitted `CovarianceModel` is used until the user modifies one of them. As in scikit-learn
    they are independent arrays, so code that permutes the components can permute each in turn.
    """

    _lazy_attributes = _COVARIANCE_ATTRIBUTES

    covariance_type: str
    _covariance: CovarianceModel
    # The checksum of each attribute at the time that it was built.
    _checksums: dict[str, _Checksum]

    @cached_property
    def covariances_(self) -> FloatArray:
        covariances = self._get_fitted_covariance().build_covariances()
        return self._record_checksum("covariances_", covariances)

    @cached_property
    def precisions_(self) -> FloatArray:
        model = self._get_fitted_covariance()
        precisions = _compute_precisions(model.build_precisions_cholesky(), model.is_matrix)
        return self._record_checksum("precisions_", precisions)

    @cached_property
    def precisions_cholesky_(self) -> FloatArray:
        factors = self._get_fitted_covariance().build_precisions_cholesky()
        return self._record_checksum("precisions_cholesky_", factors)

    def __getstate__(self) -> dict[str, Any]:
        """Omit the unmodified covariance attributes, which can be rebuilt."""
        state: Any = super().__getstate__()
        return {
            name: {} if name == "_checksums" else value
            for name, value in state.items()
            if name not in _COVARIANCE_ATTRIBUTES or self._is_modified(name)
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Pickles of format version 1 store `_covariance` as `_form`.
        if "_form" in state:
            state["_covariance"] = state.pop("_form")
        super().__setstate__(state)  # type: ignore[misc]

    def _set_covariance(self, covariance: CovarianceModel) -> None:
        self._covariance, self._checksums = covariance, {}
        for name in _COVARIANCE_ATTRIBUTES:
            vars(self).pop(name, None)

    def _get_covariance(
        self, n_components: int, n_features: int, for_sampling: bool = False
    ) -> CovarianceModel:
        """Return the covariances that a modified attribute describes, or else the fitted ones."""
        for name in reversed(_COVARIANCE_ATTRIBUTES) if for_sampling else _COVARIANCE_ATTRIBUTES:
            if self._is_modified(name):
                return convert_to_covariance_model(
                    vars(self)[name], name, self._get_covariance_type(), n_components, n_features
                )
        covariance = self._get_fitted_covariance()
        if covariance.fitted_shape != covariance.get_shape(n_components, n_features):
            raise ValueError(
                f"means_ has shape {n_components, n_features}, which does not match the shape "
                f"{covariance.fitted_shape} of covariances_."
            )
        return covariance

    def _get_covariance_type(self) -> str:
        """Return `covariance_type`, or the fitted type for "auto"."""
        if self.covariance_type != "auto":
            return self.covariance_type
        return COVARIANCE_TYPES[type(self._get_fitted_covariance())]

    def _get_fitted_covariance(self) -> CovarianceModel:
        if not hasattr(self, "_covariance"):
            raise NotFittedError("This mixture has no covariances. Call fit, or set covariances_.")
        return self._covariance

    def _record_checksum(self, name: str, array: FloatArray) -> FloatArray:
        self._checksums[name] = _compute_checksum(array)
        return array

    def _is_modified(self, name: str) -> bool:
        recorded = getattr(self, "_checksums", {}).get(name)
        return name in vars(self) and _compute_checksum(vars(self)[name]) != recorded


class BaseMixture(CovarianceAttributesMixin, DensityMixin, BaseEstimator):
    """The methods that need only `weights_`, `means_` and covariances, fitted or assigned."""

    random_state: Any
    weights_: FloatArray
    means_: FloatArray

    def predict(self, X: Any) -> IntArray:
        """Return each sample's most probable cluster."""
        return self._predict_labels(*self._prepare_prediction(X))

    def predict_proba(self, X: Any) -> FloatArray:
        """Return the probabilities, of shape (n_samples, n_clusters_); 0 if below 1e-20."""
        return compute_responsibilities(*self._prepare_prediction(X), self._get_memberships())

    def score_samples(self, X: Any) -> FloatArray:
        """Return each sample's log-likelihood."""
        return run_e_step(*self._prepare_prediction(X)).log_likelihoods

    def score(self, X: Any, y: None = None, sample_weight: Any = None) -> float:
        """Return the mean log-likelihood."""
        return self._compute_weighted_score(X, sample_weight)[0]

    def bic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Bayesian information criterion; lower is better. Weights are frequencies."""
        return self._get_parameters().compute_bic(*self._compute_weighted_score(X, sample_weight))

    def aic(self, X: Any, sample_weight: Any = None) -> float:
        """Return the Akaike information criterion; lower is better. Weights are frequencies."""
        score, total_weight = self._compute_weighted_score(X, sample_weight)
        return -2 * score * total_weight + 2 * self._get_parameters().count_parameters()

    def sample(self, n_samples: int = 1) -> tuple[FloatArray, IntArray]:
        """Return random samples from the mixture, and their components in ascending order."""
        weights, means, covariance = self._get_parameters(for_sampling=True)
        if n_samples < 1:
            raise ValueError(f"Sampling requires at least one sample; got n_samples={n_samples}.")
        random_state = check_random_state(self.random_state)
        counts = random_state.multinomial(n_samples, weights)
        samples = [
            covariance.draw_samples(component, means[component], count, random_state)
            for component, count in enumerate(counts)
        ]
        return np.vstack(samples), np.repeat(np.arange(len(counts)), counts)

    def _get_memberships(self) -> FloatArray | None:
        """Return the one-hot `component_labels_`, or None if each component is a cluster."""
        labels = getattr(self, "component_labels_", None)
        if labels is None or labels.max() + 1 == len(labels):
            return None
        return np.eye(labels.max() + 1)[labels]

    def _predict_labels(self, data: CenteredData, parameters: MixtureParameters) -> IntArray:
        if (memberships := self._get_memberships()) is None:
            return run_e_step(data, parameters).labels.astype(np.intp)
        labels = np.empty(data.n_samples, np.intp)

        def store_batch(batch: SampleBatch) -> None:
            labels[batch.row_indices] = (batch.get_dense_responsibilities() @ memberships).argmax(1)

        run_e_step(data, parameters, store_batch)
        return labels

    def _get_parameters(self, for_sampling: bool = False) -> MixtureParameters:
        check_is_fitted(self, ["weights_", "means_"])
        means = np.ascontiguousarray(self.means_, np.float64)
        weights = np.asarray(self.weights_, np.float64)
        if means.ndim != 2 or weights.shape != means.shape[:1]:
            raise ValueError(
                "means_ and weights_ must have shapes (n_components, n_features) and "
                f"(n_components,); got {means.shape} and {weights.shape}."
            )
        n_components, n_features = means.shape
        covariance = self._get_covariance(n_components, n_features, for_sampling)
        return MixtureParameters(weights, means, covariance)

    def _prepare_prediction(self, X: Any) -> tuple[CenteredData, MixtureParameters]:
        """Return `X` and the parameters, centered on the mean of the largest component."""
        parameters = self._get_parameters()
        X, n_features = check_input(self, X, reset=False), parameters.means.shape[1]
        if X.shape[1] != n_features:
            raise ValueError(f"X has {X.shape[1]} features, but means_ has {n_features}.")
        offset = parameters.means[parameters.weights.argmax()]
        return CenteredData(X, offset=offset, max_workers=None), parameters.subtract_offset(offset)

    def _compute_weighted_score(self, X: Any, sample_weight: Any) -> tuple[float, float]:
        """Return the weighted mean log-likelihood and the total weight."""
        log_likelihoods = self.score_samples(X)
        weights = check_sample_weight(sample_weight, log_likelihoods)
        total_weight = len(log_likelihoods) if weights is None else weights.sum()
        return float(np.average(log_likelihoods, weights=weights)), float(total_weight)
