"""Runs bare and `warren bench` by turns against WARREN_URL, and prints medians and ratios."""

import argparse
import json
import statistics
import subprocess
import sys

Figures = dict[str, float]
BASELINE = "bare plain"


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="scripts/bench", description=__doc__)
    parser.add_argument("kind", nargs="?", default="rpc", choices=["rpc"])
    parser.add_argument("--runs", type=positive, default=5, help="of each program (5)")
    parser.add_argument("--count", type=positive, default=100_000, help="messages a run (100000)")
    parser.add_argument("--window", type=positive, default=256, help="messages in flight (256)")
    parser.add_argument("--size", type=positive, default=128, help="bytes in a body (128)")
    parser.add_argument("--build", default="build", help=argparse.SUPPRESS)
    parser.add_argument("--check-arguments", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def contenders(options: argparse.Namespace) -> dict[str, list[str]]:
    count, window, size = str(options.count), str(options.window), str(options.size)
    bare = f"{options.build}/bench/bare"
    warren = [f"{options.build}/cli/warren", "bench", options.kind, "--json"]
    warren += ["--count", count, "--window", window, "--size", size]
    return {
        BASELINE: [bare, "plain", options.kind, count, window, size],
        "bare batched": [bare, "batched", options.kind, count, window, size],
        "warren": warren,
        # Like for like: bare sets an expiration on each request, and Warren only when asked.
        "warren --expire": [*warren, "--expire"],
    }


def measure(command: list[str]) -> Figures:
    result = subprocess.run(command, stdout=subprocess.PIPE, check=False)
    if result.returncode != 0:
        sys.exit(f"{' '.join(command)} exited with {result.returncode}")
    figures: Figures = json.loads(result.stdout)
    return figures


def median(runs: list[Figures], figure: str) -> float:
    return statistics.median(run[figure] for run in runs)


def print_table(results: dict[str, list[Figures]]) -> None:
    row = "{:<16}{:>11}{:>7}{:>18}{:>8}{:>7}{:>9}{:>9}".format
    print(row("medians", "per second", "ratio", "range", "CPU us", "ratio", "p50 us", "p99 us"))
    for name, runs in results.items():
        rate, cpu = median(runs, "per_second"), median(runs, "cpu_us_per_message")
        rates = [run["per_second"] for run in runs]
        print(
            row(
                name,
                f"{rate:.0f}",
                f"{rate / median(results[BASELINE], 'per_second'):.2f}",
                f"{min(rates):.0f}-{max(rates):.0f}",
                f"{cpu:.2f}",
                f"{cpu / median(results[BASELINE], 'cpu_us_per_message'):.2f}",
                *(f"{median(runs, p):.0f}" if p in runs[0] else "-" for p in ("p50_us", "p99_us")),
            )
        )


def main() -> None:
    options = parse_arguments()
    if options.check_arguments:
        return
    commands = contenders(options)
    names = list(commands)
    results: dict[str, list[Figures]] = {name: [] for name in names}
    measure(commands[BASELINE])  # Warms the broker up.
    for run in range(options.runs):
        print(f"run {run + 1} of {options.runs}", file=sys.stderr)
        first = run % len(names)  # Each takes its turn at going first.
        for name in names[first:] + names[:first]:
            results[name].append(measure(commands[name]))
    print(f"{options.kind}: {options.count} of {options.size} bytes, {options.window} in flight")
    print_table(results)


if __name__ == "__main__":
    main()
