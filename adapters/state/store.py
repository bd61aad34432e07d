"""One consumer group's sessions, positions and learned clicks in SQL."""

import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa

from recokit.adapters.state.database import connect, insert, journal, positions, sessions
from recokit.adapters.state.visits import Visit

DEFAULT_GROUP = "recokit"
JOURNAL_CLICKS = 1_000_000
# A session this freshly written is never purged, so one stray timestamp cannot wipe a replay of old clicks.
PURGE_GRACE_SECONDS = 30.0
_PURGE_ROWS = 100_000

_encode_visit = msgspec.msgpack.Encoder().encode
_decode_visit = msgspec.msgpack.Decoder(Visit).decode


class Position(NamedTuple):
    """How far a partition has been read."""

    next_offset: int
    last_offset: int | None = None  # the last record read
    checksum: int | None = None  # of that record, to recognise the topic by
    clock: float | None = None  # the time that the partition's clicks have reached


class Learned(NamedTuple):
    visit: int
    item: str
    time: float


class PositionMovedError(Exception):
    """Another worker has read these records."""


class State:
    """Methods that take a `connection` belong in one transaction, `state.engine.begin()`."""

    def __init__(self, url: str, group: str = DEFAULT_GROUP, *, create: bool = True) -> None:
        self.engine, self.group = connect(url, create), group
        # The statements of every batch are built once: that takes longer than running them.
        named = (sessions.c.group_id == group) & sessions.c.session_id.in_(sa.bindparam("ids", expanding=True))
        self._read = sa.select(sessions.c.session_id, sessions.c.visit).where(named)
        self._erase = sessions.delete().where(named)
        row = insert(self.engine, sessions)
        self._lock = row.on_conflict_do_update(sessions.primary_key, set_={"written": sessions.c.written})
        changed = {name: row.excluded[name] for name in ("visit", "clicked", "written", "expires")}
        self._write = row.on_conflict_do_update(sessions.primary_key, set_=changed)
        self._advance = positions.update().where(
            positions.c.group_id == group,
            positions.c.topic == sa.bindparam("of_topic"),
            positions.c.partition == sa.bindparam("of_partition"),
            positions.c.next_offset == sa.bindparam("previous"),
        )
        self._append = journal.insert()

    def positions(self, topic: str) -> dict[int, Position]:
        query = sa.select(positions.c.partition, *positions.c[Position._fields])
        with self.engine.connect() as connection:
            rows = connection.execute(query.filter_by(group_id=self.group, topic=topic))
            return {partition: Position(*position) for partition, *position in rows}

    def start_at(self, topic: str, offsets: Mapping[int, int]) -> None:
        """Give a position to each of these partitions that has none."""
        with self.engine.begin() as connection:
            for partition, offset in sorted(offsets.items()):
                row = {"group_id": self.group, "topic": topic, "partition": partition, "next_offset": offset}
                connection.execute(insert(self.engine, positions).on_conflict_do_nothing(), row)

    def advance(self, connection: sa.Connection, topic: str, moves: Mapping[int, tuple[Position, Position]]) -> None:
        """Move each partition from its old position to its new one, provided that it still stands at the old."""
        rows = [
            {"of_topic": topic, "of_partition": partition, "previous": old.next_offset, **new._asdict()}
            for partition, (old, new) in sorted(moves.items())
        ]
        if connection.execute(self._advance, rows).rowcount != len(rows):
            raise PositionMovedError

    def lock_visits(self, connection: sa.Connection, ids: Collection[str]) -> dict[str, Visit]:
        """Read sessions that no other worker can change until this transaction ends."""
        keys = sorted(session.encode() for session in ids)  # one order for all, so that workers cannot deadlock
        if keys and self.engine.name != "sqlite":  # where advancing a position has locked the whole file
            connection.execute(self._lock, [{"group_id": self.group, "session_id": key} for key in keys])
        rows = connection.execute(self._read, {"ids": keys}).all()
        return {key.decode(): _decode_visit(visit) for key, visit in rows if visit}

    def write_visits(
        self, connection: sa.Connection, visits: Mapping[str, Visit], ids: Collection[str], idle_seconds: float
    ) -> None:
        """Store the sessions `ids`, erasing those that are not in `visits`."""
        shared = {"group_id": self.group, "written": time.time(), "expires": time.time() + idle_seconds}
        rows = [
            {"session_id": session.encode(), "visit": _encode_visit(visit), "clicked": visit.times[-1], **shared}
            for session, visit in visits.items()
        ]
        if rows:
            connection.execute(self._write, rows)
        if erased := [session.encode() for session in ids if session not in visits]:
            connection.execute(self._erase, {"ids": erased})

    def session(self, session: str) -> list[str]:
        """A session's items, or none if it is unknown or has ended."""
        query = self._read.where(sessions.c.expires > time.time())
        with self.engine.connect() as connection:
            row = connection.execute(query, {"ids": [session.encode()]}).first()
        visit = _decode_visit(row.visit) if row else Visit(0)
        return visit.older + visit.items

    def groups(self) -> list[str]:
        with self.engine.connect() as connection:
            return list(connection.scalars(sa.select(positions.c.group_id).distinct()))

    def write_learned(self, connection: sa.Connection, model: str, clicks: Sequence[Learned]) -> None:
        shared = {"group_id": self.group, "model": model}
        rows = [{"visit": visit, "item_id": item.encode(), "time": when, **shared} for visit, item, when in clicks]
        if rows:
            connection.execute(self._append, rows)

    def learned(self, model: str, trained_until: float | None) -> Iterator[tuple[list[int], list[str]]]:
        """The journal as (visits, items) in chunks, less the clicks that this model has had in its training."""
        query = sa.select(journal.c.visit, journal.c.item_id).where(journal.c.group_id == self.group)
        if trained_until is not None:
            # What a model learned itself always comes back, so that a restart changes no answer.
            query = query.where((journal.c.time > trained_until) | (journal.c.model == model))
        with self.engine.connect() as connection:
            for rows in connection.execute(
                query.order_by(journal.c.id).execution_options(yield_per=20_000)
            ).partitions():
                yield [visit for visit, _ in rows], [item.decode() for _, item in rows]

    def purge(self, clicked_before: float) -> None:
        """Delete the sessions that ended before that time, and the journal beyond its limit."""
        ours = sessions.c.group_id == self.group
        ended = sa.select(sessions.c.session_id).where(
            sessions.c.group_id.concat("") == self.group,  # hides the primary key, or SQLite would scan all of it
            sessions.c.clicked < clicked_before,
            sessions.c.written < time.time() - PURGE_GRACE_SECONDS,
        )
        unlocked = ended.limit(_PURGE_ROWS).with_for_update(skip_locked=True)
        newest = sa.select(sa.func.max(journal.c.id)).scalar_subquery()
        with self.engine.begin() as connection:
            connection.execute(sessions.delete().where(ours, sessions.c.session_id.in_(unlocked)))
            connection.execute(journal.delete().where(journal.c.id <= newest - JOURNAL_CLICKS))
