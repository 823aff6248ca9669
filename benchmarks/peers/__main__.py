"""Run the comparisons and print their tables; with --write, store and publish the results."""

import argparse
import re
import sys
import traceback
import warnings
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

from ...harness.workflow.provenance import describe_blas, describe_hardware
from .measurements import (
    Measurement,
    get_revision,
    read_measurements,
    replace_case,
    select_existing_cases,
    write_measurements,
)
from .pages import describe_result, format_row, format_table, render_pages
from .timing import BenchmarkResult, Case

SUITES = [
    path.stem
    for path in sorted(Path(__file__).parent.glob("*.py"))
    if re.search(r"^CASES\b", path.read_text("utf-8"), re.MULTILINE)
]
COLUMNS = ["workload", "clusterlab", "baseline", "ratio", "target", "same result", "note"]


def load_cases(suite: str) -> dict[str, Case]:
    return import_module(f".{suite}", __package__).CASES


def describe_environment() -> str:
    packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "scikit-learn"))
    return f"{describe_hardware()}; {describe_blas()}; {packages}"


def run_case(case: Case) -> list[BenchmarkResult]:
    """Return the results of `case`, and print each with its target as soon as it is measured."""
    results = []
    for result in case():
        target = f"{'≥' if result.goal == 'speedup' else '≤'} {result.target:g}×"
        cells = describe_result(result)
        cells["target"] = target if result.meets_target else f"**missed** ({target})"
        print(format_row(cells[column] for column in COLUMNS), end="", flush=True)
        results.append(result)
    return results


def run_suite(suite: str, case_pattern: str, store_results: bool) -> list[str]:
    """Run the cases whose names match `case_pattern`; return the names of those that raised."""
    failed_cases = []
    revision = get_revision() if store_results else ""
    print(format_table([], COLUMNS), end="")
    for name, case in load_cases(suite).items():
        if not re.search(case_pattern, name):
            continue
        try:
            results = run_case(case)
        except Exception:  # The remaining cases can take an hour, and do not depend on this one.
            traceback.print_exc()
            failed_cases.append(f"{suite}/{name}")
            continue
        if store_results:
            environment = describe_environment()
            rows = [Measurement(suite, name, revision, environment, result) for result in results]
            write_measurements(replace_case(read_measurements(), suite, name, rows))
    print(describe_environment())
    return failed_cases


def update_pages() -> None:
    """Delete the stored results of cases that no longer exist, and render the others."""
    case_names = {suite: load_cases(suite) for suite in SUITES}
    measurements = select_existing_cases(read_measurements(), case_names)
    write_measurements(measurements)
    for path, text in render_pages(measurements).items():
        path.write_text(text, "utf-8")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suites", nargs="*", choices=SUITES, help="by default, all")
    parser.add_argument("--only", default="", help="a pattern for the names of the cases to run")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--write", action="store_true", help="store each case, then update the pages")
    mode.add_argument("--render", action="store_true", help="only update the pages; run nothing")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")  # Some fits stop at max_iter on purpose.
    failed_cases = []
    if not arguments.render:
        for suite in arguments.suites or SUITES:
            failed_cases += run_suite(suite, arguments.only, arguments.write)
    if arguments.write or arguments.render:
        update_pages()
    if failed_cases:
        sys.exit(f"These cases raised an exception: {', '.join(failed_cases)}")


if __name__ == "__main__":
    main()
