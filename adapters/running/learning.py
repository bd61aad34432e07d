"""Keeping a model in step with the journal, which every process of a group writes to and learns from."""

import logging
import math
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from time import monotonic

import sqlalchemy as sa

from recokit.adapters.running.reload import Live
from recokit.adapters.state.journal import Entry, Head
from recokit.adapters.state.store import State
from recokit.recommender import Recommender

log = logging.getLogger("recokit")

CHUNK_CLICKS = 2000  # few enough that answers get their turn between two chunks
START_CLICKS = 200_000  # the most that is learned before the first answer, which takes a few seconds
FOLLOW_RATE = 40_000  # clicks a second that a process learns from the others, with most of its time left to answer
RATE_SECONDS = 2.0


class Pupil:
    """A model, and how far it has learned a journal."""

    def __init__(self, model: Recommender, state: State, after: int = 0) -> None:
        self.model, self.state, self.is_whole = model, state, after == 0
        self._reached, self._own = after, range(0)
        # A log that claims to end in the future has a wrong clock in it, and cannot say which clicks it holds.
        until = model.trained_until
        self._trained_until = until if until is not None and until <= time.time() else -math.inf

    def catch_up(self, connect: Callable[[], AbstractContextManager[sa.Connection]]) -> None:
        while not self.learn_more(connect):
            pass

    def learn_more(self, connect: Callable[[], AbstractContextManager[sa.Connection]]) -> bool:
        """Learn a chunk, and say whether that was all."""
        journal = self.state.journal
        with connect() as connection:
            head = journal.head(connection)
            first = max(self._reached, head.forgotten) + 1
            last = self._own.start - 1 if self._own else head.journaled
            numbers = range(first, last + 1)[:CHUNK_CLICKS]
            visits, clicks = (
                journal.read(connection, numbers, self.model.version, self._trained_until) if numbers else ([], [])
            )
        if clicks:
            self.model.learn(visits, clicks)
        self._reached = first - 1 + len(numbers)
        self._pass_own()
        return self._reached >= head.journaled

    def wrote(self, numbers: range) -> None:
        """These entries were learned as they were answered. Others may have come in just before them."""
        self._own = numbers
        self._pass_own()

    def _pass_own(self) -> None:
        if self._own and self._reached >= self._own.start - 1:
            self._reached, self._own = max(self._reached, self._own[-1]), range(0)


class Sample:
    """The share of new sessions that are learned. It falls when the other processes write more than one can follow."""

    def __init__(self) -> None:
        self.share = 1.0
        self._since: tuple[float, int] | None = None  # a moment, and the others' clicks by then
        self._own_clicks = 0

    def observe(self, head: Head, own_clicks: int) -> None:
        self._own_clicks += own_clicks
        now, others = monotonic(), head.clicks - self._own_clicks
        then, before = self._since = self._since or (now, others)
        if now - then > RATE_SECONDS:
            rate = (others - before) / (now - then)
            self.share, self._since = FOLLOW_RATE / max(rate, FOLLOW_RATE), (now, others)


class Learning:
    """Sees to it that the live model has learned the journal, and nothing else.

    A batch goes `begin`, `append`, commit, `end`, all under the live model's lock.
    """

    def __init__(self, live: Live) -> None:
        self._live, self.sample = live, Sample()
        self._pupil: Pupil | None = None
        self._is_spoiled = False  # it has learned a batch that is not committed
        live.switch = self._switch

    def prepare(self, state: State, *, whole: bool = False) -> Pupil:
        """After a start or a failed batch, relearn the journal: the latest of it, or else the `whole`."""
        with self._live.lock:
            if self._pupil is None or self._pupil.state is not state or self._is_spoiled:
                with state.engine.connect() as connection:
                    after = 0 if whole else max(0, state.journal.head(connection).journaled - START_CLICKS)
                self._adopt(Pupil(self._live.unlearned(), state, after))
            assert self._pupil
            return self._pupil

    def follow(self, state: State) -> None:
        """Learn what the others have written."""
        is_done = False
        while not is_done:
            with self._live.lock:
                is_done = self.prepare(state).learn_more(state.engine.connect)

    def complete(self) -> None:
        """Replace a model that began with the latest clicks by one that has learned them all."""
        if self._pupil and not self._pupil.is_whole:
            self._switch(self._live.unlearned())
            log.info("Relearned the whole journal")

    def begin(self, connection: sa.Connection) -> None:
        assert self._pupil
        self._pupil.catch_up(lambda: nullcontext(connection))
        self._is_spoiled = True

    def append(self, connection: sa.Connection, entries: Sequence[Entry], clicks: int) -> None:
        assert self._pupil
        if clicks:
            head = self._pupil.state.journal.append(connection, entries, clicks, self._pupil.model.version)
            self._pupil.wrote(range(head.journaled - len(entries) + 1, head.journaled + 1))
            self.sample.observe(head, clicks)

    def end(self) -> None:
        self._is_spoiled = False

    def _switch(self, model: Recommender) -> None:
        """The old model goes on answering while the new one learns."""
        with self._live.lock:
            if self._pupil is None:
                self._live.install(model)
                return
        pupil = Pupil(model, self._pupil.state)
        pupil.catch_up(pupil.state.engine.connect)
        self._adopt(pupil)

    def _adopt(self, pupil: Pupil) -> None:
        with self._live.lock:
            pupil.catch_up(pupil.state.engine.connect)
            self._pupil, self._is_spoiled = pupil, False
            self._live.install(pupil.model)
