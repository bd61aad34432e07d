"""The engine on real databases: sessions, time, purging, posted events and metrics."""

import json
import threading

import crashing_poster
import polars as pl
import pytest
from feed import MINUTE, Feed
from serving import NOON, offline, pairs, random_clicks, small_model

import recokit
from recokit.adapters.engine import Engine
from recokit.adapters.records.clicks import ClickFormat
from recokit.adapters.state.store import PositionMovedError, State
from recokit.data.reading import Reading
from recokit.data.sessions import Click
from recokit.filters import Filters

pytest_plugins = ["serving_fixtures"]


def events(clicks):
    """Each with a time of its own."""
    return [
        json.dumps({"session_id": session, "item_id": item, "timestamp": NOON + place}).encode()
        for place, (session, item) in enumerate(clicks)
    ]


def test_by_default_it_learns_and_leaves_out_the_item_on_screen(knn):
    clicks = random_clicks(100)
    posted = [json.dumps({"session_id": session, "item_id": item}).encode() for session, item in clicks]
    answers = [pairs(json.loads(each)) for each in Engine(knn, k=5).post(State("sqlite://"), posted)]
    assert answers == offline(knn.copy(), clicks, learn=True, exclude="current")
    assert answers != offline(knn, clicks, exclude="current")


@pytest.mark.parametrize("exclude", ["current", "seen"])
def test_exclusions_cover_the_whole_session(knn, exclude):
    clicks = [("s", "i1"), ("s", "i2"), *[("s", "i0")] * (knn.max_clicks + 5)]
    feed = Feed(knn, filters=Filters(exclude=exclude))
    answers = feed(clicks[:-1]) + feed(clicks[-1:])
    assert answers == offline(knn, clicks, exclude=exclude)
    assert len(feed.items("s")) == knn.max_clicks + (3 if exclude == "seen" else 0)


def test_a_session_ends_by_its_own_clicks_times(knn):
    clicks = [("s", "i1", 0), ("s", "i9", 30 * MINUTE), ("s", "i20", 61 * MINUTE), ("s", "i5", 0)]
    answers = Feed(knn, idle_minutes=30)(clicks)
    assert answers == knn.recommend_batch([["i1"], ["i1", "i9"], ["i20"], ["i20", "i5"]], 5)


def test_a_time_in_the_future_does_not_end_the_session(knn):
    answers = Feed(knn, idle_minutes=30)([("s", "i1"), ("s", "i9", 10**10), ("s", "i20", 5)])
    assert answers[-1] == knn.recommend(["i1", "i9", "i20"], 5)


def test_a_session_on_two_partitions_is_one_and_no_click_is_answered_from_later_ones(knn, state_url):
    feed = Feed(knn, state_url)
    both = feed.read([("s", "i1", 1), ("s", "i30", 3)], 0) | feed.read([("s", "i15", 2)], 1)
    assert feed.process(both)[-1] == knn.recommend(["i1", "i15", "i30"], 5)
    assert feed([("s", "i45", 2.5)], 1) == [knn.recommend(["i1", "i15", "i45"], 5)]
    assert feed.items("s") == ["i1", "i15", "i45", "i30"]


def test_a_click_from_an_ended_visit_stays_out_of_the_current_one(knn):
    feed = Feed(knn, idle_minutes=30)
    feed([("s", "i1", 120 * MINUTE)], 0)
    assert feed([("s", "i30", 0)], 1) == [knn.recommend(["i30"], 5)]
    assert feed.items("s") == ["i1"]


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
        assert sorted(feeds[0].items(name)) == ["i0"] * rounds + ["i1"] * rounds


def test_a_worker_that_lost_its_partition_answers_nothing(knn, state_url):
    zombie, owner = Feed(knn, state_url), Feed(knn, state_url)
    stale = zombie.read([("s", "i1")])
    owner([("s", "i1"), ("s", "i2")])
    with pytest.raises(PositionMovedError):
        zombie.engine.process(zombie.state, "t", stale, lambda batch: pytest.fail("it answered"))
    assert owner.items("s") == ["i1", "i2"]


def test_a_session_keeps_each_clicks_type_and_own_time(knn, state_url):
    feed = Feed(knn, state_url)
    feed([("s", "i1"), ("s", "i2", 5, "Cart")])
    assert feed.state.session("s") == [Click("i1"), Click("i2", "cart", NOON + 5)]


