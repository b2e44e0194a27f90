"""The jobs that compare rates: each is a baseline and the programs that are held against it."""

from dataclasses import dataclass, field

from contenders import BARE, GO, GRPC, JSON, MEMORY, NATS, ZEROMQ, Contender
from contenders import bare, blocking, go, grpc, nats, warren, with_expiration, with_json, zeromq


@dataclass(frozen=True)
class Job:
    """The first contender is the baseline. A target is Warren's rate over the named one's."""

    title: str
    contenders: list[Contender]
    targets: dict[str, float] = field(default_factory=dict)


def fan_out(subscribers: int, window: int) -> Contender:
    flags = f"{MEMORY} --subscribers {subscribers}"
    return warren("pubsub", 2_000_000 // subscribers, window, flags, f"{subscribers:,} x {window}")


JOBS = {
    "rpc-1": Job(
        "RPC, 1 in flight",
        [
            bare("rpc", 6_000, 1),
            blocking(6_000),
            with_expiration(6_000, 1, "--blocking"),
            warren("rpc", 6_000, 1, name="warren, callback"),
            bare("rpc", 6_000, 1, way="confirmed"),
            go("rpc", 6_000, 1),
            nats(10_000, 1),
            grpc(10_000, 1),
        ],
        {BARE: 0.9, GO: 1},
    ),
    "rpc": Job(
        "RPC, 256 in flight",
        [
            bare("rpc", 50_000, 256),
            warren("rpc", 50_000, 256),
            with_expiration(50_000, 256),
            with_json("rpc", 30_000, 256),
            bare("rpc", 50_000, 256, way="batched"),
            go("rpc", 50_000, 256),
        ],
        {BARE: 1.15},
    ),
    "pubsub": Job(
        "Confirmed pub/sub, 512 unconfirmed",
        [
            bare("pubsub", 60_000, 512),
            warren("pubsub", 60_000, 512),
            with_json("pubsub", 40_000, 512),
            bare("pubsub", 60_000, 512, way="batched"),
            go("pubsub", 60_000, 512),
        ],
        {BARE: 1.15},
    ),
    "packed-rpc": Job(
        "Packed RPC, 1,024 in flight",
        [
            bare("rpc", 50_000, 1024),
            warren("rpc", 750_000, 1024, "--packed"),
            with_expiration(500_000, 1024, "--packed"),
            with_json("rpc", 60_000, 1024, "--packed"),
            nats(750_000, 1024),
        ],
        {BARE: 18, NATS: 1},
    ),
    "typed-rpc": Job(
        "Packed typed RPC, 1,024 in flight",
        [
            grpc(50_000, 1024),
            warren("rpc", 600_000, 1024, "--packed --typed"),
            with_json("rpc", 80_000, 1024, "--packed"),
        ],
        {GRPC: 12, JSON: 4},
    ),
    "packed-pubsub": Job(
        "Packed pub/sub, 8,192 unconfirmed",
        [
            bare("pubsub", 60_000, 512),
            warren("pubsub", 3_000_000, 8192, "--packed"),
            with_json("pubsub", 200_000, 8192, "--packed"),
        ],
        {BARE: 25},
    ),
    "rpc-64k": Job(
        "RPC, 64 KiB, 256 in flight",
        [
            bare("rpc", 10_000, 256, 65536),
            warren("rpc", 10_000, 256, "--size 65536"),
            bare("rpc", 10_000, 256, 65536, way="confirmed"),
        ],
        {BARE: 1},
    ),
    "pubsub-64k": Job(
        "Confirmed pub/sub, 64 KiB, 512 unconfirmed",
        [bare("pubsub", 15_000, 512, 65536), warren("pubsub", 15_000, 512, "--size 65536")],
        {BARE: 1},
    ),
    "mem-oneway": Job(
        "mem:// one-way",
        [zeromq("oneway", 4_000_000, "128"), warren("pubsub", 4_000_000, 1000, MEMORY)],
        {ZEROMQ: 1.1},
    ),
    "mem-rpc": Job(
        "mem:// RPC, 256 in flight",
        [zeromq("echo", 3_000_000, "128 256"), warren("rpc", 1_500_000, 256, MEMORY)],
        {ZEROMQ: 0.4},
    ),
    "in-flight": Job(
        "RPC, by calls in flight",
        [
            warren("rpc", 100_000, 10_000, name="10,000"),
            warren("rpc", 200_000, 100_000, name="100,000"),
        ],
    ),
    "subscribers": Job(
        "Deliveries on mem://, by subscribers x messages in flight",
        [fan_out(100, 60), fan_out(1000, 6), fan_out(100, 600), fan_out(1000, 60)],
    ),
}
