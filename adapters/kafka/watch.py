"""Comparing a topic's ends with what has been read. To a fetch, an outage or a stall is just a quiet topic."""

import time
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

from recokit.adapters.engine import BATCH_RECORDS, Read
from recokit.adapters.kafka.reader import TopicReader
from recokit.adapters.state.store import Position, State

SURVEY_SECONDS = 2.0
# Longer than Kafka takes to replace a dead broker or worker.
STALL_SECONDS = 30.0


class Survey(NamedTuple):
    positions: dict[int, Position]  # of the whole group
    ends: dict[int, int]  # of each partition whose leader answered
    waiting: dict[int, int]  # records in each of those
    offline: list[int]  # these did not answer twice running, so it is no mere change of leader
    error: Exception | None


class Watch:
    """Asks the brokers in the background, so that one that does not answer holds up no click."""

    def __init__(self, reader: TopicReader, state: State) -> None:
        self._reader, self._state = reader, state
        self._ends: Any = None  # a future
        self._asked_at = 0.0
        self._read_before: dict[int, Position] = {}
        self._silent: set[int] = set()
        self.restart()

    def restart(self) -> None:
        self._ends = None
        self._in_touch_at = time.monotonic()
        self._stalled_since: dict[int, float] = {}

    def note(self, reads: Mapping[int, Read]) -> None:
        if sum(len(read.records) for read in reads.values()) >= BATCH_RECORDS:
            self._stalled_since.clear()  # under a backlog, partitions take long turns
        for partition in reads:
            self._stalled_since.pop(partition, None)

    def survey(self) -> Survey | None:
        """A new survey, if one has come in."""
        now = time.monotonic()
        if self._ends is None and now - self._asked_at > SURVEY_SECONDS:
            self._read_before = dict(self._reader.positions)
            self._ends, self._asked_at = self._reader.consumer.ends_later(self._reader.topic), now
        if self._ends is None or not self._ends.is_done:
            return None
        answered, self._ends = self._ends, None
        if answered.failed():
            raise answered.exception
        return self._compare(*answered.value)

    def stall(self) -> str | None:
        """What is wrong, if the consumer has been stuck for long."""
        long_ago, topic = time.monotonic() - STALL_SECONDS, self._reader.topic
        if self._in_touch_at < long_ago:
            what = f"word of {topic}" if self._reader.joined else "place in the consumer group"
            return f"no {what} for {STALL_SECONDS:g} s"
        if stalled := sorted(partition for partition, since in self._stalled_since.items() if since < long_ago):
            return f"records have waited unread in {topic}{stalled} for {STALL_SECONDS:g} s"
        return None

    def _compare(self, ends: dict[int, int], error: Exception | None) -> Survey:
        if any(position.next_offset > ends[each] for each, position in self._read_before.items() if each in ends):
            self._reader.check_range()
        positions = dict.fromkeys(ends, Position(0)) | self._state.positions(self._reader.topic)
        waiting = {partition: max(0, end - positions[partition].next_offset) for partition, end in ends.items()}
        silent = set(positions) - set(ends)
        offline, self._silent = sorted(silent & self._silent), silent
        self._note_waiting([partition for partition in self._reader.positions if waiting.get(partition)])
        if ends and self._reader.joined:
            self._in_touch_at = time.monotonic()
        return Survey(positions, ends, waiting, offline, error)

    def _note_waiting(self, partitions: Collection[int]) -> None:
        self._stalled_since = {each: self._stalled_since.get(each, time.monotonic()) for each in partitions}
