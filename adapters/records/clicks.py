"""From a record's bytes to a click."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any, NamedTuple

import msgspec

from recokit.data.ids import label
from recokit.data.sessions import as_id
from recokit.data.times import epoch_seconds
from recokit.errors import RecokitError

MAX_RECORD_BYTES = 64 * 1024
MAX_ID_BYTES = 1024
USUAL_EVENT_FIELDS = ("event_type", "event", "type")


class Source(msgspec.Struct, frozen=True, gc=False):
    """Where a record came from. A file is a topic of one partition, and its line numbers are the offsets."""

    topic: str
    partition: int
    offset: int


class Record(NamedTuple):
    source: Source
    time: float  # when it was written, in seconds since 1970
    key: bytes | None
    value: bytes | None


class Click(NamedTuple):
    source: Source
    time: float
    session: str
    item: str | None  # None erases the session
    event_type: str | None = None
    timestamp: float | None = None  # the event's own time, where `time` is that
    has_session_id: bool = True


@dataclass(frozen=True)
class ClickFormat:
    """How to find a click in a record. A dot in a field's name reaches into a nested object.

    >>> ClickFormat(session_field="context.visit", item_field="sku")
    """

    session_field: str = "session_id"
    item_field: str = "item_id"
    time_field: str = "timestamp"
    event_field: str | None = None  # None tries the usual names, and takes a record without any for a click
    event_types: tuple[str, ...] | None = None  # None keeps the types that the model was trained on
    decoder: Callable[[bytes], Mapping[str, Any]] = msgspec.json.decode

    def read(self, record: Record, trained_types: Collection[str] | None = None) -> Click | None:
        """None for an unwanted event type. A bad record raises RecokitError with the reason."""
        if record.value is None:
            return Click(record.source, record.time, _erased_session(record.key), None)
        event = self._decode(record.value)
        wanted = self.event_types or trained_types
        # The type comes first, because a search or a page view has no item to be missing.
        if wanted and (kind := self._event_type(event)) is not None and label(kind) not in map(label, wanted):
            return None
        session, item = _id_at(event, self.session_field), _id_at(event, self.item_field)
        when, kind = self._time(event, record), self._event_type(event)
        return Click(record.source, when, session, item, kind and label(kind), None if when == record.time else when)

    def _decode(self, value: bytes) -> Mapping[str, Any]:
        if len(value) > MAX_RECORD_BYTES:
            raise RecokitError(f"the record is larger than {MAX_RECORD_BYTES:,} bytes")
        try:
            event = self.decoder(value)
        except Exception as error:  # a user's decoder can raise anything, and no record may stop the stream
            raise RecokitError(f"cannot be decoded: {error!a:.200}") from error
        if not isinstance(event, dict | Mapping):
            raise RecokitError(f"the record is {type(event).__name__}, not an object")
        return event

    def _event_type(self, event: Mapping[str, Any]) -> str | None:
        if self.event_field:
            return _id_at(event, self.event_field)
        return next((str(event[name]) for name in USUAL_EVENT_FIELDS if event.get(name) is not None), None)

    def _time(self, event: Mapping[str, Any], record: Record) -> float:
        value = _value_at(event, self.time_field)
        try:
            seconds = record.time if value is None or value == "" else _seconds(value)
        except (ValueError, TypeError, OverflowError):
            raise RecokitError(f"{self.time_field} is neither an epoch time nor ISO 8601: {value!a:.60}") from None
        now = time.time()
        # A wrong clock must not end this session or age the others.
        return seconds if seconds <= now else min(record.time, now)


def _value_at(event: Mapping[str, Any], field: str) -> Any:
    value = event.get(field)
    if value is None and "." in field:
        outer, inner = field.split(".", 1)
        if isinstance(nested := event.get(outer), dict | Mapping):
            return _value_at(nested, inner)
    return value


def _id_at(event: Mapping[str, Any], field: str) -> str:
    value = _value_at(event, field)
    if value is None or value == "":
        raise RecokitError(f"{field} is missing")
    try:
        text = as_id(value)
        size = len(text.encode())
    except ValueError:
        raise RecokitError(f"{field} must be text or a whole number, not {value!a:.60}") from None
    if size > MAX_ID_BYTES:
        raise RecokitError(f"{field} is longer than {MAX_ID_BYTES:,} bytes")
    return text


def _erased_session(key: bytes | None) -> str:
    return _id_at({"a tombstone's key": key and key.decode(errors="surrogateescape")}, "a tombstone's key")


def _seconds(value: Any) -> float:
    if isinstance(value, str):
        try:
            value = float(value)
        except ValueError:
            value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        return value.replace(tzinfo=value.tzinfo or UTC).timestamp()
    if isinstance(value, bool) or not math.isfinite(value):
        raise ValueError(value)
    return epoch_seconds(float(value))
