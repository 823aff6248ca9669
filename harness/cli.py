"""The command line's options and help. Imports are lazy, so that ``--help`` stays fast."""

import gc
import sys
from io import TextIOWrapper
from pathlib import Path
from typing import Annotated, Any, Literal
lazy import csv
lazy from importlib.metadata import version

import typer
from typer import Argument, Context, Option

from .errors import USER_ERRORS, format_error
from .registry import METHODS, normalize_method_name
lazy from ..utils.extras import require_extra
lazy from .commands.cluster import ClusterRequest, run_cluster
lazy from .commands.compare import run_compare
lazy from .commands.diff import run_diff
lazy from .commands.method_options import parse_method_params
lazy from .commands.reproduce import run_reproduce
lazy from .input_data import InputOptions

# Plain help, because importing Rich would take longer than all the rest of --help.
app = typer.Typer(
    help="Reproduce two clustering papers, and run their methods on your own data.",
    add_completion=False,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)

_METHOD_CHOICES = (
    f"{', '.join(name for name in METHODS if not METHODS[name].is_baseline)}; "
    f"the baselines {', '.join(name for name in METHODS if METHODS[name].is_baseline)}; "
    "or the import path of a scikit-learn-style clusterer"
)


def _make_option(metavar: str, description: str) -> Any:
    return Option(metavar=metavar, help=description)


MethodParamsOption = Annotated[
    list[str] | None,
    _make_option(
        "[METHOD.]NAME=VALUE", "A parameter of one method, or of all that have it. May be repeated."
    ),
]
# The input options. The commands' parameters must have the names of the fields of InputOptions.
ColumnsOption = Annotated[
    list[str] | None,
    _make_option(
        "A,B", "The columns to cluster on. [default: the numeric ones, but no id, date or label]"
    ),
]
ExcludeOption = Annotated[list[str] | None, _make_option("A,B", "Columns not to cluster on.")]
LabelColumnOption = Annotated[
    str | None, _make_option("NAME", "A column of true labels, to score the clusters against.")
]
StandardizeOption = Annotated[
    bool | None,
    Option(
        "--standardize/--no-standardize",
        help="Scale each column to variance 1. [default: by its range, if the units differ]",
    ),
]
MissingOption = Annotated[
    Literal["auto", "drop", "impute", "error"],
    Option(
        help="A row with a missing value gets cluster -1 (drop), gets the column's median "
        "(impute), or stops the command (error). auto drops up to a fifth of the rows."
    ),
]
HeaderOption = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the first row is a header.")
]
SkipRowsOption = Annotated[int, Option(min=0, metavar="N", help="Lines to skip at the top.")]
SeparatorOption = Annotated[str | None, _make_option("MARK", "One character, tab or space.")]
DecimalOption = Annotated[str | None, _make_option("MARK", "The decimal mark: . or ,")]
EncodingOption = Annotated[str, _make_option("NAME", "The encoding of a text file.")]
SheetOption = Annotated[str | None, _make_option("NAME", "A workbook's sheet, or a .npz array.")]


def _parse_input_options(context: Context) -> InputOptions:
    name_lists = {option: _split_names(context.params[option]) for option in ("columns", "exclude")}
    return InputOptions.from_dict(context.params | name_lists)


def _prepare_command(extra: str, *modules: str) -> None:
    """Check the dependencies. Call it before a lazy import is resolved."""
    require_extra(extra, "platformdirs", *modules)


