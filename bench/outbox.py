"""Times `warren outbox relay` on a backlog in each database, by turns with a persistent publisher.

It runs beside scripts/broker and scripts/postgres. Usage: outbox.py BUILD RUNS SHORTEN
"""

import json
import os
import re
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from measuring import PATIENCE_SECONDS, spread

SMALL, LARGE = 100_000, 1_000_000
TARGET = 0.5
QUEUE, TOPIC = "warren-bench-outbox", "warren-bench.outbox"
# With a number of six digits between them, a body has 128 bytes.
PREFIX, SUFFIX = '{"id":', ',"note":"' + "x" * 105 + '"}'
POLL_SECONDS = 0.02
BASELINE = "publisher"
ROW = "{:<20}{:>10}{:>9}{:>12}{:>16}{:>7}{:>7}".format


@dataclass(frozen=True)
class Database:
    """`ask` runs a statement, and returns its one value, or ""."""

    name: str
    address: str
    ask: Callable[[str], str]


@dataclass(frozen=True)
class Run:
    seconds: float
    peak_mib: float | None = None


NewDatabase = Callable[[Path], AbstractContextManager[Database]]
Results = dict[str, list[Run]]


def warren(build: Path, *arguments: str) -> str:
    return subprocess.check_output([build / "cli/warren", *arguments], text=True)


@contextmanager
def new_sqlite(build: Path) -> Iterator[Database]:
    with tempfile.TemporaryDirectory(prefix="warren-bench.") as folder:
        path = f"{folder}/outbox.db"
        warren(build, "outbox", "init", "--db", f"sqlite:{path}")
        with closing(sqlite3.connect(path, isolation_level=None)) as connection:

            def ask(statement: str) -> str:
                return "".join(str(row[0]) for row in connection.execute(statement))

            yield Database("SQLite", f"sqlite:{path}", ask)


@contextmanager
def new_postgres(build: Path) -> Iterator[Database]:
    """One psql answers every question, since starting one for each would slow the relay down."""
    url = os.environ["WARREN_TEST_POSTGRES_URL"] + "?options=-csearch_path%3Dwarren_bench"
    command = ["psql", "--no-psqlrc", "--quiet", "-At", "--set=ON_ERROR_STOP=1", url]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True) as psql:

        def ask(statement: str) -> str:
            assert psql.stdin and psql.stdout
            print(f"{statement};\n\\echo", file=psql.stdin, flush=True)
            answer = ""
            while (line := psql.stdout.readline()) != "\n":
                answer += line or sys.exit(f"psql failed at: {statement}")
            return answer.strip()

        ask("CREATE SCHEMA warren_bench")
        warren(build, "outbox", "init", "--db", url)
        yield Database("PostgreSQL", url, ask)
        ask("SET client_min_messages = warning; DROP SCHEMA warren_bench CASCADE")


@contextmanager
def new_queue(build: Path, expected: int) -> Iterator[None]:
    """A durable queue with no consumer, which must end up with exactly `expected` messages."""
    warren(build, "queue", "bind", QUEUE, TOPIC)
    try:
        yield
    finally:
        arrived = json.loads(warren(build, "queue", "delete", QUEUE))["removed"]
    if arrived != expected:
        sys.exit(f"the queue got {arrived:,} messages of {expected:,}")


def run_publisher(build: Path, count: int) -> Run:
    command = [os.fspath(build / "bench/persistent"), TOPIC, str(count), PREFIX, SUFFIX]
    with new_queue(build, count):
        started = time.monotonic()
        subprocess.run(command, check=True)
        return Run(time.monotonic() - started)


def fill(database: Database, count: int) -> None:
    database.ask(
        "WITH RECURSIVE numbers (n) AS "
        f"(SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < {count}) "
        "INSERT INTO warren_outbox (topic, body) "
        f"SELECT '{TOPIC}', '{PREFIX}' || n || '{SUFFIX}' FROM numbers"
    )
    os.sync()  # Writing the backlog out is no part of the relay's time.


def peak_mib(pid: int) -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[0]) / 1024


def drain(build: Path, database: Database, count: int) -> Run:
    """Rows go in the order of their ids, and looking for the last costs less than counting."""
    command = [os.fspath(build / "cli/warren"), "outbox", "relay", "--db", database.address]
    started = time.monotonic()
    with tempfile.TemporaryFile("w+") as log, subprocess.Popen(command, stderr=log) as relay:
        try:
            while database.ask(f"SELECT count(*) FROM warren_outbox WHERE id = {count}") != "0":
                if relay.poll() is not None or time.monotonic() > started + PATIENCE_SECONDS:
                    log.seek(0)
                    sys.exit(f"the relay did not empty the outbox in {database.name}: {log.read()}")
                time.sleep(POLL_SECONDS)
            return Run(time.monotonic() - started, peak_mib(relay.pid))
        finally:
            relay.terminate()


def run_relay(new_database: NewDatabase, build: Path, count: int) -> Run:
    with new_database(build) as database, new_queue(build, count):
        fill(database, count)
        run = drain(build, database, count)
        if (left := database.ask("SELECT count(*) FROM warren_outbox")) != "0":
            sys.exit(f"the relay left {left} rows in {database.name}")
        return run


CONTENDERS: dict[str, Callable[[Path, int], Run]] = {
    BASELINE: run_publisher,
    "relay, SQLite": partial(run_relay, new_sqlite),
    "relay, PostgreSQL": partial(run_relay, new_postgres),
}


def run_by_turns(build: Path, count: int, runs: int) -> Results:
    names = list(CONTENDERS)
    results: Results = {name: [] for name in names}
    for run in range(runs):
        first = run % len(names)
        for name in names[first:] + names[:first]:
            results[name].append(CONTENDERS[name](build, count))
    return results


def median_seconds(runs: list[Run]) -> float:
    return statistics.median(run.seconds for run in runs)


def print_rows(count: int, results: Results) -> None:
    for name, runs in results.items():
        seconds = median_seconds(runs)
        peaks = [run.peak_mib for run in runs if run.peak_mib]
        print(
            ROW(
                name,
                f"{count:,}",
                f"{seconds:.2f}",
                f"{count / seconds:.0f}",
                spread([count / run.seconds for run in runs], decimals=0),
                f"{median_seconds(results[BASELINE]) / seconds:.2f}",
                f"{statistics.median(peaks):.1f}" if peaks else "",
            ).rstrip(),
            flush=True,
        )


def main() -> None:
    build, runs, shorten = Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3])
    small = max(SMALL // shorten, 1)
    large = small * LARGE // SMALL
    print(f"A relay with a backlog (target {TARGET:g}x)")
    print(ROW("", "messages", "seconds", "per second", "range", "ratio", "MiB"), flush=True)
    run_publisher(build, small)  # Warms the broker up.
    few = run_by_turns(build, small, runs)
    print_rows(small, few)
    many = run_by_turns(build, large, 1)
    print_rows(large, many)
    for name in CONTENDERS:
        growth = median_seconds(many[name]) / median_seconds(few[name])
        print(f"{name}: {large:,} take {growth:.1f} times as long as {small:,}")
    print(flush=True)


if __name__ == "__main__":
    main()
