"""A group's latest clicks, in the one order in which every process learns them."""

import secrets
from collections.abc import Collection, Sequence
from hashlib import blake2b
from typing import Any, NamedTuple

import sqlalchemy as sa

from recokit.adapters.state.bulk import BulkInsert, insert
from recokit.adapters.state.tables import PAGE_CLICKS, groups, journal
from recokit.data.sessions import Click

JOURNAL_CLICKS = 1_000_000


class Entry(NamedTuple):
    session: str
    visit: int
    click: Click
    time: float


class Head(NamedTuple):
    journaled: int = 0  # the number of the newest entry; the first is 1
    clicks: int = 0  # all that the group has had, in the journal or not

    @property
    def forgotten(self) -> int:
        """The number of the last entry that is too old to be kept."""
        return max(0, self.journaled - JOURNAL_CLICKS)


def new_group(group: str) -> dict[str, Any]:
    return {"group_id": group, "secret": secrets.token_bytes(16), "journaled": 0, "clicks": 0, "erasures": 0}


def session_hash(session: str, secret: bytes) -> int:
    return int.from_bytes(blake2b(session.encode(), digest_size=8, key=secret).digest(), signed=True)


class Journal:
    def __init__(self, engine: sa.Engine, group: str) -> None:
        self._engine, self._group, self._secret = engine, group, b""
        self._ours = journal.c.group_id == group
        # The statements of every batch are built once: that takes longer than running them.
        self._head = sa.select(*groups.c[Head._fields]).filter_by(group_id=group)
        moved = {name: groups.c[name] + sa.bindparam(f"more_{name}") for name in Head._fields}
        self._move_head = groups.update().filter_by(group_id=group).values(moved)
        self._insert = BulkInsert(engine, journal)
        # What a model answered itself always comes back, so that a restart changes no answer.
        untrained = (journal.c.time > sa.bindparam("trained_until")) | (journal.c.model == sa.bindparam("model"))
        self._read = (
            sa.select(*journal.c["visit", "item_id", "event_type", "timestamp"])
            .where(self._ours, journal.c.number.between(sa.bindparam("first"), sa.bindparam("last")), untrained)
            .order_by(journal.c.number)
        )

    def join(self) -> None:
        """Make the group known, before the first transaction that writes."""
        if not self._secret:
            with self._engine.begin() as connection:
                connection.execute(insert(self._engine, groups).on_conflict_do_nothing(), new_group(self._group))
                secret = connection.execute(sa.select(groups.c.secret).filter_by(group_id=self._group)).scalar_one()
            self._secret = secret

    def head(self, connection: sa.Connection) -> Head:
        return Head(*connection.execute(self._head).first() or ())

    def append(self, connection: sa.Connection, entries: Sequence[Entry], clicks: int, model: str) -> Head:
        """Call it last. The head is locked until the commit, so that no entry can appear behind a follower."""
        hashes = {session: session_hash(session, self._secret) for session in {entry.session for entry in entries}}
        connection.execute(self._move_head, {"more_journaled": len(entries), "more_clicks": clicks})
        head, group = self.head(connection), self._group
        rows = [
            (group, n, n // PAGE_CLICKS, hashes[who], visit, item.encode(), kind and kind.encode(), stamp, time, model)
            for n, (who, visit, (item, kind, stamp), time) in enumerate(entries, head.journaled - len(entries) + 1)
        ]
        self._insert(connection, rows)
        return head

    def read(
        self, connection: sa.Connection, numbers: range, model: str, trained_until: float
    ) -> tuple[list[int], list[Click]]:
        """(visits, clicks) of these entries, less those that the model has had in its training."""
        wanted = {"first": numbers.start, "last": numbers.stop - 1, "model": model, "trained_until": trained_until}
        rows = connection.execute(self._read, wanted).all()
        clicks = [Click(item.decode(), kind and kind.decode(), timestamp) for _, item, kind, timestamp in rows]
        return [row[0] for row in rows], clicks

    def erase(self, connection: sa.Connection, sessions: Collection[str]) -> None:
        if (oldest := connection.scalar(sa.select(sa.func.min(journal.c.number)).where(self._ours))) is None:
            return
        pages = range(oldest // PAGE_CLICKS, self.head(connection).journaled // PAGE_CLICKS + 1)
        hashes = [session_hash(session, self._secret) for session in sessions]
        # The hashes are the group's own. Naming the group too would have SQLite scan it by the primary key.
        connection.execute(journal.delete().where(journal.c.page.in_(pages), journal.c.session.in_(hashes)))

    def trim(self, connection: sa.Connection) -> None:
        forgotten = self.head(connection).forgotten
        connection.execute(journal.delete().where(self._ours, journal.c.number <= forgotten))
