"""``clusterlab compare``: run the workflow on a config that is built from the command line."""

import shlex
from pathlib import Path
from typing import Any

from ..input_data import InputOptions
from ..registry import METHODS
from ..workflow.launcher import launch_workflow
from ..workflow.request import WorkflowRequest
from ..workflow.result_directory import choose_result_directory
from .method_options import build_method_entries, format_arguments

_DEFAULT_REPEATS = 3
_DEFAULT_TIME_LIMIT_SECONDS = 60


def run_compare(
    input_paths: list[Path],
    input_options: InputOptions,
    *,
    methods: list[str],
    assignments: list[str] | None = None,
    label_file: str | None = None,
    noise_label: str | None = None,
    result_directory: Path | None = None,
    clusters: str | None = None,
    n_repeats: int | None = None,
    time_limit: float | None = None,
    memory_limit: int | None = None,
) -> int:
    """Run `methods` on each file, and return the exit status.

    An empty `methods` selects all but the distributed and the opt-in ones. `assignments` are the
    values of ``--param``, and `clusters` is an integer or "auto". `time_limit` is in seconds and
    `memory_limit` in MB.
    """
    if time_limit is not None and not time_limit > 0:
        raise ValueError(f"--time-limit must be above 0; got {time_limit:g}")
    default_methods = [
        name for name, method in METHODS.items() if not (method.is_distributed or method.is_opt_in)
    ]
    data_options = input_options.get_non_default() | {
        "label_file": label_file,
        "noise_label": noise_label,
    }
    sources = list(dict.fromkeys(path.absolute() for path in input_paths))
    experiments: dict[str, Any] = {}
    for path in sources:
        path.stat()  # A config would take the name of a missing file for a glob.
        name = f"{path.name} ({len(experiments) + 1})" if path.name in experiments else path.name
        experiments[name] = {"data": {"file": str(path), **data_options}}
    limits = {"seconds": time_limit or _DEFAULT_TIME_LIMIT_SECONDS, "memory_mb": memory_limit}
    config = {
        "limits": {name: value for name, value in limits.items() if value is not None},
        "repeats": n_repeats or _DEFAULT_REPEATS,
        "clusters": _parse_clusters(clusters),
        "picture": True,
        "methods": build_method_entries(methods or default_methods, assignments or []),
        "experiments": experiments,
    }

    # The command line for the records has no directories.
    arguments = format_arguments(
        methods=tuple(methods),
        param=assignments,
        clusters=clusters,
        **data_options | {"label_file": label_file and Path(label_file).name},
        repeats=n_repeats,
        time_limit=time_limit,
        memory_limit=memory_limit,
    )
    filenames = (path.name for path in input_paths)
    command = shlex.join(["clusterlab", "compare", *filenames, *arguments])
    if result_directory is None:
        result_directory = choose_result_directory(f"compare-{sources[0].stem}", sources)
    return launch_workflow(WorkflowRequest(config, None, sources, result_directory, command))


def _parse_clusters(text: str | None) -> int | str | None:
    if text is None or text == "auto":
        return text
    if not text.isdecimal() or int(text) < 1:
        raise ValueError(f"--clusters must be a positive integer or auto; got {text!r}")
    return int(text)
