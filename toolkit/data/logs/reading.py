"""From a click log to Sessions."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from recokit.data.logs.columns import listing
from recokit.data.logs.events import Events, read_events
from recokit.data.logs.ids import by_first_appearance, label
from recokit.data.logs.ordering import click_order, oldest_first
from recokit.data.logs.sources import Source, is_database
from recokit.data.logs.times import DAY, SECOND
from recokit.data.sessions import Reading, Sessions
from recokit.errors import RecokitError
from recokit.support.arrays import Floats, Ints

log = logging.getLogger("recokit")


@dataclass(frozen=True)
class Log:
    """The sessions, and what `inspect` and `split` need to know besides."""

    sessions: Sessions
    file_order: Ints  # [clicks], the rank of each in its source
    event_types: pl.Series | None  # [clicks]
    event_counts: dict[str, int]  # of every type, selected or not
    other_events: int  # those of a type that was not selected
    unusable_rows: int


def read_sessions(source: Any, reading: Reading | None = None, **options: Any) -> Sessions:
    """Read a file, folder, glob, database URL or engine, data frame, or list of sessions. `read_log` has the options.

    >>> read_sessions("clicks.csv")
    >>> read_sessions("sqlite:///shop.db", table="events", item="sku", event_types=["view"])
    """
    is_table = isinstance(source, str | bytes | os.PathLike | Mapping) or hasattr(type(source), "columns")
    if is_table or is_database(source) or not isinstance(source, Iterable):
        return read_log(source, reading=reading, **options).sessions
    if given := [name for name, value in options.items() if value is not None]:
        raise RecokitError(f"{listing(given)} cannot apply to ready-made sessions: leave that out, or give the log")
    if isinstance(source, Sessions):
        return source
    sessions = Sessions.from_lists(map(_not_a_record, source))
    if not len(sessions):
        raise RecokitError("there are no clicks in these sessions: give lists of item ids, such as [['a', 'b']]")
    return replace(sessions, reading=reading or Reading())


def _not_a_record(session: Any) -> Any:
    if isinstance(session, Mapping):  # its keys would be taken for items
        raise RecokitError("a session is a list of item ids: pass a list of records as polars.DataFrame(records)")
    return session


def read_log(
    source: Any,
    *,
    session: str | None = None,
    visitor: str | None = None,
    item: str | None = None,
    time: str | None = None,
    position: str | None = None,
    event: str | None = None,
    category: str | None = None,
    event_types: Iterable[str] | None = None,
    idle_minutes: float | None = None,
    reading: Reading | None = None,
    time_format: str | None = None,
    column_names: Sequence[str] | None = None,
    encoding: str = "utf-8",
    table: str | None = None,
    query: str | None = None,
) -> Log:
    """`session` to `category` name columns. A model's `reading` is the default of `event_types` and `idle_minutes`."""
    flags = {
        "session": session,
        "visitor": visitor,
        "item": item,
        "time": time,
        "position": position,
        "event": event,
        "category": category,
    }
    reading = reading or Reading()
    idle_minutes = reading.idle_minutes if idle_minutes is None else idle_minutes
    if not 0 < idle_minutes < np.inf:
        raise RecokitError(f"--idle-minutes must be a number above 0, not {idle_minutes}")
    if isinstance(column_names, str):
        column_names = column_names.split(",")
    asked = tuple(map(str, [event_types] if isinstance(event_types, str) else event_types or ()))

    flagged = [name for name in flags.values() if name]
    events = read_events(Source(source, encoding, table, query, column_names, flagged), flags, time_format)
    if asked and "event" not in events.rows:
        raise RecokitError("--event-type needs a column of event types: name it with --event-column")
    selected = asked or reading.event_types
    rows, counts = events.rows, _event_counts(events)
    if selected and "event" in rows:
        rows, selected = _select(events, selected)

    owner = "session" if "session" in rows else "visitor"
    order, offsets, session_ids = _cut(rows, owner, events.texts[owner], idle_minutes)
    clicks = rows.drop(owner, "position", "category", strict=False)[order]
    items, used = by_first_appearance(clicks["item"].to_numpy(), len(events.texts["item"]))
    sessions = Sessions(
        item_ids=events.texts["item"].gather(used).to_list(),
        items=items,
        offsets=offsets,
        session_ids=session_ids.alias("session_id"),
        times=_seconds(clicks["time"]) if "time" in rows else None,
        categories=_categories(events, used) if "category" in rows else None,
        reading=Reading(float(idle_minutes), selected),
    )
    types = _named(clicks["event"], events.texts["event"]) if "event" in rows else None
    return Log(sessions, order, types, counts, len(events.rows) - len(rows), events.unusable)