def test_a_purchase_stays_out_however_long_ago_it_was(knn):
    clicks = [("s", "i2", 0, "purchase"), *[("s", "i1", 1, "view")] * (knn.max_clicks + 5)]
    feed = Feed(knn, filters=Filters(), k=len(knn.item_ids))
    assert set(dict(feed(clicks)[-1])) == set(knn.item_ids) - {"i1", "i2"}
    assert len(feed.items("s")) == knn.max_clicks + 1


def test_a_type_that_a_flag_lets_in_reaches_a_model_that_was_trained_without_it():
    log = pl.DataFrame({"session_id": [1, 1, 2, 2], "item_id": list("abcd"), "event_type": "view"})
    model = recokit.Recommender.baseline("item-knn").fit(recokit.read_sessions(log, event_types=["view"]))
    feed = Feed(model, clicks=ClickFormat(event_types=("cart",)))
    assert feed([("s", "c", None, "cart")]) == [model.recommend(["c"], 5)] != [model.recommend([], 5)]


def test_a_session_id_outlasts_a_pause_in_a_backlog_but_not_a_real_silence(wall_clock):
    feed = Feed(recokit.Recommender.baseline("popularity").fit(recokit.read_sessions([["i1", "i2"]], Reading(None))))
    feed([("s", "i1", 0), ("s", "i2", 90 * MINUTE)])
    wall_clock.advance(40 * MINUTE)  # an outage
    feed([("s", "i3", 91 * MINUTE)])
    assert feed.items("s") == ["i1", "i2", "i3"]
    wall_clock.advance(40 * MINUTE)
    assert feed.items("s") == []
    feed([("s", "i4", 131 * MINUTE)])
    assert feed.items("s") == ["i4"]


def test_records_with_very_many_items_take_several_transactions(knn, monkeypatch):
    monkeypatch.setattr("recokit.adapters.engine.BATCH_CLICKS", 25)
    feed, batches, items = Feed(knn), [], [f"i{number}" for number in range(10)]
    reads = feed.read([(f"s{number}", items) for number in range(9)]) | feed.read([("t", "i1")], 1)
    ends = feed.engine.process(feed.state, "t", reads, batches.append)
    assert ends == feed.state.positions("t") == {partition: read.end for partition, read in reads.items()}
    sizes = [len(batch.answers) for batch in batches]
    assert sum(sizes) == 91 and max(sizes) <= 25 and feed.items("s8") == items


def test_groups_do_not_see_each_other(knn, state_url):
    Feed(knn, state_url, group="a", learn=True)(random_clicks(50))
    other = Feed(knn, state_url, group="b", learn=True)
    assert other([("s1", "i30")]) == offline(knn, [("s1", "i30")], learn=True)


def test_purging_goes_by_arrival_whatever_the_clicks_claim(knn, state_url, wall_clock):
    feed = Feed(knn, state_url)
    feed([("old", "i1", 0), ("dated 1970", "i1", 1 - NOON)])
    wall_clock.advance(59 * MINUTE)
    feed([("slow clock", "i1", -120 * MINUTE), ("fast clock", "i1", 600 * MINUTE), ("also 1970", "i1", 1 - NOON)])
    assert len(feed.purge()) == 5
    wall_clock.advance(2 * MINUTE)
    assert feed.purge() == {"slow clock", "fast clock", "also 1970"}


def test_nothing_is_purged_while_its_next_click_may_be_waiting(knn, state_url, wall_clock):
    feed = Feed(knn, state_url)
    feed([("s", "i1", 0), ("ended", "i1", 0)])
    wall_clock.advance(600 * MINUTE)  # an outage
    assert feed.purge(ends={0: 2}) == {"s", "ended"}  # nobody knows where the other partition ends
    assert feed.purge(ends={0: 2, 1: 1}) == {"s", "ended"}
    assert feed([("s", "i2", 5)], 1) == offline(knn, [("s", "i1", 0), ("s", "i2", 5)])[1:]
    assert feed.purge(ends={0: 50, 1: 50}) == {"s"}  # a topic that is always a little behind is purged too


def test_a_server_purges_its_own_sessions_and_leaves_a_streams(knn, state_url, wall_clock):
    feed = Feed(knn, state_url)
    feed([("streamed", "i1")])
    feed.engine.post(feed.state, events([("posted", "i1")]))
    wall_clock.advance(61 * MINUTE)
    feed.tidy()
    assert feed.stored() == {"streamed"}


