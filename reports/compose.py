"""Compose the report's document from a result directory's records."""

from pathlib import Path

import pandas as pd

from .document import Report, Section
from .formatting import format_count
from .grouping import group_by_dataset, merge_repeated_datasets
from .papers.compose import compose_paper_report
from .papers.experiments import is_paper_experiment
from .provenance import make_provenance_section
from .query import RunSet
from .records import read_pictures, read_runs
from .sections import make_dataset_section
from .summary import make_summary_section

# With more datasets, the section of each is collapsed.
_MAX_EXPANDED_DATASETS = 4


def compose_report(result_directory: Path) -> Report:
    """Return the document: the papers' sections, the other experiments', and the provenance."""
    runs = RunSet.from_frame(read_runs(result_directory))
    pictures = read_pictures(result_directory)
    paper_runs, custom_experiments = RunSet(), []
    for experiment_runs in runs.group_by("experiment"):
        if is_paper_experiment(experiment_runs):
            paper_runs += experiment_runs
        else:
            custom_experiments.append(experiment_runs)

    general_sections = _make_custom_sections(
        custom_experiments, pictures, "X" if paper_runs else ""
    )
    general_sections.append(make_provenance_section(runs))
    if paper_runs:
        return compose_paper_report(paper_runs, pictures, general_sections)
    n_methods = len(runs.group_by("method"))
    scope = f"{format_count(len(runs.distinct), 'run')} of {format_count(n_methods, 'method')}"
    return Report("Clustering methods compared", [f"{scope}."], general_sections)


def _make_custom_sections(
    experiments: list[RunSet], pictures: pd.DataFrame, label_prefix: str
) -> list[Section]:
    """`label_prefix` distinguishes the labels of the tables and figures from the papers'."""
    datasets = group_by_dataset(experiments)
    is_collapsed = len(datasets) > _MAX_EXPANDED_DATASETS
    sections = []
    if len(distinct_datasets := merge_repeated_datasets(datasets)) > 1:
        sections.append(make_summary_section(distinct_datasets, label_prefix))
    if is_collapsed:
        introduction = "Each has the methods' scores, parameters, times and clusters."
        sections.append(Section("datasets", "Each dataset", [introduction]))
    return sections + [
        make_dataset_section(dataset, pictures, f"{label_prefix}{number}", is_collapsed)
        for number, dataset in enumerate(datasets, start=1)
    ]
