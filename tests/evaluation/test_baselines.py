"""The simple baselines do what their names say, and the strongest one is shown beside a model."""

import json
from collections import Counter

import numpy as np
import polars as pl
import pytest

import recokit
from recokit.settings.layers import BASELINES
from recokit.testing import planted

HOUR = 3600
COUNTED = {"encoder": "none"}  # a model that is no baseline, but needs no network


def ids(answer):
    return [item for item, _ in answer]


def aisles(sessions, seed=0):
    """Generated visits that each stay in one of 40 aisles, and go back to an item half of the time."""
    rng, visits = np.random.default_rng(seed), []
    for aisle in rng.integers(40, size=sessions):
        first, second = (f"{aisle}-{item}" for item in rng.choice(12, 2, replace=False))
        visits.append([first, second, first] if rng.random() < 0.5 else [first, second])
    return visits


AISLES = pl.DataFrame(
    [(f"{a}-{i}", f"aisle {a}") for a in range(40) for i in range(13)], ["item_id", "category"], orient="row"
)


@pytest.mark.parametrize("exclude", ["none", "seen"])
def test_recently_viewed_is_the_session_then_its_category_then_the_shop(exclude, tmp_path):
    train = aisles(600)
    recokit.Recommender.baseline("recently-viewed").fit(train, items=AISLES).save(tmp_path / "model")
    model, sold = recokit.load(tmp_path / "model"), Counter(item for each in train for item in set(each))
    session = ["7-1", "unlisted", "3-2", "7-1", "3-12"]  # the last has never been clicked
    answer = ids(model.recommend(session, 25, exclude=exclude))
    own = ["3-12", "7-1", "3-2", "unlisted"] if exclude == "none" else []
    aisle, rest = answer[len(own) : len(own) + 11], answer[len(own) + 11 :]
    assert answer[: len(own)] == own
    assert set(aisle) == {f"3-{item}" for item in range(12)} - {"3-2"}
    assert [sold[item] for item in aisle] == sorted((sold[item] for item in aisle), reverse=True)
    others = [count for item, count in sold.most_common() if item not in (*session, *aisle)]
    assert [sold[item] for item in rest] == others[: len(rest)]


def test_recently_viewed_keeps_to_the_rules_and_needs_no_table():
    model = recokit.Recommender.baseline("recently-viewed").fit(aisles(600), items=AISLES)
    rules = recokit.Rules(block=[f"3-{item}" for item in range(11)])
    assert ids(model.recommend(["3-0"], 2, rules=rules)) == ["3-11", "3-12"]
    plain = recokit.Recommender.baseline("recently-viewed").fit([["a", "b"], ["b", "c"]])
    assert ids(plain.recommend(["x", "y"], 3)) == ["y", "x", "b"]


def test_popularity_ignores_the_session():
    model = recokit.Recommender.baseline("popularity").fit(aisles(300), items=AISLES)
    assert ids(model.recommend(["3-1", "3-12"])) == ids(model.recommend([]))


def test_popular_now_follows_the_clock_and_the_live_clicks():
    def visits(item, count, start):
        return [
            [{"item_id": each, "timestamp": 1.7e9 + start + number} for each in (item, f"other {number % 50}")]
            for number in range(count)
        ]

    log = [*visits("yesterday", 3000, 0), *visits("today", 1500, 24 * HOUR)]
    popularity, now = (recokit.Recommender.baseline(name).fit(log) for name in ("popularity", "popular-now"))
    assert ids(popularity.recommend(["other 1"], 1)) == ["yesterday"]
    assert ids(now.recommend(["other 1"], 1)) == ids(now.recommend(["unknown"], 1)) == ["today"]
    now.learn(range(2000), [visit[0] for visit in visits("breaking", 2000, 26 * HOUR)])
    assert ids(now.recommend(["other 1"], 1)) == ["breaking"]


