"""Learning through the journal: restarts, swaps, several processes, sampling and gaming."""

import threading

import pytest
from feed import MINUTE, Feed
from serving import NOON, offline, random_clicks, small_model, wait_for

import recokit
from recokit.adapters.running import learning
from recokit.adapters.state import journal
from recokit.recommender import Recommender

pytest_plugins = ["serving_fixtures"]

SOME_NEW = ["i1", "i2", "i3", "i40", "new", "newer"]
PROBES = [["i1"], ["i2", "i3"], ["new"], []]


def knowledge(model):
    return model.recommend_batch(PROBES, 5)


def taught(model, clicks):
    model = model.copy()
    offline(model, clicks, learn=True)
    return model


def test_learning_survives_a_failed_batch_and_a_restart(knn, state_url):
    def fail():
        raise ConnectionError

    clicks = random_clicks(300, items=SOME_NEW)
    feed = Feed(knn, state_url, learn=True)
    answers = feed(clicks[:100])
    for deliver in (lambda batch: fail(), lambda batch: fail):  # while sending, and while waiting
        with pytest.raises(ConnectionError):
            feed.engine.process(feed.state, "t", feed.read(clicks[100:200]), deliver)
    answers += feed(clicks[100:200])
    answers += Feed(knn, state_url, learn=True)(clicks[200:])
    assert answers != offline(knn, clicks)
    assert answers == offline(knn, clicks, learn=True)


def test_workers_that_take_turns_answer_as_one_would(knn, state_url, monkeypatch):
    monkeypatch.setattr(learning, "CHUNK_CLICKS", 7)
    clicks, workers = random_clicks(200, items=SOME_NEW), [Feed(knn, state_url, learn=True) for _ in range(3)]
    answers = [answer for turn in range(10) for answer in workers[turn % 3](clicks[20 * turn : 20 * turn + 20])]
    assert answers == offline(knn, clicks, learn=True)


