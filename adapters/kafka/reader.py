"""Reading a topic from the positions in the state, which outrank the group's offsets in Kafka."""

import logging
import time
import zlib
from collections.abc import Collection, Mapping
from contextlib import suppress
from typing import Any

from kafka import ConsumerRebalanceListener, OffsetAndMetadata, TopicPartition
from kafka.errors import (
    KafkaError,
    LogTruncationError,
    NoOffsetForPartitionError,
    OffsetOutOfRangeError,
)

from recokit.adapters.engine import BATCH_RECORDS, Read
from recokit.adapters.records.clicks import Record, Source
from recokit.adapters.state.store import Position, State
from recokit.errors import RecokitError

log = logging.getLogger("recokit")

# kafka-python throws away a group join that completes between two polls. So polls are long, and out of step with the
# whole seconds that brokers take over a rebalance. Records end a poll early.
_POLL_MS = 730
_REQUEST_MS = 4000
_GATHER_MS = 5


class _Assignment(ConsumerRebalanceListener):
    """Runs on the client's own thread, where the consumer cannot be used: it only takes note."""

    joined = False
    needs_seek = False

    @property
    def settled(self) -> bool:
        return self.joined and not self.needs_seek

    def on_partitions_revoked(self, revoked: object) -> None:
        self.joined = False

    def on_partitions_assigned(self, assigned: object) -> None:
        self.joined = self.needs_seek = True


