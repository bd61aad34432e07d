"""Records in, answers out, and each click into the state exactly once. Kafka, JSON lines and HTTP all run on this."""

import heapq
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from recokit.adapters.records.clicks import Click, ClickFormat, Record, Source
from recokit.adapters.records.messages import DeadLetter
from recokit.adapters.running.answering import Answered, answer
from recokit.adapters.running.learning import Learning
from recokit.adapters.running.metrics import Metrics
from recokit.adapters.running.reload import MAX_K, Live
from recokit.adapters.running.repeating import repeating
from recokit.adapters.running.upkeep import Upkeep
from recokit.adapters.state.database import describe
from recokit.adapters.state.store import Position, State
from recokit.adapters.state.turn import Keeping, Turn
from recokit.data.reading import Reading
from recokit.errors import RecokitError
from recokit.filters import Filters
from recokit.ranking.answers import checked_k
from recokit.recommender import Recommender

BATCH_RECORDS = 500
BATCH_CLICKS = 40_000  # a record may list many items, and a transaction must end before the database gives up on it
FOLLOW_SECONDS = 0.2
PURGE_SECONDS = 5.0
_PAYLOAD_BYTES = 1000
_NO_CLICK_RECORDS = 1000  # in a row, before health says that the records may have changed their form
_POSTED = "http", -1  # the topic and the partition of an event that came by HTTP


class Read(NamedTuple):
    """The records that take one partition from one position to the next."""

    records: Sequence[Record]
    start: Position
    end: Position

    def halves(self) -> tuple["Read", "Read"]:
        half = len(self.records) // 2
        between = Position(self.records[half].source.offset) if half else self.start
        return Read(self.records[:half], self.start, between), Read(self.records[half:], between, self.end)


@dataclass
class Batch:
    answers: list[tuple[str, bytes]] = field(default_factory=list)  # (session id, JSON)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    skipped: int = 0


# It may return once the batch is on its way, with a function that waits until it has arrived.
Deliver = Callable[[Batch], Callable[[], None] | None]


