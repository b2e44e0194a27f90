"""The latency of a lone call at a fixed rate, on an idle machine and with every core busy."""

from background import busy_cores
from contenders import bare, blocking, go, grpc, nats
from measuring import Results, Settings, median_and_spread, print_what_peers_lack, ratios
from measuring import run_by_turns

RATE, COUNT = 500, 1000
BUSY_SECONDS_PER_RUN = 60
FIGURES = ("p50_us", "p99_us")
ROW = "{:<12}{:>22}{:>22}{:>22}{:>22}".format

CONTENDERS = [
    bare("rpc", COUNT, 1, rate=RATE),
    blocking(COUNT, f"--rate {RATE}"),
    go("rpc", COUNT, 1, RATE),
    nats(COUNT, 1, RATE),
    grpc(COUNT, 1, RATE),
]


def print_table(condition: str, results: Results) -> None:
    print(f"Latency of a lone call, {RATE} a second, {condition}")
    print(ROW("", "p50 us", "p99 us", "warren's p50 / this", "warren's p99 / this"))
    for name, runs in results.items():
        times = [median_and_spread([run[figure] for run in runs], 0) for figure in FIGURES]
        against = [
            "" if name == "warren" else median_and_spread(ratios(results["warren"], runs, figure))
            for figure in FIGURES
        ]
        print(ROW(name, *times, *against).rstrip(), flush=True)


def run(settings: Settings) -> None:
    print_table("idle", run_by_turns(CONTENDERS, settings))
    with busy_cores(BUSY_SECONDS_PER_RUN * settings.runs):
        results = run_by_turns(CONTENDERS, settings)
    print_table("every core busy", results)
    print_what_peers_lack(CONTENDERS, results)
    print(flush=True)
