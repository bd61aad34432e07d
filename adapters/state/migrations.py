"""Bringing an older state up to today's schema, inside the transaction that opens it."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import msgspec
import sqlalchemy as sa

from recokit.adapters.state.journal import new_group, session_hash
from recokit.adapters.state.tables import PAGE_CLICKS, groups, journal, positions, sessions, tables
from recokit.adapters.state.visits import Visit, encode_visit, new_key
from recokit.data.sessions import Click

_ROWS_AT_ONCE = 10_000


class _Visit1(msgspec.Struct, array_like=True):
    key: int  # an unkeyed hash of the session id and times[0]
    items: list[str]
    times: list[float]
    partitions: list[int]
    older: list[str]
    offered: list[str]


def _from_1(connection: sa.Connection) -> None:
    """Every visit gets a random key, so that the rows which an erased session left no longer lead to its id."""
    replaced = [table.name for table in (sessions, positions, journal)]
    for name in replaced:
        connection.exec_driver_sql(f"ALTER TABLE {name} RENAME TO {name}_1")
    old_sessions, old_positions, old_journal = (
        sa.Table(f"{name}_1", sa.MetaData(), autoload_with=connection) for name in replaced
    )
    tables.create_all(connection)
    kept = tuple(positions.c.keys())
    connection.execute(positions.insert().from_select(kept, sa.select(*old_positions.c[kept])))

    named = sa.union(sa.select(old_sessions.c.group_id), sa.select(old_journal.c.group_id))
    for group in connection.scalars(named).all():
        head = new_group(group)
        head["erasures"] = 1  # the old keys must leave the file
        keys, owners = defaultdict[int, int](new_key), dict[int, int]()
        for rows in _chunks(connection, old_sessions.select().filter_by(group_id=group)):
            converted = []
            for row in rows:
                old = msgspec.msgpack.decode(row.visit, type=_Visit1)
                owners[old.key] = session_hash(row.session_id.decode(), head["secret"])
                clicks, older = [*map(Click, old.items)], [*map(Click, old.older)]
                visit = Visit(keys[old.key], row.written, clicks, old.times, old.partitions, older, old.offered)
                converted.append({**row._asdict(), "visit": encode_visit(visit), "posted": False})
            connection.execute(sessions.insert(), converted)

        for rows in _chunks(connection, old_journal.select().filter_by(group_id=group).order_by(old_journal.c.id)):
            converted = [
                row._asdict()
                | {"number": number, "page": number // PAGE_CLICKS, "timestamp": row.time}
                | {"visit": keys[row.visit], "session": owners.get(row.visit)}
                for number, row in enumerate(rows, head["journaled"] + 1)
            ]
            connection.execute(journal.insert(), converted)
            head["journaled"] += len(rows)
        connection.execute(groups.insert(), head)

    for table in (old_sessions, old_positions, old_journal):
        table.drop(connection)


def _chunks(connection: sa.Connection, query: sa.Select[Any]) -> Iterator[Sequence[sa.Row[Any]]]:
    return connection.execute(query.execution_options(yield_per=_ROWS_AT_ONCE)).partitions()


# By the version that each starts from.
MIGRATIONS: dict[int, Callable[[sa.Connection], None]] = {1: _from_1}
