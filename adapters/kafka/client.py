"""kafka-python's consumer and producer, with the faults and costs that their public methods cannot avoid taken out.

Every use of its private attributes is in this module, and tests/adapters/kafka/test_client.py fails when one moves.
"""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from kafka import KafkaConsumer, KafkaProducer, TopicPartition
from kafka.consumer.fetcher import Fetcher
from kafka.errors import CorruptRecordError, KafkaError, KafkaTimeoutError
from kafka.future import Future
from kafka.producer.future import FutureRecordMetadata
from kafka.producer.producer_batch import ProducerBatch
from kafka.protocol.consumer import IsolationLevel, OffsetSpec
from kafka.record.memory_records import MemoryRecordsBuilder
from kafka.record.util import decode_varint

REQUEST_MS = 4000
_REMEMBERED_KEYS = 2**16  # hashing a key in Python costs more than all the rest of sending its record


class Fetched(NamedTuple):
    offset: int
    timestamp: int  # in milliseconds; not above 0 if there is none
    key: bytes | None
    value: bytes | None


class Offsets(NamedTuple):
    """The offsets of the partitions whose leaders answered, and the last error of those that did not."""

    found: dict[int, int]
    error: Exception | None


class Consumer(KafkaConsumer):
    """Reads one topic. `join` and `fetch` replace poll(), which loses a join that outlasts it."""

    def __init__(self, **options: Any) -> None:
        try:
            super().__init__(**options)
            self._cluster.config["allow_auto_create_topics"] = False  # the option of that name never gets there
            # Given an api_version, the constructor succeeds with no broker, and bootstrap() ignores its timeout.
            self._wait(self._manager.bootstrap_async(refresh=False), self.config["bootstrap_timeout_ms"])
        except BaseException:
            if hasattr(self, "_client"):
                self._client.close()  # or its thread would run on
            raise
        self._fetcher.PartitionRecords = _PartitionRecords
        self._joining: Any = None

    @property
    def must_join(self) -> bool:
        return self._joining is not None or self._coordinator.need_rejoin()

    def join(self, timeout_ms: int) -> bool:
        """Whether the group has given us our partitions. The join goes on between calls."""
        if self._joining is None:
            self._joining = self._manager.call_soon(self._join)
        with suppress(KafkaError):
            self._wait(self._joining, timeout_ms)
        if not self._joining.is_done:
            return False
        joined, self._joining = self._joining, None
        if joined.failed():
            raise joined.exception
        return True

    def fetch(self, most: int, timeout_ms: int) -> dict[int, list[Fetched]]:
        """Brokers are asked only once all that they sent is used up, so no request waits on quiet partitions alone."""
        self._coordinator.poll_heartbeat()
        self._fetcher.maybe_validate_positions()
        self._fetcher.validate_offsets_if_needed()
        records, _ = self._fetcher.fetched_records(most)
        if not records:
            self._manager.run(self._await_records, timeout_ms)
            records, _ = self._fetcher.fetched_records(most)
        return {where.partition: fetched for where, fetched in records.items()}

    def reached(self) -> dict[int, int]:
        """The next offset of each partition, past any transaction markers and aborted records."""
        return {where.partition: at.offset for where, at in self._subscription.all_consumed_offsets().items()}

    def committed_offsets(self, partitions: list[Any]) -> dict[int, int]:
        committed = self._coordinator.fetch_committed_offsets(partitions, self.config["request_timeout_ms"])
        return {where.partition: at.offset for where, at in committed.items()}

    def beginnings(self, topic: str) -> Offsets:
        return Offsets(*self._manager.run(self._offsets, topic, OffsetSpec.EARLIEST))

    def ends(self, topic: str) -> Offsets:
        return Offsets(*self._manager.run(self._offsets, topic, OffsetSpec.LATEST))

    def ends_later(self, topic: str) -> Any:
        """A future of `ends`."""
        return self._manager.call_soon(self._offsets, topic, OffsetSpec.LATEST)

    def _wait(self, future: Any, timeout_ms: int) -> None:
        self._manager.run(self._manager.wait_for, future, timeout_ms)

    # The coroutines run on the client's own thread.

    async def _join(self) -> None:
        self._coordinator.request_rejoin()  # a need that came from new metadata is otherwise forgotten half way
        while not await self._coordinator.ensure_active_group_async():
            await self._net.sleep(self.config["retry_backoff_ms"] / 1000)

    async def _await_records(self, timeout_ms: int) -> None:
        if self._fetcher._completed_fetches:
            return
        await self._fetcher._send_fetches_async()
        answered = Future()
        for request in self._fetcher._fetch_futures:
            request.add_both(lambda _: answered.is_done or answered.success(None))
        with suppress(KafkaTimeoutError):
            await self._manager.wait_for(answered, timeout_ms)

    async def _offsets(self, topic: str, which: int) -> Offsets:
        """end_offsets() retries a leader that has moved without looking it up, and fails if a partition has none."""
        found: dict[int, int] = {}
        error = None
        try:
            await self._manager.wait_for(self._cluster.request_update(), REQUEST_MS)
        except KafkaError as failure:
            error = failure
        asked = {
            TopicPartition(topic, partition): which for partition in self._cluster.partitions_for_topic(topic) or ()
        }
        requests = [
            self._manager.call_soon(self._fetcher._send_list_offsets_request, leader, partitions)
            for leader, partitions in self._fetcher._group_list_offset_requests(asked).items()
        ]
        for request in requests:
            try:
                offsets, _ = await self._manager.wait_for(request, REQUEST_MS)
                found |= {where.partition: at.offset for where, at in offsets.items()}
            except KafkaError as failure:
                error = failure
        return Offsets(found, error)


