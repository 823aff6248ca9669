"""The verdicts, their evidence and the findings are computed from the records."""

import pytest

from clusterlab.reports.compose import compose_report
from clusterlab.reports.papers.bhih.claims import BHIH_CLAIMS
from clusterlab.reports.papers.lu_cao.claims import LU_CAO_CLAIMS
from clusterlab.reports.papers.verdicts import Verdict
from clusterlab.reports.query import RunSet
from clusterlab.reports.records import read_runs

HOLDS, CONSISTENT, HOLDS_IN_PART, FAILS, UNDECIDED, NOT_RUN = Verdict
CLAIMS = LU_CAO_CLAIMS + BHIH_CLAIMS

# Arguments for the `changes` of `update_runs`.
TIMED_OUT = {"status": "time limit"}
OTHER_CLUSTERS = {"partition": "other"}
NO_LOSS = {"net_similarity": lambda run: -2.04 * run["n"]}


def compute_claim_outcome(result_directory, keyword):
    (claim,) = [claim for claim in CLAIMS if keyword in claim.statement]
    return claim.compute_outcome(RunSet.from_frame(read_runs(result_directory)))


def compute_all_outcomes(result_directory):
    runs = RunSet.from_frame(read_runs(result_directory))
    return [claim.compute_outcome(runs) for claim in CLAIMS]


def update_runs(runs, conditions, changes):
    """Apply `changes`, which are values or functions of a run, where `conditions` match."""
    matching_runs = [run for run in runs if conditions.items() <= (run | run["params"]).items()]
    assert matching_runs
    for run in matching_runs:
        run.update(
            {key: value(run) if callable(value) else value for key, value in changes.items()}
        )
    return runs


def scale_column(column, factor):
    return {column: lambda run: run[column] * factor}


def scale_time(compute_factor):
    def compute_seconds(run):
        return run["seconds"] * compute_factor(run)

    return {
        "seconds": compute_seconds,
        "phase_seconds": lambda run: {"iterations": compute_seconds(run)},
    }


def test_verdicts_supporting_records(write_results, paper_runs):
    verdicts = [outcome.verdict for outcome in compute_all_outcomes(write_results(paper_runs))]
    assert verdicts == [HOLDS] * 15 + [CONSISTENT]


GROWING_GRAPH = scale_time(lambda run: run["n"]) | {"pairs": lambda run: run["n"] ** 2}
LAP, FAP, FSAP, DLAP = ({"method": f"textbook-{name}"} for name in ("lap", "fap", "fsap", "dlap"))


