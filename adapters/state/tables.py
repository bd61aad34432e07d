"""The tables of the state. A change here needs a new version, a migration and a stored sample."""

import sqlalchemy as sa

SCHEMA_VERSION = 2

# Ids are stored as UTF-8 bytes, because PostgreSQL's text cannot hold a NUL.
tables = sa.MetaData()
schema = sa.Table("recokit_schema", tables, sa.Column("version", sa.Integer, primary_key=True, autoincrement=False))
groups = sa.Table(
    "recokit_groups",
    tables,
    sa.Column("group_id", sa.Text, primary_key=True),
    sa.Column("secret", sa.LargeBinary, nullable=False),  # the key of the journal's session hashes
    sa.Column("journaled", sa.BigInteger, nullable=False),  # the number of the journal's newest row
    sa.Column("clicks", sa.BigInteger, nullable=False),  # also those that the journal's sample left out
    sa.Column("erasures", sa.BigInteger, nullable=False),  # of which a SQLite file may still hold traces
)
sessions = sa.Table(
    "recokit_sessions",
    tables,
    sa.Column("group_id", sa.Text, primary_key=True),
    sa.Column("session_id", sa.LargeBinary, primary_key=True),
    sa.Column("visit", sa.LargeBinary),  # a Visit in MessagePack
    sa.Column("expires", sa.Double, index=True),  # the wall clock at which it has been silent for too long
    sa.Column("posted", sa.Boolean),  # its latest click came by HTTP
)
positions = sa.Table(
    "recokit_positions",
    tables,
    sa.Column("group_id", sa.Text, primary_key=True),
    sa.Column("topic", sa.Text, primary_key=True),
    sa.Column("partition", sa.Integer, primary_key=True),
    sa.Column("next_offset", sa.BigInteger, nullable=False),
    sa.Column("last_offset", sa.BigInteger),
    sa.Column("checksum", sa.BigInteger),
)
journal = sa.Table(
    "recokit_journal",
    tables,
    sa.Column("group_id", sa.Text, primary_key=True),
    sa.Column("number", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("page", sa.BigInteger, nullable=False),  # number // PAGE_CLICKS
    sa.Column("session", sa.BigInteger),  # a keyed hash of the session id, to erase by
    sa.Column("visit", sa.BigInteger, nullable=False),  # random
    sa.Column("item_id", sa.LargeBinary, nullable=False),
    sa.Column("event_type", sa.LargeBinary),
    sa.Column("timestamp", sa.Double),  # the click's own, if it had one
    sa.Column("time", sa.Double, nullable=False),  # that, or else its record's
    sa.Column("model", sa.Text, nullable=False),  # the version that answered it
    # An index on the session alone would scatter each batch's writes over the whole table.
    sa.Index("ix_recokit_journal_session", "page", "session"),
    sqlite_with_rowid=False,
)
PAGE_CLICKS = 8192
