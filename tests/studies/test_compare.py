"""`compare`, from the command line and from Python."""

import json
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import recokit
from recokit.settings.layers import BASELINES
from recokit.studies.charts import scale
from recokit.studies.lists import ItemLists
from recokit.studies.slices import intervals
from recokit.testing.slots import ITEMS, planted

SMALL = ("--set", "network.width=16", "--set", "training.epochs=1", "--retriever", "exact")
KNN = {"knn": {"preset": "item-knn"}}
TRAIN, TEST = planted(300), planted(60, seed=1)


def ring_lists(*steps):
    rows = [
        (f"item-{i}", rank, f"item-{(i + step) % ITEMS}") for i in range(ITEMS) for rank, step in enumerate(steps, 1)
    ]
    return pl.DataFrame(rows, ["item_id", "rank", "recommended_item_id"], orient="row")


def results():
    return {each["name"]: each for each in json.loads(Path("comparison/results.json").read_text())["variants"]}


def row(frame, name):
    return frame.row(by_predicate=pl.col("variant") == name, named=True)


@pytest.mark.slow
def test_compare_reports_what_each_variant_gets_and_escapes_ids(run, write_log):
    train, test = ([[f"<b>{item}$_$" for item in each] for each in planted(n, seed)] for n, seed in ((200, 0), (50, 1)))
    logs = (write_log(train), "--test", write_log(test, "test.csv"))
    assert "embedder=random" in run("compare", *logs, "--vary", "embedder=random", "--seeds", 2, "-k", 2, *SMALL)
    variants = results()
    assert list(variants) == ["embedder=random", *BASELINES]
    assert [each["seed"] for each in variants["embedder=random"]["runs"]] == [0, 1]
    knn, expected = variants["item-knn"], recokit.Recommender.baseline("item-knn").fit(train).evaluate(test, 2)
    assert knn["MRR@2"]["low"] < knn["MRR@2"]["mean"] == expected["MRR@2"] < knn["MRR@2"]["high"]
    for groups in knn["breakdown"].values():
        hits = sum(group["examples"] * group["P@2"]["mean"] for group in groups.values())
        assert hits / expected["examples"] == pytest.approx(expected["P@2"], abs=0.01)
    assert variants["popularity"]["coverage"] == pytest.approx(100 * 2 / 60)
    page = Path("comparison/report.html").read_text()
    assert "&lt;b&gt;item" in page
    assert "<b>" not in page
    assert page.count('src="') == page.count('src="data:image/png') == 3


def test_a_saved_model_and_a_shops_lists_are_compared_on_one_later_log(run, write_log):
    run("train", write_log(TRAIN), "--preset", "popularity")
    ring_lists(5, 1, 2).write_csv("today.csv")
    printed = run("compare", write_log(TEST, "later.csv"), "--model", "model", "--lists", "today.csv")
    variants = results()
    assert list(variants) == ["saved model", "lists today.csv", *BASELINES]
    # The lists have three places, so the models get no more.
    assert [variants["lists today.csv"][metric]["mean"] for metric in ("P@3", "MRR@3")] == [100, 50]
    assert variants["saved model"]["P@3"]["mean"] == recokit.load("model").evaluate(TEST, 3)["P@3"]
    knn = recokit.Recommender.baseline("item-knn").fit(TRAIN)
    assert variants["item-knn"]["MRR@3"]["mean"] == knn.evaluate(TEST, 3)["MRR@3"]
    assert "saved model loses to the strongest baseline" in printed
    assert "saved model loses to" in Path("comparison/report.html").read_text()


def test_a_baseline_gets_the_item_table_that_a_saved_model_lacks(shop, later_shop):
    model, table = recokit.Recommender.baseline("popularity").fit(shop), recokit.demo_items()
    frame = recokit.compare(later_shop, variants={"live": model}, items=table)
    expected = recokit.Recommender.baseline("recently-viewed").fit(shop, items=table).evaluate(later_shop)["P@20"]
    assert row(frame, "recently-viewed")["P@20"] == expected
    assert expected > model.as_baseline("recently-viewed").evaluate(later_shop)["P@20"]


def test_a_saved_model_is_never_tested_on_what_it_learned(write_log, caplog):
    old, new = write_log(TRAIN, "1.csv"), write_log(TEST, "2.csv")
    model = recokit.Recommender.baseline("item-knn").fit(old)
    with pytest.raises(recokit.RecokitError, match="live was trained on the test sessions"):
        recokit.compare(old, variants={"live": model, **KNN})
    frame = recokit.compare(str(old.parent / "*.csv"), variants={"live": model}, baselines=False, k=2)
    assert frame["MRR@2"].to_list() == [model.evaluate(new, 2)["MRR@2"]]
    assert "Left out 300 test sessions" in caplog.text


