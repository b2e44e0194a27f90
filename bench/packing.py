"""When packing helps: packed against unpacked calls, by body size and by calls in flight."""

from contenders import Contender, blocking, warren
from measuring import Settings, median, median_and_spread, ratios, run_by_turns

# By size and then by calls in flight, the unpacked and the packed calls that take under a second.
COUNTS = {
    128: {1: (2_000, 2_000), 16: (8_000, 20_000), 256: (20_000, 120_000), 1024: (20_000, 200_000)},
    4096: {1: (2_000, 2_000), 16: (6_000, 10_000), 256: (12_000, 40_000), 1024: (12_000, 50_000)},
    65536: {1: (1_500, 1_500), 16: (4_000, 4_000), 256: (4_000, 4_000), 1024: (4_000, 4_000)},
}
HEADINGS = ("bytes", "in flight", "unpacked", "packed", "ratio", "unpacked p50 us", "packed p50 us")
ROW = "{:>6}{:>11}{:>12}{:>12}{:>22}{:>17}{:>15}".format


def calls(name: str, count: int, window: int, flags: str) -> Contender:
    if window == 1:
        return blocking(count, flags, name)
    return warren("rpc", count, window, flags, name)


def print_row(size: int, window: int, settings: Settings) -> None:
    unpacked_count, packed_count = COUNTS[size][window]
    contenders = [
        calls("unpacked", unpacked_count, window, f"--size {size}"),
        calls("packed", packed_count, window, f"--size {size} --packed"),
    ]
    unpacked, packed = run_by_turns(contenders, settings).values()
    rates = [f"{median(runs, 'per_second'):.0f}" for runs in (unpacked, packed)]
    latencies = [f"{median(runs, 'p50_us'):.0f}" for runs in (unpacked, packed)]
    ratio = median_and_spread(ratios(packed, unpacked))
    print(ROW(size, window, *rates, ratio, *latencies), flush=True)


def run(settings: Settings) -> None:
    print("Packed against unpacked RPC, in calls per second")
    print(ROW(*HEADINGS))
    for size, windows in COUNTS.items():
        for window in windows:
            print_row(size, window, settings)
    print(flush=True)
