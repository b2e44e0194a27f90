"""Runs a job that compares rates, and prints its table and Warren's ratio against each peer."""

import statistics

from jobs import Job
from measuring import Results, Settings, median, median_and_spread, print_what_peers_lack
from measuring import ratios, run_by_turns, spread

ROW = "{:<16}{:>11}{:>7}{:>18}{:>8}{:>7}{:>9}{:>9}{:>9}".format


def print_table(results: Results) -> None:
    baseline = next(iter(results.values()))
    print(ROW("", "per second", "ratio", "range", "CPU us", "ratio", "p50 us", "p99 us", "MiB"))
    for name, runs in results.items():
        print(
            ROW(
                name,
                f"{median(runs, 'per_second'):.0f}",
                f"{statistics.median(ratios(runs, baseline)):.2f}",
                spread([run["per_second"] for run in runs], decimals=0),
                f"{median(runs, 'cpu_us_per_message'):.2f}",
                f"{statistics.median(ratios(runs, baseline, 'cpu_us_per_message')):.2f}",
                *(f"{median(runs, p):.0f}" for p in ("p50_us", "p99_us")),
                f"{median(runs, 'peak_kib') / 1024:.1f}",
            )
        )


def run(job: Job, settings: Settings) -> dict[str, float]:
    """Returns Warren's ratio against each peer, under a label for the chart."""
    results = run_by_turns(job.contenders, settings)
    print(job.title)
    print_table(results)
    bars = {}
    for contender in job.contenders:
        name = contender.name
        if name not in results or (contender.is_warren and name not in job.targets):
            continue
        each_round = ratios(results["warren"], results[name])
        target = f", target {job.targets[name]:g}" if name in job.targets else ""
        print(f"warren / {name}: {median_and_spread(each_round)}{target}")
        if name in job.targets and not contender.is_warren:
            bars[f"{job.title} / {name}"] = statistics.median(each_round)
    print_what_peers_lack(job.contenders, results)
    print(flush=True)
    return bars