@pytest.mark.parametrize("question", [{"exclude": "seen"}, {"replay": True}, {"last": True, "exclude": ["item-3"]}])
def test_the_frame_holds_what_evaluate_gives(question, tmp_path):
    model = recokit.Recommender.baseline("item-knn").fit(TRAIN)
    model.save(tmp_path / "model")
    variants = {
        **KNN,
        "untrained": recokit.Recommender.baseline("item-knn"),
        "trained": model,
        "saved": tmp_path / "model",
    }
    frame = recokit.compare(TRAIN, TEST, variants, k=[1, 3], **question)
    expected = {name: value for name, value in model.evaluate(TEST, [1, 3], **question).items() if "@" in name}
    assert frame["variant"].to_list() == [*variants, *BASELINES]
    assert frame["baseline"].to_list() == [False] * 4 + [True] * 5
    for name in (*variants, "item-knn"):
        assert expected.items() <= row(frame, name).items()


@pytest.mark.slow
def test_a_goal_is_trained_for_and_every_row_is_measured_on_it(run, shop, later_shop):
    for name, log in {"train.csv": shop, "test.csv": later_shop}.items():
        rows = [(session, *click) for session in range(len(log)) for click in log.clicks(session)]
        pl.DataFrame(rows, ["session_id", "item_id", "event_type", "timestamp"], orient="row").write_csv(name)
    recokit.demo_items().write_csv("items.csv")
    flags = ("--encoder", "none", "--items", "items.csv", "--goal", "purchase", "--exclude", "seen", "--seeds", 1)
    run("compare", "train.csv", "--test", "test.csv", *flags)
    model = recokit.Recommender(encoder="none").fit("train.csv", items="items.csv", goal="purchase")
    expected, variants = model.evaluate("test.csv", goal="purchase", exclude="seen", baseline=True), results()
    assert variants["model"]["MRR@20"]["mean"] == expected["MRR@20"]
    assert variants[expected["baseline"]["name"]]["MRR@20"]["mean"] == expected["baseline"]["MRR@20"]


def test_variety_is_the_share_of_unlike_pairs():
    options = {"variants": {}, "baselines": False}
    # By clicks: of the three pairs of the steps 1, 2 and 9, only the first is of neighbours on the ring.
    assert recokit.compare(TRAIN, TEST, lists=ring_lists(1, 2, 9), **options)["variety"][0] == pytest.approx(200 / 3)
    table = pl.DataFrame({"item_id": [f"item-{i}" for i in range(ITEMS)], "category": ["odd", "even"] * (ITEMS // 2)})
    for steps, variety in {(1, 3, 5): 0, (1, 2, 3, 5): 50, (1,): None}.items():
        assert recokit.compare(TRAIN, TEST, lists=ring_lists(*steps), items=table, **options)["variety"][0] == variety


def test_new_items_are_those_that_training_never_met():
    test = [["item-1", "item-2"], ["item-1", "new"], ["item-2", "new"], ["item-3", "new"], ["item-4", "new"]]
    lists = pl.DataFrame({"sku": ["item-1", "item-1"], "position": [1, 2], "related_sku": ["item-2", "new"]})
    frame = recokit.compare(TRAIN, test, KNN, lists=lists, baselines=False)
    assert (frame["P@2 on new items"].to_list(), row(frame, "lists")["P@2"]) == ([0, 25], 40)


def test_lists_are_read_in_rank_order_with_ids_as_a_log_has_them(tmp_path):
    (tmp_path / "lists.csv").write_text(
        "Product ID;Recommended;Rank;score\n7.0;9;10;1\n7;8.0;2;1\n7;8;3;1\n7;NULL;1;1\n"
    )
    assert ItemLists.read(tmp_path / "lists.csv").lists == {"7": ["8", "9"]}


def test_lists_leave_out_what_the_models_do():
    frame = recokit.compare(TRAIN, TEST, {}, lists=ring_lists(0, 1), baselines=False, k=1, exclude="current")
    assert frame["P@1"].to_list() == [100]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("item_id,other\nitem-1,item-2\n", "give just item_id, rank and recommended_item_id"),
        ("item_id,rank,recommended_item_id\nitem-1,1,item-2\nitem-1,top,item-3\n", "line 3 is malformed"),
        ("item_id,rank,recommended_item_id\n", "no rows"),
        ("item_id,rank,recommended_item_id\nitem-1,1,NULL\n", "no rows"),
        ("item_id,rank,recommended_item_id\nsku-1,1,sku-2\n", "has none of the test's items"),
    ],
)
def test_unclear_lists_are_an_error(tmp_path, text, message):
    (tmp_path / "lists.csv").write_text(text)
    with pytest.raises(recokit.RecokitError, match=message):
        recokit.compare(TRAIN, TEST, KNN, lists=tmp_path / "lists.csv")


def test_a_weak_baseline_does_not_set_the_charts_scale():
    def variants(*means):
        return [{"P": {"mean": mean, "low": mean - 0.3, "high": mean + 0.3}, "runs": [{"P": mean}]} for mean in means]

    low, high = scale(variants(71.5, 71.9, 71.7, 50, 7), "P")
    assert 71 < low < 71.2 < 72.2 < high < 72.4
    assert 49.7 > scale(variants(63, 50, 14), "P")[0] > 14


def test_intervals_resample_whole_sessions():
    shares = {"P": np.repeat(np.random.default_rng(0).random(50), 100)}
    by_session, by_example = (intervals(shares, each)["P"] for each in (np.arange(5000) // 100, np.arange(5000)))
    assert by_session["high"] - by_session["low"] > 7 * (by_example["high"] - by_example["low"])
