"""Learning from live clicks, and warm starts."""

import numpy as np
import pytest

import recokit
from recokit import RecokitError
from recokit.counts import ring
from recokit.evaluation.scoring import score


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


def test_live_memory_is_bounded(model, monkeypatch):
    monkeypatch.setattr(ring, "NEW_ITEMS", 10)
    monkeypatch.setattr(ring, "VISITS", 5)
    live = model.copy()
    teach(live, [[f"new {i}"] for i in range(100)])
    assert sum(f"new {i}" in live for i in range(100)) == 10
    assert len(live._pipeline.counts._visits) == 5


def test_counts_go_on_when_their_ring_wraps():
    model = recokit.Recommender.baseline("item-knn").fit([["a", "b"]] * 3)
    live = model._pipeline.counts
    for item in (0, 1):  # as many one-click visits as fill the ring
        live.learn(np.full(ring.RING // 2, item, np.int32), np.full(ring.RING // 2, -1))
    teach(model, [["a", "c"]] * 30)
    assert ids(model.recommend(["a"], 1, exclude="current")) == ["c"]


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
    version = recokit.store.current_version("model")
    log = write_log(noise + list(recokit.demo_shop(500, seed=3)) * newest_are_sound)
    with pytest.raises(RecokitError, match="not published"):
        run("train", log, "--from", "model")
    assert recokit.store.current_version("model") == version
