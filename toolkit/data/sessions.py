"""Click sessions as flat arrays, oldest session first."""

import json
import re
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from hashlib import sha256
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from recokit.data.epochs import EPOCH_LIMIT
from recokit.data.ids import DECIMAL, as_event_type, listed
from recokit.data.ids import as_id as as_id
from recokit.data.ids import as_ids as as_ids
from recokit.data.ids import spellings as spellings
from recokit.data.pauses import end_of, with_pauses
from recokit.data.reading import Reading as Reading
from recokit.data.times import as_seconds
from recokit.errors import RecokitError
from recokit.support.arrays import Floats, Ints, Mask, offsets_of, ranges

if TYPE_CHECKING:  # answering a session does not wait for Polars
    import polars as pl

ItemId = str | int
_USUAL = Reading()


class Click(NamedTuple):
    """One event of a session. A bare id is a view with no time."""

    item_id: str
    event_type: str | None = None  # as `label` gives it
    timestamp: float | None = None  # seconds since 1970


def as_clicks(
    session: Iterable[object], argument: str, reading: Reading = _USUAL, known: Container[str] = ()
) -> list[Click]:
    """Ids, mappings and Clicks, without those that a log would leave out. A `known` id stays as it is written.

    >>> as_clicks([7, "(not set)", {"item_id": "a", "event_type": "Cart"}], "session")
    [Click(item_id='7', event_type=None, timestamp=None), Click(item_id='a', event_type='cart', timestamp=None)]
    """
    if isinstance(session, Mapping):  # its keys would be taken for items
        raise RecokitError(f"{argument} must be a list of item ids or of events, and not one mapping")
    clicks = []
    for entry in listed(session, argument):
        if type(entry) is str and entry in known:
            clicks.append(tuple.__new__(Click, (entry, None, None)))  # as Click(entry), in half the time
            continue
        click = entry if type(entry) is Click and _is_clean(entry, known) else _as_click(entry, reading, known)
        if reading.keeps(click.event_type) and (click.item_id in known or click.item_id not in reading.missing):
            clicks.append(click)
    return clicks


def _is_clean(click: Click, known: Container[str]) -> bool:
    """The stream passes a session's clicks again with each new one, so this must be quick."""
    item, kind, time = click
    return (
        (time is None or (type(time) is float and abs(time) < EPOCH_LIMIT))
        and (kind is None or (type(kind) is str and _is_label(kind)))
        and type(item) is str
        and item in known
    )


@lru_cache(maxsize=1024)
def _is_label(text: str) -> bool:
    return as_event_type(text) == text


def _as_click(entry: object, reading: Reading, known: Container[str]) -> Click:
    if isinstance(entry, Click):
        item, kind, time = entry
        reading = _USUAL  # its time is no longer as the log wrote it
    elif isinstance(entry, Mapping):
        if "item_id" not in entry:
            raise RecokitError('an event needs an item: give {"item_id": ..., "event_type": ..., "timestamp": ...}')
        item, kind, time = entry["item_id"], entry.get("event_type"), entry.get("timestamp")
    else:
        return Click(as_id(entry, known))
    return Click(as_id(item, known), as_event_type(kind), as_seconds(time, reading.time_format, reading.month_first))


