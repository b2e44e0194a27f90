"""Sums up Meson's testlog.json: what was skipped or failed and why, then `N passed, N failed`."""

import json
import re
import sys
from pathlib import Path

# Failures of Check and of unittest, a sanitizer's headings with the top of each stack, and the
# history that the combination test prints when it fails.
TELLING_LINE = re.compile(
    r".*:\d+:[FE]:|(FAIL|ERROR): |[\w.]+(Error|Expired): |.*Sanitizer: |.*runtime error: "
    r"|.* by (main )?thread|\s+#[0-4] |seed \d+, event "
)
MAX_TELLING_LINES = 40
# As a verbose unittest prints it, and test_runs_if in the C tests.
SKIPPED_CASE = re.compile(r"^(.+?)(?: \(\S+\))? \.\.\. skipped ['\"](.*)['\"]$", re.MULTILINE)


def count_program(output: str, succeeded: bool) -> tuple[int, int]:
    """The cases that passed and failed. A program that fails outside any case adds a failure."""
    total = failed = 0
    for checks, failures, errors in re.findall(
        r"^\d+%: Checks: (\d+), Failures: (\d+), Errors: (\d+)$", output, re.MULTILINE
    ):
        total += int(checks)
        failed += int(failures) + int(errors)
    for ran, outcome in re.findall(r"^Ran (\d+) tests? in .*\n\n(.*)", output, re.MULTILINE):
        counts = {kind: int(count) for kind, count in re.findall(r"(\w+)=(\d+)", outcome)}
        total += int(ran) - counts.get("skipped", 0)
        failed += counts.get("failures", 0) + counts.get("errors", 0)
    passed = max(total - failed, 0) if total else int(succeeded)
    return passed, failed if succeeded else max(failed, 1)


def telling_lines(output: str) -> list[str]:
    return [line for line in output.splitlines() if TELLING_LINE.match(line)][:MAX_TELLING_LINES]


def skipped_cases(output: str) -> list[str]:
    return [f"{name.strip()}: {reason}" for name, reason in SKIPPED_CASE.findall(output)]


def main(log: Path) -> None:
    counts = []
    skipped = 0
    failures = []  # They come last, where the end of a log keeps them.
    for line in log.read_text(encoding="utf-8").splitlines():
        program = json.loads(line)
        heading = f"{program['result']} {program['name']}"
        if program["result"] == "SKIP":
            print(heading, *program.get("stderr", "").splitlines(), sep="\n  ")
            skipped += 1
            continue
        output = f"{program.get('stdout', '')}\n{program.get('stderr', '')}"
        counts.append(count_program(output, program["result"] == "OK"))
        if program["result"] != "OK":
            failures.append("\n  ".join([heading, *telling_lines(output)]))
        if cases := skipped_cases(output):
            print(f"SKIP in {program['name']}", *cases, sep="\n  ")
            skipped += len(cases)
    if skipped:
        print(f"{skipped} skipped")
    for failure in failures:
        print(failure)
    print(f"{sum(c[0] for c in counts)} passed, {sum(c[1] for c in counts)} failed")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
