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
from recokit.adapters.kafka.watch import Survey, Watch
from recokit.adapters.kafka.writer import TopicWriter
from recokit.adapters.state.database import DATABASE_ERRORS, describe, fatal_database_errors
from recokit.adapters.state.store import DEFAULT_GROUP, DEFAULT_STATE, PositionMovedError, State
from recokit.errors import RecokitError

_COMMIT_SECONDS = 1.0
_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 2.0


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
        self._committed_at = self._purged_at = 0.0
        self._pause = _FIRST_PAUSE

    def stop(self) -> None:
        """Make `run` return after the batch in hand. Any thread or a signal handler may call it."""
        self._stopping.set()

    def run(self) -> None:
        with ExitStack() as stack:
            stack.callback(self._state.engine.dispose)
            reader, writer = self._connect(stack)
            watch = Watch(reader, self._state)
            while not self._stopping.is_set():
                try:
                    self._look_around(reader, watch)
                    self._answer(reader, writer, watch)
                except PositionMovedError:
                    reader.rewind()
                except (KafkaError, *DATABASE_ERRORS) as error:
                    part = "kafka" if isinstance(error, KafkaError) else "state"
                    reason = self._options.redact(describe(error))
                    self._health.fail(part, f"{reason}; trying again in {self._pause:g} s")
                    reader.rewind()
                    self._stopping.wait(self._pause)
                    self._pause = min(2 * self._pause, _LONGEST_PAUSE)

    def _connect(self, stack: ExitStack) -> tuple[TopicReader, TopicWriter]:
        with self._options.explaining_failure(), fatal_database_errors():
            reader = TopicReader(self._options, self._input, self._state)
            stack.callback(reader.close)
            writer = TopicWriter(self._options, self._output, self._dead_letters)
            stack.callback(writer.close)
            for topic in filter(None, (self._output, self._dead_letters)):
                writer.partitions(topic)
            partitions = writer.partitions(self._input)
            stack.enter_context(self.engine.running(self._state))
            reader.start(partitions, self._from_beginning)
        return reader, writer

    def _answer(self, reader: TopicReader, writer: TopicWriter, watch: Watch) -> None:
        reads = reader.read()
        self._health.ready |= reader.joined
        if reads:
            watch.note(reads)
            writer.connect()  # which may take seconds, so not while the sessions are locked
            reader.positions |= self.engine.process(self._state, self._input, reads, writer.deliver)
            if any(read.records for read in reads.values()):  # reading an answered record again proves nothing
                self._recovered()

    def _look_around(self, reader: TopicReader, watch: Watch) -> None:
        now = time.monotonic()
        if now - self._committed_at > _COMMIT_SECONDS:
            self._committed_at = now
            reader.commit()
        if (survey := watch.survey()) is None:
            return
        self._report(survey, reader)
        if stall := watch.stall():
            # Nothing is lost by starting afresh, and it ends whatever state the client has got into.
            watch.restart()
            self._health.fail("kafka", f"{stall}; connecting again")
            reader.reconnect()
        elif now - self._purged_at > PURGE_SECONDS:
            self._purged_at = now
            self.engine.purge(self._state, survey.positions, survey.ends)

    def _report(self, survey: Survey, reader: TopicReader) -> None:
        if not survey.waiting:
            if survey.offline:
                cause = self._options.redact(describe(survey.error)) if survey.error else "it has no leader"
                self._health.fail("kafka", f"no partition of {self._input} can be read ({cause})")
            return
        self.engine.metrics.lag.set(sum(survey.waiting.values()))
        if survey.offline:
            self._health.warn("partitions", f"{self._input}{survey.offline} has no leader that answers")
        else:
            self._health.clear("partitions")
        if reader.joined and not any(survey.waiting.get(partition) for partition in reader.positions):
            self._recovered()

    def _recovered(self) -> None:
        self._health.clear("kafka", "state")
        self._pause = _FIRST_PAUSE
