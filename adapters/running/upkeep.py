"""Keeping the state small: ended sessions, the journal's oldest clicks, and the traces of erased ones."""

import time
from collections.abc import Mapping

from recokit.adapters.state.store import Position, State

SCRUB_SHARE = 0.01  # of the time: rewriting a large SQLite file holds up every writer


class Upkeep:
    """Sessions are purged by the wall clock at which their clicks arrived, never by a time that a record claims."""

    def __init__(self) -> None:
        self._ends: tuple[float, Mapping[int, int]] | None = None  # a moment, and where the partitions ended then
        self._scrub_after = 0.0

    def read_until(self, positions: Mapping[int, Position], ends: Mapping[int, int]) -> float | None:
        """A moment before which all that reached the topic has been read, if a new one is known."""
        if self._ends is None:
            if not ends.keys() >= positions.keys():
                return None
            self._ends = time.time(), ends
        moment, then = self._ends
        if any(position.next_offset < then.get(partition, 0) for partition, position in positions.items()):
            return None
        self._ends = None
        return moment

    def tidy(self, state: State, keep_seconds: float) -> None:
        """What any process can do. A session of a stream is left to it: its next click may be waiting in a backlog."""
        state.purge(time.time() - keep_seconds, only_posted=True)
        with state.engine.begin() as connection:
            state.journal.trim(connection)
        if (started := time.monotonic()) > self._scrub_after:
            state.scrub()
            self._scrub_after = started + (time.monotonic() - started) / SCRUB_SHARE
