"""Interleaved timing, so that every way meets the same machine."""

import os
import random
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from opensearchpy import Transport

RERANKER = str(Path(sys.executable).with_name("reranker"))


class TimedTransport(Transport):
    """Adds up the time of all requests: what a way would take if our own code took none."""

    seconds = 0.0

    def perform_request(self, *arguments: Any, **options: Any) -> Any:
        start = time.perf_counter()
        try:
            return super().perform_request(*arguments, **options)
        finally:
            TimedTransport.seconds += time.perf_counter() - start


def seconds(action: Callable[..., object], *arguments: Any) -> float:
    start = time.perf_counter()
    action(*arguments)
    return time.perf_counter() - start


def record(
    times: dict[str, list[float]], name: str, way: Callable[[Any], object], value: Any
) -> None:
    TimedTransport.seconds = 0.0
    times[name].append(seconds(way, value))
    times[f"{name} requests"].append(TimedTransport.seconds)


def interleaved(
    ways: Mapping[str, Callable[[Any], object]], inputs: Iterable[Any]
) -> dict[str, np.ndarray]:
    """Each way's seconds for each input, and under "WAY requests" those of its requests alone.

    The ways take turns in a seeded random order.
    """
    rng = random.Random(0)
    times: dict[str, list[float]] = defaultdict(list)
    for value in inputs:
        for name in rng.sample(list(ways), len(ways)):
            record(times, name, ways[name], value)
    return {name: np.array(values) for name, values in times.items()}


def ratios(ours: np.ndarray, theirs: np.ndarray) -> str:
    """Median over median, and 95th percentile over 95th percentile."""
    median, tail = np.percentile(ours, [50, 95]) / np.percentile(theirs, [50, 95])
    return f"{median:.2f} / {tail:.2f}"


def milliseconds(times: np.ndarray) -> str:
    return "{:.1f} / {:.1f}".format(*np.percentile(times, [50, 95]) * 1000)


def process(*command: object) -> tuple[float, float]:
    """A command's seconds, and its peak memory in MB."""
    # A child starts from its parent's peak, so a small process stands between.
    measure = (
        "import resource, subprocess, sys, time; start = time.perf_counter();"
        "subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL);"
        "print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    done = subprocess.run(
        [sys.executable, "-S", "-c", measure, *map(str, command)], capture_output=True, text=True
    )
    if done.returncode:
        raise SystemExit(done.stderr)
    elapsed, peak = map(float, done.stdout.split())
    return elapsed, peak / (2**20 if os.uname().sysname == "Darwin" else 2**10)


def table(title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Prints Markdown, a row at a time."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)