def _seconds(nanoseconds: pl.Series) -> Floats:
    # By way of microseconds, which a float holds exactly, so that 1396860669.277 comes back as it was written.
    return np.asarray((nanoseconds // 1000).to_numpy() / 1e6)


def _named(codes: pl.Series, texts: pl.Series) -> pl.Series:
    return texts.cast(pl.Enum(texts)).gather(codes.replace(-1, None))


def _event_counts(events: Events) -> dict[str, int]:
    if "event" not in events.rows:
        return {}
    counts = np.bincount(events.rows["event"].to_numpy() + 1)[1:]
    spellings: dict[str, str] = {}  # each type goes by its most common one
    totals: Counter[str] = Counter()
    for name, count in Counter(dict(zip(events.texts["event"], counts.tolist(), strict=False))).most_common():
        totals[spellings.setdefault(label(name), name)] += count
    return dict((+totals).most_common())


def _select(events: Events, asked: tuple[str, ...]) -> tuple[pl.DataFrame, tuple[str, ...]]:
    """(the rows of these types in any letter case, the types with every spelling that the stream should accept)"""
    written, wanted = events.texts["event"].to_list(), set(map(label, asked))
    codes = [code for code, name in enumerate(written) if label(name) in wanted]
    rows = events.rows.filter(pl.col("event").is_in(codes))
    present = listing(list(_event_counts(events))[:20])
    if rows.is_empty():
        raise RecokitError(f"no event is of type {listing(asked)}: give --event-type one of {present}")
    if absent := wanted - set(map(label, written)):
        log.warning(f"no event is of type {listing(sorted(absent))}; the log has {present}")
    log.info(f"kept the {len(rows):,} of {len(events.rows):,} events that are of type {listing(asked)}")
    return rows, tuple(dict.fromkeys([*asked, *sorted(written[code] for code in codes)]))


def _cut(rows: pl.DataFrame, owner: str, names: pl.Series, idle_minutes: float) -> tuple[Ints, Ints, pl.Series]:
    """(the row of each click, the offsets of the sessions, their ids)"""
    order, owners = click_order(rows, owner)
    times = rows["time"].to_numpy() if "time" in rows else None
    begins = np.append(True, owners[1:] != owners[:-1])
    if owner == "visitor" and times is not None:
        if not (times % DAY).any():
            log.warning("the times are whole days, so each of a visitor's days is one session")
        begins[1:] |= np.diff(times[order]) > idle_minutes * 60 * SECOND
    starts = np.flatnonzero(begins)
    sessions, order, offsets = oldest_first(order, starts, times)
    owners = owners[starts]
    ids = names.gather(owners[sessions])
    if owner == "visitor":
        visits = np.arange(len(starts)) - np.searchsorted(owners, owners) + 1
        ids = ids + "#" + pl.Series(visits[sessions]).cast(pl.String)
        log.info(f"cut each visitor's clicks into sessions at pauses of over {idle_minutes:g} minutes")
    return order, offsets, ids


def _categories(events: Events, used: Ints) -> list[str | None]:
    """Each item's category is the last one that the file gives it."""
    items, categories = events.rows["item"].to_numpy(), events.rows["category"].to_numpy()
    latest = np.full(len(events.texts["item"]), -1, np.int32)
    latest[items[categories >= 0]] = categories[categories >= 0]
    return _named(pl.Series(latest[used]), events.texts["category"]).to_list()
