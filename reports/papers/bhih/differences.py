"""Hypotheses on Bhih et al.'s undescribed data, and on their EM's time."""

from functools import partial

from ...cells import make_missing_cell
from ...document import Cell, DocumentElement, Table, make_details, make_row, make_subsection
from ...formatting import (
    format_fixed,
    format_ratio,
    format_significant,
    format_thousands,
    join_sentences,
)
from ...query import RunSet
from ...records import RunStatus
from ..estimates import (
    MissingRunsError,
    compare_with_paper,
    format_size_range,
    require,
    try_describe,
)
from ..experiments import BHIH_DIMENSIONS, BHIH_MEMORY, BHIH_TIGHT_CLUSTERS, BHIH_UNIFORM
from ..published import get_bhih_values
from .claims import format_gaps, has_closing_gap
from .figures import make_dimension_figure
from .metrics import (
    AUTHORS_MEMORY_GB,
    RULE_NAMES,
    SINGULAR_VALUE_RULE,
    STATED_RULE,
    collect_dimensions,
    compute_covariance_gb,
    compute_dimension_misfit,
    compute_silhouette_gaps,
    group_silhouette_pairs,
    project_textbook_em,
)


def make_memory_hypothesis(paper_runs: RunSet) -> list[DocumentElement]:
    def describe() -> str:
        published_seconds = {n: 60 * value for n, value in get_bhih_values("EM (min)").items()}
        ratios = compare_with_paper(project_textbook_em(paper_runs), published_seconds)
        slowdowns = {key: 1 / ratio for key, ratio in ratios.items()}
        limited_runs = paper_runs.where(experiment=BHIH_MEMORY, status=RunStatus.MEMORY_LIMIT)
        return join_sentences(
            "Hypothesis: the authors' EM did not fit in memory, and paged to disk. Its dense "
            f"covariance matrices alone take {compute_covariance_gb(paper_runs):.1f} GB, and their "
            f"machine had {AUTHORS_MEMORY_GB} GB.",
            f"Limited to {AUTHORS_MEMORY_GB} GB, scikit-learn's EM is stopped already at "
            f"{format_thousands(limited_runs[0]['n'])} points."
            if limited_runs
            else "",
            "Our textbook EM holds one matrix at a time, and the paper's times are "
            f"{format_size_range(slowdowns, format_ratio)} its projected ones. More iterations or "
            "older hardware could explain that too.",
        )

    return make_subsection(f"EM's time: the {AUTHORS_MEMORY_GB} GB", try_describe(describe))


def make_data_hypotheses(paper_runs: RunSet) -> list[DocumentElement]:
    def format_misfit(experiment: str, rule: str) -> str:
        return format_significant(compute_dimension_misfit(paper_runs, experiment, rule))

    def describe_problem() -> str:
        published = get_bhih_values("Reduced dimensions").values()
        dimensions = collect_dimensions(paper_runs, BHIH_UNIFORM, STATED_RULE)
        return (
            f"The paper's PCA keeps {min(published):.0f} to {max(published):.0f} dimensions, and "
            "more as N grows. On uniform noise the stated rule keeps "
            f"{format_size_range(dimensions, format_fixed)}. We searched over generators and rules "
            "for those numbers, and two come close. A match found by search is weak evidence."
        )

    def describe_noise() -> str:
        return (
            "Hypothesis 1: the data was uniform noise, and the code kept the singular values of at "
            "least 95% of the largest. This has no fitted parameter, and is typically within a "
            f"factor of {format_misfit(BHIH_UNIFORM, SINGULAR_VALUE_RULE)} of Table I. It "
            "contradicts the paper's wording."
        )

    def describe_silhouettes() -> str:
        gaps = compute_silhouette_gaps(*group_silhouette_pairs(paper_runs)["on noise"])
        agreement = "as in" if has_closing_gap(gaps) else "unlike"
        return (
            f"On that noise, with the paper's initializations, EM's lead in silhouette is "
            f"{format_gaps(gaps)}: {agreement} the paper's account of its Fig. 3."
        )

    def describe_clusters() -> str:
        return (
            "Hypothesis 2: the data had √(N/2) tight clusters of random sizes, and the rule was as "
            "stated. It is typically within a factor of "
            f"{format_misfit(BHIH_TIGHT_CLUSTERS, STATED_RULE)}, but we built its growth with N in."
        )

    return make_subsection(
        "Table I and Fig. 3: two generators",
        try_describe(describe_problem),
        join_sentences(try_describe(describe_noise), try_describe(describe_silhouettes)),
        try_describe(describe_clusters),
        make_dimension_figure(paper_runs),
        make_details("The generators and rules that failed", _make_attempt_table(paper_runs)),
    )


def list_unexplained(paper_runs: RunSet) -> list[tuple[str, str]]:
    def describe_dip() -> str:
        require(paper_runs.where(experiment=tuple(BHIH_DIMENSIONS)))
        return (
            "Its count falls at 35K and jumps at 45K. Under either hypothesis the expected count "
            "grows steadily, though random cluster sizes scatter single runs."
        )

    def describe_limit() -> str:
        require(project_textbook_em(paper_runs))
        return (
            "The covariances have the same size at every N, so the memory does not explain why EM "
            "finished at 35K and not at 40K, why it took only minutes at 1K, or why it was "
            "faster at 20K than at 10K."
        )

    return [
        ("Bhih et al.'s Table I.", try_describe(describe_dip)),
        ("Their limit of 40K.", try_describe(describe_limit)),
    ]


def _make_attempt_table(paper_runs: RunSet) -> Table:
    def make_misfit_cell(experiment: str, rule: str) -> Cell:
        try:
            misfit = compute_dimension_misfit(paper_runs, experiment, rule)
        except MissingRunsError:
            return make_missing_cell("Not finished.")
        return Cell(format_significant(misfit, 2), value=misfit)

    experiments = [name for name in BHIH_DIMENSIONS if paper_runs.where(experiment=name)]
    rows = [
        make_row(name, *map(partial(make_misfit_cell, rule=rule), experiments))
        for rule, name in RULE_NAMES.items()
    ]
    return Table(
        "bhih-attempts",
        "",
        "The factor by which each rule's dimensions on each generator differ from Table I, as a "
        "geometric mean over the sizes. 1 is a match.",
        ["Rule", *(BHIH_DIMENSIONS[name] for name in experiments)],
        [rows] if experiments else [],
    )
