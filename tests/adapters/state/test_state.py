"""Opening the state: newer schemas and bad URLs."""

import pytest
from postgres_server import free_port

import recokit
from recokit.adapters.state.store import State
from recokit.adapters.state.tables import schema

pytest_plugins = ["serving_fixtures"]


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