class TopicReader:
    def __init__(self, consumer: Any, topic: str, state: State) -> None:
        self.positions: dict[int, Position] = {}  # of the partitions that this worker holds
        self._consumer, self._topic, self._state = consumer, topic, state
        self._assignment = _Assignment()
        self._longest_fetch_ms = consumer.config["fetch_max_wait_ms"]

    @property
    def joined(self) -> bool:
        return self._assignment.joined

    def join(self, partitions: Collection[int], from_beginning: bool) -> None:
        """Join the group. Where it starts is stored first, so that no click is missed while it joins."""
        self._consumer.subscribe([self._topic], listener=self._assignment)
        # This also loads the topic's metadata. Loaded after the first poll, it would start a second rebalance.
        starts = self._beginnings(partitions) if from_beginning else self.ends(partitions)
        if not self._state.positions(self._topic):
            self._state.start_at(self._topic, starts | self._committed(partitions))

    def rewind(self) -> None:
        """Go back to the stored positions before reading on."""
        self._assignment.needs_seek = True

    def read(self) -> dict[int, Read]:
        if self.joined and self._assignment.needs_seek:
            self._seek()
        try:
            polled = self._gather()
        except (NoOffsetForPartitionError, OffsetOutOfRangeError, LogTruncationError):
            self.rewind()
            return {}
        if not self._assignment.settled:  # these were fetched from some other position
            return {}
        reads = {where.partition: self._as_read(where.partition, records) for where, records in polled.items()}
        return reads or self._markers_passed()

    def ends(self, partitions: Collection[int]) -> dict[int, int]:
        return _by_partition(self._consumer.end_offsets(self._named(partitions), _REQUEST_MS))

    def commit(self) -> None:
        """Tell Kafka the positions, for its lag monitors. A failure is harmless: the next commit repeats it."""
        if self.positions and self._assignment.settled:
            offsets = [OffsetAndMetadata(position.next_offset, "", -1) for position in self.positions.values()]
            with suppress(KafkaError):
                self._consumer.commit(dict(zip(self._named(self.positions), offsets, strict=True)), _POLL_MS)

    def close(self) -> None:
        self.commit()
        with suppress(KafkaError):
            self._consumer.close(timeout_ms=_POLL_MS)

    def _gather(self) -> dict[Any, list[Any]]:
        """A batch of the records that are waiting. One fetch may bring only a few of them."""
        started = time.monotonic()
        polled: dict[Any, list[Any]] = self._consumer.poll(_POLL_MS, BATCH_RECORDS)
        # A broker may sit out a fetch's whole wait, with other requests queued behind it. So the wait follows the
        # pace of the clicks: short on a busy topic, and long on a quiet one, where short ones would only burn CPU.
        quiet_ms = 1000 * (time.monotonic() - started)
        self._consumer._fetcher.config["fetch_max_wait_ms"] = min(1 + int(quiet_ms / 4), self._longest_fetch_ms)
        while (room := BATCH_RECORDS - sum(map(len, polled.values()))) and self._is_behind(polled):
            if not (more := self._consumer.poll(_GATHER_MS, room)):
                break
            for where, records in more.items():
                polled.setdefault(where, []).extend(records)
        return polled

    def _is_behind(self, polled: Mapping[Any, list[Any]]) -> bool:
        return self._assignment.settled and any(
            records[-1].offset + 1 < (self._consumer.highwater(where) or 0) for where, records in polled.items()
        )

    def _as_read(self, partition: int, polled: list[Any]) -> Read:
        start, last, now = self.positions[partition], polled[-1], time.time()
        records = []
        for record in polled:
            if record.offset >= start.next_offset:
                written = record.timestamp / 1000 if record.timestamp > 0 else now
                records.append(Record(Source(self._topic, partition, record.offset), written, record.key, record.value))
            elif record.offset == start.last_offset and _checksum(record) != start.checksum:
                raise self._changed(partition, f"holds another record at offset {record.offset} than it did")
        return Read(records, start, Position(last.offset + 1, last.offset, _checksum(last)) if records else start)

    def _markers_passed(self) -> dict[int, Read]:
        """Transaction markers and aborted records take up offsets, and would look like a backlog for ever."""
        reads = {}
        for partition, start in self.positions.items() if self._assignment.settled else ():
            reached = self._consumer.position(TopicPartition(self._topic, partition), 0)
            if reached is not None and reached > start.next_offset:
                reads[partition] = Read([], start, start._replace(next_offset=reached))
        return reads

    def _seek(self) -> None:
        partitions = sorted(where.partition for where in self._consumer.assignment())
        beginnings = self._beginnings(partitions)
        self._state.start_at(self._topic, beginnings)  # a partition that was added later is read whole
        stored, committed = self._state.positions(self._topic), self._committed(partitions)
        ends = self.ends(partitions)  # after the positions, which the last owner may still have been moving
        for partition in partitions:
            offset, last, beginning = (
                stored[partition].next_offset,
                stored[partition].last_offset,
                beginnings[partition],
            )
            if offset > ends[partition]:
                raise self._changed(partition, f"ends at offset {ends[partition]} but was read up to {offset}")
            if offset < beginning:
                raise RecokitError(
                    f"{self._topic}[{partition}] dropped offsets {offset} to {beginning - 1} before they were read: "
                    "lengthen its retention, and start again with a new --group and --from-beginning"
                )
            if committed.get(partition, offset) != offset:
                log.info(
                    f"{self._topic}[{partition}] resumes at the state's offset {offset}, not at Kafka's "
                    f"{committed[partition]}; to start elsewhere, use a new --group"
                )
            # The last record is read again, to see that this is still the same topic.
            start = last if last is not None and last >= beginning else offset
            self._consumer.seek(TopicPartition(self._topic, partition), start)
        if list(self.positions) != partitions or not partitions:
            log.info("Reading partitions %s of %s", partitions, self._topic)
        self.positions = {partition: stored[partition] for partition in partitions}
        self._assignment.needs_seek = False

    def _changed(self, partition: int, how: str) -> RecokitError:
        return RecokitError(
            f"{self._topic}[{partition}] {how}, so the topic was recreated or rewound: "
            "start again with a new --group, and --from-beginning to read what it holds now"
        )

    def _beginnings(self, partitions: Collection[int]) -> dict[int, int]:
        return _by_partition(self._consumer.beginning_offsets(self._named(partitions), _REQUEST_MS))

    def _committed(self, partitions: Collection[int]) -> dict[int, int]:
        offsets = {where: self._consumer.committed(where, timeout_ms=_REQUEST_MS) for where in self._named(partitions)}
        return _by_partition(offsets)

    def _named(self, partitions: Collection[int]) -> list[Any]:
        return [TopicPartition(self._topic, partition) for partition in partitions]


def _by_partition(offsets: Mapping[Any, int | None]) -> dict[int, int]:
    return {where.partition: offset for where, offset in offsets.items() if offset is not None}


def _checksum(record: Any) -> int:
    return zlib.crc32(b"%d %b" % (record.timestamp, record.value or b""))
