"""Render the stored measurements into docs/speed.md, its appendix and the README.

These pages show no target, and no baseline that is only a target.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from .measurements import Measurement
from .timing import BenchmarkResult

ROOT = Path(__file__).parents[2]
START_MARKER = "<!-- Generated from benchmarks/peers/measurements.jsonl. -->\n"
END_MARKER = "<!-- End of the generated part. -->\n"
MATCH_LABELS = {True: "yes", False: "**no**", None: "–"}
SUITE_TITLES = {
    "affinity": "Affinity propagation",
    "kmedoids": "K-medoids",
    "mixture": "Gaussian mixture and PCA-EM",
    "selection": "Model selection",
    "silhouette": "Silhouette",
    "interfaces": "Interfaces",
    "threads": "Threads",
    "spark": "Affinity propagation on Spark",
    "spark_mixture": "Gaussian mixture on Spark",
    "hadoop": "Hadoop Streaming",
    "commands": "The command line",
}


class SummaryRow(NamedTuple):
    """A row of docs/speed.md: its label, and the stored result that it shows.

    `baseline` is a prefix of the stored baseline; with None, the row shows no baseline.
    """

    label: str
    suite: str
    workload: str
    baseline: str | None = "scikit-learn"
    in_readme: bool = False


# fmt: off
SUMMARY_ROWS = [
    SummaryRow("AP, 10,000 uniform points in 2-D",
               "affinity", "10,000 such points", in_readme=True),
    SummaryRow("AP, 5,000 MNIST digits",
               "affinity", "5,000 points, median preference, MNIST, 784-D", in_readme=True),
    SummaryRow("AP, 5,000 MNIST digits",
               "affinity", "5,000 points, median preference, MNIST, 784-D", "naffprop"),
    SummaryRow("AP, 5,000 × 784 in 3 groups",
               "affinity", "5,000 points, median preference, 3 groups, 784-D"),
    SummaryRow("AP, 100 × 10,000",
               "affinity", "100 normal points, 10,000-D", "naffprop"),
    SummaryRow("AP, 10 million uniform points in 2-D",
               "affinity", "10,000,000 uniform points, preference −10", None, in_readme=True),
    SummaryRow("AP, 10 million points: peak memory",
               "affinity", "10,000,000 such points, the whole process's peak memory", None),
    SummaryRow("k-medoids, 20,000 text embeddings, k = 200",
               "kmedoids", "20,000 texts, K = 200", "FasterPAM", in_readme=True),
    SummaryRow("k-medoids, 234,000 cities, k = 200",
               "kmedoids", "234,000 cities, K = 200", "OneBatchPAM"),
    SummaryRow("k-medoids, 100 text embeddings, k = 10",
               "kmedoids", "100 texts, K = 10", "FasterPAM"),
    SummaryRow("mixture, 91,094 pixels, k = 8",
               "mixture", "fit, image pixels, 91,094 × 3, k = 8", in_readme=True),
    SummaryRow("mixture, 25,000 × 90, 60 overlapping groups",
               "mixture", "fit, overlapping, 25,000 × 90, k = 60"),
    SummaryRow("diagonal mixture, 5,000 MNIST digits, k = 10",
               "mixture", "fit, MNIST, diag, 5,000 × 784, k = 10"),
    SummaryRow("mixture, 4,500 × 1,500, k = 50",
               "mixture", "fit, the paper's mixture, 4,500 × 1,500, k = 50"),
    SummaryRow("PCA-EM, 45,000 × 1,500, k = 500",
               "mixture", "PCA-EM, 45,000 × 1,500, k = 500"),
    SummaryRow("silhouette, 45,000 × 1,500, k = 500",
               "silhouette", "45,000 × 1,500, k = 500", in_readme=True),
    SummaryRow("silhouette, 1,000 × 1,500, k = 3",
               "silhouette", "1,000 × 1,500, k = 3"),
    SummaryRow("mixture on Spark, 200,000 × 32, k = 20",
               "spark_mixture", "a fit, 200,000 × 32, k = 20, overlapping groups", "MLlib"),
    SummaryRow("AP on Spark, 2 million points",
               "spark", "2,000,000 points, Parquet to Parquet, two executors, 1 GB driver", "LAP"),
]
# fmt: on


def format_number(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def format_quantity(value: float, unit: str) -> str:
    return f"{format_number(value)} {unit}".strip()


def format_speedup(result: BenchmarkResult) -> str:
    speedup = result.baseline_value / result.value
    return f"{format_number(speedup)}×" if speedup >= 1 else f"**{format_number(speedup)}×**"


def format_ratio(result: BenchmarkResult) -> str:
    if result.goal == "speedup":
        return f"{format_speedup(result)} speedup"
    return f"{format_number(result.ratio)}× the baseline"


def format_row(cells: Iterable[str]) -> str:
    return f"| {' | '.join(cell.replace('|', r'\|') for cell in cells)} |\n"


def format_table(rows: Sequence[dict[str, str]], columns: Sequence[str]) -> str:
    """Return a Markdown table. A cell that a row lacks is a dash."""
    body = "".join(format_row(row.get(column, "–") for column in columns) for row in rows)
    return f"{format_row(columns)}{'|---' * len(columns)}|\n{body}"


def describe_result(result: BenchmarkResult, include_baseline: bool = True) -> dict[str, str]:
    """Return the cells of `result` by column name."""
    cells = {
        "workload": result.workload,
        "clusterlab": format_quantity(result.value, result.unit),
        "note": result.note,
    }
    if include_baseline:
        cells |= {
            "baseline": f"{result.baseline}: {format_quantity(result.baseline_value, result.unit)}",
            "ratio": format_ratio(result),
            "speedup": format_speedup(result),
            "same result": MATCH_LABELS[result.results_match],
        }
    return cells


def find_measurement(measurements: Sequence[Measurement], row: SummaryRow) -> Measurement:
    matches = [
        measurement
        for measurement in measurements
        if (measurement.suite, measurement.result.workload) == (row.suite, row.workload)
        and measurement.result.baseline.startswith(row.baseline or "")
    ]
    if len(matches) != 1:
        raise LookupError(
            f"{len(matches)} stored results match {row}, instead of 1. "
            "Update SUMMARY_ROWS in benchmarks/peers/pages.py, and run with --render."
        )
    return matches[0]


def render_summary(
    measurements: Sequence[Measurement], rows: Sequence[SummaryRow], columns: Sequence[str]
) -> str:
    """Return the table of `rows`. It has a column for the revision, unless they all share one."""
    selected = [find_measurement(measurements, row) for row in rows]
    cells = [
        describe_result(measurement.result, include_baseline=row.baseline is not None)
        | {"workload": row.label, "revision": measurement.revision}
        for row, measurement in zip(rows, selected, strict=True)
    ]
    revisions: dict[str, set[str]] = {}
    for measurement in selected:
        revisions.setdefault(measurement.environment, set()).add(measurement.revision)
    caption = "\n".join(
        f"Measured at {' and '.join(sorted(names))} on {environment}."
        for environment, names in revisions.items()
    )
    if len({measurement.revision for measurement in selected}) > 1:
        columns = [*columns, "revision"]
    return f"{format_table(cells, columns)}\n{caption}\n"


def render_appendix(measurements: Sequence[Measurement]) -> str:
    """Return a section for each suite, with a table for each revision and environment."""
    columns = ["case", "workload", "clusterlab", "baseline", "ratio", "same result", "note"]
    parts = []
    for suite in dict.fromkeys([*SUITE_TITLES, *(row.suite for row in measurements)]):
        tables: dict[str, list[dict[str, str]]] = {}
        for row in measurements:
            if row.suite == suite:
                caption = f"Suite `{suite}`, at revision {row.revision} on {row.environment}:"
                cells = describe_result(row.result, not row.result.baseline_is_limit)
                tables.setdefault(caption, []).append(cells | {"case": f"`{row.case}`"})
        if tables:
            parts.append(f"## {SUITE_TITLES.get(suite, suite)}\n")
        parts += [f"{caption}\n\n{format_table(rows, columns)}" for caption, rows in tables.items()]
    return "\n".join(parts)


def render_pages(measurements: Sequence[Measurement]) -> dict[Path, str]:
    """Return each page's text, with the part between its markers rendered from `measurements`."""
    columns = ["workload", "clusterlab", "baseline", "speedup", "same result"]
    readme_rows = [row for row in SUMMARY_ROWS if row.in_readme]
    generated_parts = {
        ROOT / "README.md": render_summary(measurements, readme_rows, columns),
        ROOT / "docs/speed.md": render_summary(measurements, SUMMARY_ROWS, columns),
        ROOT / "docs/speed-appendix.md": render_appendix(measurements),
    }
    pages = {}
    for path, generated_part in generated_parts.items():
        prefix, remainder = path.read_text("utf-8").split(START_MARKER)
        _, suffix = remainder.split(END_MARKER)
        pages[path] = f"{prefix}{START_MARKER}\n{generated_part}\n{END_MARKER}{suffix}"
    return pages
