"""One group's sessions, positions and journal in SQL."""

import time
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from typing import NamedTuple

import sqlalchemy as sa

from recokit.adapters.state.bulk import BulkInsert, Insert, insert
from recokit.adapters.state.database import create_engine, fatal_database_errors, is_missing_file, set_up
from recokit.adapters.state.journal import Journal
from recokit.adapters.state.tables import groups, positions, sessions
from recokit.adapters.state.visits import Visit, decode_visit, encode_visit
from recokit.data.sessions import Click

DEFAULT_STATE = "sqlite:///recokit-state.db"
DEFAULT_GROUP = "recokit"
_PURGE_ROWS = 100_000


class Position(NamedTuple):
    """How far a partition has been read."""

    next_offset: int
    last_offset: int | None = None  # the last record read
    checksum: int | None = None  # of that record, to recognise the topic by


class PositionMovedError(Exception):
    """Another worker has read these records."""


class State:
    """Methods that take a `connection` belong in one `transaction()`.

    Without `create`, the tables must be there. With `defer`, a missing SQLite file waits for the first transaction.
    """

    def __init__(self, url: str, group: str = DEFAULT_GROUP, *, create: bool = True, defer: bool = False) -> None:
        self.engine, self.group = create_engine(url), group
        self._is_sqlite, self._is_set_up = self.engine.name == "sqlite", False
        if not (defer and is_missing_file(self.engine)):
            with fatal_database_errors():
                self.open(create)
        self.journal = Journal(self.engine, group)
        # The statements of every batch are built once: that takes longer than running them.
        named = (sessions.c.group_id == group) & sessions.c.session_id.in_(sa.bindparam("ids", expanding=True))
        self._read = sa.select(sessions.c.session_id, sessions.c.visit).where(named)
        self._erase = sessions.delete().where(named)
        self._lock = BulkInsert(self.engine, sessions, lambda row: _replacing(row, "posted"))
        self._write = BulkInsert(self.engine, sessions, lambda row: _replacing(row, "visit", "expires", "posted"))
        self._advance = positions.update().where(
            positions.c.group_id == group,
            positions.c.topic == sa.bindparam("of_topic"),
            positions.c.partition == sa.bindparam("of_partition"),
            positions.c.next_offset == sa.bindparam("previous"),
        )

    def open(self, create: bool = True) -> None:
        if not self._is_set_up:
            set_up(self.engine, create)
            self._is_set_up = True

    def exists(self) -> bool:
        """False while a deferred file has been created neither by this process nor by another."""
        if not (self._is_set_up or is_missing_file(self.engine)):
            self.open()
        return self._is_set_up

    @contextmanager
    def transaction(self) -> Iterator[sa.Connection]:
        self.open()
        self.journal.join()
        with self.engine.begin() as connection:
            if self._is_sqlite:
                connection.exec_driver_sql("BEGIN IMMEDIATE")  # one writer at a time, from its first read on
            yield connection

    def groups(self) -> list[str]:
        query = sa.union(sa.select(positions.c.group_id), sa.select(groups.c.group_id))
        if not self.exists():
            return []
        with self.engine.connect() as connection:
            return list(connection.scalars(query))

    def positions(self, topic: str) -> dict[int, Position]:
        query = sa.select(positions.c.partition, *positions.c[Position._fields])
        with self.engine.connect() as connection:
            rows = connection.execute(query.filter_by(group_id=self.group, topic=topic))
            return {partition: Position(*position) for partition, *position in rows}

    def start_at(self, topic: str, offsets: Mapping[int, int]) -> None:
        """Give a position to each of these partitions that has none."""
        with self.transaction() as connection:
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
        """Read sessions that no other process can change until this transaction ends. Write or erase each of them."""
        keys = sorted(session.encode() for session in ids)  # one order for all, so that workers cannot deadlock
        if not self._is_sqlite:
            self._lock(connection, [(self.group, key, None, None, None) for key in keys])
        rows = connection.execute(self._read, {"ids": keys}).all()
        return {key.decode(): decode_visit(visit) for key, visit in rows if visit}

    def write_visits(
        self, connection: sa.Connection, visits: Mapping[str, Visit], keep_seconds: float, posted: bool
    ) -> None:
        rows = [
            (self.group, session.encode(), encode_visit(visit), visit.arrived + keep_seconds, posted)
            for session, visit in visits.items()
        ]
        self._write(connection, rows)

    def erase(self, connection: sa.Connection, ids: Collection[str]) -> None:
        """Delete these sessions and all that the journal holds of them, also from earlier visits."""
        connection.execute(self._erase, {"ids": [session.encode() for session in ids]})
        self.journal.erase(connection, ids)
        if self._is_sqlite:
            connection.execute(self._add_erasures(1))

    def scrub(self) -> None:
        """Rewrite a SQLite file after an erasure. Deleted rows stay in its log, and a few in the gaps of its pages."""
        if not self._is_sqlite:
            return
        with self.engine.connect() as connection:
            if erasures := connection.scalar(sa.select(groups.c.erasures).filter_by(group_id=self.group)):
                connection.exec_driver_sql("VACUUM")
                if not connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").one().busy:
                    connection.execute(self._add_erasures(-erasures))
                    connection.commit()

    def session(self, session: str) -> list[Click]:
        """A session's clicks, or none if it is unknown or has ended."""
        if not self.exists():
            return []
        with self.engine.connect() as connection:
            query = self._read.where(sessions.c.expires > time.time())
            row = connection.execute(query, {"ids": [session.encode()]}).first()
        visit = decode_visit(row.visit) if row else Visit(None)
        return visit.older + visit.clicks

    def purge(self, expired_before: float, *, only_posted: bool = False) -> None:
        expired = sa.select(sessions.c.session_id).where(
            sessions.c.group_id.concat("") == self.group,  # hides the primary key, or SQLite would scan all of it
            sessions.c.expires < expired_before,
            sessions.c.posted if only_posted else sa.true(),
        )
        unlocked = expired.limit(_PURGE_ROWS).with_for_update(skip_locked=True)
        with self.engine.begin() as connection:
            connection.execute(
                sessions.delete().filter_by(group_id=self.group).where(sessions.c.session_id.in_(unlocked))
            )

    def _add_erasures(self, count: int) -> sa.Update:
        return groups.update().filter_by(group_id=self.group).values(erasures=groups.c.erasures + count)


def _replacing(row: Insert, *columns: str) -> Insert:
    return row.on_conflict_do_update(sessions.primary_key, set_={name: row.excluded[name] for name in columns})
