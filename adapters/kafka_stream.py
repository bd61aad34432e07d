"""A stream worker: clicks from one Kafka topic, answers to another, through outages and rebalances."""

import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack
from typing import Any

from kafka.errors import KafkaError

from recokit.adapters.engine import PURGE_SECONDS, Engine
from recokit.adapters.kafka.options import KafkaOptions
from recokit.adapters.kafka.reader import TopicReader
from recokit.adapters.kafka.writer import TopicWriter
from recokit.adapters.state.database import DATABASE_ERRORS, describe, fatal_database_errors
from recokit.adapters.state.store import DEFAULT_GROUP, DEFAULT_STATE, PositionMovedError, State
from recokit.errors import RecokitError

_COMMIT_SECONDS = 1.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 8.0


class KafkaStream:
    """Every click is answered at least once, and enters its session exactly once.

    >>> KafkaStream(Engine("model"), "localhost:9092", "clicks", "recommendations").run()

    `kafka` holds options for kafka-python, such as `{"security_protocol": "SSL"}`.
    """

    def __init__(
        self,
        engine: Engine,
        bootstrap_servers: str,
        input_topic: str,
        output_topic: str,
        *,
        dead_letter_topic: str | None = None,
        group: str = DEFAULT_GROUP,
        state: str | None = None,
        from_beginning: bool = False,
        kafka: Mapping[str, Any] | None = None,
    ) -> None:
        if input_topic in (output_topic, dead_letter_topic):
            raise RecokitError(f"the stream would read what it writes to {input_topic!r}: use separate topics")
        self.engine, self._health = engine, engine.live.health
        self._input, self._output, self._dead_letters = input_topic, output_topic, dead_letter_topic
        self._from_beginning = from_beginning
        self._options = KafkaOptions(bootstrap_servers, kafka or {})
        self._state = State(state or DEFAULT_STATE, group)
        self._stopping = threading.Event()
        self._committed_at = self._checked_at = 0.0

    def stop(self) -> None:
        """Make `run` return after the batch in hand. Any thread or a signal handler may call it."""
        self._stopping.set()

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._state.engine.dispose)
            reader, writer = self._connect(stack)
            pause = _FIRST_PAUSE
            while not self._stopping.is_set():
                try:
                    if self._step(reader, writer):
                        self._health.clear("kafka", "state")
                        pause = _FIRST_PAUSE
                except PositionMovedError:
                    reader.rewind()
                except (KafkaError, *DATABASE_ERRORS) as error:
                    part = "kafka" if isinstance(error, KafkaError) else "state"
                    self._health.fail(part, f"{self._options.redact(describe(error))}; trying again in {pause:g} s")
                    reader.rewind()
                    self._checked_at = 0.0
                    self._stopping.wait(pause)
                    pause = min(2 * pause, _LONGEST_PAUSE)

    def _connect(self, stack: ExitStack) -> tuple[TopicReader, TopicWriter]:
        with self._options.explaining_failure(), fatal_database_errors():
            self._options.check()
            reader = TopicReader(self._options.consumer(self._state.group), self._input, self._state)
            stack.callback(reader.close)
            writer = TopicWriter(self._options, self._output, self._dead_letters)
            stack.callback(writer.close)
            for topic in filter(None, (self._output, self._dead_letters)):
                writer.partitions(topic)
            stack.enter_context(self.engine.running(self._state))
            reader.join(writer.partitions(self._input), self._from_beginning)
        return reader, writer

    def _step(self, reader: TopicReader, writer: TopicWriter) -> bool:
        """Whether all is known to be well: reading again a record that was already answered proves nothing."""
        if reads := reader.read():
            reader.positions |= self.engine.process(self._state, self._input, reads, writer.deliver)
        self._health.ready |= reader.joined
        now = time.monotonic()
        if now - self._committed_at > _COMMIT_SECONDS:
            reader.commit()
            self._committed_at = now
        if now - self._checked_at > PURGE_SECONDS:
            self._check_backlog(reader)
            self._checked_at = now
        return not reads or any(read.records for read in reads.values())

    def _check_backlog(self, reader: TopicReader) -> None:
        """Measure the lag and purge. This also finds an outage, which to poll() is just a quiet topic."""
        positions = self._state.positions(self._input)
        ends = reader.ends(positions)
        self.engine.metrics.lag.set(sum(end - positions[key].next_offset for key, end in ends.items()))
        self.engine.purge(self._state, positions, ends)
