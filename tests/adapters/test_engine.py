"""The engine on real databases: sessions, time, learning and live refresh."""

import json
import sqlite3
import threading
import time
from contextlib import closing

import pytest
import sqlalchemy as sa
from serving import NOON, offline, pairs, random_clicks, small_model

import recokit
from recokit.adapters import state as state_module
from recokit.adapters.engine import Engine, Read
from recokit.adapters.records.clicks import ClickFormat, Record, Source
from recokit.adapters.running import reload as live_module
from recokit.adapters.state.database import journal, sessions
from recokit.adapters.state.store import Position, PositionMovedError, State
from recokit.filters import Filters

pytest_plugins = ["serving_fixtures"]

MINUTE = 60


class Feed:
    """Hands clicks to an engine the way a topic does."""

    def __init__(self, model, url="sqlite://", group="g", **settings):
        self.engine, self.state = Engine(model, k=5, **settings), State(url, group)
        self.state.start_at("t", {0: 0, 1: 0})

    def read(self, clicks, partition=0):
        """Each click is (session, item) or (session, item, seconds after noon)."""
        start = self.state.positions("t")[partition]
        records = []
        for offset, (session, item, *after) in enumerate(clicks, start.next_offset):
            value = json.dumps({"session_id": session, "item_id": item, "timestamp": NOON + sum(after)}).encode()
            records.append(Record(Source("t", partition, offset), NOON, session.encode(), item and value))
        return {partition: Read(records, start, Position(start.next_offset + len(records)))}

    def process(self, reads):
        batches = []
        self.engine.process(self.state, "t", reads, batches.append)
        return [pairs(json.loads(answer)) for _, answer in batches[0].answers]

    def __call__(self, clicks, partition=0):
        return self.process(self.read(clicks, partition))

    def purge(self, busy):
        self.engine.purge(self.state, self.state.positions("t"), busy)
        with self.state.engine.connect() as connection:
            return {key.decode() for key in connection.scalars(sa.select(sessions.c.session_id))}

    def metric(self, name):
        return self.engine.metrics.registry.get_sample_value(f"recokit_{name}_total")


@pytest.mark.parametrize("exclude", ["current", "seen"])
def test_exclusions_cover_the_whole_session(knn, exclude):
    clicks = [("s", "i1"), ("s", "i2"), *[("s", "i0")] * (knn.max_clicks + 5)]
    feed = Feed(knn, filters=Filters(exclude=exclude))
    answers = feed(clicks[:-1]) + feed(clicks[-1:])
    assert answers == offline(knn, clicks, exclude=exclude)
    assert len(feed.state.session("s")) == knn.max_clicks + (3 if exclude == "seen" else 0)


def test_a_session_ends_by_its_own_clicks_times(knn):
    answers = Feed(knn)([("s", "i1", 0), ("s", "i9", 30 * MINUTE), ("s", "i20", 61 * MINUTE), ("s", "i5", 0)])
    assert answers == knn.recommend_batch([["i1"], ["i1", "i9"], ["i20"], ["i20", "i5"]], 5)


def test_a_time_in_the_future_does_not_end_the_session(knn):
    answers = Feed(knn)([("s", "i1"), ("s", "i9", 10**10), ("s", "i20", 5)])
    assert answers[-1] == knn.recommend(["i1", "i9", "i20"], 5)


def test_a_session_on_two_partitions_is_one_and_no_click_is_answered_from_later_ones(knn, state_url):
    feed = Feed(knn, state_url)
    both = feed.read([("s", "i1", 1), ("s", "i30", 3)], 0) | feed.read([("s", "i15", 2)], 1)
    assert feed.process(both)[-1] == knn.recommend(["i1", "i15", "i30"], 5)
    assert feed([("s", "i45", 2.5)], 1) == [knn.recommend(["i1", "i15", "i45"], 5)]
    assert feed.state.session("s") == ["i1", "i15", "i45", "i30"]


def test_a_click_from_an_ended_visit_stays_out_of_the_current_one(knn):
    feed = Feed(knn)
    feed([("s", "i1", 120 * MINUTE)], 0)
    assert feed([("s", "i30", 0)], 1) == [knn.recommend(["i30"], 5)]
    assert feed.state.session("s") == ["i1"]