@dataclass(frozen=True, eq=False, repr=False)
class Sessions:
    """Session `s` clicked `items[offsets[s]:offsets[s + 1]]`, which are indices into `item_ids`.

    >>> list(Sessions.from_lists([["a", "b"], [7]]))
    [['a', 'b'], ['7']]
    """

    item_ids: list[str]  # may hold ids that no click here uses
    items: Ints  # [clicks], int32
    offsets: Ints  # [sessions + 1], int64; no session is empty
    session_ids: "pl.Series"  # [sessions], text
    times: Floats | None = None  # [clicks], seconds since 1970
    reading: Reading = _USUAL
    event_types: tuple[str, ...] = ()  # as `label` gives them, the most common first
    events: Ints | None = None  # [clicks], int32 indices into event_types
    attributes: "pl.DataFrame | None" = None  # `item_id`, and the log's columns that describe items

    @classmethod
    def from_lists(cls, sessions: Iterable[Iterable[object]], reading: Reading | None = None) -> Self:
        """From what `as_clicks` takes. Sessions are named by their place in the list, and empty ones are left out."""
        import polars as pl

        given = [each if isinstance(each, Mapping) else list(listed(each, "each session")) for each in sessions]
        known = _as_written(given) - (reading or _USUAL).missing
        lists = [as_clicks(session, "each session", reading or _USUAL, known) for session in given]
        clicks = [click for session in lists for click in session]
        codes: dict[str, int] = {}
        items = np.array([codes.setdefault(click.item_id, len(codes)) for click in clicks], np.int32)
        lengths = np.array([len(session) for session in lists], np.int64)
        kept = np.flatnonzero(lengths)
        offsets, times = offsets_of(lengths[kept]), _filled_times(clicks, lengths)
        types, events = numbered_types(pl.Series([click.event_type for click in clicks], dtype=pl.String))
        return cls(
            item_ids=list(codes),
            items=items,
            offsets=offsets,
            session_ids=pl.Series(kept).cast(pl.String),
            times=times,
            reading=reading or with_pauses(_USUAL, times, offsets),
            event_types=types,
            events=events,
        )

    @classmethod
    def from_arrays(cls, item_ids: list[str], items: Ints, offsets: Ints) -> "Sessions":
        import polars as pl

        return cls(item_ids, items, offsets, pl.Series(np.arange(len(offsets) - 1)).cast(pl.String))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[str]]:
        for start, end in pairwise(self.offsets):
            yield [self.item_ids[item] for item in self.items[start:end].tolist()]

    def clicks(self, session: int) -> list[Click]:
        """The session at this index, with its event types and times."""
        places = range(self.offsets[:-1][session], self.offsets[1:][session])
        return [
            Click(
                self.item_ids[self.items[place]],
                None if self.events is None else self.event_types[self.events[place]],
                None if self.times is None else float(self.times[place]),
            )
            for place in places
        ]

    def __repr__(self) -> str:
        return f"Sessions({len(self):,} sessions, {len(self.items):,} clicks)"

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def examples(self) -> int:
        """Every click but a session's first is something to predict."""
        return len(self.items) - len(self)

    @cached_property
    def until(self) -> float | None:
        """The time of the last click, but for a few that a wrong clock has put long after the others."""
        return None if self.times is None or not len(self.times) else end_of(self.times)

    @property
    def click_limit(self) -> int:
        """The most clicks of one session that training reads, so that a bot cannot outweigh the visitors."""
        return max(200, 20 * int(np.quantile(self.lengths, 0.5, method="lower"))) if len(self) else 0

    def digest(self) -> bytes:
        """Tells whether unfinished work was done on these clicks."""
        digest = sha256(json.dumps([self.item_ids, self.event_types]).encode())
        for column in (self.items, self.offsets, self.times, self.events):
            digest.update(b"" if column is None else column.tobytes())
        return digest.digest()

    def take(self, sessions: Ints, latest: int | None = None) -> "Sessions":
        """The sessions at these indices, whole or cut to their `latest` clicks."""
        lengths = self.lengths[sessions] if latest is None else np.minimum(self.lengths[sessions], latest)
        clicks = ranges(self.offsets[sessions + 1] - lengths, lengths)
        return replace(
            self,
            items=self.items[clicks],
            offsets=offsets_of(lengths),
            session_ids=self.session_ids.gather(sessions),
            times=None if self.times is None else self.times[clicks],
            events=None if self.events is None else self.events[clicks],
        )

    def only(self, kept: Mask) -> "Sessions":
        """The clicks that are `kept`, in the sessions that have any."""
        lengths = np.add.reduceat(kept, self.offsets[:-1], dtype=np.int64)
        return replace(
            self,
            items=self.items[kept],
            offsets=offsets_of(lengths[lengths > 0]),
            session_ids=self.session_ids.filter(lengths > 0),
            times=None if self.times is None else self.times[kept],
            events=None if self.events is None else self.events[kept],
        )

    def split(self, newest: int) -> tuple["Sessions", "Sessions"]:
        """(the older sessions, the `newest` ones)"""
        order, cut = np.arange(len(self)), max(0, len(self) - newest)
        return self.take(order[:cut]), self.take(order[cut:])


def _as_written(sessions: Iterable[Iterable[object]]) -> set[str]:
    """The ids among these that need no cleaning."""
    written = {entry.strip() for session in sessions for entry in session if isinstance(entry, str)}
    return written if any(map(re.compile(DECIMAL).match, written)) else set(map(as_id, written))


def numbered_types(labels: "pl.Series") -> tuple[tuple[str, ...], Ints | None]:
    """(the types, most common first; each click's index). A click without a type is a view."""
    import polars as pl

    if not labels.count():
        return (), None
    labels = labels.cast(pl.String).fill_null("view").alias("type")
    counts = labels.value_counts()
    types = counts.sort("count", "type", descending=[True, False])["type"]
    return tuple(types), labels.cast(pl.Enum(types)).to_physical().cast(pl.Int32).to_numpy()


def _filled_times(clicks: list[Click], lengths: Ints) -> Floats | None:
    """A click without a time takes its neighbour's. None unless every session has some time."""
    import polars as pl

    times = pl.Series([click.timestamp for click in clicks], dtype=pl.Float64)
    if not times.count():
        return None
    rows = pl.DataFrame({"time": times, "session": np.repeat(np.arange(len(lengths)), lengths)})
    times = rows.select(pl.col("time").forward_fill().backward_fill().over("session")).to_series()
    return None if times.has_nulls() else times.to_numpy()