@pytest.mark.parametrize("name", BASELINES)
def test_a_baseline_from_a_models_history_is_that_preset(name, tmp_path):
    train, test = aisles(400), aisles(50, seed=1)
    recokit.Recommender.baseline("item-knn").fit(train, items=AISLES).save(tmp_path / "model")
    model, fitted = recokit.load(tmp_path / "model"), recokit.Recommender.baseline(name).fit(train, items=AISLES)
    before = model.recommend_batch(test)
    assert model.as_baseline(name).recommend_batch(test) == fitted.recommend_batch(test)
    assert model.recommend_batch(test) == before


def test_the_baseline_is_chosen_on_the_history_and_never_on_the_test():
    model = recokit.Recommender.baseline("popularity").fit(aisles(300), items=AISLES)
    test = aisles(100, seed=1)
    shown = model.evaluate(test, baseline=True)["baseline"]
    assert shown == {"name": "recently-viewed", **model.as_baseline("recently-viewed").evaluate(test)}
    ring = recokit.Recommender.baseline("popularity").fit(planted(300))
    returning = [[f"new {number}", f"new {number}"] for number in range(50)]
    assert ring.as_baseline("recently-viewed").evaluate(returning)["P@20"] == 100
    assert ring.evaluate(returning, baseline=True)["baseline"]["name"].endswith("knn")


def test_the_baseline_is_chosen_for_the_question_that_is_asked():
    # Every visitor goes back to a page of their own twice, and then to the item that follows the first on a ring.
    log = [[*[f"own {n}"] * 4, f"item {n % 100}", f"next {n % 100}"] for n in range(1000)]
    model = recokit.Recommender.baseline("popularity").fit(log)
    assert model.evaluate(log[:9], baseline=True)["baseline"]["name"] == "recently-viewed"
    for question in ({"exclude": "seen"}, {"last": True}):
        assert model.evaluate(log[:9], baseline=True, **question)["baseline"]["name"].endswith("knn")


def test_a_model_of_one_session_and_one_of_the_first_release_have_a_baseline(request):
    tiny = recokit.Recommender.baseline("popularity").fit([["a", "b"]])
    assert tiny.evaluate([["a", "b"]], replay=True, baseline=True)["baseline"]["P@20"] == 100
    old = recokit.load(request.config.rootpath / "tests/formats/1")
    sessions = list(old.history)[-50:]
    assert (
        old.evaluate(sessions, baseline=True)["baseline"]["P@20"]
        > old.as_baseline("popularity").evaluate(sessions)["P@20"]
    )


def test_training_reports_what_the_baseline_gets_on_the_same_examples():
    log = [[item] for item in AISLES["item_id"]] + aisles(700)  # validation would hide some items that have no click
    validation = recokit.Recommender(**COUNTED).fit(log, items=AISLES).report["validation"]
    held = int(np.searchsorted(np.cumsum([len(each) - 1 for each in log[::-1]]), validation["examples"])) + 1
    rival = recokit.Recommender.baseline("recently-viewed").fit(log[:-held], items=AISLES)
    for suffix, question in {
        "": {},
        ", learning": {"replay": True},
        ", --exclude current": {"exclude": "current"},
    }.items():
        expected = rival.evaluate(log[-held:], **question)
        assert expected["examples"] == validation["examples"]
        assert validation[f"baseline recently-viewed{suffix}"].items() <= expected.items()


def test_the_commands_show_the_baseline(run, write_log):
    AISLES.write_csv("items.csv")
    test = write_log(aisles(50, seed=1), "test.csv")
    trained = run("train", write_log(aisles(400)), "--items", "items.csv", "--encoder", "none", "--test", test)
    assert "validation, baseline recently-viewed, learning" in trained
    assert "test, baseline recently-viewed" in trained
    assert "baseline recently-viewed" in run("evaluate", "model", test)
    assert "baseline" not in run("evaluate", "model", test, "--no-baseline")
    plain, both = (json.loads(run("evaluate", "model", test, "--json", *more)) for more in ([], ["--baseline"]))
    assert list(plain) == ["examples", "P@20", "MRR@20", "NDCG@20", "unseen_targets", "mode"]
    assert both == {**plain, "baseline": {**both["baseline"], "name": "recently-viewed"}}
    assert "validation, baseline" in run(
        "train", write_log(aisles(400, seed=2), "later.csv"), "--from", "model", "--force"
    )
