"""Cutting one log into training and test sessions: by time, or as the paper's benchmarks were cut."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from recokit.data.logs.reading import Log
from recokit.errors import RecokitError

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
    clicks = _clicks(log).with_columns(end=pl.col("time").max().over("session"))
    is_test = pl.col("end") > pl.col("end").max() - test_days * _DAY
    train, test = clicks.filter(~is_test), clicks.filter(is_test)
    if train.is_empty():
        days = np.ptp(clicks["end"].to_numpy()) / _DAY
        raise RecokitError(f"every session ends within {days:.3g} days of the last: give --test-days less than that")
    return train, test


def split_by_protocol(log: Log, protocol: Protocol) -> Split:
    # The published counts need every detail: a session's date is that of its last row in the file, in whole seconds;
    # each filter runs once and in this order; and a session dated exactly on the boundary is in neither part.
    row = pl.col("row")
    clicks = (
        _clicks(log)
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
    if sessions.times is None:
        raise RecokitError("the log has no times to split by: name their column with --time-column")
    owners = np.repeat(np.arange(len(sessions), dtype=np.int32), sessions.lengths)
    clicks = pl.DataFrame({"session": owners, "item": sessions.items, "time": sessions.times})
    return (
        clicks
        if sessions.events is None
        else clicks.with_columns(event_type=pl.Series(sessions.event_types).gather(sessions.events))
    )


def as_rows(clicks: pl.DataFrame, log: Log) -> pl.LazyFrame:
    """One part of a split, in a form that reads back with no flags."""
    sessions = log.sessions
    rows = clicks.select(
        session_id=sessions.session_ids.gather(clicks["session"]),
        item_id=pl.Series(sessions.item_ids).gather(clicks["item"]),
        position=pl.int_range(pl.len()).over("session"),
        timestamp=(pl.col("time") * 1e6).round().cast(pl.Int64).cast(pl.Datetime("us", "UTC")),
    )
    if "event_type" in clicks:
        rows = rows.with_columns(clicks["event_type"].cast(pl.String))
    if sessions.attributes is not None:
        rows = rows.with_columns(sessions.attributes.drop("item_id")[clicks["item"]])
    return rows.lazy()
