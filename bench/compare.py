"""Runs `warren bench` and its baselines by turns, and prints medians and ratios."""

import argparse
import subprocess
import sys
from pathlib import Path

import against
import chart
from idle import describe_idle_worker
from jobs import JOBS, Job
from measuring import Figures, measure, median, spread

Results = dict[str, list[Figures]]

NAMES = [*JOBS, "outbox", "idle"]
IDLE_SECONDS = 30
ROW = "{:<16}{:>11}{:>7}{:>18}{:>8}{:>7}{:>9}{:>9}{:>9}".format


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"{', '.join(NAMES)} (all)")
    parser.add_argument("--runs", type=positive, default=5, help="of each program (5)")
    parser.add_argument("--shorten", type=positive, default=1, help="divides each run's length")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--chart", type=Path, metavar="FILE", help="draws the ratios as SVG")
    mode.add_argument(
        "--against",
        type=against.commit,
        metavar="REV",
        help="compares with that commit's build, in place of the baselines",
    )
    parser.add_argument("--build", type=Path, default="build", help=argparse.SUPPRESS)
    parser.add_argument("--check-arguments", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    for name in set(options.jobs) - set(NAMES):
        parser.error(f"there is no job {name}; the jobs are {', '.join(NAMES)}")
    if options.against and "outbox" in options.jobs:
        parser.error("the job outbox cannot run with --against")
    return options


def run_job(job: Job, options: argparse.Namespace) -> Results:
    results: Results = {contender.name: [] for contender in job.contenders}
    measure(job.contenders[0], options.build, options.shorten)  # Warms the broker up.
    for run in range(options.runs):
        first = run % len(job.contenders)  # Each takes its turn at going first.
        for contender in job.contenders[first:] + job.contenders[:first]:
            results[contender.name].append(measure(contender, options.build, options.shorten))
    return results


def ratio(results: Results, name: str, figure: str = "per_second") -> float:
    return median(results[name], figure) / median(next(iter(results.values())), figure)


def print_table(job: Job, results: Results) -> None:
    print(job.title + (f" (target {job.target:g}x)" if job.target else ""))
    print(ROW("", "per second", "ratio", "range", "CPU us", "ratio", "p50 us", "p99 us", "MiB"))
    for name, runs in results.items():
        print(
            ROW(
                name,
                f"{median(runs, 'per_second'):.0f}",
                f"{ratio(results, name):.2f}",
                spread([run["per_second"] for run in runs], decimals=0),
                f"{median(runs, 'cpu_us_per_message'):.2f}",
                f"{ratio(results, name, 'cpu_us_per_message'):.2f}",
                *(f"{median(runs, p):.0f}" for p in ("p50_us", "p99_us")),
                f"{median(runs, 'peak_kib') / 1024:.1f}",
            )
        )
    print(flush=True)


def run_outbox_job(options: argparse.Namespace) -> None:
    """It is a program of its own, so that PostgreSQL runs only during this job."""
    folder = Path(__file__).resolve().parent
    job = [sys.executable, "-B", folder / "outbox.py", options.build, options.runs, options.shorten]
    if status := subprocess.call([folder.parent / "scripts/postgres", "--", *map(str, job)]):
        sys.exit(status)


def compare_with_commit(options: argparse.Namespace) -> None:
    other = against.build(options.against)
    for name in options.jobs or [*JOBS, "idle"]:
        if name == "idle":
            for label, build in (("today", options.build), (options.against, other)):
                print(f"{describe_idle_worker(build, IDLE_SECONDS / options.shorten)} ({label})")
            continue
        job = JOBS[name]
        results = against.run_job(job, options.build, other, options.runs, options.shorten)
        against.print_table(job, options.against, results)


def compare_with_baselines(options: argparse.Namespace) -> None:
    ratios: dict[str, float] = {}
    for name in options.jobs or NAMES:
        if name == "idle":
            print(describe_idle_worker(options.build, IDLE_SECONDS / options.shorten))
            continue
        if name == "outbox":
            run_outbox_job(options)
            continue
        job = JOBS[name]
        results = run_job(job, options)
        print_table(job, results)
        if job.target and not job.contenders[0].is_warren:
            ratios[job.title] = ratio(results, "warren")
    if options.chart:
        options.chart.write_text(chart.draw(ratios), encoding="utf-8")


def main() -> None:
    options = parse_arguments()
    if options.check_arguments:
        return
    if options.against:
        compare_with_commit(options)
    else:
        compare_with_baselines(options)


if __name__ == "__main__":
    main()
