"""From a click log to Sessions."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from recokit.data.ids import as_event_type, label
from recokit.data.logs.columns import listing
from recokit.data.logs.events import Events, read_events
from recokit.data.logs.numbering import by_first_appearance
from recokit.data.logs.ordering import click_order, oldest_first
from recokit.data.logs.sources import Source, is_database
from recokit.data.reading import IDLE_MINUTES, Reading
from recokit.data.sessions import Sessions, numbered_types
from recokit.data.times import DAY, SECOND
from recokit.errors import RecokitError
from recokit.support.arrays import Floats, Ints

log = logging.getLogger("recokit")


@dataclass(frozen=True)
class Log:
    """The sessions, and what `inspect` and `split` need to know besides."""

    sessions: Sessions
    file_order: Ints  # [clicks], the rank of each in its source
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
    sessions = Sessions.from_lists(source, reading or Reading())
    if not len(sessions):
        raise RecokitError("there are no clicks in these sessions: give lists of item ids, such as [['a', 'b']]")
    return sessions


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
    idle_minutes = (reading.idle_minutes or IDLE_MINUTES) if idle_minutes is None else idle_minutes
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
    types, codes = _event_types(clicks["event"], events.texts["event"]) if "event" in rows else ((), None)
    sessions = Sessions(
        item_ids=events.texts["item"].gather(used).to_list(),
        items=items,
        offsets=offsets,
        session_ids=session_ids.alias("session_id"),
        times=_seconds(clicks["time"]) if "time" in rows else None,
        event_types=types,
        events=codes,
        attributes=None if events.attributes is None else events.attributes[used],
        reading=Reading(float(idle_minutes), selected),
    )
    return Log(sessions, order, counts, len(events.rows) - len(rows), events.unusable)


def _seconds(nanoseconds: pl.Series) -> Floats:
    # By way of microseconds, which a float holds exactly, so that 1396860669.277 comes back as it was written.
    return np.asarray((nanoseconds // 1000).to_numpy() / 1e6)


def _event_types(codes: pl.Series, texts: pl.Series) -> tuple[tuple[str, ...], Ints | None]:
    return numbered_types(pl.Series(map(as_event_type, texts), dtype=pl.String).gather(codes.replace(-1, None)))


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