def test_workers_that_write_at_once_each_learn_every_click_once(knn, state_url, monkeypatch):
    feeds = [Feed(knn, state_url, learn=True) for _ in range(2)]
    own = [[f"new-{partition}-{number}" for number in range(40)] for partition in range(2)]
    followed, learn = [], Recommender.learn

    def noting(model, visits, clicks):
        followed.append((model, clicks))
        learn(model, visits, clicks)

    def work(partition):
        for item in own[partition]:
            feeds[partition]([(item, item)], partition)

    monkeypatch.setattr(Recommender, "learn", noting)
    threads = [threading.Thread(target=work, args=[partition]) for partition in (0, 1)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for feed, others in zip(feeds, own[::-1], strict=True):
        feed([])
        learned = [click for model, clicks in followed if model is feed.engine.live.model for click in clicks]
        assert [click.item_id for click in learned] == others


def test_an_idle_process_follows_the_journal(knn, state_url):
    clicks, worker, idle = random_clicks(100, items=SOME_NEW), *(Feed(knn, state_url, learn=True) for _ in range(2))
    with idle.engine.running(idle.state):
        worker(clicks)
        wait_for(lambda: knowledge(idle.engine.live.model) == knowledge(taught(knn, clicks)))
    assert knowledge(idle.engine.live.model) != knowledge(knn)


@pytest.fixture
def held_learning(monkeypatch):
    """While `go` is clear, learning on any other thread waits, and `waiting` is set."""
    waiting, go, learn = threading.Event(), threading.Event(), Recommender.learn

    def held(model, *clicks):
        if threading.current_thread() is not threading.main_thread():
            waiting.set()
            assert go.wait(60)
        learn(model, *clicks)

    monkeypatch.setattr(Recommender, "learn", held)
    yield waiting, go
    go.set()


def test_a_restart_answers_from_the_latest_clicks_while_it_relearns_them_all(
    knn, state_url, monkeypatch, held_learning
):
    monkeypatch.setattr(learning, "START_CLICKS", 50)
    clicks, (waiting, go) = random_clicks(320, items=SOME_NEW), held_learning
    Feed(knn, state_url, learn=True)(clicks[:300])
    feed = Feed(knn, state_url, learn=True)
    with feed.engine.running(feed.state):
        assert knowledge(feed.engine.live.model) == knowledge(taught(knn, clicks[250:300]))
        assert waiting.wait(60)
        assert len(feed(clicks[300:310])) == 10
        go.set()
        wait_for(lambda: knowledge(feed.engine.live.model) == knowledge(taught(knn, clicks[:310])))
        assert feed(clicks[310:]) == offline(knn, clicks, learn=True)[310:]


def test_the_old_model_answers_while_a_new_one_relearns(knn, state_url, tmp_path, held_learning):
    clicks, (waiting, go) = random_clicks(120, items=SOME_NEW), held_learning
    feed, newer = Feed(tmp_path / "model", state_url, learn=True), small_model(seed=1)
    with feed.engine.running(feed.state):
        feed(clicks[:100])
        newer.save(tmp_path / "model")
        assert waiting.wait(60)
        assert feed(clicks[100:110]) == offline(knn, clicks, learn=True)[100:110]
        go.set()
        wait_for(lambda: feed.engine.live.model.version == newer.version)
        assert feed(clicks[110:]) == offline(newer, clicks, learn=True)[110:]


@pytest.mark.parametrize(("trained_until", "first"), [(NOON + 49.5, 50), (None, 0), (4e9, 0)])
def test_a_new_model_skips_only_the_clicks_that_it_was_trained_on(knn, tmp_path, monkeypatch, trained_until, first):
    clicks = [(*click, second) for second, click in enumerate(random_clicks(100, items=SOME_NEW))]
    monkeypatch.setattr(Recommender, "trained_until", trained_until)
    url, newer = f"sqlite:///{tmp_path}/state.db", small_model(seed=1)
    feed, restarted = Feed(tmp_path / "model", url, learn=True), Feed(knn, url, learn=True)
    feed(clicks)
    restarted([])
    assert knowledge(restarted.engine.live.model) == knowledge(taught(knn, clicks))
    newer.save(tmp_path / "model")
    feed.engine.live.refresh()
    assert knowledge(feed.engine.live.model) == knowledge(taught(newer, clicks[first:]))


def test_the_journal_keeps_each_groups_latest_clicks(knn, state_url, monkeypatch):
    monkeypatch.setattr(journal, "JOURNAL_CLICKS", 3)
    Feed(knn, state_url, group="quiet", learn=True)([("s", "i50")])
    feed = Feed(knn, state_url, learn=True)
    feed([("s", f"i{number}") for number in range(5)])
    feed.tidy()
    assert feed.journaled() == ["i50", "i2", "i3", "i4"]


def test_a_frozen_stream_keeps_no_journal(knn):
    feed = Feed(knn)
    feed(random_clicks(10))
    assert feed.journaled() == []


def test_past_the_rate_that_one_can_follow_all_learn_the_same_whole_sessions(knn, state_url, monkeypatch):
    clock = [0.0]
    monkeypatch.setattr(learning, "monotonic", lambda: clock[0])
    monkeypatch.setattr(learning, "FOLLOW_RATE", 10)
    first, second = (Feed(knn, state_url, learn=True) for _ in range(2))
    first([("a", "i1")])
    second([("b", "i1")] * 200, 1)
    clock[0] += 10  # the other wrote twice what one can follow
    first([("a", "i1")])
    for step in range(3):
        assert len(first([(f"s{number}", f"{number} {step}") for number in range(200)])) == 200
    sampled = first.journaled()[202:]
    sessions = [item.split()[0] for item in sampled[: len(sampled) // 3]]
    assert 50 < len(sessions) < 150
    assert sampled == [f"{number} {step}" for step in range(3) for number in sessions]
    second([], 1)
    assert knowledge(first.engine.live.model) == knowledge(second.engine.live.model)


def test_a_lone_worker_learns_all_however_fast(knn, monkeypatch):
    monkeypatch.setattr(learning, "FOLLOW_RATE", 1)
    monkeypatch.setattr(learning, "RATE_SECONDS", 0)
    feed = Feed(knn, learn=True)
    for batch in range(3):
        feed([(f"{batch} {number}", "i1") for number in range(50)])
    assert len(feed.journaled()) == 150


@pytest.mark.parametrize("arrives_later", [False, True])
def test_a_session_id_counts_once_unless_it_really_comes_back(knn, wall_clock, arrives_later):
    feed = Feed(knn, learn=True, idle_minutes=30, k=100)
    for visit in range(20):
        feed([("one", "i1", 32 * MINUTE * visit), ("one", "spam", 32 * MINUTE * visit + 1)])
        wall_clock.advance(32 * MINUTE if arrives_later else 0)
    assert ("spam" in dict(feed([("other", "i1", 32 * MINUTE * 20)])[0])) == arrives_later


def test_the_callers_model_stays_as_it_was(knn, tmp_path):
    Feed(knn, learn=True)(random_clicks(100, items=SOME_NEW))
    assert knowledge(knn) == knowledge(recokit.load(tmp_path / "model"))
