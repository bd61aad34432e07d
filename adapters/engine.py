"""Records in, answers out, and each click into the state exactly once. Kafka and JSON lines both run on this."""

import heapq
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

import msgspec

from recokit.adapters.records.clicks import Click, ClickFormat, Record
from recokit.adapters.records.messages import Answer, DeadLetter, Scored
from recokit.adapters.running.metrics import StreamMetrics
from recokit.adapters.running.reload import MAX_K, Live
from recokit.adapters.state.store import Learned, Position, State
from recokit.adapters.state.visits import Visit
from recokit.errors import RecokitError
from recokit.filters import Filters
from recokit.recommender import Recommender

BATCH_RECORDS = 500
PURGE_SECONDS = 5.0
_PAYLOAD_BYTES = 1000
_encode = msgspec.json.Encoder().encode


class Read(NamedTuple):
    """The records that take one partition from one position to the next."""

    records: Sequence[Record]
    start: Position
    end: Position


@dataclass
class Batch:
    answers: list[tuple[str, bytes]] = field(default_factory=list)  # (session id, JSON)
    dead_letters: list[DeadLetter] = field(default_factory=list)
    learned: list[Learned] = field(default_factory=list)
    skipped: int = 0
    unknown: int = 0
    followed: int = 0
    hits: int = 0


class Engine:
    """Answers each click from its session so far. A model given as a folder is swapped when the folder changes.

    >>> engine = Engine("model", k=10, filters=Filters(exclude="current"), learn=True)
    """

    def __init__(
        self,
        model: Recommender | str | Path,
        *,
        k: int = 20,
        filters: Filters | None = None,
        clicks: ClickFormat | None = None,
        idle_minutes: float | None = None,
        learn: bool = False,
    ) -> None:
        if not 1 <= k <= MAX_K:
            raise RecokitError(f"k must be between 1 and {MAX_K}, not {k}")
        if idle_minutes is not None and not idle_minutes > 0:
            raise RecokitError(f"the idle minutes must be more than 0, not {idle_minutes}")
        self.k, self.clicks, self.idle_minutes, self.learn = k, clicks or ClickFormat(), idle_minutes, learn
        self.live = Live(model, filters or Filters())
        self.metrics = StreamMetrics(self.live)
        self._in_step: tuple[Recommender, State] | None = None  # a model that has learned exactly that journal

    def prepare(self, state: State) -> Recommender:
        """The model for the next batch. After a start, a swap or a failed batch, it first relearns the journal."""
        model = self.live.model
        if self.learn and self._in_step != (model, state):
            model.forget()
            for visits, items in state.learned(model.version, model.trained_until):
                model.learn(visits, items)
            self._in_step = model, state
        return model

    def process(
        self, state: State, topic: str, reads: Mapping[int, Read], deliver: Callable[[Batch], None]
    ) -> dict[int, Position]:
        """Answer the records and return the new positions. Unless `deliver` returns, nothing is stored."""
        model, batch = self.prepare(state), Batch()
        clicks = {partition: self._decode(read.records, model, batch) for partition, read in reads.items()}
        ends = {
            partition: read.end._replace(clock=_earliest(clicks[partition], read.start.clock))
            for partition, read in reads.items()
        }
        ids = {click.session for some in clicks.values() for click in some}
        with state.engine.begin() as connection:
            # Positions and sessions are claimed first, so a worker that has lost its partition answers nothing.
            state.advance(connection, topic, {each: (read.start, ends[each]) for each, read in reads.items()})
            visits = state.lock_visits(connection, ids)
            in_step, self._in_step = self._in_step, None
            self._answer(heapq.merge(*clicks.values(), key=attrgetter("time")), visits, model, batch)
            deliver(batch)
            delivered = time.time()
            state.write_visits(connection, visits, ids, self._idle_seconds(model))
            if self.learn:
                state.write_learned(connection, model.version, batch.learned)
        self._in_step = in_step
        self._count(batch, [delivered - record.time for read in reads.values() for record in read.records])
        return ends

    def purge(self, state: State, positions: Mapping[int, Position], busy: Collection[int]) -> None:
        """Delete the sessions that no waiting click can continue: the slowest busy partition tells the time."""
        clocks = {partition: position.clock or 0.0 for partition, position in positions.items()}
        now = min(clocks.get(partition, 0.0) for partition in busy) if busy else max(clocks.values(), default=0.0)
        # The second idle period is for clicks that reach the topic late.
        state.purge(now - 2 * self._idle_seconds(self.live.model))

    def _idle_seconds(self, model: Recommender) -> float:
        return 60 * self.idle_minutes if self.idle_minutes else model.reading.keep_seconds

    def _decode(self, records: Iterable[Record], model: Recommender, batch: Batch) -> list[Click]:
        clicks = []
        for record in records:
            try:
                click = self.clicks.read(record, model.reading.event_types)
            except RecokitError as error:
                payload = (record.value or b"")[:_PAYLOAD_BYTES].decode(errors="backslashreplace")
                batch.dead_letters.append(DeadLetter(record.source, str(error), payload))
                continue
            if click is None:
                batch.skipped += 1
            else:
                clicks.append(click)
        return clicks

    def _answer(self, clicks: Iterable[Click], visits: dict[str, Visit], model: Recommender, batch: Batch) -> None:
        exclude, idle = self.live.filters.exclude, self._idle_seconds(model)
        asked: list[tuple[Click, Visit]] = []
        sessions = []
        for click in clicks:
            if click.item is None:
                visits.pop(click.session, None)
                continue
            visit = visits.get(click.session)
            if visit is None or click.time - visit.times[-1] > idle:
                visit = visits[click.session] = Visit.starting_with(click)
            elif visit.is_overtaken_by(idle, click):
                visit = Visit.starting_with(click)  # its own visit is over, so there is nothing to store
            sessions.append(visit.add(click.item, click.time, click.source.partition))
            visit.trim(model.max_clicks, remember_older=exclude == "seen")
            asked.append((click, visit))
            batch.learned.append(Learned(visit.key, click.item, click.time))
            batch.unknown += click.item not in model
        if not sessions:
            return
        keys = [visit.key for _, visit in asked] if self.learn else None
        results = model.recommend_batch(
            sessions, self.k, exclude=exclude or (), rules=self.live.stock.rules, learn=keys
        )
        for (click, visit), session, result in zip(asked, sessions, results, strict=True):
            batch.followed += bool(visit.offered)
            batch.hits += click.item in visit.offered
            visit.offered = [item for item, _ in result]
            scored = [Scored(item, score) for item, score in result]
            answer = Answer(click.session, session[-1], scored, model.version, click.source)
            batch.answers.append((click.session, _encode(answer)))

    def _count(self, batch: Batch, waits: Sequence[float]) -> None:
        metrics = self.metrics
        metrics.clicks.inc(len(batch.answers))
        metrics.unknown.inc(batch.unknown)
        metrics.followed.inc(batch.followed)
        metrics.hits.inc(batch.hits)
        metrics.skipped.inc(batch.skipped)
        metrics.dead_letters.inc(len(batch.dead_letters))
        for seconds in waits:
            metrics.latency.observe(max(seconds, 0.0))


def _earliest(clicks: Iterable[Click], default: float | None) -> float | None:
    return min((click.time for click in clicks if click.item is not None), default=default)