@pytest.mark.parametrize(
    ("keyword", "conditions", "changes", "expected"),
    [
        ("LAP gives dense", LAP | {"n": 5000}, OTHER_CLUSTERS, HOLDS_IN_PART),
        # Our own variant of the distance is evidence, but does not count.
        ("LAP gives dense", LAP | {"metric": "euclidean"}, OTHER_CLUSTERS, HOLDS),
        ("FAP gives dense", FAP, OTHER_CLUSTERS, FAILS),
        ("FSAP loses", FSAP | {"n_neighbors": 60}, NO_LOSS, HOLDS_IN_PART),
        ("FSAP loses", FSAP, NO_LOSS, FAILS),
        ("LAP is faster", FSAP, scale_time(lambda run: 0.1), HOLDS_IN_PART),
        ("LAP is faster", LAP, scale_time(lambda run: 1.98), FAILS),
        ("LAP is faster", LAP, scale_time(lambda run: 2 * 5 ** (run["repeat"] - 1)), UNDECIDED),
        ("LAP is faster", LAP | {"n": 1000}, TIMED_OUT, UNDECIDED),
        # Our fast versions do not count.
        ("LAP is faster", {"method": "lap"}, scale_time(lambda run: 1000), HOLDS),
        ("paper's threshold", LAP, GROWING_GRAPH, FAILS),
        # Fixed overhead is not linear growth either.
        ("paper's threshold", LAP, scale_time(lambda run: run["n"] ** -0.36), HOLDS_IN_PART),
        ("paper's threshold", {"variant": "growing-threshold"}, {"status": "failed"}, NOT_RUN),
        ("fixed threshold", LAP | {"threshold": -10}, GROWING_GRAPH, FAILS),
        (
            "unbalanced",
            LAP | {"mean_neighbors": 5},
            scale_column("net_similarity", 2),
            HOLDS_IN_PART,
        ),
        ("unbalanced", LAP | {"n": 5000}, scale_column("net_similarity", 1.2), FAILS),
        ("Spark is faster", DLAP | {"n": 10_000}, {"startup_seconds": 9}, HOLDS_IN_PART),
        ("Spark is faster", DLAP, {"startup_seconds": 9}, UNDECIDED),
        ("Spark is faster", {"method": "ap-hadoop"}, {"status": "failed"}, NOT_RUN),
        ("same clusters", {"method": "ap-hadoop"}, OTHER_CLUSTERS, HOLDS_IN_PART),
        ("M workers", {"master": "local[*]"}, scale_time(lambda run: 2), FAILS),
        ("M workers", {"master": "local[*]"}, {"cores": 1}, NOT_RUN),
        ("cluster counts", LAP | {"variant": "squared"}, scale_column("clusters", 1.6), FAILS),
        ("published Sim", LAP | {"variant": "squared"}, scale_column("sum_similarity", 2), HOLDS),
        ("published Sim", LAP, {"sum_similarity": -1, "net_similarity": -1}, FAILS),
        ("globally optimal", FAP, scale_column("net_similarity", 1.01), FAILS),
        ("70×", {"method": "sklearn-pca-em"}, {"seconds": 1e4}, FAILS),
        ("70×", {"method": "sklearn-pca-em", "n": 20_000}, {"seconds": 1e4}, UNDECIDED),
        ("catches up", {"method": "em"}, {"silhouette": 0.1}, FAILS),
        ("catches up", {"method": "em"}, {"silhouette": 0.1, "moved": 0}, UNDECIDED),
        ("catches up", {"method": "em", "dataset": "noise"}, {"silhouette": 0.1}, UNDECIDED),
        ("infeasible", {"experiment": "bhih-memory"}, {"status": "failed"}, CONSISTENT),
        ("infeasible", {"experiment": "bhih-projection"}, {"status": "failed"}, NOT_RUN),
    ],
)
def test_verdict_changed_records(write_results, paper_runs, keyword, conditions, changes, expected):
    directory = write_results(update_runs(paper_runs, conditions, changes))
    assert compute_claim_outcome(directory, keyword).verdict == expected


def test_infeasibility_fails_if_em_is_small_and_fast(write_results, paper_runs):
    update_runs(paper_runs, {"experiment": "bhih-memory"}, {"status": "ok"})
    update_runs(paper_runs, {"experiment": "bhih-projection"}, scale_time(lambda run: 1e-3))
    assert compute_claim_outcome(write_results(paper_runs), "infeasible").verdict == FAILS


def test_evidence_values(write_results, paper_runs):
    directory = write_results(paper_runs)
    assert (
        "with startup: 2.5× at 5K" in compute_claim_outcome(directory, "Spark is faster").evidence
    )
    assert "power 1.00" in compute_claim_outcome(directory, "paper's threshold").evidence
    assert "10% at K = 15" in compute_claim_outcome(directory, "FSAP loses").evidence


def test_verdicts_no_finished_run(write_results, paper_runs):
    runs = update_runs(paper_runs, {}, {"status": "failed", "cause": "no Java"})
    outcomes = compute_all_outcomes(write_results(runs))
    assert {outcome.verdict for outcome in outcomes} == {NOT_RUN}
    assert all("no Java" in outcome.evidence for outcome in outcomes)


def test_single_repeat_is_undecided(write_results, quick_runs):
    verdict, evidence = compute_claim_outcome(write_results(quick_runs), "70×")
    assert verdict == UNDECIDED
    assert "(one repeat)" in evidence


@pytest.mark.parametrize("runs_fixture", ["quick_runs", "paper_runs"])
def test_findings_follow_verdicts(write_results, request, runs_fixture):
    runs = request.getfixturevalue(runs_fixture)
    findings = compose_report(write_results(runs)).overview[0].items
    assert len(findings) == 5
    assert findings[0][0] == "Ignoring distant pairs costs no accuracy, and its time is linear."
    update_runs(runs, LAP, GROWING_GRAPH)
    lead, text = compose_report(write_results(runs)).overview[0].items[0]
    assert lead.endswith("but its time is not linear.")
    assert "100 times as long" in text