def _split_names(values: list[str] | None) -> list[str]:
    """Split comma-separated values. A name that contains a comma must be in double quotes."""
    return [name.strip() for row in csv.reader(values or [], skipinitialspace=True) for name in row]


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print(f"clusterlab {version('clusterlab')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


@app.command()
def reproduce(
    profile: Annotated[
        str,
        Option(
            metavar="NAME|FILE",
            help="quick (the papers' smaller rows), paper (every row), benchmark (the methods on "
            "labeled datasets), or your own YAML file.",
        ),
    ] = "quick",
    result_directory: Annotated[
        Path | None,
        Option("--out", metavar="DIR", help="The result directory. [default: results/PROFILE]"),
    ] = None,
    experiments: Annotated[
        list[str] | None, _make_option("A,B", "Run only these experiments. [default: all]")
    ] = None,
    add_methods: Annotated[
        list[str] | None,
        _make_option("A,B", "More methods for every experiment, each as [NAME=]METHOD."),
    ] = None,
    param: MethodParamsOption = None,
    repeats: Annotated[
        int | None, Option(min=1, metavar="N", help="Runs of each method. [default: the profile's]")
    ] = None,
) -> None:
    """Run the papers' experiments, the benchmark or your own, and build the report.

    Finished runs are kept, so the same command resumes after an interruption. The exit status is
    1 if a run failed.
    """
    _prepare_command("workflow", "snakemake", "pandas")
    exit_status = run_reproduce(
        profile,
        result_directory,
        experiments=_split_names(experiments),
        added_methods=_split_names(add_methods),
        assignments=param or [],
        n_repeats=repeats,
    )
    raise typer.Exit(exit_status)


@app.command()
def cluster(
    context: Context,
    input_path: Annotated[
        Path,
        Argument(
            metavar="FILE",
            help="CSV, TSV or whitespace-separated text (also .gz), Parquet, xlsx, ARFF, "
            ".npy or .npz.",
        ),
    ],
    method: Annotated[
        str | None,
        _make_option("NAME", f"One of: {_METHOD_CHOICES}. [default: em; ap for similarities]"),
    ] = None,
    clusters: Annotated[
        int | None,
        Option(min=1, metavar="K", help="The number of clusters. [default: found from the data]"),
    ] = None,
    output_path: Annotated[
        Path | None,
        Option(
            "--out",
            metavar="FILE",
            help="A .csv, .tsv, .parquet or .xlsx file. [default: ./FILE-clusters.csv]",
        ),
    ] = None,
    plot_path: Annotated[
        Path | None, Option("--plot", metavar="FILE", help="Plot the clusters: .png, .svg or .pdf.")
    ] = None,
    columns: ColumnsOption = None,
    exclude: ExcludeOption = None,
    label_column: LabelColumnOption = None,
    standardize: StandardizeOption = None,
    missing: MissingOption = "auto",
    similarities: Annotated[
        bool, Option("--similarities", help="The rows are: item, other item, similarity.")
    ] = False,
    preference: Annotated[
        float | None, _make_option("P", "For AP and kmedoids: the higher, the more clusters.")
    ] = None,
    param: Annotated[
        list[str] | None,
        _make_option("NAME=VALUE", "Any parameter of the method. May be repeated."),
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1, metavar="N", help="The random seed.")] = 0,
    master: Annotated[
        str | None, _make_option("URL", "Spark's master. [default: local[*]]")
    ] = None,
    hadoop_conf: Annotated[
        str | None,
        _make_option("DIR", "A Hadoop cluster's config directory. [default: run locally]"),
    ] = None,
    header: HeaderOption = None,
    skip_rows: SkipRowsOption = 0,
    separator: SeparatorOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = "utf-8",
    sheet: SheetOption = None,
) -> None:
    """Cluster the rows of a file, and write them out with a `cluster` column.

    It detects the file's layout and which columns are features, and prints what it used.
    The input is never overwritten.

    \b
    Examples:
      clusterlab cluster plants.csv
      clusterlab cluster plants.xlsx --method ap --clusters 5 --plot plants.png
    """
    _prepare_command("files", "pyarrow", "openpyxl", "matplotlib")
    flag_params = {
        "n_clusters": clusters,
        "preference": preference,
        "master": master,
        "hadoop_conf": hadoop_conf,
    }
    request = ClusterRequest(
        params=parse_method_params(param or [], flag_params),
        input_path=input_path,
        input_options=_parse_input_options(context),
        method=method and normalize_method_name(method),
        seed=seed,
        is_edge_list=similarities,
    )
    raise typer.Exit(run_cluster(request, output_path, plot_path))


