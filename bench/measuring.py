"""Runs one contender once, and sums up the figures of several runs."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

from jobs import Contender

Figures = dict[str, float]

PATIENCE_SECONDS = 300


def measure(contender: Contender, build: Path, shorten: int) -> Figures:
    count = max(contender.count // shorten, 1)
    program, *arguments = contender.command.format(count=count).split()
    # A child starts with its parent's peak memory, so a small program stands in between.
    command = ["timeout", str(PATIENCE_SECONDS), str(build / program), *arguments]
    result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} exited with {result.returncode}")
    figures: Figures = json.loads(result.stdout)
    return figures


def median(runs: list[Figures], figure: str) -> float:
    return statistics.median(run[figure] for run in runs)


def spread(values: list[float], decimals: int) -> str:
    return f"{min(values):.{decimals}f}-{max(values):.{decimals}f}"
