"""What a stream writes: answers, and reports of the records that it could not read."""

import logging
import time

import msgspec

from recokit.adapters.records.clicks import Source

log = logging.getLogger("recokit")


class Scored(msgspec.Struct, gc=False):
    item_id: str
    score: float


class Answer(msgspec.Struct, gc=False, omit_defaults=True):
    session_id: str
    item_id: str
    recommendations: list[Scored]
    model: str
    fallback: bool
    source: Source | None = None  # an event that came by HTTP has none


class DeadLetter(msgspec.Struct):
    source: Source
    reason: str
    payload: str


class BadRecordLog:
    """Logs the first few bad records of each minute, for a stream with no dead-letter topic."""

    _PER_MINUTE = 10

    def __init__(self) -> None:
        self._since, self._count = time.monotonic(), 0

    def write(self, place: str, reason: str) -> None:
        if time.monotonic() - self._since > 60:
            self._since, self._count = time.monotonic(), 0
        self._count += 1
        if self._count <= self._PER_MINUTE:
            more = " (further bad records this minute are only counted)" if self._count == self._PER_MINUTE else ""
            log.warning("Skipped %s: %s%s", place, reason, more)