@app.command()
def compare(
    context: Context,
    input_paths: Annotated[list[Path], Argument(metavar="FILE", help="Tables, as for `cluster`.")],
    methods: Annotated[
        list[str] | None,
        _make_option(
            "A,B",
            f"Any of: {_METHOD_CHOICES}. NAME=METHOD gives one a name in the report. "
            "[default: all but those on Spark or Hadoop, and the textbook versions of AP]",
        ),
    ] = None,
    result_directory: Annotated[
        Path | None,
        Option(
            "--out", metavar="DIR", help="The result directory. [default: results/compare-FILE]"
        ),
    ] = None,
    param: MethodParamsOption = None,
    clusters: Annotated[
        str | None,
        _make_option(
            "K|auto",
            "The number of clusters for every method; auto finds it from the data. "
            "[default: the number of true labels, else auto]",
        ),
    ] = None,
    columns: ColumnsOption = None,
    exclude: ExcludeOption = None,
    label_column: LabelColumnOption = None,
    label_file: Annotated[
        str | None,
        _make_option(
            "FILE", "A file of true labels, such as '{dir}/{name}.labels' for each input."
        ),
    ] = None,
    noise_label: Annotated[
        str | None, _make_option("LABEL", "The true label of points that are in no cluster.")
    ] = None,
    standardize: StandardizeOption = None,
    missing: MissingOption = "auto",
    repeats: Annotated[
        int | None,
        Option(min=1, metavar="N", help="Runs of each method, with seeds from 0. [default: 3]"),
    ] = None,
    time_limit: Annotated[
        float | None, _make_option("SECONDS", "Stop a run after this long. [default: 60]")
    ] = None,
    memory_limit: Annotated[
        int | None,
        Option(
            min=1, metavar="MB", help="Stop a run that takes more. [default: 85% of the machine]"
        ),
    ] = None,
    header: HeaderOption = None,
    skip_rows: SkipRowsOption = 0,
    separator: SeparatorOption = None,
    decimal: DecimalOption = None,
    encoding: EncodingOption = "utf-8",
    sheet: SheetOption = None,
) -> None:
    """Run several methods on your files, and build a report.

    All get the same number of clusters and the same limits. The report compares their time,
    memory and silhouette and, with true labels, their agreement with those.

    \b
    Example:
      clusterlab compare cells.csv tissues.xlsx --methods ap,em --label-column type
    """
    _prepare_command("workflow", "snakemake", "pandas")
    exit_status = run_compare(
        input_paths,
        _parse_input_options(context),
        methods=_split_names(methods),
        assignments=param,
        label_file=label_file,
        noise_label=noise_label,
        result_directory=result_directory,
        clusters=clusters,
        n_repeats=repeats,
        time_limit=time_limit,
        memory_limit=memory_limit,
    )
    raise typer.Exit(exit_status)


@app.command()
def diff(
    old_directory: Annotated[Path, Argument(metavar="DIR_A", help="The earlier result directory.")],
    new_directory: Annotated[Path, Argument(metavar="DIR_B", help="The later result directory.")],
) -> None:
    """Show what changed between two result directories.

    It lists the times and scores that differ by more than the variation between repeats.
    """
    _prepare_command("workflow", "pandas")
    raise typer.Exit(run_diff(old_directory, new_directory))


def main() -> None:
    """Run the command line. An input or system error prints one line, not a traceback."""
    # Imports allocate many objects but no garbage. Collections would take 20% of a short command.
    gc.set_threshold(200_000)
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="clusterlab")
    except USER_ERRORS as error:
        sys.exit(f"Error: {format_error(error)}")
    finally:
        gc.freeze()


if __name__ == "__main__":
    main()
