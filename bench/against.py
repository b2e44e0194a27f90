"""Runs a job's Warren contenders with today's build and with another commit's, in pairs."""

import argparse
import statistics
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

from contenders import Contender
from jobs import Job
from measuring import Figures, measure, spread

ROW = "{:<18}{:<12}{:>9}{:>18}{:>10}{:>18}{:>7}{:>11}".format
# Each figure's heading, its name in the JSON of `warren bench`, and the decimals to print.
FIGURES = [("per second", "per_second", 0), ("CPU us", "cpu_us_per_message", 2)]


@dataclass
class Pairs:
    """One contender's runs. Those with the same index ran one right after the other."""

    today: list[Figures] = field(default_factory=list)
    other: list[Figures] = field(default_factory=list)


def commit(revision: str) -> str:
    """The short hash of the commit that `revision` names."""
    command = ["git", "rev-parse", "--quiet", "--verify", "--short", f"{revision}^{{commit}}"]
    try:
        return subprocess.check_output(command, text=True).strip()
    except (OSError, subprocess.CalledProcessError):
        raise argparse.ArgumentTypeError(f"git finds no commit {revision}") from None


def build(revision: str) -> Path:
    print(f"Building {revision} in build-commits", file=sys.stderr)
    command = ["scripts/build-commit", "--release", revision]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    if result.returncode != 0:
        sys.exit(result.returncode)
    return Path(result.stdout.rstrip("\n"))


def can_run(contender: Contender, folder: Path) -> bool:
    """An older build may lack one of its options."""
    program, *words = contender.command.split()
    usage = subprocess.check_output([folder / program, *words[:2], "--help"], text=True)
    return all(word in usage or word == "--url" for word in words if word.startswith("--"))


def run_job(job: Job, today: Path, other: Path, runs: int, shorten: int) -> dict[str, Pairs]:
    contenders = [each for each in job.contenders if each.is_warren and can_run(each, other)]
    results = {contender.name: Pairs() for contender in contenders}
    for folder in (today, other):
        measure(contenders[0], folder, shorten)  # Warms the broker up, and loads the program.
    for run in range(runs):
        for contender in contenders:
            pairs = results[contender.name]
            turns = [(today, pairs.today), (other, pairs.other)]
            for folder, figures in reversed(turns) if run % 2 else turns:
                figures.append(measure(contender, folder, shorten))
    return results


def cells(today: list[float], other: list[float], decimals: int) -> list[str]:
    today_median, other_median = statistics.median(today), statistics.median(other)
    return [
        *(f"{today_median:.{decimals}f}", spread(today, decimals)),
        *(f"{other_median:.{decimals}f}", spread(other, decimals)),
        f"{today_median / other_median:.2f}",
        spread([ours / theirs for ours, theirs in zip(today, other)], decimals=2),
    ]


def print_table(job: Job, revision: str, results: dict[str, Pairs]) -> None:
    print(job.title)
    print(ROW("", "", "today", "range", revision, "range", "ratio", "range"))
    for name, pairs in results.items():
        for heading, figure, decimals in FIGURES:
            today, other = ([run[figure] for run in runs] for runs in (pairs.today, pairs.other))
            print(ROW(name, heading, *cells(today, other, decimals)))
    print(flush=True)
