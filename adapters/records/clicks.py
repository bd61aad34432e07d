"""From a record's bytes to its clicks, read as the model's training log was."""

import json
import time
from collections.abc import Callable, Container, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import msgspec

from recokit.adapters.records.fields import Fields, Names, fields_among, names_in, value_at
from recokit.data.ids import as_id, label, session_key, split_ids
from recokit.data.names import UNUSED
from recokit.data.reading import Reading
from recokit.data.times import as_seconds
from recokit.errors import RecokitError

MAX_RECORD_BYTES = 64 * 1024
MAX_ID_BYTES = 1024
MAX_ITEMS = 1000  # in one record, each of which gets an answer
_REGISTRY_HEADER_BYTES = 5  # a zero and the schema's number
_JSON = msgspec.json.Decoder(float_hook=str)
_USUAL = Reading()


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
    event_type: str | None = None  # as `label` gives it
    timestamp: float | None = None  # the event's own time, where `time` is that
    has_session_id: bool = True  # or else `session` is a visitor's id, and only a pause can end the session


def decode_json(value: bytes) -> Any:
    """JSON, also behind a schema registry's header. A number with a point stays text, so that 7.10 is not 7.1."""
    value = value[_REGISTRY_HEADER_BYTES:] if value.startswith(b"\0") else value
    try:
        return _JSON.decode(value)
    except msgspec.DecodeError:
        if b"NaN" not in value:
            raise
        return json.loads(value, parse_float=str, parse_constant=lambda _: None)  # as Python writes a missing number


@dataclass(frozen=True)
class ClickFormat:
    """Where records differ from the log that the model was trained on. A dot in a name reaches into an object.

    >>> ClickFormat(session_field="context.visit", item_field="sku")
    """

    session_field: str | None = None
    item_field: str | None = None
    time_field: str | None = None
    event_field: str | None = None
    event_types: tuple[str, ...] | None = None
    decoder: Callable[[bytes], Mapping[str, Any]] = decode_json
    visitor_field: str | None = None

    def read(self, record: Record, reading: Reading = _USUAL) -> list[Click]:
        """A click for each item of a wanted event type. A bad record raises RecokitError with the reason."""
        if record.value is None:
            key = record.key and record.key.decode(errors="surrogateescape")
            return [Click(record.source, record.time, _id(key, "a tombstone's key", {""}), None)]
        if len(record.value) > MAX_RECORD_BYTES:
            raise RecokitError(f"the record is larger than {MAX_RECORD_BYTES:,} bytes")
        try:
            event = self.decoder(record.value)
        except Exception as error:  # a user's decoder can raise anything, and no record may stop the stream
            raise RecokitError(f"cannot be decoded: {_described(error)}") from None
        if not isinstance(event, dict | Mapping):
            raise RecokitError(f"the record is {type(event).__name__}, not an object")
        return self._clicks(event, record, reading)

    def _clicks(self, event: Mapping[str, Any], record: Record, reading: Reading) -> list[Click]:
        fields = fields_among(names_in(event), self._flags, tuple(reading.columns.items()))
        items = _items(event, fields, reading)
        kinds = _beside(items, fields.event and value_at(event, fields.event))
        times = zip(*(_beside(items, value_at(event, name)) for name in fields.time), strict=True)
        clicks, missing = [], None
        for item, written in zip(items, kinds, strict=True):
            parts = next(times, ())
            # The type comes first, because a search or a page view has no item to be missing.
            kind = self._event_type(written, fields, reading)
            if not self._wants(kind, reading):
                continue
            session = _session(event, fields, reading)
            text = _text(item, fields.item[0], reading.decimal_items)
            if text in reading.missing:
                missing = text
                continue
            own = _own_time(parts, fields, reading)
            when = min(record.time, time.time()) if own is None else own
            clicks.append(Click(record.source, when, session, text, kind, own, fields.session is not None))
        if missing is not None and not clicks:
            raise _missing(fields.item[0], missing)
        return clicks

    @cached_property
    def _flags(self) -> Names:
        flags = {role: getattr(self, f"{role}_field") for role in ("session", "visitor", "item", "time", "event")}
        return tuple((role, name) for role, name in flags.items() if name)

    def _event_type(self, written: object, fields: Fields, reading: Reading) -> str | None:
        if fields.event is None:
            return None
        if self.event_field and (self.event_types or reading.event_types) and not reading.skips_untyped:
            return label(_id(written, fields.event, reading.missing))  # a mistyped flag must not let every type in
        text = _text(written, fields.event) if type(written) in (str, int) else ""
        return None if text in reading.missing else label(text)

    def _wants(self, kind: str | None, reading: Reading) -> bool:
        if kind is None:
            return not reading.skips_untyped
        return kind in map(label, self.event_types) if self.event_types else reading.keeps(kind)


def _items(event: Mapping[str, Any], fields: Fields, reading: Reading) -> list[Any]:
    items = []
    for name in fields.item:
        value = value_at(event, name)
        if isinstance(value, str) and reading.item_separator not in (None, UNUSED):
            value = split_ids(value, reading.item_separator or "")
        items += value if isinstance(value, list) else [value]
    if len(items) > MAX_ITEMS:
        raise RecokitError(f"the record has more than {MAX_ITEMS:,} items")
    return items


def _beside(items: list[Any], value: object) -> list[Any]:
    """One value for each item."""
    return value if isinstance(value, list) and len(value) == len(items) else [value] * len(items)


def _session(event: Mapping[str, Any], fields: Fields, reading: Reading) -> str:
    if fields.session is None:
        name = fields.visitor or ""
        return _id(value_at(event, name), name, reading.nobody)
    session = _id(value_at(event, fields.session), fields.session, reading.missing)
    if fields.visitor is None or (visitor := _text(value_at(event, fields.visitor), fields.visitor)) in reading.nobody:
        return session
    return session_key(visitor, session)


def _own_time(parts: tuple[Any, ...], fields: Fields, reading: Reading) -> float | None:
    if len(parts) > 1 and all(isinstance(part, str | int) for part in parts):
        parts = (" ".join(map(str, parts)),)
    try:
        seconds = as_seconds(parts[-1], reading.time_format, reading.month_first) if parts else None
    except RecokitError as error:
        if not fields.time_is_guessed:
            raise RecokitError(f"{_printable(fields.time[-1])}: {error}") from None
        return None
    # A wrong clock must not end this session or age the others.
    return seconds if seconds is not None and seconds <= time.time() else None


def _id(value: object, name: str, missing: Container[str]) -> str:
    if (text := _text(value, name)) in missing:
        raise _missing(name, text)
    return text


def _missing(name: str, placeholder: str) -> RecokitError:
    return RecokitError(f"{_printable(name)} is missing" + (f": it is {placeholder!a}" if placeholder else ""))


def _text(value: object, name: str, decimals: bool = False) -> str:
    """No message shows a value, which may be nested too deeply to print."""
    try:
        text = "" if value is None else value.strip() if decimals and isinstance(value, str) else as_id(value)
        size = len(text.encode())
    except ValueError:
        kind = type(value).__name__
        raise RecokitError(f"{_printable(name)} must be text or a whole number, not this {kind}") from None
    if size > MAX_ID_BYTES:
        raise RecokitError(f"{_printable(name)} is longer than {MAX_ID_BYTES:,} bytes")
    return text


def _described(error: Exception) -> str:
    return _printable(": ".join([type(error).__name__, *(each for each in error.args if isinstance(each, str))]))


def _printable(text: str) -> str:
    return ascii(text[:200])[1:-1]
