"""From a click log to Sessions."""

import logging
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from recokit.data.epochs import DAY, SECOND
from recokit.data.ids import as_event_type, as_ids, label
from recokit.data.logs.delimited import Header
from recokit.data.logs.events import Events, read_events
from recokit.data.logs.numbering import by_first_appearance
from recokit.data.logs.ordering import click_order, oldest_first
from recokit.data.logs.origin import Origin
from recokit.data.logs.sources import Source, is_database
from recokit.data.logs.tables import OTHER
from recokit.data.names import UNUSED, listing
from recokit.data.pauses import with_pauses
from recokit.data.reading import IDLE_MINUTES, Reading
from recokit.data.sessions import Sessions, numbered_types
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
    placeholders: dict[str, int]  # how often each one stood for an id
    others: pl.DataFrame  # [clicks] or empty: what else their rows say, as it was written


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
        return source if reading is None else _as_read(source, reading)
    sessions = Sessions.from_lists(source, reading)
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
    item_separator: str | None = None,
    keep_ids: Iterable[str] | None = None,
    missing_ids: Iterable[str] | None = None,
    column_names: Sequence[str] | None = None,
    encoding: str = "utf-8",
    table: str | None = None,
    query: str | None = None,
    keep_others: bool = False,
) -> Log:
    """`session` to `category` name columns. Each option overrides its part of `reading`, which a model keeps."""
    if idle_minutes is not None and not 0 < idle_minutes < np.inf:
        raise RecokitError(f"--idle-minutes must be a number above 0, not {idle_minutes}")
    if item_separator == "":
        raise RecokitError("--item-separator must be a character such as '|', or none")
    columns = {"session": session, "visitor": visitor, "item": item, "time": time}
    columns |= {"position": position, "event": event, "category": category, "time_format": time_format}
    flags = {role: name for role, name in columns.items() if name is not None}
    header = tuple(column_names.split(",") if isinstance(column_names, str) else column_names or ()) or None
    asked = _texts(event_types)
    options = {
        "idle_minutes": idle_minutes and float(idle_minutes),
        "event_types": asked,
        "column_names": header,
        "time_format": time_format,
        "item_separator": item_separator,
        "keep_ids": _texts(keep_ids),
        "missing_ids": _texts(missing_ids),
    }
    given: dict[str, Any] = {name: value for name, value in options.items() if value is not None}
    origin = None if session or visitor else Origin.of(source)
    known = reading or (origin.reading if origin else None)
    start = replace(known or Reading(idle_minutes=None), **given)

    data = Source(
        source, encoding, table, query, Header(header, start.column_names, [*flags.values(), *start.columns.values()])
    )
    if origin:  # its own columns and ids are plain, and say nothing of the log that it came from
        plain = replace(start, item_separator=item_separator or UNUSED)
        events = replace(read_events(data, origin.columns | flags, plain, keep_others), reading=start)
    else:
        events = read_events(data, flags, start, keep_others)
    if asked and "event" not in events.rows:
        raise RecokitError("--event-type needs a column of event types: name it with --event-column")
    return _in_sessions(events, keep_others, finds_idle_rule=known is None)


def _in_sessions(events: Events, keep_others: bool, finds_idle_rule: bool) -> Log:
    rows, found = events.rows, events.reading
    if found.event_types and "event" in rows:
        rows, selected = _select(events, found.event_types)
        found = replace(
            found, event_types=selected, skips_untyped=found.skips_untyped or (events.rows["event"] < 0).any()
        )
    if "session" not in rows:
        found = replace(found, idle_minutes=found.idle_minutes or IDLE_MINUTES)

    order, offsets, session_ids = _cut(rows, events.texts, found.idle_minutes)
    clicks = rows.drop("session", "visitor", "position", strict=False)[order]
    items, used = by_first_appearance(clicks["item"].to_numpy(), len(events.texts["item"]))
    times = _seconds(clicks["time"]) if "time" in rows else None
    if finds_idle_rule and found.idle_minutes is None:
        found = with_pauses(replace(found, idle_minutes=IDLE_MINUTES), times, offsets)
    types, codes = _event_types(clicks["event"], events.texts["event"]) if "event" in rows else ((), None)
    sessions = Sessions(
        item_ids=events.texts["item"].gather(used).to_list(),
        items=items,
        offsets=offsets,
        session_ids=session_ids.alias("session_id"),
        times=times,
        event_types=types,
        events=codes,
        attributes=None if events.attributes is None else events.attributes[used],
        reading=found,
    )
    others = [column for column in clicks if column.name.startswith(OTHER)]
    if keep_others and "event" in rows:
        others.insert(0, events.texts["event"].gather(clicks["event"].replace(-1, None)).alias("event"))
    left_out = len(events.rows) - len(rows)
    return Log(
        sessions, order, _event_counts(events), left_out, events.unusable, events.placeholders, pl.DataFrame(others)
    )


def _texts(values: Iterable[object] | None) -> tuple[str, ...] | None:
    return tuple(as_ids([values] if isinstance(values, str) else values or (), "that option")) or None


def _as_read(sessions: Sessions, reading: Reading) -> Sessions:
    """Ready-made sessions with only the event types of `reading`, unless they were read with a choice of their own."""
    if sessions.reading.event_types:
        return sessions
    own = replace(sessions.reading, event_types=reading.event_types) if sessions.reading.columns else reading
    sessions = sessions if own == sessions.reading else replace(sessions, reading=own)
    if sessions.events is None or not reading.event_types:
        return sessions
    kept = np.array([reading.keeps(kind) for kind in sessions.event_types])[sessions.events]
    if not kept.any():
        raise RecokitError(f"no event of these sessions is of type {listing(reading.event_types)}")
    return sessions.only(kept)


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


def _cut(rows: pl.DataFrame, texts: dict[str, pl.Series], idle_minutes: float | None) -> tuple[Ints, Ints, pl.Series]:
    """(the row of each click, the offsets of the sessions, their ids)"""
    owner = "session" if "session" in rows else "visitor"
    order, owners = click_order(rows, owner)
    times = rows["time"].to_numpy() if "time" in rows else None
    begins = np.append(True, owners[1:] != owners[:-1])
    uncut = begins.sum()
    if idle_minutes is not None and times is not None:
        if owner == "visitor" and not (times % DAY).any():
            log.warning("the times are whole days, so each of a visitor's days is one session")
        begins[1:] |= np.diff(times[order]) > idle_minutes * 60 * SECOND
    starts = np.flatnonzero(begins)
    sessions, order, offsets = oldest_first(order, starts, times)
    owners = owners[starts]
    ids = texts[owner].gather(owners[sessions])
    if owner == "visitor" or len(starts) > uncut:
        visits = pl.Series((np.arange(len(starts)) - np.searchsorted(owners, owners) + 1)[sessions])
        ids = (ids + "#" + visits.cast(pl.String)).zip_with((visits > 1) | (owner == "visitor"), ids)
        log.info(f"cut each {owner}'s clicks at pauses of over {idle_minutes:g} minutes")
    return order, offsets, ids
