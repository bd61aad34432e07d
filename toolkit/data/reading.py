"""How events are read. Training finds it out, the model keeps it, and logs, the stream and HTTP all follow it."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any, Self

from recokit.data.ids import MISSING, label

IDLE_MINUTES = 30.0


@dataclass(frozen=True)
class Reading:
    """A flag overrides any of it, and a column that some input lacks is looked for by its usual names."""

    idle_minutes: float | None = None  # None leaves a session id whole, and cuts a visitor's clicks at IDLE_MINUTES
    event_types: tuple[str, ...] | None = None  # None keeps every type
    columns: Mapping[str, str] = field(default_factory=dict, hash=False)  # role: name, or "none"
    time_format: str | None = None
    keep_ids: tuple[str, ...] = ()  # real ids that look like a missing value
    decimal_ids: tuple[str, ...] = ()  # the roles among whose ids 7.0 is a name, and not 7
    long_pause_minutes: float = IDLE_MINUTES  # hardly any pause within a training session was longer
    column_names: tuple[str, ...] | None = None  # of a file that has no header
    encoding: str | None = None  # of a file that is not UTF-8

    def idle_seconds(self, has_session_id: bool) -> float:
        """The pause that ends a session."""
        return 60 * (self.idle_minutes or (math.inf if has_session_id else IDLE_MINUTES))

    @property
    def keep_seconds(self) -> float:
        """How long a live session may be silent and still go on."""
        return 60 * (self.idle_minutes or self.long_pause_minutes)

    def keeps(self, event_type: str | None) -> bool:
        """An event that names no type is a click."""
        return event_type is None or not self.event_types or label(event_type) in map(label, self.event_types)

    def is_missing(self, text: str) -> bool:
        return text in MISSING and text not in self.keep_ids

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_json(cls, value: Mapping[str, Any]) -> Self:
        """Format 1 has only `idle_minutes` and `event_types`."""
        fields: dict[str, Any] = {name: tuple(each) if isinstance(each, list) else each for name, each in value.items()}
        return cls(**fields)
