"""Reading a topic from the positions in the state, which outrank the group's offsets in Kafka."""

import logging
import time
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from kafka import OffsetAndMetadata, TopicPartition
from kafka.errors import KafkaError, LogTruncationError, OffsetOutOfRangeError

from recokit.adapters.engine import BATCH_RECORDS, Read
from recokit.adapters.kafka.client import Fetched
from recokit.adapters.kafka.options import KafkaOptions
from recokit.adapters.records.clicks import Record, Source
from recokit.adapters.state.store import Position, State
from recokit.errors import RecokitError

log = logging.getLogger("recokit")

_WAIT_MS = 200  # records end a wait early
_CLOSE_MS = 1000


class TopicReader:
    def __init__(self, options: KafkaOptions, topic: str, state: State) -> None:
        self.topic, self._options, self._state = topic, options, state
        self.consumer = options.consumer(state.group)
        self.joined = False
        self.positions: dict[int, Position] = {}  # of the partitions that this worker holds
        self._beginnings: dict[int, int] = {}  # as last looked up
        self._needs_seek = True

    def start(self, partitions: Collection[int], from_beginning: bool) -> None:
        """Where a new group starts is stored before it joins, so that no click is missed meanwhile."""
        self.consumer.subscribe([self.topic])
        # This also loads the topic's metadata. Loaded after the join, it would start a second rebalance.
        starts, _ = self.consumer.beginnings(self.topic) if from_beginning else self.consumer.ends(self.topic)
        starts |= self.consumer.committed_offsets(self._named(partitions))
        if not self._state.positions(self.topic):
            if offline := sorted(set(partitions) - set(starts)):
                raise RecokitError(f"a new group cannot start while {self.topic}{offline} has no leader: restore it")
            self._state.start_at(self.topic, starts)

    def rewind(self) -> None:
        """Go back to the stored positions before reading on."""
        self._needs_seek = True

    def reconnect(self) -> None:
        fresh = self._options.consumer(self._state.group)
        self.close()
        self.consumer, self.joined = fresh, False
        fresh.subscribe([self.topic])

    def read(self) -> dict[int, Read]:
        if self.consumer.must_join and not self._join():
            return {}
        if self._needs_seek:
            self._seek()
        try:
            fetched = self.consumer.fetch(BATCH_RECORDS, _WAIT_MS)
        except (OffsetOutOfRangeError, LogTruncationError):
            self.rewind()
            self.check_range()
            return {}
        # Transaction markers and aborted records move a partition on without bringing a record.
        return {
            partition: self._as_read(partition, fetched.get(partition, ()), reached)
            for partition, reached in self.consumer.reached().items()
            if partition in fetched or reached > self.positions[partition].next_offset
        }

    def check_range(self) -> None:
        """Raise if a stored position is no longer in the topic."""
        # Other workers move the positions on. In this order, that cannot look like a fault.
        self._beginnings = self.consumer.beginnings(self.topic).found
        stored = self._state.positions(self.topic)
        ends = self.consumer.ends(self.topic).found
        for partition, position in stored.items():
            offset = position.next_offset
            if offset > (end := ends.get(partition, offset)):
                raise self._changed(partition, f"ends at offset {end} but was read up to {offset}")
            if offset < (beginning := self._beginnings.get(partition, offset)):
                raise RecokitError(
                    f"{self.topic}[{partition}] dropped offsets {offset} to {beginning - 1} before they were read: "
                    "lengthen its retention, and start again with a new --group and --from-beginning"
                )

    def commit(self) -> None:
        """Tell Kafka the positions, for its lag monitors. A failure is harmless: the next commit repeats it."""
        if offsets := self._offsets():
            self.consumer.commit_async(offsets, lambda *_: None)

    def close(self) -> None:
        with suppress(KafkaError):
            self.consumer.commit(self._offsets(), _CLOSE_MS)
        with suppress(KafkaError):
            self.consumer.close(timeout_ms=_CLOSE_MS)

    def _join(self) -> bool:
        self.commit()
        self.joined = False
        if self.consumer.join(_WAIT_MS):
            self.joined = self._needs_seek = True
            self.positions = {}
        return self.joined

    def _seek(self) -> None:
        partitions = sorted(where.partition for where in self.consumer.assignment())
        self._state.start_at(self.topic, dict.fromkeys(partitions, 0))  # a partition added later is read whole
        stored = self._state.positions(self.topic)
        for partition in partitions:
            # The last record is read again, to see that this is still the same topic.
            last = stored[partition].last_offset
            is_kept = last is not None and last >= self._beginnings.get(partition, 0)
            self.consumer.seek(
                TopicPartition(self.topic, partition), last if is_kept else stored[partition].next_offset
            )
        if not self.positions:
            log.info("Reading partitions %s of %s", partitions, self.topic)
            self._mention_other_offsets(partitions, stored)
        self.positions = {partition: stored[partition] for partition in partitions}
        self._needs_seek = False

    def _mention_other_offsets(self, partitions: Collection[int], stored: dict[int, Position]) -> None:
        with suppress(KafkaError):
            for partition, committed in self.consumer.committed_offsets(self._named(partitions)).items():
                if committed != (offset := stored[partition].next_offset):
                    log.info(
                        f"{self.topic}[{partition}] resumes at the state's offset {offset}, not at Kafka's "
                        f"{committed}; to start elsewhere, use a new --group"
                    )

    def _as_read(self, partition: int, fetched: Sequence[Fetched], reached: int) -> Read:
        start, now = self.positions[partition], time.time()
        records = []
        for record in fetched:
            if record.offset >= start.next_offset:
                written = record.timestamp / 1000 if record.timestamp > 0 else now
                records.append(Record(Source(self.topic, partition, record.offset), written, record.key, record.value))
            elif record.offset == start.last_offset and _checksum(record) != start.checksum:
                raise self._changed(partition, f"holds another record at offset {record.offset} than it did")
        end = start._replace(next_offset=max(reached, start.next_offset))
        if records:
            end = end._replace(last_offset=fetched[-1].offset, checksum=_checksum(fetched[-1]))
        return Read(records, start, end)

    def _changed(self, partition: int, how: str) -> RecokitError:
        return RecokitError(
            f"{self.topic}[{partition}] {how}, so the topic was recreated or rewound: "
            "start again with a new --group, and --from-beginning to read what it holds now"
        )

    def _offsets(self) -> dict[Any, Any]:
        held = self.positions if self.joined else {}
        return {
            TopicPartition(self.topic, each): OffsetAndMetadata(at.next_offset, "", -1) for each, at in held.items()
        }

    def _named(self, partitions: Collection[int]) -> list[Any]:
        return [TopicPartition(self.topic, partition) for partition in partitions]


def _checksum(record: Fetched) -> int:
    return zlib.crc32(b"%d %b" % (record.timestamp, record.value or b""))
