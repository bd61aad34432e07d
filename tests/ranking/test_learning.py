"""Learning from live clicks, and warm starts."""

import numpy as np
import pytest

import recokit
from recokit import RecokitError
from recokit.counts import ring
from recokit.counts.clock import Clock, ticked
from recokit.data.sessions import Click
from recokit.evaluation.scoring import score
from recokit.ranking import learning
from recokit.ranking.answers import locate
from recokit.storage.versions import current_version


def ids(answer):
    return [item for item, _ in answer]


def teach(model, visits, first=0):
    model.learn(*zip(*[(number, item) for number, visit in enumerate(visits, first) for item in visit], strict=True))


def test_a_new_item_is_recommended_after_a_few_visits(model):
    live = model.copy()
    teach(live, [["green tent", "new pegs", "new mallet"]] * 5)
    assert "new pegs" in ids(live.recommend(["green tent"], 10))
    assert ids(live.recommend(["new pegs"], 1, exclude="current")) == ["new mallet"]
    assert "new pegs" not in ids(live.recommend(["green tent"], rules=recokit.Rules(block=["new pegs"])))
    assert "new pegs" not in model
    live.forget()
    assert live.recommend(["green tent"]) == model.recommend(["green tent"])


@pytest.mark.parametrize("pushed", ["spam", "brown pump"])
def test_one_visitors_flood_promotes_nothing(model, pushed):
    live = model.copy()
    teach(live, [["green tent", pushed] * 5000])
    for session in (["green tent"], []):
        assert pushed not in ids(live.recommend(session))


def test_what_is_learned_live_is_not_saved(model, tmp_path):
    live = model.copy()
    teach(live, [["green tent", "new pegs"]] * 5)
    live.save(tmp_path)
    assert recokit.load(tmp_path).recommend(["green tent"]) == model.recommend(["green tent"])


def test_junk_ids_are_evicted_and_real_new_items_are_still_learned(model, monkeypatch):
    monkeypatch.setattr(learning, "NEW_ITEMS", 40)
    monkeypatch.setattr(learning, "VISITS", 5)
    teach(model, [["green tent", "new pegs"]] * 8)
    teach(model, [[f"junk {i}"] for i in range(500)], first=100)
    teach(model, [["red mug", "new saucer"]] * 8, first=1000)
    assert sum(f"junk {i}" in model for i in range(500)) < 40
    assert len(model._learner._visits) == 5
    assert "new pegs" in ids(model.recommend(["green tent"], 10))
    assert "new saucer" in ids(model.recommend(["red mug"], 10))


@pytest.mark.parametrize("size", [1, 7, 600])
def test_answers_do_not_depend_on_how_live_clicks_are_batched(model, monkeypatch, size):
    monkeypatch.setattr(learning, "NEW_ITEMS", 40)
    shop, rng = recokit.demo_shop(150, seed=1), np.random.default_rng(0)
    visits = [[*shop.clicks(visit), Click(f"new {rng.zipf(1.2)}")] for visit in range(len(shop))]
    turns = rng.permutation(np.repeat(np.arange(len(visits)), [*map(len, visits)])).tolist()
    prefixes = [visits[visit][: turns[: turn + 1].count(visit)] for turn, visit in enumerate(turns)]
    together, live = model.copy().recommend_batch(prefixes, 5, learn=turns), model.copy()
    for first in range(0, len(turns), size):
        part = slice(first, first + size)
        for one, other in zip(live.recommend_batch(prefixes[part], 5, learn=turns[part]), together[part], strict=True):
            assert dict(one) == pytest.approx(dict(other), abs=1e-4)


def test_an_empty_session_gets_what_is_popular_now_and_the_discontinued_fades(model):
    best = ids(model.recommend([], 1))
    later = recokit.demo_shop(4000, seed=1)
    visits = [[click for click in later.clicks(visit) if click.item_id not in best] for visit in range(len(later))]
    teach(model, [*visits, *[[Click("hit", None, later.until)]] * 100])
    assert ids(model.recommend([], 1)) == ["hit"]
    assert best[0] not in ids(model.recommend([], 20))


