"""Cutting a log into training and test sessions: by time, at their last clicks, or as the paper's benchmarks were."""

import logging
from dataclasses import dataclass

import numpy as np
import polars as pl

from recokit.data.logs.reading import Log
from recokit.data.logs.tables import OTHER
from recokit.data.names import STANDARD_NAMES, UNUSED, plain
from recokit.errors import RecokitError

logger = logging.getLogger("recokit")

_DAY = 86_400
_MIN_ITEM_CLICKS = 5
_SESSION_LENGTH = pl.len().over("session")

Split = tuple[pl.DataFrame, pl.DataFrame]  # training and test clicks


@dataclass(frozen=True)
class Protocol:
    """SR-GNN's preprocessing, which the paper and the models that it is compared with all use."""

    test_days: int
    share: int = 1  # training keeps the newest 1 / share of the examples
    column_names: tuple[str, ...] | None = None  # of the publisher's .dat file, which has no header


# Yoochoose's last column says where the click was made (an offer, a brand's page), so it is no item category.
_YOOCHOOSE_COLUMNS = ("session", "time", "item", "context")
PROTOCOLS = {
    "diginetica": Protocol(7),
    "yoochoose-1/64": Protocol(1, 64, _YOOCHOOSE_COLUMNS),
    "yoochoose-1/4": Protocol(1, 4, _YOOCHOOSE_COLUMNS),
}


def split_by_time(log: Log, test_days: float) -> Split:
    """A session is for testing if it ends in the log's last `test_days`, so training sees no click of that period."""
    if not test_days > 0:
        raise RecokitError(f"--test-days must be above 0, not {test_days:g}")
    clicks = _timed_clicks(log)
    if strays := (clicks["time"] > log.sessions.until).sum():
        logger.warning(f"left out {strays:,} clicks that are dated long after all others, as by a wrong clock")
        clicks = clicks.filter(pl.col("time") <= log.sessions.until)
    clicks = clicks.with_columns(end=pl.col("time").max().over("session"))
    is_test = pl.col("end") > pl.col("end").max() - test_days * _DAY
    train, test = clicks.filter(~is_test), clicks.filter(is_test)
    if train.is_empty():
        days = np.ptp(clicks["end"].to_numpy()) / _DAY
        raise RecokitError(f"every session ends within {days:.3g} days of the last: give --test-days less than that")
    return train, test


def split_last(log: Log) -> Split:
    """Leave-one-out: training lacks each session's last click, and the test has those sessions whole."""
    clicks = _clicks(log)
    is_held_out = pl.col("session").is_last_distinct() & (_SESSION_LENGTH > 1)
    train, test = clicks.filter(~is_held_out), clicks.filter(_SESSION_LENGTH > 1)
    if test.is_empty():
        raise RecokitError("no session has two clicks, so there is no last click to hold out")
    return train, test


def split_by_protocol(log: Log, protocol: Protocol) -> Split:
    # The published counts need every detail: a session's date is that of its last row in the file, in whole seconds;
    # each filter runs once and in this order; and a session dated exactly on the boundary is in neither part.
    row = pl.col("row")
    clicks = (
        _timed_clicks(log)
        .with_columns(row=log.file_order)
        .with_columns(end=pl.col("time").get(row.arg_max()).floor().over("session"), row=row.min().over("session"))
        .filter(_SESSION_LENGTH > 1)
        .filter(pl.len().over("item") >= _MIN_ITEM_CLICKS)
        .filter(_SESSION_LENGTH > 1)
        .sort("end", "row", maintain_order=True)
    )
    boundary = pl.col("end").max() - protocol.test_days * _DAY
    train, test = clicks.filter(pl.col("end") < boundary), clicks.filter(pl.col("end") > boundary)
    test = test.filter(pl.col("item").is_in(train["item"].unique().implode())).filter(_SESSION_LENGTH > 1)
    train = _newest_examples(train, (len(train) - train["session"].n_unique()) // protocol.share)
    if train.is_empty() or test.is_empty():
        raise RecokitError("the protocol's filters leave no training or no test sessions: give the whole raw file")
    return train, test


def _newest_examples(clicks: pl.DataFrame, examples: int) -> pl.DataFrame:
    """The session in which the count runs out keeps its first clicks."""
    lengths = clicks["session"].rle().struct.field("len").to_numpy().astype(np.int64)
    later = (lengths - 1).sum() - np.cumsum(lengths - 1)
    kept = pl.Series(np.repeat(examples - later + 1, lengths))
    return clicks.filter((pl.int_range(pl.len()).over("session") < kept) & (kept > 1))


def _clicks(log: Log) -> pl.DataFrame:
    sessions = log.sessions
    owners = np.repeat(np.arange(len(sessions), dtype=np.int32), sessions.lengths)
    clicks = pl.DataFrame({"session": owners, "item": sessions.items}).with_row_index("click")
    return clicks if sessions.times is None else clicks.with_columns(time=sessions.times)


def _timed_clicks(log: Log) -> pl.DataFrame:
    if log.sessions.times is None:
        raise RecokitError("the log has no times to split by: name their column with --time-column")
    return _clicks(log)


def as_rows(clicks: pl.DataFrame, log: Log) -> tuple[pl.LazyFrame, dict[str, str]]:
    """(one part of a split with the standard names and every other column of the log, the column of each role)"""
    sessions, names = log.sessions, STANDARD_NAMES | {"position": "position"}
    rows = clicks.select(
        session=sessions.session_ids.gather(clicks["session"]),
        item=pl.Series(sessions.item_ids).gather(clicks["item"]),
        position=pl.int_range(pl.len()).over("session"),
    )
    if "time" in clicks:
        rows = rows.with_columns((clicks["time"] * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")))
    rows = rows.with_columns(column.gather(clicks["click"]) for column in log.others)
    roles = {role: name if role in rows else UNUSED for role, name in names.items()} | {"visitor": UNUSED}
    taken = set(map(plain, names.values()))
    for key in rows.columns:
        if key.startswith(OTHER):
            name = key.removeprefix(OTHER)
            names[key] = f"{name}_in_log" if plain(name) in taken else name
    return rows.rename(names, strict=False).lazy(), roles
