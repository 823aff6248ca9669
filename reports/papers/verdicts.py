"""Verdicts on the papers' claims, and the section that lists them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import NamedTuple

from ..cells import describe_missing_value
from ..document import Cell, Section, Table, make_details, make_row
from ..formatting import format_list, join_sentences
from ..query import RunSet
from .estimates import Check, MissingRunsError, require


class Verdict(StrEnum):
    HOLDS = "holds"
    CONSISTENT = "consistent with the paper"
    HOLDS_IN_PART = "holds in part"
    FAILS = "doesn't hold"
    UNDECIDED = "cannot be decided"
    NOT_RUN = "not run"


class Outcome(NamedTuple):
    verdict: Verdict
    evidence: str


@dataclass(frozen=True)
class Claim:
    """A statement of a paper, and how it is judged.

    Attributes
    ----------
    statement, paper_evidence, rule : str
    choices : str
        Which of our choices could change the verdict.
    table_name : str
        The table that the evidence summarizes.
    select_runs : callable
        Maps the runs of all the papers' experiments to those that the verdict rests on.
    evaluate : callable
        Takes the runs of all the papers' experiments, and may raise MissingRunsError.
    """

    statement: str
    paper_evidence: str
    rule: str
    choices: str
    table_name: str
    select_runs: Callable[[RunSet], RunSet]
    evaluate: Callable[[RunSet], Outcome]

    def compute_outcome(self, paper_runs: RunSet) -> Outcome:
        """Return the outcome. An unfinished run might have been a counterexample."""
        runs = self.select_runs(paper_runs)
        reasons = [
            f"Unfinished, {method_runs[0]['method']}: {describe_missing_value(method_runs)}"
            for method_runs in runs.unfinished.group_by("method")
        ]
        try:
            verdict, evidence = self.evaluate(paper_runs)
        except MissingRunsError:
            return Outcome(Verdict.NOT_RUN, join_sentences(*reasons) or "Needs the paper profile.")
        if reasons and verdict == Verdict.HOLDS:
            verdict = Verdict.UNDECIDED
        return Outcome(verdict, join_sentences(evidence, *reasons))


type Outcomes = dict[Claim, Outcome]


def combine_checks(checks: Iterable[Check]) -> Verdict:
    """Return the verdict on a claim about each of several cases."""
    outcomes = require(set(checks))
    if True in outcomes:
        return Verdict.HOLDS if len(outcomes) == 1 else Verdict.HOLDS_IN_PART
    return Verdict.FAILS if False in outcomes else Verdict.UNDECIDED


def make_verdicts_section(outcomes_by_paper: dict[str, Outcomes], table_names: set[str]) -> Section:
    """List the claims, linking each to its table if that is among the report's `table_names`."""

    def make_statement_cell(claim: Claim) -> Cell:
        link = claim.table_name if claim.table_name in table_names else ""
        return Cell(claim.statement, link=link)

    verdict_tables = [
        Table(
            f"claims-{number}",
            "",
            f"The claims of {paper.removesuffix('.')}.",
            ["Claim", "Verdict", "What we measured", "What could change it"],
            [
                [
                    make_row(make_statement_cell(claim), verdict.value, evidence, claim.choices)
                    for claim, (verdict, evidence) in outcomes.items()
                ]
            ],
            n_text_columns=4,
        )
        for number, (paper, outcomes) in enumerate(outcomes_by_paper.items(), start=1)
    ]
    rule_table = Table(
        "rules",
        "",
        "A rule about each of several cases holds if all pass, and in part if some do. Otherwise "
        "it doesn't hold if one fails. A case whose interval contains the bound is undecided.",
        ["Claim", "The paper's evidence", "Rule"],
        [
            [make_row(claim.statement, claim.paper_evidence, claim.rule) for claim in outcomes]
            for outcomes in outcomes_by_paper.values()
        ],
        n_text_columns=3,
    )
    verdicts = [verdict for group in outcomes_by_paper.values() for verdict, _ in group.values()]
    introduction = (
        f"{_describe_verdict_counts(verdicts)} Each verdict is computed from the runs by a stated "
        "rule. Those on time and growth rest on the textbook versions. A range in parentheses is a "
        "95% confidence interval over repeats, each of which has its own data."
    )
    rules = make_details("The papers' evidence, and the rule behind each verdict", rule_table)
    return Section("verdicts", "Verdicts", [introduction, *verdict_tables, rules])


def _describe_verdict_counts(verdicts: Sequence[Verdict]) -> str:
    predicates = {
        Verdict.HOLDS: ("holds", "hold"),
        Verdict.CONSISTENT: ("is consistent with our runs", "are consistent with our runs"),
        Verdict.HOLDS_IN_PART: ("holds in part", "hold in part"),
        Verdict.FAILS: ("doesn't hold", "don't hold"),
        Verdict.UNDECIDED: ("cannot be decided", "cannot be decided"),
        Verdict.NOT_RUN: ("was not run", "were not run"),
    }
    parts = [
        f"{count} {singular if count == 1 else plural}"
        for verdict, (singular, plural) in predicates.items()
        if (count := verdicts.count(verdict))
    ]
    return f"Of the papers' {len(verdicts)} claims, {format_list(parts)}."
