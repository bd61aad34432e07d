"""A state that any release wrote opens whole. The samples are in tests/schemas."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from hashlib import blake2b
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from feed import Feed
from serving import NOON

from recokit.adapters.state import migrations
from recokit.adapters.state.store import Position, State
from recokit.adapters.state.tables import SCHEMA_VERSION, journal, tables
from recokit.filters import Filters

pytest_plugins = ["serving_fixtures"]

SAMPLES = Path(__file__).parents[2] / "schemas"
MODEL = SAMPLES.parent / "formats" / "1"
CLICKS = [json.loads(line) for line in (SAMPLES / "clicks.jsonl").read_text().splitlines()]
every_schema = pytest.mark.parametrize("version", range(1, SCHEMA_VERSION + 1))


@pytest.fixture
def sample(version, state_url, wall_clock):
    """Puts it at `state_url`, turns the clock back to when it was written, and gives its next.json."""
    folder = SAMPLES / str(version)
    if state_url.startswith("sqlite"):
        shutil.copy(folder / "state.sqlite", sa.make_url(state_url).database)
    else:
        with psycopg.connect(state_url) as connection:
            connection.execute((folder / "postgres.sql").read_text())
    notes = json.loads((folder / "next.json").read_text())
    wall_clock.advance(notes["written"] - time.time())
    return notes


def journal_of(state):
    """The items of each visit."""
    with state.engine.connect() as connection:
        visits, clicks = state.journal.read(connection, range(1000), "", 0)
    return [
        [click.item_id for key, click in zip(visits, clicks, strict=True) if key == each]
        for each in dict.fromkeys(visits)
    ]


def items_of(session):
    return [click["item_id"] for click in CLICKS if click["session_id"] == session and click["item_id"]]


@every_schema
def test_it_opens_whole_and_answers_as_before(version, sample, state_url):
    feed = Feed(MODEL, state_url, "shop", filters=Filters("seen"))
    assert feed.state.positions("clicks") == {0: Position(len(CLICKS), len(CLICKS) - 1, 99)}
    sessions = list(dict.fromkeys(click["session_id"] for click in CLICKS))
    for session in sessions:
        assert feed.items(session) == ([] if session == "erased" else items_of(session))
    # Schema 1 left an erased session's rows in the journal, and nothing says which they are.
    assert journal_of(feed.state) == [items_of(each) for each in sessions if each != "erased" or version == 1]
    assert journal_of(State(state_url, "other")) == [items_of("long")[:3]]

    answers = feed([(each["session_id"], each["item_id"], each["timestamp"] - NOON) for each in sample["clicks"]])
    for answer, before in zip(answers, sample["answers"], strict=True):
        assert [item for item, _ in answer] == [item for item, _ in before]
        assert dict(answer) == pytest.approx(dict(before), rel=1e-3)


@every_schema
def test_its_sessions_go_on_learning_and_can_be_erased(knn, sample, state_url):
    feed = Feed(knn, state_url, "shop", learn=True)
    before = journal_of(feed.state)
    feed([("a", "i1", 100), ("b", None)])
    expected = [[*each, "i1"] if each == items_of("a") else each for each in before if each != items_of("b")]
    assert journal_of(feed.state) == expected and len(expected) == len(before) - 1


@every_schema
def test_processes_that_start_together_end_with_todays_tables(sample, state_url):
    with ThreadPoolExecutor(3) as pool:
        states = list(pool.map(lambda _: State(state_url, "shop", create=False), range(3)))
    found = sa.MetaData()
    found.reflect(states[0].engine)

    def shape(metadata):
        return {name: (each.c.keys(), {index.name for index in each.indexes}) for name, each in metadata.tables.items()}

    assert shape(found) == shape(tables)


@pytest.mark.parametrize("version", [1])
def test_a_migration_that_breaks_off_changes_nothing(sample, state_url, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(migrations, "PAGE_CLICKS", 0)
        with pytest.raises(ZeroDivisionError):
            State(state_url, "shop")
    assert [click.item_id for click in State(state_url, "shop").session("a")] == items_of("a")


@pytest.mark.parametrize("version", [1])
def test_a_session_that_schema_1_erased_can_no_longer_be_found_by_its_id(knn, sample, state_url, tmp_path):
    started = next(click["timestamp"] for click in CLICKS if click["session_id"] == "erased")
    old_key = blake2b(f"{float(started)} erased".encode(), digest_size=8).digest()
    assert old_key in (SAMPLES / "1" / "state.sqlite").read_bytes()
    feed = Feed(knn, state_url, "shop")
    feed.tidy()
    with feed.state.engine.connect() as connection:
        assert int.from_bytes(old_key, signed=True) not in connection.scalars(sa.select(journal.c.visit)).all()
    assert not any(old_key in file.read_bytes() for file in tmp_path.glob("state.db*"))
