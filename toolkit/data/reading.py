"""How events are read. Training finds it out, the model keeps it, and logs, the stream and HTTP all follow it."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any, Self

from recokit.data.ids import MISSING, NOBODY, label

IDLE_MINUTES = 30.0


@dataclass(frozen=True)
class Reading:
    """A flag overrides any of it, and a column that some input lacks is looked for by its usual names.

    >>> read_sessions("next-week.csv", reading=model.reading)
    """

    idle_minutes: float | None = IDLE_MINUTES  # a longer pause ends a session; None if only a new session id does
    event_types: tuple[str, ...] | None = None  # None keeps every type
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)  # role: a name as its flag takes it
    column_names: tuple[str, ...] | None = None  # of a file that has no header
    time_format: str | None = None
    month_first: bool | None = None  # whether 01/02/2024 is in January; None if no date has told
    item_separator: str | None = None  # between the items that one cell lists
    decimal_items: bool = False  # the item ids include some such as 7.5, so 7.0 is a name and not 7
    keep_ids: tuple[str, ...] = ()  # real ids that look like a missing value
    missing_ids: tuple[str, ...] = ()  # more ways to write a missing value
    skips_untyped: bool = False  # the log had events with no type, and `event_types` left them out
    long_pause_minutes: float = IDLE_MINUTES  # hardly any pause within a training session was longer

    def idle_seconds(self, has_session_id: bool) -> float:
        """The pause that ends a session."""
        return 60 * (self.idle_minutes or (math.inf if has_session_id else IDLE_MINUTES))

    @property
    def keep_seconds(self) -> float:
        """How long a live session may be silent and still go on."""
        return 60 * (self.idle_minutes or self.long_pause_minutes)

    def keeps(self, event_type: str | None) -> bool:
        """An event that names no type is a click."""
        return event_type is None or not self.event_types or label(event_type) in self._labels

    @cached_property
    def _labels(self) -> frozenset[str]:
        return frozenset(map(label, self.event_types or ()))

    @cached_property
    def missing(self) -> frozenset[str]:
        """What stands in the place of an id where there is none."""
        return MISSING.union(self.missing_ids).difference(self.keep_ids) | {""}

    @cached_property
    def nobody(self) -> frozenset[str]:
        """The same for a visitor."""
        return self.missing | NOBODY.difference(self.keep_ids)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        """Format 1 has only `idle_minutes` and `event_types`."""
        fields: dict[str, Any] = {name: tuple(each) if isinstance(each, list) else each for name, each in value.items()}
        return cls(**fields)
