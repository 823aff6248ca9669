"""``clusterlab cluster``: fit one method to a user's file."""

import sys
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from ...algorithms.common.threads import split_into_chunks
from ...datasets.errors import Message
from ...datasets.writers import check_output_format
from ...utils.atomic import write_file_atomically
from ...utils.text import escape_control_characters, format_names
from ..auto_params import (
    Task,
    check_method_memory,
    check_user_params,
    choose_sample_size,
    get_metric,
    resolve_params,
    resolve_standardize,
    search_preference,
)
from ..errors import USER_ERRORS
from ..fitting import Phase, PhaseTimer, extract_labels
from ..input_data import InputData, InputOptions, format_flag, read_input, translate_input_errors
from ..progress import print_status, report_reading, report_warnings_and_compilation
from ..registry import (
    METHODS,
    build_estimator,
    extend_import_path,
    get_parameter_names,
    is_distributed,
)
from ..sampling import draw_sample_weights
from .cluster_output import (
    MAX_RESULT_COLUMNS,
    FitResult,
    check_output_paths,
    choose_output_path,
    is_same_file,
    write_labeled_rows,
    write_plot,
)
from .cluster_startup import compile_in_background, hide_pandas
from .cluster_summary import build_summary

# In order of precedence.
_METHOD_BY_PARAM = {"master": "dlap-spark", "hadoop_conf": "ap-hadoop", "preference": "ap"}
# From this many input values, a fit is long enough for status messages.
_MIN_VALUES_FOR_STATUS = 20_000
_PROBABILITIES_PER_CHUNK = 1 << 22
_HIGH_DAMPING = 0.9


@dataclass(frozen=True)
class ClusterRequest:
    """The command's arguments, except for the output paths."""

    input_path: Path
    input_options: InputOptions
    method: str | None
    params: dict[str, Any]
    seed: int
    is_edge_list: bool

    @property
    def is_precomputed(self) -> bool:
        """Whether the file contains similarities, as an edge list or as a matrix."""
        return self.is_edge_list or self.params.get("affinity") == "precomputed"


def run_cluster(request: ClusterRequest, output_path: Path | None, plot_path: Path | None) -> int:
    """Cluster the file's rows, write them with their labels, and print a summary."""
    output_path = output_path or choose_output_path(request.input_path)
    check_output_paths(request.input_path, output_path, plot_path)
    if plot_path and request.is_precomputed:
        raise ValueError("--plot needs points, not similarities")
    summary_stream = sys.stderr if is_same_file(output_path, Path("/dev/stdout")) else sys.stdout
    is_custom_method = request.method is not None and request.method not in METHODS

    with (
        report_warnings_and_compilation(),
        compile_in_background(),
        hide_pandas() if _can_run_without_pandas(request) else nullcontext(),
        extend_import_path([Path.cwd()]) if is_custom_method else nullcontext(),
    ):
        method = _choose_method(request)
        data = _read_requested_input(request, method)
        n_columns = len(data.table.columns) + len(data.table.left_out) + MAX_RESULT_COLUMNS
        check_output_format(output_path, data.table.n_file_rows, n_columns)

        is_long_fit = data.X.size >= _MIN_VALUES_FOR_STATUS or is_distributed(method)
        if is_long_fit:
            print_status(f"Running {method} on {data.n_rows:,} rows ...")
        task = Task(data.X, request.seed, data.is_precomputed, data.preferences)
        params, sample_weight, param_notes = _prepare_fit(method, request.params, task)
        show_progress = is_long_fit and _has_progress_bar(method) and sys.stderr.isatty()
        fit_params = {"verbose": True} | params if show_progress else params
        result = _fit_method(method, fit_params, request.seed, data.X, sample_weight)

        if is_long_fit:
            print_status("Scoring and writing ...")
        summary = build_summary(data, task, method, params, result)
        # Nested, so that a failed plot leaves no output file either.
        with write_file_atomically(output_path) as temporary_path:
            output_notes = write_labeled_rows(temporary_path, data, result)
            if plot_path is not None:
                title = f"{method} on {format_names([request.input_path.name])}"
                with write_file_atomically(plot_path) as temporary_plot_path:
                    write_plot(temporary_plot_path, title, data, result)

    summary["Wrote"] = format_names([str(path) for path in (output_path, plot_path) if path])
    notes = [*data.table.notes, *param_notes, *_describe_outliers(result), *output_notes]
    notes = [Message(note).render(format_flag) for note in notes]
    for label, text in [*summary.items(), *(("Note", note) for note in notes)]:
        print(f"{label + ':':<14}{escape_control_characters(text)}", file=summary_stream)
    return 0


def _can_run_without_pandas(request: ClusterRequest) -> bool:
    """Spark and third-party methods may use pandas, and so does Arrow for a binary file's times."""
    method = _get_requested_method(request)
    is_local = method in METHODS and not is_distributed(method)
    is_text = request.input_path.suffix.lower() in (".csv", ".tsv", ".txt")
    return is_local and is_text and request.input_path.is_file()


