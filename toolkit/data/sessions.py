"""Click sessions as flat arrays, oldest session first."""

import json
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from hashlib import sha256
from itertools import pairwise
from numbers import Integral, Real
from typing import NamedTuple

import numpy as np
import polars as pl

from recokit.errors import RecokitError
from recokit.support.arrays import Floats, Ints, offsets_of, ranges

ItemId = str | int


def as_id(value: object) -> str:
    """Ids are text: 7, 7.0 and "7" are one item, and "007" is another."""
    if isinstance(value, str):
        return str(value)
    if not isinstance(value, bool) and (
        isinstance(value, Integral) or (isinstance(value, Real) and float(value).is_integer())
    ):
        return str(int(value))  # type: ignore[call-overload]
    raise RecokitError(f"{value!r} is not an id: give text or a whole number")


def as_ids(values: Iterable[object], argument: str) -> list[str]:
    # A string is iterable too, and would be read as one id a letter.
    if isinstance(values, str | bytes) or not hasattr(values, "__iter__"):
        raise RecokitError(f"{argument} must be a list of item ids, such as [{values!r}]")
    return [value if type(value) is str else as_id(value) for value in values]


class Click(NamedTuple):
    """One event of a session. A bare id is a view with no time."""

    item_id: str
    event_type: str | None = None
    timestamp: float | None = None  # seconds since 1970


@dataclass(frozen=True)
class Reading:
    """How a log's events became sessions. A model remembers it, so that the stream reads clicks the same way."""

    idle_minutes: float = 30.0
    event_types: tuple[str, ...] | None = None  # None keeps every type


@dataclass(frozen=True, eq=False, repr=False)
class Sessions:
    """Session `s` clicked `items[offsets[s]:offsets[s + 1]]`, which are indices into `item_ids`.

    >>> list(Sessions.from_lists([["a", "b"], [7]]))
    [['a', 'b'], ['7']]
    """

    item_ids: list[str]  # may hold ids that no click here uses
    items: Ints  # [clicks], int32
    offsets: Ints  # [sessions + 1], int64; no session is empty
    session_ids: pl.Series  # [sessions], text
    times: Floats | None = None  # [clicks], seconds since 1970
    categories: list[str | None] | None = None  # beside item_ids
    reading: Reading = Reading()
    event_types: tuple[str, ...] = ()
    events: Ints | None = None  # [clicks], indices into event_types
    attributes: pl.DataFrame | None = None  # `item_id`, and the log's columns that describe items

    @classmethod
    def from_lists(cls, sessions: Iterable[Iterable[object]]) -> "Sessions":
        """Sessions are named by their place in the list, and empty ones are left out."""
        lists = [as_ids(session, "each session") for session in sessions]
        codes: dict[str, int] = {}
        items = np.array([codes.setdefault(item, len(codes)) for session in lists for item in session], np.int32)
        lengths = np.array([len(session) for session in lists], np.int64)
        kept = np.flatnonzero(lengths)
        return cls(list(codes), items, offsets_of(lengths[kept]), pl.Series(kept).cast(pl.String))

    @classmethod
    def from_arrays(cls, item_ids: list[str], items: Ints, offsets: Ints) -> "Sessions":
        return cls(item_ids, items, offsets, pl.Series(np.arange(len(offsets) - 1)).cast(pl.String))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[str]]:
        for start, end in pairwise(self.offsets):
            yield [self.item_ids[item] for item in self.items[start:end].tolist()]

    def __repr__(self) -> str:
        return f"Sessions({len(self):,} sessions, {len(self.items):,} clicks)"

    @property
    def lengths(self) -> Ints:
        return np.diff(self.offsets)

    @property
    def examples(self) -> int:
        """Every click but a session's first is something to predict."""
        return len(self.items) - len(self)

    @property
    def until(self) -> float | None:
        """The time of the last click."""
        return None if self.times is None else float(self.times.max())

    @property
    def click_limit(self) -> int:
        """The most clicks of one session that training reads, so that a bot cannot outweigh the visitors."""
        return max(200, 20 * int(np.quantile(self.lengths, 0.5, method="lower"))) if len(self) else 0

    def digest(self) -> bytes:
        """Tells whether unfinished work was done on these clicks."""
        return sha256(json.dumps(self.item_ids).encode() + self.items.tobytes() + self.offsets.tobytes()).digest()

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

    def split(self, newest: int) -> tuple["Sessions", "Sessions"]:
        """(the older sessions, the `newest` ones)"""
        order, cut = np.arange(len(self)), max(0, len(self) - newest)
        return self.take(order[:cut]), self.take(order[cut:])

    def then(self, later: "Sessions") -> "Sessions":
        """The clicks of both, which must number their items alike."""
        offsets = offsets_of(np.append(self.lengths, later.lengths))
        return Sessions.from_arrays(later.item_ids, np.append(self.items, later.items), offsets)

    def sample(self, examples: int, rng: np.random.Generator) -> "Sessions":
        """Whole sessions drawn at random until they hold about this many examples, in their order."""
        drawn = rng.permutation(len(self))
        return self.take(np.sort(drawn[: np.searchsorted(np.cumsum(self.lengths[drawn] - 1), examples) + 1]))

    def prefixes(self, max_clicks: int, size: int) -> Iterator[tuple[Ints, Ints, Ints]]:
        """Every example, `size` at a time: (its latest clicks as a ragged array, their offsets, the next click)."""
        ends = ranges(self.offsets[:-1] + 1, self.lengths - 1)
        for first in range(0, len(ends), size):
            yield *self.endings(ends[first : first + size], max_clicks), self.items[ends[first : first + size]]

    def endings(self, ends: Ints, max_clicks: int) -> tuple[Ints, Ints]:
        """For each place in `items`, its session's latest clicks before that place, as a ragged array."""
        lengths = np.minimum(ends - self.offsets[np.searchsorted(self.offsets, ends) - 1], max_clicks)
        return self.items[ranges(ends - lengths, lengths)], offsets_of(lengths)
