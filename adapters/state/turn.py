"""What one batch of clicks does to its sessions."""

import random
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import NamedTuple

from recokit.adapters.records.clicks import Click as Event
from recokit.adapters.state.journal import Entry
from recokit.adapters.state.visits import Visit, new_key
from recokit.data.reading import Reading
from recokit.data.sessions import Click
from recokit.ranking.answers import Answer


@dataclass(frozen=True)
class Keeping:
    """How sessions are cut and kept."""

    reading: Reading
    max_clicks: int
    keep_seen: bool
    learned_share: float


class Question(NamedTuple):
    event: Event
    session: list[Click]  # up to and including the event
    key: int | None  # to learn it under, or None if it is not learned
    visit: Visit | None  # None for a click that was sent before


class Turn:
    """Takes the batch's events in order, and collects what to ask the model and what to store."""

    def __init__(self, visits: dict[str, Visit], keeping: Keeping) -> None:
        self.visits, self._keeping, self._now = visits, keeping, time.time()
        self._keep_seconds = keeping.reading.keep_seconds
        self._idle_seconds = {named: keeping.reading.idle_seconds(named) for named in (False, True)}
        self._is_trained_on = cache(keeping.reading.keeps)
        self.questions: list[Question] = []
        self.entries: list[Entry] = []
        self.erased: set[str] = set()
        self.hits: defaultdict[str, list[bool]] = defaultdict(list)  # by the model that had answered

    def take(self, events: Iterable[Event]) -> None:
        for event in events:
            if event.item is None:
                self._erase(event.session)
                continue
            visit, click = self._visit_of(event), self._click(event, event.item)
            session = visit.add(click, event.time, event.source.partition)
            visit.trim(self._keeping.max_clicks, self._keeping.keep_seen)
            visit.arrived = self._now
            self.questions.append(Question(event, session, visit.key, visit))
            if visit.key is not None:
                self.entries.append(Entry(event.session, visit.key, click, event.time))

    def take_unless_stored(self, events: list[Event]) -> None:
        """A client that got no answer sends its events again, and cannot know whether they were stored."""
        earlier = [self._session_at(event) for event in events]
        for event, session in zip(events, earlier, strict=True):
            if session is None:
                self.take([event])
            else:
                self.questions.append(Question(event, session, None, None))

    def offer(self, answers: Sequence[Answer], model: str) -> None:
        """Note each question's answer, and whether the one before had held its click."""
        for (event, _, _, visit), answer in zip(self.questions, answers, strict=True):
            if visit is None:
                continue
            if visit.offered and visit.offered_by:
                self.hits[visit.offered_by].append(event.item in visit.offered)
            visit.offered, visit.offered_by = [item for item, _ in answer], model

    def _click(self, event: Event, item: str) -> Click:
        # The model drops the types that its training left out. One that a flag lets in counts as a view.
        return Click(item, event.event_type if self._is_trained_on(event.event_type) else None, event.timestamp)

    def _session_at(self, event: Event) -> list[Click] | None:
        visit = self.visits.get(event.session)
        return visit.up_to(self._click(event, event.item)) if visit and event.item else None

    def _visit_of(self, event: Event) -> Visit:
        visit = self.visits.get(event.session)
        if visit is None:
            return self._begin(event, self._new_key())
        pause, idle = event.time - visit.times[-1], self._idle_seconds[event.has_session_id]
        if min(pause, self._now - visit.arrived) > self._keep_seconds:
            return self._begin(event, self._new_key())
        if pause > idle:  # only its own timestamps say so, and those must not make one visitor count as many
            return self._begin(event, visit.key)
        if visit.is_overtaken_by(idle, event.time, event.source.partition):
            return Visit(None)  # its own visit is over, so there is nothing to store
        return visit

    def _new_key(self) -> int | None:
        return new_key() if random.random() < self._keeping.learned_share else None

    def _begin(self, event: Event, key: int | None) -> Visit:
        visit = self.visits[event.session] = Visit(key)
        return visit

    def _erase(self, session: str) -> None:
        self.erased.add(session)
        if self.visits.pop(session, None):
            self.entries = [entry for entry in self.entries if entry.session != session]
