"""Sessions in catalogue rows. Training, fine-tuning, evaluation and serving all pass this one thing."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from recokit.data.catalogue import VIEW, Catalogue
from recokit.data.sessions import Click, Sessions
from recokit.support.arrays import Floats, Ints, Mask, needed_for, offsets_of, ranges

NO_CLICK = -1  # in place of a live click's number
ALL_CLICKS = np.iinfo(np.int64).max
BARE = {"time": np.nan, "event": VIEW}  # the columns of a click that is only an id


class Moments(NamedTuple):
    """When each session is answered. Live clicks are numbered from 0, in the order in which they are learned."""

    learned: Ints  # [sessions]: how many had been learned by then
    own: Ints  # [sessions]: the number of its own latest one, or NO_CLICK


class LiveClicks(NamedTuple):
    """Clicks to learn, in order."""

    first: int  # the number of the first one
    items: Ints  # [clicks], catalogue rows
    times: Floats  # seconds since 1970, or NaN
    events: Ints  # indices into `Catalogue.event_types`
    previous: Ints  # the number of the same visit's click before this one, or NO_CLICK
    repeats: Mask  # the visit has clicked this item before


@dataclass(frozen=True, eq=False)
class Batch:
    """Session `s` has the clicks from `offsets[s]` to `offsets[s + 1]` of each column.

    The columns are "item" (a row), "time" (seconds since 1970, or NaN) and "event" (an index into
    `catalogue.event_types`). An id that the catalogue lacks is a stranger, and has a row past the catalogue's end.

    >>> batch["item"][batch.offsets[0] : batch.offsets[1]]  # the first session
    """

    catalogue: Catalogue
    offsets: Ints
    columns: Mapping[str, NDArray[Any]]
    strangers: Sequence[str] = ()
    when: Moments | None = None  # None is now
    notes: dict[object, Any] = field(default_factory=dict, init=False)  # what a source leaves for its own `describe`

    @classmethod
    def of_sessions(cls, sessions: Sessions, catalogue: Catalogue) -> Self:
        rows, strangers = _located(sessions.item_ids, catalogue)
        codes = np.array([catalogue.event_codes.get(name, VIEW) for name in sessions.event_types], np.int8)
        columns = {
            "item": rows[sessions.items],
            "time": np.full(len(sessions.items), np.nan) if sessions.times is None else np.array(sessions.times),
            "event": np.full(len(sessions.items), VIEW, np.int8) if sessions.events is None else codes[sessions.events],
        }
        return cls(catalogue, np.array(sessions.offsets), columns, strangers)

    @classmethod
    def of_clicks(cls, sessions: Sequence[Sequence[Click]], catalogue: Catalogue, when: Moments | None = None) -> Self:
        clicks = [click for session in sessions for click in session]
        ids, types, times = zip(*clicks, strict=True) if clicks else ((), (), ())
        rows, strangers = _located(ids, catalogue)
        events = np.array([catalogue.event_codes.get(name, VIEW) for name in types], np.int8)
        columns = {"item": rows, "time": np.array(times, np.float64), "event": events}
        return cls(catalogue, offsets_of(np.array([*map(len, sessions)])), columns, strangers, when)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, column: str) -> NDArray[Any]:
        return self.columns[column]

    @cached_property
    def lengths(self) -> Ints:
        return self.offsets[1:] - self.offsets[:-1]

    @property
    def owners(self) -> Ints:
        """[clicks]: the session of each."""
        return np.repeat(np.arange(len(self)), self.lengths)

    @property
    def examples(self) -> int:
        """Every click but a session's first is something to predict."""
        return len(self["item"]) - len(self)

    @cached_property
    def last_items(self) -> Ints:
        """[sessions], with -1 for an empty one."""
        return np.where(self.lengths > 0, np.append(self["item"], -1)[self.offsets[1:] - 1], -1).astype(np.int32)

    @cached_property
    def gaps(self) -> Floats:
        """[clicks]: seconds since the session's click before, or NaN."""
        gaps = np.full(len(self["time"]) + 1, np.nan)  # the spare place is where an empty last session starts
        np.subtract(self["time"][1:], self["time"][:-1], out=gaps[1:-1])
        gaps[self.offsets[:-1]] = np.nan
        return gaps[:-1].clip(0)

    @property
    def repeats(self) -> Mask:
        """[clicks]: the session has clicked the item before."""
        repeats = np.ones(len(self["item"]), np.bool_)
        repeats[np.unique(self.owners * self.row_count + self["item"], return_index=True)[1]] = False
        return repeats

    @property
    def row_count(self) -> int:
        return len(self.catalogue) + len(self.strangers)

    @cached_property
    def placed(self) -> Mask:
        """[clicks]: training met the item, or others that are like it."""
        return self.lookup(self.catalogue.placed, self["item"], False)

    @cached_property
    def cold(self) -> Mask:
        """[sessions]: no click is `placed`."""
        placed = offsets_of(self.placed)[self.offsets]
        return placed[1:] == placed[:-1]  # type: ignore[no-any-return]

    @cached_property
    def moments(self) -> Moments:
        return self.when or Moments(np.full(len(self), ALL_CLICKS), np.full(len(self), NO_CLICK))

    @staticmethod
    def lookup(values: NDArray[Any], rows: Ints, default: Any = 0) -> NDArray[Any]:
        """`values[rows]`, with `default` for -1 and for the rows of items that came after `values` was made."""
        return np.where((rows >= 0) & (rows < len(values)), values.take(rows, mode="clip"), default)

    def ids(self, rows: Iterable[int]) -> list[str]:
        ids = self.catalogue.ids
        if not self.strangers:
            return list(map(ids.__getitem__, rows))
        return [ids[row] if row < len(ids) else self.strangers[row - len(ids)] for row in rows]

    def on(self, catalogue: Catalogue) -> "Batch":
        """The same sessions in another catalogue's rows."""
        used, places = np.unique(self["item"], return_inverse=True)
        rows, strangers = _located(self.ids(used.tolist()), catalogue)
        return Batch(catalogue, self.offsets, {**self.columns, "item": rows[places]}, strangers)

    def runs(self, starts: Ints, lengths: Ints, when: Moments | None = None) -> Self:
        """Each run of clicks as a session."""
        clicks = ranges(starts, lengths)
        columns = {name: values[clicks] for name, values in self.columns.items()}
        return replace(self, offsets=offsets_of(lengths), columns=columns, when=when)

    def take(self, sessions: Ints) -> Self:
        return self.runs(self.offsets[sessions], self.lengths[sessions])

    def prefixes(self, lasts: Ints, max_clicks: int, when: Moments | None = None) -> Self:
        """For each of these clicks, its session up to and with it, cut to the latest `max_clicks`."""
        lengths = np.minimum(lasts + 1 - self.offsets[np.searchsorted(self.offsets, lasts, "right") - 1], max_clicks)
        return self.runs(lasts + 1 - lengths, lengths, when)

    def only(self, clicks: Mask) -> Self:
        """Without the other clicks, and without the sessions that are then empty."""
        columns = {name: values[clicks] for name, values in self.columns.items()}
        return replace(self, offsets=np.unique(offsets_of(clicks)[self.offsets]), columns=columns)

    def without(self, column: str, sessions: Mask) -> Self:
        """With these sessions as a caller would give them who lacks the "time" or the "event"."""
        values = np.where(np.repeat(sessions, self.lengths), BARE[column], self[column])
        return replace(self, columns={**self.columns, column: values})

    def split(self, newest: int) -> tuple[Self, Self]:
        """(the older sessions, the `newest` ones)"""
        order, cut = np.arange(len(self)), max(0, len(self) - newest)
        return self.take(order[:cut]), self.take(order[cut:])

    def sample(self, examples: int, rng: np.random.Generator) -> Self:
        """Whole sessions drawn at random until they hold about this many examples, in their order."""
        drawn = rng.permutation(len(self))
        return self.take(np.sort(drawn[: needed_for(examples, self.lengths[drawn] - 1)]))

    def then(self, later: "Batch") -> "Batch":
        """These sessions and the later ones, in this one's catalogue."""
        if later.catalogue is not self.catalogue or later.strangers is not self.strangers:
            everyone = Catalogue([*self.catalogue.ids, *self.strangers])
            later = later.on(everyone)
            strangers: Sequence[str] = [*self.strangers, *later.strangers]
        else:
            strangers = self.strangers
        columns = {name: np.append(values, later[name]) for name, values in self.columns.items()}
        return Batch(self.catalogue, offsets_of(np.append(self.lengths, later.lengths)), columns, strangers)


def _located(ids: Sequence[str], catalogue: Catalogue) -> tuple[Ints, list[str]]:
    """(each id's row, the strangers)"""
    rows: list[Any] = list(map(catalogue.rows.get, ids))
    strangers: dict[str, int] = {}
    if None in rows:
        for place, item in enumerate(ids):
            if rows[place] is None:
                rows[place] = strangers.setdefault(item, len(catalogue) + len(strangers))
    return np.array(rows, np.int32), list(strangers)
