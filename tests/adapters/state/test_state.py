"""Opening the state: old files, newer schemas and bad URLs."""

import sqlite3
from contextlib import closing

import pytest
from postgres_server import free_port

import recokit
from recokit.adapters.state.database import schema
from recokit.adapters.state.store import Position, State

pytest_plugins = ["serving_fixtures"]

# As the first release wrote it. Every later one must open this.
SCHEMA_1 = """
CREATE TABLE recokit_schema (version INTEGER PRIMARY KEY);
CREATE TABLE recokit_sessions (group_id TEXT, session_id BLOB, visit BLOB, clicked DOUBLE, written DOUBLE,
    expires DOUBLE, PRIMARY KEY (group_id, session_id));
CREATE TABLE recokit_positions (group_id TEXT, topic TEXT, partition INTEGER, next_offset BIGINT, last_offset BIGINT,
    checksum BIGINT, clock DOUBLE, PRIMARY KEY (group_id, topic, partition));
CREATE TABLE recokit_journal (id INTEGER PRIMARY KEY, group_id TEXT, model TEXT, visit BIGINT, item_id BLOB,
    time DOUBLE);
INSERT INTO recokit_schema VALUES (1);
INSERT INTO recokit_sessions VALUES ('g', x'73', x'960792a161a16292010292000091a17a90', 2, 2, 1e12);
INSERT INTO recokit_positions VALUES ('g', 't', 0, 2, 1, 99, 2);
INSERT INTO recokit_journal VALUES (1, 'g', 'm', 7, x'61', 1);
"""


def test_the_first_schema_opens(tmp_path):
    with closing(sqlite3.connect(tmp_path / "old.db")) as connection:
        connection.executescript(SCHEMA_1)
    state = State(f"sqlite:///{tmp_path}/old.db", "g")
    assert state.session("s") == ["z", "a", "b"]
    assert state.positions("t") == {0: Position(2, 1, 99, 2.0)}
    assert list(state.learned("m", None)) == [([7], ["a"])]


def test_a_reader_refuses_a_state_that_no_stream_has_used(state_url, tmp_path):
    with pytest.raises(recokit.RecokitError, match="no stream has used"):
        State(state_url, create=False)
    assert not list(tmp_path.iterdir())


def test_a_newer_schema_is_refused(state_url):
    with State(state_url).engine.begin() as connection:
        connection.execute(schema.update().values(version=99))
    with pytest.raises(recokit.RecokitError, match=r"schema 99.*upgrade"):
        State(state_url)


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://me:hunter2@127.0.0.1:{port}/db",
        "postgresql://me:x@hunter2@127.0.0.1:{port}/db",
        "postgresql://me:hunter2/db",
        "mysql://me:hunter2@127.0.0.1:{port}/db",
        "hunter2",
        "sqlite:///{folder}/missing/state.db",
        "sqlite:///{folder}/text.db",
    ],
)
def test_a_bad_url_is_one_line_without_the_password(url, tmp_path):
    (tmp_path / "text.db").write_text("not a database " * 100)
    with pytest.raises(recokit.RecokitError, match="state") as raised:
        State(url.format(port=free_port(), folder=tmp_path))
    assert "hunter2" not in str(raised.value) and "\n" not in str(raised.value)
