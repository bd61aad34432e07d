"""A clearly worse model never takes a better one's place, and an honest retrain always does."""

import numpy as np
import polars as pl
import pytest

import recokit
from recokit import RecokitError
from recokit.storage import versions

SESSIONS_A_DAY, CLICKS, ITEMS, DAY = 1500, 5, 400, 86_400


def day(number, first_item=0, noise=0.3):
    """Generated sessions that step round a ring of items, but for a share of clicks that go anywhere."""
    rng, shape = np.random.default_rng(number), (SESSIONS_A_DAY, CLICKS)
    steps = np.where(rng.random(shape) < noise, rng.integers(ITEMS, size=shape), rng.integers(1, 6, size=shape))
    items = first_item + (rng.integers(ITEMS, size=(SESSIONS_A_DAY, 1)) + steps.cumsum(axis=1)) % ITEMS
    places = number * items.size + np.arange(items.size)
    times = 1_700_000_000 + places * DAY // items.size
    return pl.DataFrame({"session_id": places // CLICKS, "item_id": items.ravel(), "timestamp": times})


def days(*numbers, **options):
    return pl.concat([day(number, **options) for number in numbers])


def trained(log, preset="item-knn"):
    return recokit.Recommender.baseline(preset).fit(log)


@pytest.fixture(scope="module", params=[[], ["timestamp"]], ids=["timed", "untimed"])
def dropped(request):
    return request.param


@pytest.fixture(scope="module")
def old(dropped):
    return trained(days(1, 2, 3).drop(dropped))


HONEST = {
    "the same log": days(1, 2, 3),
    "a grown log": days(1, 2, 3, 4),
    "a sliding window": days(2, 3, 4),
    "later days": days(7, 8, 9),
    "a catalogue that has turned over": days(7, 8, 9, first_item=ITEMS),
    "a log that has grown into another catalogue": pl.concat([days(1, 2, 3), days(4, 5, first_item=ITEMS)]),
}
BROKEN = {
    "the first lines": days(1).head(300),
    "the last lines": days(3).tail(300),
    "a few new lines": days(4).head(300),
    "a few lines of other items": days(4).head(300).with_columns(pl.col("item_id") % 7 + ITEMS),
    "items in no order": days(2, 3, 4, noise=1),
    "other items in no order": days(7, 8, 9, first_item=ITEMS, noise=1),
}


@pytest.mark.parametrize("preset", ["item-knn", "session-knn"])
@pytest.mark.parametrize("case", HONEST)
def test_an_honest_retrain_passes(old, dropped, case, preset):
    trained(HONEST[case].drop(dropped), preset).check_against(old)


@pytest.mark.parametrize("case", BROKEN)
def test_a_broken_log_is_refused(old, dropped, case):
    with pytest.raises(RecokitError, match="not published"):
        trained(BROKEN[case].drop(dropped)).check_against(old)


def test_a_far_weaker_model_of_a_good_log_is_refused(old, dropped):
    with pytest.raises(RecokitError, match="not published"):
        trained(days(1, 2, 3, 4).drop(dropped), "popularity").check_against(old)


def test_a_log_whose_ids_have_changed_is_refused():
    with pytest.raises(RecokitError, match="other item ids"):
        trained(days(2, 3, 4, first_item=ITEMS)).check_against(trained(days(1, 2, 3)))


@pytest.mark.slow
def test_what_the_old_model_has_memorised_does_not_count_against_another_encoder(model, shop):
    other = recokit.Recommender(encoder="markov", reranker=None, network={"width": 32}, training={"epochs": 2})
    other.fit(shop).check_against(model)


@pytest.mark.parametrize("how", [("--preset", "item-knn"), ("--from", "model")])
def test_train_keeps_the_current_model_unless_forced(run, how):
    days(1, 2, 3).write_csv("good.csv")
    days(*range(4, 10), noise=1).write_csv("broken.csv")
    assert "does not beat popularity" not in run("train", "good.csv", "--preset", "item-knn")
    good = versions.current_version("model")
    with pytest.raises(RecokitError, match=r"not published.*--force"):
        run("train", "broken.csv", *how)
    assert versions.current_version("model") == good
    assert "does not beat popularity" in run("train", "broken.csv", *how, "--force")
    assert versions.current_version("model") != good


def test_a_retrain_replaces_a_damaged_model(run, tmp_path):
    day(1).write_csv("clicks.csv")
    run("train", "clicks.csv", "--preset", "item-knn")
    next(tmp_path.rglob("ids.json")).write_text("[")
    run("train", "clicks.csv", "--preset", "item-knn")
    assert recokit.load("model").item_ids


def test_of_two_warm_starts_from_one_version_only_the_first_is_saved(tmp_path):
    trained(days(1)).save(tmp_path)
    first, second = (recokit.load(tmp_path).warm_start(day(number)) for number in (2, 3))
    first.save(tmp_path)
    with pytest.raises(RecokitError, match="run the warm start again"):
        second.save(tmp_path)
    first.warm_start(day(3)).save(tmp_path)
    assert recokit.load(tmp_path).report["sessions"] == 3 * SESSIONS_A_DAY
