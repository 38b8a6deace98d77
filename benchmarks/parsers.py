"""How parsing time grows on hostile logs. From the checkout: python -m benchmarks.parsers [--size CHARACTERS]

Each log is parsed at one size and at 4 times that size. Linear work takes 4 times the CPU time, and quadratic work 16.
"""

import argparse
import gc
import time
from collections import deque
from collections.abc import Callable, Iterable

from tests.grading.parsers.hostile import READERS, hostile_logs

GROWTH = 4
LIMIT = 8
MEASURABLE_SECONDS = 0.002


def cpu_seconds(parser: Callable[[str], Iterable[object]], log: str, tries: int) -> float:
    """The best of several tries, each repeated until the clock can resolve it."""
    best = float("inf")
    for _ in range(tries):
        gc.collect()
        start, runs = time.process_time(), 0
        while (spent := time.process_time() - start) < MEASURABLE_SECONDS or not runs:
            deque(parser(log), maxlen=0)
            runs += 1
        best = min(best, spent / runs)
    return best


def main() -> int:
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("--size", type=int, default=25_000)
    size, worst = arguments.parse_args().size, 0.0
    gc.freeze()
    print(f"{'parser':24}{'logs':>5}{'worst growth':>14}{'worst s/MB':>12}  log with the worst growth")
    for name, parser in sorted(READERS.items()):
        small, large = hostile_logs(name, size), hostile_logs(name, size * GROWTH)
        seconds = {label: cpu_seconds(parser, log, 2) for label, log in large.items()}
        growth = {label: seconds[label] / cpu_seconds(parser, log, 2) for label, log in small.items()}
        slowest = max(seconds[label] / len(log) * 1e6 for label, log in large.items())
        label = max(growth, key=growth.__getitem__)
        print(f"{name:24}{len(growth):5}{growth[label]:14.1f}{slowest:12.2f}  {label}", flush=True)
        worst = max(worst, growth[label])
    print(f"worst growth {worst:.1f}, where {GROWTH} is linear and over {LIMIT} fails")
    return int(worst > LIMIT)


if __name__ == "__main__":
    raise SystemExit(main())