def _get_requested_method(request: ClusterRequest) -> str:
    default_method = "ap" if request.is_edge_list else "em"
    implied_methods = (name for param, name in _METHOD_BY_PARAM.items() if param in request.params)
    return request.method or next(implied_methods, default_method)


def _choose_method(request: ClusterRequest) -> str:
    """Return the method, and validate its name and parameters before the file is read."""
    method = _get_requested_method(request)
    if "preference" in request.params and "n_clusters" in request.params:
        raise ValueError("--clusters determines the preference, so give only one of the two")
    check_user_params(method, request.params)
    if request.is_edge_list and "affinity" not in get_parameter_names(method):
        raise ValueError(f"{method} needs points; for similarities, use --method ap")
    return method


def _read_requested_input(request: ClusterRequest, method: str) -> InputData:
    report_reading(request.input_path)
    options = request.input_options
    if request.is_precomputed and options.missing != "impute":
        options = replace(options, missing="error")  # Without a row, the matrix is not square.
    standardize = resolve_standardize(options.standardize, [(method, request.params)])
    with translate_input_errors(format_flag):
        return read_input(
            request.input_path,
            replace(options, standardize=standardize),
            is_precomputed=request.is_precomputed,
            is_edge_list=request.is_edge_list,
        )


def _prepare_fit(
    method: str, user_params: dict[str, Any], task: Task
) -> tuple[dict[str, Any], np.ndarray | None, list[str]]:
    """Return the estimator's parameters, the rows' weights if it fits a sample, and notes."""
    check_method_memory(method, task.n_rows)
    sample_size = choose_sample_size(method, user_params, task)
    params, searched_n_clusters, notes = resolve_params(method, user_params, task, sample_size)
    sample_weight = None
    if sample_size is not None:
        sample_weight = draw_sample_weights(task.X, sample_size, get_metric(params), task.seed)
        notes.append(
            f"The exemplars are from a seeded sample of {sample_size:,} rows, and each other row "
            "is assigned to the nearest; --method kmedoids chooses them among all rows"
        )
    if searched_n_clusters is not None:
        params["preference"], note = search_preference(
            task, searched_n_clusters, params, sample_weight
        )
        notes.append(note)
    return params, sample_weight, notes


def _describe_outliers(result: FitResult) -> list[str]:
    outlier_mask = getattr(result.estimator, "outlier_mask_", None)
    if outlier_mask is None or not outlier_mask.any():
        return []
    return [
        f"Left {outlier_mask.sum():,} of the rows out of the fit and the means as gross outliers; "
        "each is in its most probable cluster"
    ]


def _has_progress_bar(method: str) -> bool:
    # scikit-learn's KMeans has `verbose` too, but logs to standard output.
    return method in METHODS and method != "kmeans" and "verbose" in get_parameter_names(method)


def _fit_method(
    method: str, params: dict[str, Any], seed: int, X: Any, sample_weight: np.ndarray | None
) -> FitResult:
    """Fit `method`. Rows with a `sample_weight` of 0 only get a label."""
    estimator = build_estimator(method, params, seed)
    fit_arguments = {} if sample_weight is None else {"sample_weight": sample_weight}
    timer = PhaseTimer(Phase.FIT)
    try:
        with timer.track_compilation():
            estimator.fit(X, **fit_arguments)
            labels = extract_labels(estimator, X)
    except USER_ERRORS:
        raise
    except Exception as error:  # Spark, Hadoop or a third-party estimator may raise any type.
        raise ValueError(f"{method} failed: {type(error).__name__}: {error}") from error
    fit_seconds = timer.get_seconds(Phase.FIT)
    exemplars = getattr(estimator, "cluster_centers_indices_", None)
    if exemplars is not None and not len(exemplars):
        raise ValueError(
            f"{method} found no exemplar; try {_suggest_convergence_params(estimator)}"
        )
    probabilities = _predict_max_probabilities(estimator, X, n_clusters=int(labels.max()) + 1)
    return FitResult(estimator, fit_seconds, labels, exemplars, probabilities)


def _suggest_convergence_params(estimator: Any) -> str:
    """Return the options for more iterations and, if it is low, for more damping."""
    options = f"--param max_iter={max(2000, 2 * getattr(estimator, 'max_iter', 0))}"
    damping = getattr(estimator, "damping", None)
    if isinstance(damping, float) and damping < _HIGH_DAMPING:
        return f"--param damping={_HIGH_DAMPING} {options}"
    return f"{options}, or a higher --preference"


def _predict_max_probabilities(estimator: Any, X: Any, n_clusters: int) -> np.ndarray | None:
    """Return each row's highest cluster probability, or None without `predict_proba`."""
    if not hasattr(estimator, "predict_proba"):
        return None
    chunk_size = max(1, _PROBABILITIES_PER_CHUNK // max(n_clusters, X.shape[1]))
    probabilities = [
        estimator.predict_proba(X[chunk]).max(axis=1)
        for chunk in split_into_chunks(len(X), chunk_size)
    ]
    return np.concatenate(probabilities).astype(float).round(6)