def test_posted_events_are_answered_as_a_stream_answers_them(knn, state_url):
    clicks, servers = random_clicks(60), [Feed(knn, state_url, learn=True) for _ in range(2)]
    answers = []
    for start in range(0, 60, 10):
        server = servers[start // 10 % 2]
        answers += server.engine.post(server.state, events(clicks)[start : start + 10])
    timed = [(*click, place) for place, click in enumerate(clicks)]
    assert [pairs(json.loads(answer)) for answer in answers] == Feed(knn, learn=True)(timed)
    assert json.loads(answers[0]).keys() == {"session_id", "item_id", "recommendations", "model", "fallback"}


def test_a_post_with_a_bad_event_stores_nothing_and_an_unwanted_one_gets_null(knn):
    feed = Feed(knn, clicks=ClickFormat(event_types=("view",)))
    with pytest.raises(recokit.RecokitError, match=r"event 1: .*item"):
        feed.engine.post(feed.state, [*events([("s", "i1")]), b'{"session_id": "s"}'])
    assert feed.stored() == set()
    skipped, answer = feed.engine.post(feed.state, [b'{"event_type": "search"}', *events([("s", "i1")])], k=2)
    assert skipped == b"null" and len(pairs(json.loads(answer))) == 2


def test_a_post_that_is_sent_again_counts_once(knn, state_url):
    clicks = random_clicks(60)
    twice, once = Feed(knn, state_url, learn=True), Feed(knn, learn=True)
    for feed, times in ((twice, 2), (once, 1)):
        for _ in range(times):
            assert len(feed.engine.post(feed.state, events(clicks)[:30])) == 30
    assert twice.engine.post(twice.state, events(clicks)[30:]) == once.engine.post(once.state, events(clicks)[30:])
    assert twice.items("s1") == once.items("s1")


@pytest.mark.slow
def test_kill_9_at_each_step_of_a_post_loses_and_doubles_nothing(knn, state_url, spawn, tmp_path):
    posted = events(random_clicks(80))
    (tmp_path / "events.jsonl").write_bytes(b"\n".join(posted))
    assert spawn(state_url, program=[crashing_poster.__file__]).exit_code() == 0
    answers, replay = (
        (tmp_path / "answers.jsonl").read_bytes().splitlines(),
        Engine(knn, k=5).post(State("sqlite://"), posted),
    )
    # The fifth post was stored and never answered. Sent again, it is answered by a model that has learned it.
    assert answers[:40] == replay[:40] and answers[50:] == replay[50:] and len(answers) == 80


def test_a_deferred_file_is_created_by_the_first_event(knn, tmp_path):
    engine, state = Engine(knn), State(f"sqlite:///{tmp_path}/state.db", defer=True)
    with engine.running(state):
        engine.erase(state, "s")
        assert state.session("s") == [] and not list(tmp_path.glob("*.db"))
        engine.post(state, events([("s", "i1")]))
    assert state.session("s") == [Click("i1", None, NOON)]


def test_metrics_count_hits_by_the_model_that_had_answered(knn, tmp_path):
    feed = Feed(tmp_path / "model")
    offered = feed([("s", "i1")])[0][-1][0]
    small_model(seed=1).save(tmp_path / "model")
    feed.engine.live.refresh()
    feed([("s", offered), ("s", "never seen")])
    counts = {name: feed.metric(name) for name in ("clicks", "followed_answers", "hits", "unknown_clicks")}
    assert counts == {"clicks": 3, "followed_answers": 2, "hits": 1, "unknown_clicks": 1}
    for model, hits in ((knn.version, 1), (feed.engine.live.model.version, 0)):
        assert (feed.metric("model_followed_answers", model=model), feed.metric("model_hits", model=model)) == (1, hits)


def test_metrics_count_short_answers(knn):
    feed = Feed(knn, filters=Filters("current", allow=("i1", "i2", "i3", "i4", "i5")))
    assert [len(answer) for answer in feed([("s", "i9"), ("s", "i1")])] == [5, 4]
    assert feed.metric("short_answers", model=knn.version) == 1


def test_a_stream_in_which_nothing_is_a_click_is_degraded(knn):
    feed = Feed(knn, clicks=ClickFormat(event_types=("view",)))
    feed([("s", "i1", 0, "page_view")] * 1000)
    assert "records" in feed.engine.live.health.problems
    feed([("s", "i1", 0, "view")])
    assert not feed.engine.live.health.problems
