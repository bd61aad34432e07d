"""Time `read_sessions` beside a bare `polars.read_csv` and sort, on generated logs.

python benchmarks/reading.py [--events 1000000 10000000] [--shapes numbers text]
"""

import argparse
import resource
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl

from recokit.logs import read_sessions

SHAPES = {
    "numbers": "numeric ids, epoch milliseconds, rows in time order",
    "grouped": "the same, session by session",
    "shuffled": "the same, rows shuffled",
    "long": "19-digit session ids, rows in time order",
    "text": "32-character session ids, text SKUs, ISO times, rows in time order",
    "bot": "numeric ids, a tenth of the clicks in one session",
}


def generate(path: Path, events: int, shape: str) -> None:
    """Sessions of five clicks on average over a month, on 50,000 items of very unequal popularity."""
    random = np.random.default_rng(0)
    sessions = np.sort(random.integers(0, events // 5, events))
    if shape == "bot":
        sessions[: events // 10] = 0
    starts = 1_700_000_000_000 + random.integers(0, 30 * 86_400_000, events // 5)
    log = pl.DataFrame(
        {
            "session_id": sessions,
            "item_id": random.choice(10**9, 50_000, replace=False)[random.zipf(1.2, events) % 50_000],
            "timestamp": starts[sessions] + random.integers(0, 1_200_000, events),
        }
    )
    if shape == "shuffled":
        log = log.sample(fraction=1, shuffle=True, seed=0)
    else:
        log = log.sort(["session_id", "timestamp"] if shape == "grouped" else "timestamp")
    rows = log.lazy()
    if shape == "long":
        rows = rows.with_columns(pl.col("session_id").hash() // 4 + 10**18)
    if shape == "text":
        rows = rows.with_columns(
            pl.col("session_id").hash().cast(pl.String).str.zfill(32),
            item_id=pl.format("sku-{}", "item_id"),
            timestamp=pl.from_epoch("timestamp", "ms").dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ"),
        )
    rows.sink_csv(path)


def bare_polars(path: Path) -> object:
    return pl.read_csv(path).sort("session_id", "timestamp")


def timed(reader: Callable[[Path], object], path: Path) -> tuple[float, float]:
    """(seconds, the process's peak memory in GB)"""
    start = time.perf_counter()
    reader(path)
    seconds = time.perf_counter() - start
    kilobytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1024 if sys.platform == "darwin" else 1)
    return seconds, kilobytes * 1024 / 1e9


def in_new_process(function: Callable[..., Any], *arguments: object) -> Any:
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def measure(events: int = 10_000_000, shape: str = "numbers", repeats: int = 3) -> dict[str, float]:
    """The readers take turns, each time in a new process, and the fastest run of each counts."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "clicks.csv")
        in_new_process(generate, path, events, shape)
        runs = [in_new_process(timed, reader, path) for reader in (bare_polars, read_sessions) * repeats]
    (bare, bare_memory), (seconds, _) = min(runs[::2]), min(runs[1::2])
    return {
        "events": events,
        "polars_seconds": bare,
        "seconds": seconds,
        "ratio": seconds / bare,
        "polars_peak_gb": bare_memory,
        "peak_gb": max(memory for _, memory in runs[1::2]),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, nargs="+", default=[1_000_000, 10_000_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--repeats", type=int, default=3, help="the fastest run counts")
    options = parser.parse_args()
    print("| generated log | events | Polars | recokit | ratio | recokit's peak memory |\n" + "| --- " * 6 + "|")
    row = "| {log} | {events:,} | {polars_seconds:.2f} s | {seconds:.2f} s | {ratio:.1f} | {peak_gb:.2f} GB |"
    for shape in options.shapes:
        for events in options.events:
            print(row.format(log=SHAPES[shape], **measure(events, shape, options.repeats)), flush=True)


if __name__ == "__main__":
    main()
