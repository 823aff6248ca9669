"""Compose the report on the papers, from the runs of their experiments."""

import pandas as pd

from ..document import ItemList, Report, Section, assign_labels, make_subsection
from ..query import RunSet
from .bhih import differences as bhih_differences
from .bhih.claims import BHIH_CLAIMS
from .bhih.extensions import make_learning_elements
from .bhih.section import make_bhih_section
from .contributions import make_labeled_data_elements, make_speedup_elements
from .lu_cao import differences as lu_cao_differences
from .lu_cao.claims import LU_CAO_CLAIMS
from .lu_cao.extensions import make_open_problem_elements, make_optimum_elements
from .lu_cao.section import make_lu_cao_section
from .narrative import (
    SUMMARY,
    make_discussion_section,
    make_references_section,
    make_terms_section,
)
from .overview import make_overview
from .verdicts import make_verdicts_section


def compose_paper_report(
    paper_runs: RunSet, pictures: pd.DataFrame, general_sections: list[Section]
) -> Report:
    """Return the report, with `general_sections` before its discussion."""
    outcomes_by_paper = {
        paper: {claim: claim.compute_outcome(paper_runs) for claim in claims}
        for paper, claims in (("Lu & Cao", LU_CAO_CLAIMS), ("Bhih et al.", BHIH_CLAIMS))
    }
    outcomes = {claim: group[claim] for group in outcomes_by_paper.values() for claim in group}
    evidence_sections = [
        make_lu_cao_section(paper_runs, pictures),
        make_bhih_section(paper_runs, pictures),
        _make_differences_section(paper_runs, pictures),
        _make_additions_section(paper_runs),
    ]
    table_names = {table.name for section in evidence_sections for table in section.tables}
    sections = [
        make_terms_section(),
        make_verdicts_section(outcomes_by_paper, table_names),
        *(section for section in evidence_sections if section.elements),
        *general_sections,
        make_discussion_section(outcomes),
        make_references_section(),
    ]
    overview = make_overview(paper_runs, outcomes)
    return assign_labels(Report("Two clustering papers, reproduced", [SUMMARY], sections, overview))


def _make_differences_section(paper_runs: RunSet, pictures: pd.DataFrame) -> Section:
    unexplained = [
        *lu_cao_differences.list_unexplained(paper_runs),
        *bhih_differences.list_unexplained(paper_runs),
    ]
    elements = [
        *lu_cao_differences.make_distance_hypothesis(paper_runs, pictures),
        *lu_cao_differences.make_iteration_hypothesis(paper_runs),
        *bhih_differences.make_memory_hypothesis(paper_runs),
        *bhih_differences.make_data_hypotheses(paper_runs),
        *make_subsection("What stays unexplained", ItemList([i for i in unexplained if i[1]])),
    ]
    introduction = (
        "These are hypotheses. We found them by looking for settings that give the published "
        "numbers, so a match does not count as confirming a claim."
    )
    title = "Why our numbers differ"
    return Section("differences", title, [introduction, *elements] if elements else [])


def _make_additions_section(paper_runs: RunSet) -> Section:
    elements = [
        *make_speedup_elements(paper_runs),
        *make_optimum_elements(paper_runs),
        *make_open_problem_elements(paper_runs),
        *make_labeled_data_elements(paper_runs),
        *make_learning_elements(paper_runs),
    ]
    return Section("additions", "Beyond the papers", elements)
