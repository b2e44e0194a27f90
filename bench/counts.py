"""Counts the system calls, wake-ups and allocations of one call, in its client and worker together.

Each contender runs at two lengths. The difference between the two leaves out starting and stopping.
"""

import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
from dataclasses import replace
from pathlib import Path

from contenders import MEMORY, Contender, bare, blocking, warren, zeromq
from measuring import Settings, built, measure

MOST_RUNS = 3
LONGER = 4  # The long run over the short one.
COUNTER_BYTES = 8  # As in count_allocations.c.
# The kernel counts these. strace would stop the program at each, and so change how it batches.
PERF = ["perf", "stat", "--field-separator=,", "--event=raw_syscalls:sys_enter"]
ROW = "{:<32}{:<18}{:>13}{:>10}{:>13}".format

# Each count is that of the short run.
CASES = {
    "RPC, 1 in flight": [
        bare("rpc", 500, 1),
        blocking(500),
        warren("rpc", 500, 1, name="warren, callback"),
    ],
    "RPC, 256 in flight": [bare("rpc", 4_000, 256), warren("rpc", 4_000, 256)],
    "Packed RPC, 1,024 in flight": [
        bare("rpc", 4_000, 1024),
        warren("rpc", 50_000, 1024, "--packed"),
    ],
    "RPC, 64 KiB, 256 in flight": [
        bare("rpc", 1_000, 256, 65536),
        warren("rpc", 1_000, 256, "--size 65536"),
    ],
    "mem:// RPC, 1 in flight": [zeromq("echo", 3_000, "128 1"), blocking(3_000, MEMORY)],
    "mem:// RPC, 256 in flight": [
        zeromq("echo", 100_000, "128 256"),
        warren("rpc", 100_000, 256, MEMORY),
    ],
    "mem:// one-way": [zeromq("oneway", 200_000, "128"), warren("pubsub", 200_000, 1000, MEMORY)],
}


def can_count_system_calls() -> bool:
    if not shutil.which(PERF[0]):
        return False
    trial = subprocess.run([*PERF, "true"], capture_output=True, text=True, check=False)
    return trial.returncode == 0 and trial.stderr[:1].isdigit()


def wake_ups() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_nvcsw


def totals(contender: Contender, build: Path, has_perf: bool) -> tuple[int, int, int]:
    """The system calls, wake-ups and allocations of a whole run."""
    with tempfile.TemporaryDirectory(prefix="warren-bench.") as folder:
        report, counter = Path(folder, "perf"), Path(folder, "allocations")
        counter.write_bytes(bytes(COUNTER_BYTES))
        library = build.resolve() / "peers/libcount_allocations.so"
        perf = [*PERF, f"--output={report}"] if has_perf else []
        preload = ["env", f"LD_PRELOAD={library}", f"BENCH_ALLOCATIONS={counter}"]
        before = wake_ups()
        measure(contender, build, 1, [*perf, *preload])
        return (
            int(report.read_text().splitlines()[-1].split(",")[0]) if has_perf else 0,
            wake_ups() - before,
            int.from_bytes(counter.read_bytes(), sys.byteorder),
        )


def for_each_call(contender: Contender, settings: Settings, has_perf: bool) -> list[float]:
    count = max(contender.count // settings.shorten, 1)
    short = totals(replace(contender, count=count), settings.build, has_perf)
    long = totals(replace(contender, count=count * LONGER), settings.build, has_perf)
    return [(more - fewer) / (count * (LONGER - 1)) for fewer, more in zip(short, long)]


def run(settings: Settings) -> None:
    has_perf = can_count_system_calls()
    print("For each call or message, in both ends together")
    print(ROW("", "", "system calls", "wake-ups", "allocations"))
    for title, contenders in CASES.items():
        for contender in built(contenders, settings.build):
            rounds = range(min(settings.runs, MOST_RUNS))
            runs = [for_each_call(contender, settings, has_perf) for _ in rounds]
            system_calls, *others = (f"{statistics.median(each):.3f}" for each in zip(*runs))
            cells = [system_calls if has_perf else "-", *others]
            print(ROW(title, contender.name, *cells), flush=True)
    if not has_perf:
        print("Counting system calls needs perf, and the right to read the kernel's tracepoints.")
    print(flush=True)