class Engine:
    """Answers each click from its session so far. A model given as a folder is swapped when the folder changes.

    >>> engine = Engine("model", k=10, filters=Filters(exclude="seen"), goal="purchase")
    """

    def __init__(
        self,
        model: Recommender | str | Path,
        *,
        k: int = 20,
        filters: Filters | None = None,
        clicks: ClickFormat | None = None,
        idle_minutes: float | None = None,
        learn: bool = True,
        goal: str | None = None,
    ) -> None:
        if not 1 <= k <= MAX_K:
            raise RecokitError(f"k must be between 1 and {MAX_K}, not {k}")
        if idle_minutes is not None and not idle_minutes > 0:
            raise RecokitError(f"the idle minutes must be more than 0, not {idle_minutes}")
        self.k, self.clicks, self._idle_minutes = k, clicks or ClickFormat(), idle_minutes
        self.live = Live(model, filters or Filters(), goal)
        self.metrics = Metrics(self.live)
        self._learning = Learning(self.live) if learn else None
        if learning := self._learning:
            self.metrics.learned_share.set_function(lambda: learning.sample.share)
        self._upkeep = Upkeep()
        self._records_since_click = 0

    @property
    def reading(self) -> Reading:
        reading = self.live.model.reading
        return replace(reading, idle_minutes=self._idle_minutes) if self._idle_minutes else reading

    @contextmanager
    def running(self, state: State, *, in_a_hurry: bool = True) -> Iterator[None]:
        """Meanwhile, follow the model folder, the item table and the journal, and keep the state small.

        In a hurry, only the latest of a long journal is learned before the first answer, and the whole meanwhile.
        """

        def task(part: str, work: Callable[[State], None]) -> Callable[[], None]:
            return lambda: self._in_background(part, work, state)

        with ExitStack() as stack:
            if learning := self._learning:
                if state.exists():
                    learning.prepare(state, whole=not in_a_hurry)
                stack.enter_context(self.live.refreshing(also=task("relearning", lambda _: learning.complete())))
                stack.enter_context(repeating(task("journal", learning.follow), FOLLOW_SECONDS))
            else:
                stack.enter_context(self.live.refreshing())
            stack.callback(task("upkeep", State.scrub))
            stack.enter_context(repeating(task("upkeep", self._tidy), PURGE_SECONDS))
            yield

    def process(self, state: State, topic: str, reads: Mapping[int, Read], deliver: Deliver) -> dict[int, Position]:
        """Answer the records and return the new positions. Unless they are delivered, nothing is stored."""
        batch = Batch()
        with self.live.health.working():
            clicks = [self._decode(read.records, batch) for read in reads.values()]
        if sum(map(len, clicks)) > BATCH_CLICKS and any(len(read.records) > 1 for read in reads.values()):
            halves = {partition: read.halves() for partition, read in reads.items()}
            self.process(state, topic, {partition: first for partition, (first, _) in halves.items()}, deliver)
            return self.process(state, topic, {partition: rest for partition, (_, rest) in halves.items()}, deliver)
        with self.live.health.working(), self._transaction(state) as connection:
            # Positions are claimed first, so a worker that has lost its partition answers nothing.
            state.advance(connection, topic, {each: (read.start, read.end) for each, read in reads.items()})
            turn = self._turn(state, connection, chain(*clicks))
            turn.take(heapq.merge(*clicks, key=attrgetter("time")))
            answered = self._answer(turn, self.k, self.live.goal)
            batch.answers = answered.as_json(with_source=True)
            self._store(state, connection, turn, wait=deliver(batch))
        self._count(turn, answered, batch)
        self.metrics.count_waits([record.time for read in reads.values() for record in read.records])
        return {partition: read.end for partition, read in reads.items()}

    def post(self, state: State, events: Sequence[bytes], k: int | None = None, goal: str | None = None) -> list[bytes]:
        """Store all of these JSON events or none, and answer each in JSON: null for one of an unwanted type."""
        k, batch, now = checked_k(self.k if k is None else k), Batch(), time.time()
        if goal:  # a wrong one must raise before anything is learned
            self.live.model.recommend([], goal=goal)
        records = [Record(Source(*_POSTED, place), now, None, event) for place, event in enumerate(events)]
        clicks = self._decode(records, batch)
        if batch.dead_letters:
            self.metrics.dead_letters.inc(len(batch.dead_letters))
            raise RecokitError(f"event {batch.dead_letters[0].source.offset}: {batch.dead_letters[0].reason}")
        with self.live.health.working(), self._transaction(state) as connection:
            turn = self._turn(state, connection, clicks)
            turn.take_unless_stored(clicks)
            answered = self._answer(turn, k, goal or self.live.goal)
            self._store(state, connection, turn, posted=True)
        self._count(turn, answered, batch)
        replies = [b"null"] * len(events)
        for click, (_, reply) in zip(clicks, answered.as_json(with_source=False), strict=True):
            replies[click.source.offset] = reply  # an event of several items gets the answer to its last
        return replies

    def erase(self, state: State, session: str) -> None:
        """What a tombstone does."""
        if state.exists():
            with self.live.lock, state.transaction() as connection:
                state.lock_visits(connection, [session])
                state.erase(connection, [session])

    def purge(self, state: State, positions: Mapping[int, Position], ends: Mapping[int, int]) -> None:
        """Delete the sessions that no waiting click can continue, given where each partition ends now."""
        if (moment := self._upkeep.read_until(positions, ends)) is not None:
            state.purge(moment - self.reading.keep_seconds)  # this second wait is for clicks that reach the topic late

    def _tidy(self, state: State) -> None:
        with self.live.lock:
            self._upkeep.tidy(state, self.reading.keep_seconds)

    def _in_background(self, part: str, work: Callable[[State], None], state: State) -> None:
        try:
            if state.exists():
                work(state)
        except Exception as error:  # the thread must live to try again
            self.live.health.warn(part, describe(error))
        else:
            self.live.health.clear(part)

    def _decode(self, records: Iterable[Record], batch: Batch) -> list[Click]:
        clicks, reading = [], self.reading
        for record in records:
            try:
                found = self.clicks.read(record, reading)
            except RecokitError as error:
                payload = (record.value or b"")[:_PAYLOAD_BYTES].decode(errors="backslashreplace")
                batch.dead_letters.append(DeadLetter(record.source, str(error), payload))
                continue
            batch.skipped += not found
            clicks += found
        return clicks

    @contextmanager
    def _transaction(self, state: State) -> Iterator[sa.Connection]:
        """Within it, no other model comes into use."""
        with self.live.lock:
            if self._learning:
                state.open()
                self._learning.prepare(state)
            with state.transaction() as connection:
                yield connection
            if self._learning:
                self._learning.end()

    def _turn(self, state: State, connection: sa.Connection, clicks: Iterable[Click]) -> Turn:
        visits = state.lock_visits(connection, {click.session for click in clicks})
        if self._learning:  # after the locks, so that these sessions' earlier clicks are all in the journal
            self._learning.begin(connection)
        share = self._learning.sample.share if self._learning else 1.0
        keep_seen = self.live.filters.live_exclude == "seen"
        return Turn(visits, Keeping(self.reading, self.live.model.max_clicks, keep_seen, share))

    def _answer(self, turn: Turn, k: int, goal: str | None) -> Answered:
        answered = answer(self.live, turn.questions, k, goal, learn=self._learning is not None)
        turn.offer(answered.answers, answered.model)
        return answered

    def _store(
        self,
        state: State,
        connection: sa.Connection,
        turn: Turn,
        *,
        wait: Callable[[], None] | None = None,
        posted: bool = False,
    ) -> None:
        if turn.erased:
            state.erase(connection, turn.erased)
        state.write_visits(connection, turn.visits, self.reading.keep_seconds, posted)
        if wait:
            wait()
        if self._learning:
            self._learning.append(connection, turn.entries, len(turn.questions))

    def _count(self, turn: Turn, answered: Answered, batch: Batch) -> None:
        metrics, health = self.metrics, self.live.health
        metrics.clicks.inc(sum(question.visit is not None for question in turn.questions))
        metrics.unknown.inc(answered.unknown)
        metrics.skipped.inc(batch.skipped)
        metrics.dead_letters.inc(len(batch.dead_letters))
        metrics.count_answers(answered.answers, answered.k, answered.model)
        for model, hits in turn.hits.items():
            metrics.count_hits(hits, model)
        if answered.answers:
            self._records_since_click = 0
            health.clear("records")
        else:
            self._records_since_click += batch.skipped + len(batch.dead_letters)
            if self._records_since_click >= _NO_CLICK_RECORDS:
                health.warn("records", f"none of the last {_NO_CLICK_RECORDS:,} is a click: check fields and types")