@pytest.mark.parametrize("wrong", [0.0, 4e9])
def test_wrong_clocks_fade_little(wrong):
    starts = 1.7e9 + 60.0 * np.arange(100)

    def seconds(wrong_visits):
        times = np.insert(starts, 50, [wrong] * wrong_visits)
        return ticked(Clock.started(starts), times, np.ones(len(times), bool))[0].seconds

    assert seconds(4) == seconds(0)
    assert seconds(0) - 3600 < seconds(100) < seconds(0) + 7 * 3600


def test_counts_go_on_when_their_ring_wraps():
    model = recokit.Recommender.baseline("item-knn").fit([["a", "b"]] * 3)
    counts = model._pipeline.parts["counts"]
    counts._memory = counts._memory._replace(live_from=ring.RING - 20)  # as after a log of that many clicks
    teach(model, [["a", "c"]] * 30)
    assert ids(model.recommend(["a"], 1, exclude="current")) == ["c"]
    assert model._pipeline.shortlist(locate(model._pipeline, [[Click("a")]]))["follows"].sum() == 30


def test_later_clicks_change_no_earlier_answer_of_a_replay(model, later_shop):
    sessions = list(later_shop)
    earlier = sum(len(session) - 1 for session in sessions[:100])
    changed = [*sessions[:100], *[session[::-1] for session in sessions[100:]]]
    one, other = (score(model, recokit.read_sessions(each), replay=True).ranks for each in (sessions, changed))
    assert one[:earlier].tolist() == other[:earlier].tolist()


def test_replay_follows_a_change_and_does_not_spoil_a_steady_shop(model, later_shop):
    assert model.evaluate(later_shop, replay=True)["MRR@20"] > model.evaluate(later_shop)["MRR@20"] - 1.5
    launch = [["green tent", "new pegs"]] * 50
    assert model.evaluate(launch)["P@20"] == 0
    assert 80 < model.evaluate(launch, replay=True)["P@20"] < 100


def test_warm_starts_drop_the_items_that_are_no_longer_clicked():
    def day(number):
        return [[f"{number}-{story}", f"{number}-{story + 1}", "weather"] for story in range(10)] * 20

    model = recokit.Recommender(retriever="exact", network={"width": 16}, training={"epochs": 1}).fit(day(1))
    model = model.warm_start(day(2)).warm_start(day(3))
    assert not [item for item in model.item_ids if item.startswith("1-")]
    assert "3-4" in ids(model.recommend(["3-3"], 3))
    assert len(model.item_vectors()) == len(model.item_ids)


def test_a_warm_start_learns_new_items_and_keeps_the_old(model, later_shop):
    new_days = [["green tent", "new pegs"]] * 40 + list(recokit.demo_shop(600, seed=2))
    newer = model.warm_start(new_days)
    assert newer.item_ids[: len(model.item_ids)] == model.item_ids
    assert "new pegs" in ids(newer.recommend(["green tent"], 5))
    assert "new pegs" not in model
    assert newer.evaluate(later_shop)["P@20"] > model.evaluate(later_shop)["P@20"] - 1
    with pytest.raises(RecokitError, match="already learned"):
        newer.warm_start(new_days)


@pytest.mark.parametrize("newest_are_sound", [True, False])
def test_a_retrain_on_a_broken_log_is_not_published(model, run, write_log, newest_are_sound):
    rng = np.random.default_rng(0)
    noise = rng.choice(model.item_ids, (3000, 5)).tolist()
    model.copy().save("model")
    version = current_version("model")
    log = write_log(noise + list(recokit.demo_shop(500, seed=3)) * newest_are_sound)
    with pytest.raises(RecokitError, match="not published"):
        run("train", log, "--from", "model")
    assert current_version("model") == version
