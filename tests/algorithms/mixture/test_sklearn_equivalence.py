"""Labels, iteration counts and log-likelihoods equal scikit-learn's for the same seed."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import mixture
from sklearn.datasets import load_digits, load_iris, make_blobs
from sklearn.decomposition import PCA

from clusterlab.algorithms import PCAEM, GaussianMixture
from clusterlab.algorithms.common import threads
from clusterlab.algorithms.mixture import centered_data, em, sufficient_statistics
from clusterlab.algorithms.mixture.textbook import TextbookEM

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
COVARIANCE_TYPES = ["full", "tied", "diag", "spherical"]


def make_samples(n_samples, n_features, n_components, cluster_std=4.0, seed=0):
    return make_blobs(
        n_samples, n_features, centers=n_components, cluster_std=cluster_std, random_state=seed
    )[0]


def fit_and_compare(X, n_components, **params):
    params = {"random_state": 0} | params
    actual = GaussianMixture(n_components, **params).fit(X)
    expected = mixture.GaussianMixture(n_components, **params)
    assert_array_equal(actual.labels_, expected.fit_predict(X))
    assert (actual.n_iter_, actual.converged_) == (expected.n_iter_, expected.converged_)
    assert_allclose(actual.lower_bounds_[1:], expected.lower_bounds_[1:], rtol=1e-8)
    # scikit-learn's one-pass variance of a single seed row has an error of 1e-7 × reg_covar.
    uses_seed_rows = params.get("init_params") in ("k-means++", "random_from_data")
    assert_allclose(
        actual.lower_bounds_[:1], expected.lower_bounds_[:1], rtol=1e-6 if uses_seed_rows else 1e-8
    )
    return actual, expected


@pytest.mark.parametrize("init_params", ["kmeans", "k-means++", "random", "random_from_data"])
@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_fit_matches_sklearn(covariance_type, init_params):
    X, X_test = np.split(make_samples(500, 5, 4), [401])
    actual, expected = fit_and_compare(
        X, 4, covariance_type=covariance_type, init_params=init_params, n_init=2
    )
    for name in "weights_", "means_", "covariances_", "precisions_", "precisions_cholesky_":
        assert_allclose(getattr(actual, name), getattr(expected, name), rtol=1e-7, atol=1e-10)
    for name in "predict", "predict_proba", "score_samples", "score", "bic", "aic":
        assert_allclose(getattr(actual, name)(X_test), getattr(expected, name)(X_test), atol=1e-8)
    for actual_draws, expected_draws in zip(actual.sample(20), expected.sample(20), strict=True):
        assert_allclose(actual_draws, expected_draws, atol=1e-7)


@given(
    n_samples=st.integers(40, 200),
    n_features=st.sampled_from([1, 2, 3, 7, 13, 33, 47, 48, 61]),
    n_components=st.integers(1, 6),
    covariance_type=st.sampled_from(COVARIANCE_TYPES),
    cluster_std=st.sampled_from([0.5, 4, 20]),
    reg_covar=st.sampled_from([1e-4, 1.0]),
    seed=st.integers(0, 1000),
)
def test_random_shapes_match_sklearn(
    n_samples, n_features, n_components, covariance_type, cluster_std, reg_covar, seed
):
    X = make_samples(n_samples, n_features, n_components, cluster_std, seed)
    fit_and_compare(
        X,
        n_components,
        covariance_type=covariance_type,
        reg_covar=reg_covar,
        max_iter=8,
        random_state=seed,
    )


@pytest.mark.parametrize("reg_covar", [1e-6, 0.5])
def test_mixed_rank_matches_sklearn(reg_covar):
    X = make_blobs([200, 120, 57, 30, 9, 1], 60, cluster_std=5, random_state=0)[0]
    actual, expected = fit_and_compare(X, 6, reg_covar=reg_covar)
    assert 0 < len(actual._covariance.low_rank_covariances) < 6
    X_test = X[::3] + np.random.default_rng(0).normal(0, 3, X[::3].shape)
    assert_allclose(actual.score_samples(X_test), expected.score_samples(X_test), rtol=1e-6)
    assert_allclose(actual.predict_proba(X_test), expected.predict_proba(X_test), atol=1e-8)
    assert_allclose(actual.covariances_, expected.covariances_, atol=1e-8)
    assert_allclose(
        actual.precisions_cholesky_, expected.precisions_cholesky_, rtol=1e-4, atol=1e-2
    )


@pytest.mark.parametrize(
    ("covariance_type", "n_features"), [("full", 53), ("full", 80), ("diag", 53), ("tied", 64)]
)
def test_fit_sparse_responsibilities_matches_sklearn(monkeypatch, covariance_type, n_features):
    """The samples of one tile are within the cutoff of different components."""
    monkeypatch.setattr(sufficient_statistics, "_MAX_FULL_ROW_FEATURES", 60)
    monkeypatch.setattr(sufficient_statistics, "_MIN_DIAGONAL_ROW_COMPONENTS", 5)
    X = make_samples(1303, n_features, 4, 9)
    X *= np.random.default_rng(0).uniform(0.5, 1.5, (len(X), 1))
    actual, expected = fit_and_compare(X, 5, covariance_type=covariance_type, max_iter=3)
    assert_allclose(actual.covariances_, expected.covariances_, rtol=1e-8, atol=1e-8)
    assert_allclose(actual.predict_proba(X), expected.predict_proba(X), rtol=1e-6, atol=1e-19)


@pytest.mark.parametrize("init_params", ["kmeans", "random"])
@pytest.mark.parametrize(
    ("covariance_type", "n_features"), [("full", 14), ("full", 50), ("diag", 3), ("tied", 40)]
)
def test_fit_independent_of_thread_count(monkeypatch, covariance_type, n_features, init_params):
    monkeypatch.setattr(centered_data, "_SUMMARY_VALUES", 1)
    monkeypatch.setattr(em, "_BATCH_OVERHEAD_FLOPS", 1e3)
    monkeypatch.setattr(em, "_PENDING_BATCHES_PER_WORKER", 2)
    monkeypatch.setattr(threads, "_MIN_FLOPS_PER_TASK", 1e4)
    X, results = make_samples(2500, n_features, 4, 15), []
    params = {"covariance_type": covariance_type, "init_params": init_params, "max_iter": 2}
    for n_threads in 1, 5:
        monkeypatch.setattr(threads, "get_requested_threads", lambda count=n_threads: count)
        model = GaussianMixture(5, random_state=0, **params).fit(X)
        results.append(np.r_[model.lower_bounds_, model.covariances_.ravel()])
    assert_array_equal(*results)


def test_low_rank_soft_assignments():
    actual, _ = fit_and_compare(make_samples(45, 50, 3, 20), 4, reg_covar=3000.0, tol=1e-7)
    assert len(actual._covariance.low_rank_covariances) == 4
    assert actual.predict_proba(make_samples(45, 50, 3, 20)).max(axis=1).min() < 0.99


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize("n_features", [3, 14, 50])
def test_small_batches_match_sklearn(monkeypatch, covariance_type, n_features):
    monkeypatch.setattr(centered_data, "_SUMMARY_VALUES", 1)
    monkeypatch.setattr(em, "_MIN_BATCH_ROWS", 16)
    monkeypatch.setattr(em, "_PENDING_BATCHES_PER_WORKER", 2)
    monkeypatch.setattr(em, "_BATCH_VALUES", 1 << 10)
    monkeypatch.setattr(sufficient_statistics, "_MAX_BUFFERED_PAIRS", 200)
    monkeypatch.setattr(threads, "_MIN_FLOPS_PER_TASK", 1e3)
    fit_and_compare(
        make_samples(1100, n_features, 4, 15), 5, covariance_type=covariance_type, max_iter=5
    )


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
@pytest.mark.parametrize("n_provided", [1, 2, 3])
def test_initial_parameters_match_sklearn(covariance_type, n_provided):
    X = make_samples(200, 3, 3)
    initial_model = mixture.GaussianMixture(
        3, covariance_type=covariance_type, max_iter=1, random_state=5
    ).fit(X)
    names = ["means", "precisions", "weights"][:n_provided]
    initial = {f"{name}_init": getattr(initial_model, f"{name}_") for name in names}
    fit_and_compare(X, 3, covariance_type=covariance_type, **initial)


def test_distant_component_matches_sklearn():
    X = make_samples(200, 2, 2)
    actual, expected = fit_and_compare(X, 3, means_init=[X[0], X[1], [1e4, 1e4]])
    assert_allclose(actual.means_, expected.means_, atol=1e-8)


def test_warm_start_matches_sklearn():
    X = make_samples(300, 3, 3)
    actual, expected = fit_and_compare(X, 3, warm_start=True, max_iter=2)
    for _ in range(3):
        assert_array_equal(actual.fit_predict(X), expected.fit_predict(X))
        assert (actual.n_iter_, actual.converged_) == (expected.n_iter_, expected.converged_)
        assert actual.lower_bound_ == pytest.approx(expected.lower_bound_, rel=1e-10)


@pytest.mark.parametrize("params", [{"max_iter": 0}, {"max_iter": 1}, {"tol": 0, "max_iter": 4}])
def test_fixed_point_matches_sklearn(params):
    fit_and_compare(make_samples(90, 4, 3, 0.1), 3, **params)


def test_real_data_matches_sklearn():
    fit_and_compare(load_iris().data, 3)
    fit_and_compare(load_digits().data[:600], 5)


@pytest.mark.parametrize(("n_samples", "n_features"), [(150, 6), (420, 210), (210, 260), (40, 90)])
def test_pca_em_matches_sklearn(n_samples, n_features):
    X, X_test = np.split(make_samples(n_samples + 20, n_features, 3, 2), [n_samples])
    actual, pca = PCAEM(3, random_state=0).fit(X), PCA(0.95).fit(X)
    expected = mixture.GaussianMixture(3, random_state=0)
    assert_array_equal(actual.labels_, expected.fit_predict(pca.transform(X)))
    assert actual.n_dimensions_ == pca.n_components_
    assert actual.lower_bound_ == pytest.approx(expected.lower_bound_, rel=1e-8)
    assert_allclose(actual.transform(X_test), pca.transform(X_test), atol=1e-7)
    assert_allclose(actual.explained_variance_ratio_, pca.explained_variance_ratio_)
    assert_array_equal(actual.predict(X_test), expected.predict(pca.transform(X_test)))
    assert set(actual.phase_seconds_) == {"pca", "start", "em"}


@pytest.mark.parametrize("init_params", ["kmeans", "random_labels", "random_centres"])
@pytest.mark.parametrize(("n_samples", "n_features"), [(300, 4), (120, 60)])
def test_fit_matches_textbook_em(init_params, n_samples, n_features):
    X = make_samples(n_samples, n_features, 4, 3)
    actual, expected = (
        estimator(4, init_params=init_params, random_state=0).fit(X)
        for estimator in (GaussianMixture, TextbookEM)
    )
    assert_array_equal(actual.labels_, expected.labels_)
    assert (actual.n_iter_, actual.n_moved_) == (expected.n_iter_, expected.n_moved_)
    assert actual.lower_bound_ == pytest.approx(expected.lower_bound_, rel=1e-8)


@pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)
def test_fit_cutoffs_within_rounding(monkeypatch, covariance_type):
    X = make_samples(1500, 48, 8, 7)
    X *= np.random.default_rng(0).uniform(0.5, 1.5, (len(X), 1))
    params = {"covariance_type": covariance_type, "max_iter": 3, "random_state": 0}
    actual = GaussianMixture(8, **params).fit(X)
    probabilities = actual.predict_proba(X)
    assert ((probabilities > 1e-20) & (probabilities < 1e-15)).sum() > 100
    monkeypatch.setattr(em, "_MIN_CUTOFF", 46.0)
    expected = GaussianMixture(8, **params).fit(X)
    assert_array_equal(actual.labels_, expected.labels_)
    assert_allclose(actual.lower_bounds_, expected.lower_bounds_, rtol=1e-13)
    assert_allclose(actual.covariances_, expected.covariances_, rtol=1e-11, atol=1e-10)


@pytest.mark.parametrize("covariance_type", ["full", "diag"])
def test_fit_collapse_within_rounding(covariance_type):
    """Responsibilities of e⁻³⁶ add a quarter of `reg_covar` to a variance that collapses."""
    X = np.random.default_rng(0).normal(size=(400, 48))
    X[:, 0] = np.repeat([0, 1], 200)
    means, precisions = np.zeros((2, 48)), np.ones((2, 48))
    means[1, 0], precisions[:, 0] = 1, 72
    if covariance_type == "full":
        precisions = precisions[:, None] * np.eye(48)
    params = {"weights_init": [0.5, 0.5], "means_init": means, "precisions_init": precisions}
    model = GaussianMixture(2, covariance_type=covariance_type, reg_covar=1e-15, max_iter=1)
    variance = model.set_params(**params).fit(X).covariances_.flat[0]
    assert_allclose(variance, 1e-15 + np.exp(-36), rtol=1e-6)
