"""Writing a batch's answers and dead letters, and waiting until Kafka has them."""

import time
from contextlib import suppress
from typing import Any

import msgspec
from kafka.errors import KafkaError, KafkaTimeoutError

from recokit.adapters.engine import Batch
from recokit.adapters.kafka.options import KafkaOptions
from recokit.adapters.records.messages import BadRecordLog
from recokit.errors import RecokitError

_ACKNOWLEDGE_SECONDS = 10.0


class TopicWriter:
    def __init__(self, options: KafkaOptions, topic: str, dead_letter_topic: str | None) -> None:
        self._options, self._topic, self._dead_letter_topic = options, topic, dead_letter_topic
        self._producer = options.producer()
        self._bad_records = BadRecordLog()

    def partitions(self, topic: str) -> set[int]:
        try:
            return set(self._producer.partitions_for(topic))
        except KafkaTimeoutError:
            raise RecokitError(f"Kafka has no topic {topic!r}: check the name, or create it") from None

    def deliver(self, batch: Batch) -> None:
        if self._producer is None:
            self._producer = self._options.producer()
        try:
            self._await(self._send(batch))
        except KafkaError:
            # A producer may refuse everything after an error, and what it still holds must not overtake the retry.
            self.close()
            raise

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            # close() alone raises while records are stuck, and leaves the sender's thread running.
            producer._sender.force_close()
            with suppress(KafkaError):
                producer.close(timeout=1)

    def _send(self, batch: Batch) -> list[Any]:
        send = self._producer.send
        futures = [send(self._topic, answer, session.encode()) for session, answer in batch.answers]
        for letter in batch.dead_letters:
            if self._dead_letter_topic:
                futures.append(send(self._dead_letter_topic, msgspec.json.encode(letter)))
            else:
                source = letter.source
                self._bad_records.write(f"{source.topic}[{source.partition}] offset {source.offset}", letter.reason)
        return futures

    def _await(self, futures: list[Any]) -> None:
        deadline = time.monotonic() + _ACKNOWLEDGE_SECONDS
        self._producer.flush(_ACKNOWLEDGE_SECONDS)
        for future in futures:  # flush() returns normally after a failed delivery
            if not future.succeeded():
                future.get(max(0.0, deadline - time.monotonic()))