def test_workers_that_write_the_same_sessions_at_once_lose_no_click(knn, state_url):
    feeds, names = [Feed(knn, state_url), Feed(knn, state_url)], [f"s{number}" for number in range(30)]
    rounds = knn.max_clicks // 2

    def work(partition):
        for _ in range(rounds):
            feeds[partition]([(name, f"i{partition}") for name in names[:: 1 - 2 * partition]], partition)

    threads = [threading.Thread(target=work, args=[partition]) for partition in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for name in names:
        assert sorted(feeds[0].state.session(name)) == ["i0"] * rounds + ["i1"] * rounds


def test_a_worker_that_lost_its_partition_answers_nothing(knn, state_url):
    zombie, owner = Feed(knn, state_url), Feed(knn, state_url)
    stale = zombie.read([("s", "i1")])
    owner([("s", "i1"), ("s", "i2")])
    with pytest.raises(PositionMovedError):
        zombie.engine.process(zombie.state, "t", stale, lambda batch: pytest.fail("it answered"))
    assert owner.state.session("s") == ["i1", "i2"]


def test_odd_ids_stay_text_and_a_tombstone_erases(knn, state_url):
    feed, odd = Feed(knn, state_url, learn=True), "\0'; DROP TABLE recokit_sessions; -- é%s"
    feed([(odd, odd), ("kept", "i1")])
    assert feed.state.session(odd) == [odd]
    feed([(odd, None)])
    assert feed.purge(busy=[]) == {"kept"}


def test_groups_do_not_see_each_other(knn, state_url):
    Feed(knn, state_url, group="a")([("s", "i1")])
    assert Feed(knn, state_url, group="b")([("s", "i30")]) == [knn.recommend(["i30"], 5)]


def test_purging_follows_the_slowest_busy_partition(knn, state_url, monkeypatch):
    feed = Feed(knn, state_url)
    feed([("slow", "i1", 0)], 0)
    feed([("fast", "i1", 600 * MINUTE)], 1)
    assert feed.purge(busy=[1]) == {"slow", "fast"}  # both were written a moment ago
    monkeypatch.setattr(state_module, "PURGE_GRACE_SECONDS", 0)
    assert feed.purge(busy=[0, 1]) == {"slow", "fast"}
    assert feed.purge(busy=[1]) == {"fast"}


def test_metrics_count_hits_and_unknown_items(knn):
    feed = Feed(knn)
    offered = feed([("s", "i1")])[0][-1][0]
    feed([("s", offered), ("s", "never seen")])
    counts = {name: feed.metric(name) for name in ("clicks", "followed_answers", "hits", "unknown_clicks")}
    assert counts == {"clicks": 3, "followed_answers": 2, "hits": 1, "unknown_clicks": 1}


def test_learning_survives_a_failed_batch_and_a_restart(knn, state_url, tmp_path):
    clicks = random_clicks(300, items=["i1", "i2", "i3", "i40", "new", "newer"])
    feed = Feed(tmp_path / "model", state_url, learn=True)
    answers = feed(clicks[:100])
    with pytest.raises(ZeroDivisionError):
        feed.engine.process(feed.state, "t", feed.read(clicks[100:200]), lambda batch: 1 / 0)
    answers += feed(clicks[100:200])
    answers += Feed(tmp_path / "model", state_url, learn=True)(clicks[200:])
    assert answers != offline(knn, clicks)
    assert answers == offline(knn, clicks, learn=True)


def test_the_journal_is_bounded_and_skips_what_a_new_model_was_trained_on(knn, state_url, monkeypatch):
    monkeypatch.setattr(state_module, "JOURNAL_CLICKS", 3)
    feed = Feed(knn, state_url, learn=True)
    feed([("s", f"i{second}", second) for second in range(5)])
    feed.purge(busy=[])

    def replayed(version, trained_until):
        return [item for _, items in feed.state.learned(version, trained_until) for item in items]

    assert replayed("newer", None) == replayed(knn.version, NOON + 3) == ["i2", "i3", "i4"]
    assert replayed("newer", NOON + 3) == ["i4"]


def test_a_frozen_stream_keeps_no_journal(knn):
    feed = Feed(knn)
    feed(random_clicks(10))
    with feed.state.engine.connect() as connection:
        assert connection.execute(journal.select()).all() == []


def test_a_damaged_model_is_refused_until_its_files_are_whole(knn, tmp_path, monkeypatch):
    feed = Feed(tmp_path / "model")
    live = feed.engine.live
    live.health.ready = True
    small_model(seed=1).save(tmp_path / "model")
    newer = recokit.load(tmp_path / "model")
    file = max((tmp_path / "model/versions" / newer.version).rglob("*.*"), key=lambda path: path.stat().st_size)
    whole = file.read_bytes()
    file.write_bytes(whole[:-9])
    live.refresh()
    assert (live.health.status, list(live.health.problems)) == ("degraded", ["model"])
    assert feed([("s", "i1")]) == [knn.recommend(["i1"], 5)]
    file.write_bytes(whole)
    monkeypatch.setattr(live_module, "REREAD_SECONDS", 1e-6)
    live.refresh()
    assert live.health.status == "ok"
    assert feed([("s", "i2")]) == [newer.recommend(["i1", "i2"], 5)]


def test_the_item_table_is_read_again_and_its_last_good_copy_stays(knn, tmp_path):
    table = tmp_path / "items.csv"

    def stock(sold_out):
        table.write_text("item_id,available\n" + "".join(f"i{n},{f'i{n}' != sold_out}\n" for n in range(60)))

    def best():
        for _ in range(2):  # a file is read once it has stood still between two checks
            feed.engine.live.refresh()
        return feed([(str(time.monotonic_ns()), "i1")])[0][0][0]

    with pytest.raises((recokit.RecokitError, OSError)):
        Feed(knn, filters=Filters(items=str(table)))
    first, second = (item for item, _ in knn.recommend(["i1"], 2))
    stock(sold_out=None)
    feed = Feed(knn, filters=Filters(items=str(table)))
    assert best() == first
    stock(sold_out=first)
    assert best() == second
    table.unlink()
    assert best() == second and "items" in feed.engine.live.health.problems
    stock(sold_out=None)
    assert best() == first and not feed.engine.live.health.problems


def test_an_item_table_in_sql_is_read_again(knn, tmp_path, monkeypatch):
    monkeypatch.setattr(live_module, "REREAD_SECONDS", 1e-6)
    first, second = (item for item, _ in knn.recommend(["i1"], 2))
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as shop:
        shop.execute("CREATE TABLE products AS SELECT ? AS item_id, 1 AS stock", [first])
        feed = Feed(knn, filters=Filters(items=f"sqlite:///{tmp_path}/shop.db", items_table="products"))
        assert feed([("a", "i1")])[0][0][0] == first
        shop.execute("UPDATE products SET stock = 0")
        feed.engine.live.refresh()
        assert feed([("b", "i1")])[0][0][0] == second


def read(event, trained_types=None, **fields):
    value = event if isinstance(event, bytes) else json.dumps(event).encode()
    return ClickFormat(**fields).read(Record(Source("t", 0, 0), NOON - 1, None, value), trained_types)


@pytest.mark.parametrize(
    "timestamp", [NOON, NOON * 1000, NOON * 10**9, f"{NOON}", "2023-11-14T22:13:20Z", "2023-11-14 23:13:20+01:00"]
)
def test_times_in_their_usual_forms(timestamp):
    assert read({"session_id": 7, "item_id": "007", "timestamp": timestamp})[1:] == (NOON, "7", "007")


def test_nested_fields_and_the_record_time():
    click = read({"user": {"visit": 2**70}, "page.sku": 7.0}, session_field="user.visit", item_field="page.sku")
    assert click[1:] == (NOON - 1, str(2**70), "7")


def test_event_types_come_from_the_model_unless_given():
    view = {"session_id": "s", "item_id": "a", "event": "View"}
    assert read(view, ["view"]) and read({"session_id": "s", "item_id": "a"}, ["view"])
    assert read({"session_id": "s", "event_type": "search"}, ["view"]) is None
    assert read(view, ["view"], event_types=("cart",)) is None


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (b"", "cannot be decoded"),
        (b"[" * 60_000, "cannot be decoded"),
        (b'{"session_id": "\\ud800", "item_id": "a"}', "cannot be decoded"),
        ([1], "not an object"),
        ({"session_id": "", "item_id": "a"}, "session_id is missing"),
        ({"session_id": "s", "item_id": True}, "item_id must be text"),
        ({"session_id": "s", "item_id": 1.5}, "item_id must be text"),
        ({"session_id": "s" * 1025, "item_id": "a"}, "longer than 1,024"),
        *[
            ({"session_id": "s", "item_id": "a", "timestamp": bad}, "timestamp")
            for bad in ("1/2/2024", "nan", [], 10**400)
        ],
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_records_name_their_fault(event, reason):
    with pytest.raises(recokit.RecokitError, match=reason):
        read(event)


def test_a_decoder_cannot_slip_in_text_that_is_not_unicode():
    with pytest.raises(recokit.RecokitError, match="must be text"):
        read(b'{"session_id": "\\ud800", "item_id": "a"}', decoder=json.loads)
