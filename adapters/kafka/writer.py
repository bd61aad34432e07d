"""Writing a batch's answers and dead letters, and waiting until Kafka has them."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import msgspec
from kafka.errors import KafkaError, KafkaTimeoutError, TopicAuthorizationFailedError

from recokit.adapters.engine import Batch
from recokit.adapters.kafka.client import Producer
from recokit.adapters.kafka.options import KafkaOptions
from recokit.adapters.records.messages import BadRecordLog, DeadLetter
from recokit.errors import RecokitError

_ACKNOWLEDGE_SECONDS = 10.0


class TopicWriter:
    def __init__(self, options: KafkaOptions, topic: str, dead_letter_topic: str | None) -> None:
        self._options, self._topic, self._dead_letter_topic = options, topic, dead_letter_topic
        self._producer: Producer | None = None
        self._bad_records = BadRecordLog()

    def connect(self) -> Producer:
        if self._producer is None:
            self._producer = self._options.producer()
        return self._producer

    def partitions(self, topic: str) -> set[int]:
        try:
            return set(self.connect().partitions_for(topic))
        except KafkaTimeoutError:
            raise RecokitError(f"Kafka has no topic {topic!r}: check the name, or create it") from None
        except TopicAuthorizationFailedError:
            raise RecokitError(f"Kafka denies access to the topic {topic!r}: check its ACLs") from None

    def deliver(self, batch: Batch) -> Callable[[], None]:
        """Start sending. The result waits until Kafka has acknowledged everything, or raises."""
        sent = []
        with self._closing_on_error():
            if batch.answers:
                sent += self.connect().send_all(self._topic, [(key.encode(), answer) for key, answer in batch.answers])
            if batch.dead_letters and self._dead_letter_topic:
                # A compacted topic needs a key, and with this one it keeps each letter once.
                letters = [(_place(letter).encode(), msgspec.json.encode(letter)) for letter in batch.dead_letters]
                sent += self.connect().send_all(self._dead_letter_topic, letters)
            else:
                for letter in batch.dead_letters:
                    self._bad_records.write(_place(letter), letter.reason)
        return partial(self._confirm, sent)

    def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            producer.abandon()

    def _confirm(self, sent: list[Any]) -> None:
        with self._closing_on_error():
            Producer.confirm(sent, _ACKNOWLEDGE_SECONDS)

    @contextmanager
    def _closing_on_error(self) -> Iterator[None]:
        """A producer may refuse everything after an error, and what it still holds must not overtake the retry."""
        try:
            yield
        except KafkaError:
            self.close()
            raise


def _place(letter: DeadLetter) -> str:
    return f"{letter.source.topic}[{letter.source.partition}] offset {letter.source.offset}"