class _PartitionRecords(Fetcher.PartitionRecords):
    """The original stops for good at an empty control batch, and at a header whose name is not UTF-8."""

    def _unpack_records(self, where: Any, batches: Any, *_: object) -> Iterator[Fetched]:
        for batch in batches:
            if self.check_crcs and not batch.validate_crc():
                raise CorruptRecordError(f"{where.topic}[{where.partition}] fails its checksum")
            self.bytes_read += batch.size_in_bytes
            if batch.magic < 2:  # written before Kafka 0.11
                for old in batch:
                    self.next_fetch_offset = old.offset + 1
                    yield Fetched(old.offset, old.timestamp or 0, old.key, old.value)
                continue
            self.leader_epoch = batch.leader_epoch
            if not self._is_aborted(batch) and not batch.is_control_batch:
                for record in _without_headers(batch):
                    self.next_fetch_offset = record.offset + 1
                    yield record
            self.next_fetch_offset = batch.next_offset
        self.drain()

    def _is_aborted(self, batch: Any) -> bool:
        if self.isolation_level != IsolationLevel.READ_COMMITTED or not batch.is_transactional:
            return False
        self._consume_aborted_transactions_up_to(batch.last_offset)
        if batch.is_control_batch and any(marker.abort for marker in batch):
            self.aborted_producer_ids.discard(batch.producer_id)
        return batch.producer_id in self.aborted_producer_ids


def _without_headers(batch: Any) -> Iterator[Fetched]:
    """The layout is at https://kafka.apache.org/documentation/#record. A length of -1 stands for null."""
    batch._maybe_uncompress()
    data, end = bytes(batch._buffer), batch._pos
    first_offset, first_time = batch.base_offset, batch.first_timestamp
    appended = batch.max_timestamp if batch.timestamp_type == batch.LOG_APPEND_TIME else None
    for _ in range(batch.records_count):
        size, at = decode_varint(data, end)
        end = at + size
        later, at = decode_varint(data, at + 1)  # after one unused byte
        further, at = decode_varint(data, at)
        key = value = None
        size, at = decode_varint(data, at)
        if size >= 0:
            key, at = data[at : at + size], at + size
        size, at = decode_varint(data, at)
        if size >= 0:
            value = data[at : at + size]
        yield Fetched(first_offset + further, appended or first_time + later, key, value)


class Producer(KafkaProducer):
    """Takes whole batches. send() spends nine tenths of its time on locks, checks and a future for each record."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._metadata.config["allow_auto_create_topics"] = False
        self._accumulator.split_and_reenqueue = _with_every_future(self._accumulator.split_and_reenqueue)
        partitioner, metadata = self.config["partitioner"], self._metadata

        @lru_cache(_REMEMBERED_KEYS)
        def place(topic: str, partitions: int, key: bytes) -> int:
            return int(partitioner.partition(topic, key, key, None, None, metadata))

        self._place = place

    def send_all(self, topic: str, records: Iterable[tuple[bytes, bytes]]) -> list[Any]:
        """Start sending these keys and values, in order within each partition. Returns batches for `confirm`."""
        partitions, now = len(self.partitions_for(topic)), int(1000 * time.time())
        batches: list[Any] = []
        filling: dict[int, Any] = {}
        for key, value in records:
            partition = self._place(topic, partitions, key)
            if partition not in filling or filling[partition].append(now, key, value) is None:
                magic, codec = self._accumulator.config["message_version"], self.config["compression_attrs"]
                filling[partition] = MemoryRecordsBuilder(magic, codec, self.config["batch_size"])
                batches.append(ProducerBatch(TopicPartition(topic, partition), filling[partition]))
                batches[-1].try_append(now, key, value, [])  # the first record's future stands for the batch
        for batch in batches:
            with self._accumulator._tp_lock(batch.topic_partition):
                self._accumulator._incomplete.add(batch)
                self._accumulator._batches[batch.topic_partition].append(batch)
        self._sender.wakeup()
        return batches

    @staticmethod
    def confirm(batches: Iterable[Any], seconds: float) -> None:
        """Raise unless Kafka acknowledges every record in time."""
        deadline = time.monotonic() + seconds
        try:
            for batch in batches:
                for future in batch._record_futures:
                    future.get(max(0.0, deadline - time.monotonic()))
        except KafkaTimeoutError:
            topic, partition = batch.topic_partition
            raise KafkaTimeoutError(f"{topic}[{partition}] did not acknowledge within {seconds:g} s") from None

    def abandon(self) -> None:
        """close() alone raises while records are stuck, and leaves the sender's thread running."""
        self._sender.force_close()
        with suppress(KafkaError):
            self.close(timeout=1)


def _with_every_future(split: Callable[[Any], int]) -> Callable[[Any], int]:
    """A batch that is too large for its topic is cut up, and then one future no longer stands for all its records."""

    def split_with_futures(batch: Any) -> int:
        for index in range(len(batch._record_futures), batch.record_count):
            batch._record_futures.append(FutureRecordMetadata(batch.produce_future, index, None, None, -1, -1, -1))
        return split(batch)

    return split_with_futures
