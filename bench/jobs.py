"""What scripts/bench measures: each job is a baseline and the programs that are held against it."""

from dataclasses import dataclass

WARREN = "cli/warren"
MEMORY = "--url mem://bench"


@dataclass(frozen=True)
class Contender:
    """`command` starts with a path in the build folder, and holds {count}."""

    name: str
    count: int
    command: str

    @property
    def is_warren(self) -> bool:
        return self.command.startswith(WARREN)


@dataclass(frozen=True)
class Job:
    """The first contender is the baseline, and `target` is the second's rate over the first's."""

    title: str
    contenders: list[Contender]
    target: float | None = None


def bare(way: str, kind: str, count: int, window: int, size: int = 128) -> Contender:
    return Contender(f"bare {way}", count, f"bench/bare {way} {kind} {{count}} {window} {size}")


def zeromq(pattern: str, count: int, rest: str) -> Contender:
    return Contender("ZeroMQ inproc", count, f"bench/zeromq {pattern} {{count}} {rest}")


def warren(kind: str, count: int, window: int, flags: str = "", name: str = "warren") -> Contender:
    command = f"{WARREN} bench {kind} --json --count {{count}} --window {window} {flags}"
    return Contender(name, count, command)


def with_json(kind: str, count: int, window: int, flags: str = "") -> Contender:
    return warren(kind, count, window, f"{flags} --json-bodies", "warren, JSON")


def typed(kind: str, count: int, window: int, flags: str = "") -> Contender:
    return warren(kind, count, window, f"{flags} --typed", "warren, typed")


def with_expiration(count: int, window: int, flags: str = "") -> Contender:
    """bare sets an expiration on each request. Warren does so only when asked."""
    return warren("rpc", count, window, f"{flags} --expire", "warren --expire")


def fan_out(subscribers: int, window: int) -> Contender:
    flags = f"{MEMORY} --subscribers {subscribers}"
    return warren("pubsub", 2_000_000 // subscribers, window, flags, f"{subscribers:,} x {window}")


JOBS = {
    "rpc-1": Job(
        "RPC, 1 in flight",
        [bare("plain", "rpc", 10_000, 1), warren("rpc", 10_000, 1), with_expiration(10_000, 1)],
        target=0.85,
    ),
    "rpc": Job(
        "RPC, 256 in flight",
        [
            bare("plain", "rpc", 60_000, 256),
            warren("rpc", 60_000, 256),
            with_expiration(60_000, 256),
            with_json("rpc", 60_000, 256),
            bare("batched", "rpc", 60_000, 256),
        ],
        target=1.1,
    ),
    "pubsub": Job(
        "Confirmed pub/sub, 512 unconfirmed",
        [
            bare("plain", "pubsub", 100_000, 512),
            warren("pubsub", 100_000, 512),
            with_json("pubsub", 100_000, 512),
            bare("batched", "pubsub", 100_000, 512),
        ],
        target=1.15,
    ),
    "packed-rpc": Job(
        "Packed RPC, 1,024 in flight",
        [
            bare("plain", "rpc", 60_000, 1024),
            warren("rpc", 1_000_000, 1024, "--packed"),
            with_expiration(1_000_000, 1024, "--packed"),
            with_json("rpc", 200_000, 1024, "--packed"),
        ],
        target=10,
    ),
    "typed-rpc": Job(
        "Packed RPC with a nested order, 1,024 in flight",
        [with_json("rpc", 150_000, 1024, "--packed"), typed("rpc", 750_000, 1024, "--packed")],
        target=4,
    ),
    "packed-pubsub": Job(
        "Packed pub/sub, 8,192 unconfirmed",
        [
            bare("plain", "pubsub", 100_000, 512),
            warren("pubsub", 3_000_000, 8192, "--packed"),
            with_json("pubsub", 500_000, 8192, "--packed"),
        ],
        target=25,
    ),
    "rpc-64k": Job(
        "RPC, 64 KiB, 256 in flight",
        [bare("plain", "rpc", 10_000, 256, 65536), warren("rpc", 10_000, 256, "--size 65536")],
    ),
    "pubsub-64k": Job(
        "Confirmed pub/sub, 64 KiB, 512 unconfirmed",
        [
            bare("plain", "pubsub", 15_000, 512, 65536),
            warren("pubsub", 15_000, 512, "--size 65536"),
        ],
    ),
    "mem-oneway": Job(
        "mem:// one-way",
        [zeromq("oneway", 5_000_000, "128"), warren("pubsub", 5_000_000, 1000, MEMORY)],
        target=1,
    ),
    "mem-rpc": Job(
        "mem:// RPC, 256 in flight",
        [zeromq("echo", 3_000_000, "128 256"), warren("rpc", 1_500_000, 256, MEMORY)],
        target=0.3,
    ),
    "in-flight": Job(
        "RPC, by calls in flight",
        [warren("rpc", 300_000, window, name=f"{window:,}") for window in (10_000, 100_000)],
    ),
    "subscribers": Job(
        "Deliveries on mem://, by subscribers x messages in flight",
        [fan_out(100, 60), fan_out(1000, 6), fan_out(100, 600), fan_out(1000, 60)],
    ),
}
