"""Time `read_sessions` beside a bare `polars.read_csv` and sort, on generated logs."""

import time
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
from processes import in_new_process, peak_megabytes

from recokit.data.logs import read_sessions

SHAPES = (
    "numbers",  # numeric ids, epoch milliseconds, rows in time order
    "shuffled",  # the same, rows shuffled
    "text",  # 32-character session ids, text SKUs, ISO times, rows in time order
)


def generate(path: Path, events: int, shape: str) -> None:
    """Sessions of five clicks on average over a month, on 50,000 items of very unequal popularity."""
    random = np.random.default_rng(0)
    sessions = np.sort(random.integers(0, events // 5, events))
    starts = 1_700_000_000_000 + random.integers(0, 30 * 86_400_000, events // 5)
    log = pl.DataFrame(
        {
            "session_id": sessions,
            "item_id": random.choice(10**9, 50_000, replace=False)[random.zipf(1.2, events) % 50_000],
            "timestamp": starts[sessions] + random.integers(0, 1_200_000, events),
        }
    )
    log = log.sample(fraction=1, shuffle=True, seed=0) if shape == "shuffled" else log.sort("timestamp")
    rows = log.lazy()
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
    """(seconds, the process's peak memory in MB)"""
    start = time.perf_counter()
    reader(path)
    return time.perf_counter() - start, peak_megabytes()


def measure(events: int, shape: str) -> dict[str, float]:
    """The readers take turns, each time in a new process, and the fastest run of each counts."""
    with TemporaryDirectory() as folder:
        path = Path(folder, "clicks.csv")
        in_new_process(generate, path, events, shape)
        runs = [in_new_process(timed, reader, path) for reader in (bare_polars, read_sessions) * 3]
    (bare, _), (seconds, megabytes) = min(runs[::2]), min(runs[1::2])
    return {"polars_seconds": bare, "seconds": seconds, "ratio": seconds / bare, "megabytes": megabytes}
