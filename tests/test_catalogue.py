"""Attributes, new products, event types and goals: the patterns planted in generated logs are learned."""

import numpy as np
import polars as pl
import pytest

import recokit
from recokit import RecokitError
from recokit.data.attributes.uses import measured_uses
from recokit.data.demo import COMPLEMENTS, DEPARTMENTS

pytestmark = pytest.mark.slow

SMALL = {"retriever": "exact", "network": {"width": 32}, "training": {"epochs": 2}}
KINDS = [kind for kinds in DEPARTMENTS.values() for kind in kinds]


def ids(answer):
    return [item for item, _ in answer]


def camping_share(model, item):
    """Of the chances on the item's page. A model that knew nothing of it would give about an eighth."""
    page = model.recommend([item], 50, exclude="current")
    camping = [chance for other, chance in page if other.endswith(DEPARTMENTS["camping"])]
    return sum(camping) / sum(chance for _, chance in page)


@pytest.fixture(scope="module")
def folder(shop, tmp_path_factory):
    folder = tmp_path_factory.mktemp("with-items") / "model"
    recokit.Recommender(**SMALL).fit(shop, items=recokit.demo_items(), goal="purchase").save(folder)
    return folder


@pytest.fixture
def rich(folder):
    return recokit.load(folder)


def test_each_column_is_used_for_what_it_is_and_noise_is_not(shop):
    rng, table = np.random.default_rng(0), recokit.demo_items()
    table = table.with_columns(
        category=pl.col("category").rank("dense") * 1000,  # a code, though it is written as a number
        noise=rng.random(len(table)),
        noise_label=rng.integers(7, size=len(table)),
        noise_text=pl.Series([" ".join(rng.choice(KINDS, 3)) for _ in range(len(table))]),
        constant=pl.lit("x"),
        empty=pl.lit(None, pl.String),
    )
    used = {use.column: use.kind for use in measured_uses(table, shop) if use.kind != "unused"}
    assert used == {"category": "label", "brand": "label", "price": "number", "title": "text"}


def test_attributes_help(rich, model, later_shop):
    assert rich.evaluate(later_shop)["P@20"] > model.evaluate(later_shop)["P@20"] + 2


def test_a_product_without_a_click_is_like_any_other(rich):
    camping = DEPARTMENTS["camping"]
    assert camping_share(rich, "pink tent") > 0.6
    assert ids(rich.recommend(["pink tent"], 1, exclude="current")) == ["pink sleeping bag"]
    assert all(item.endswith(camping) for item in ids(rich.similar_items("pink tent", 5)))
    assert "pink tent" in ids(rich.recommend(["green tent"], 30))
    assert "pink tent" in ids(rich.similar_items("green tent", 30))
    ranked = dict(rich.rank(["green tent"], ["pink kettle", "pink tent"]))
    assert ranked["pink tent"] > 5 * ranked["pink kettle"]
    assert ids(rich.recommend(["red mug"], rules=recokit.Rules(allow=["pink desk"]))) == ["pink desk"]


@pytest.mark.parametrize("has_learned", [False, True])
def test_a_product_added_to_the_table_works_at_once(rich, tmp_path, has_learned):
    if has_learned:
        rich.learn([1, 1, 2, 2, 3, 3], ["red mug", "live item"] * 3)
    added = recokit.demo_items().filter(item_id="pink tent").with_columns(item_id=pl.lit("t-2"))
    rich.update_items(added)
    assert camping_share(rich, "t-2") > 0.6
    assert "t-2" in ids(rich.recommend(["green tent"], 30))
    assert ("live item" in rich) == has_learned
    rich.forget()
    rich.save(tmp_path / "model")
    assert recokit.load(tmp_path / "model").recommend(["t-2"]) == rich.recommend(["t-2"])


def test_without_a_table_an_unknown_id_is_one_of_its_own_sessions_items(model):
    own, other = model.recommend_batch([["red mug", "unheard of", "red kettle"], ["red mug"]])
    assert "unheard of" in ids(own)
    assert "unheard of" not in ids(other)
    for options in ({"exclude": "seen"}, {"rules": recokit.Rules(block=["unheard of"])}, {"exclude": ["unheard of"]}):
        assert "unheard of" not in ids(model.recommend(["unheard of", "red kettle"], **options))


def test_the_goal_finds_complements_where_clicks_find_rivals(rich, later_shop):
    def hits(goal):
        carts = [[{"item_id": f"green {kind}", "event_type": "cart"}] for kind in KINDS]
        answers = rich.recommend_batch(carts, 1, exclude="seen", goal=goal)
        return np.mean(
            [ids(answer) == [f"green {COMPLEMENTS[kind]}"] for kind, answer in zip(KINDS, answers, strict=True)]
        )

    assert hits("purchase") > 0.5
    assert hits(None) < 0.2
    assert rich.evaluate(later_shop, 5, goal="purchase", exclude="seen")["P@5"] > 30


def test_explanations_name_the_new_evidence(rich):
    reasons = {why.text for _, _, each in rich.explain(["pink tent"]) for why in each}
    assert {"same category as in this session", "looks like pink tent"} <= reasons
    ((item, _, why),) = rich.explain(
        ["red mug", {"item_id": "red mug", "event_type": "cart"}, "red kettle"], 1, goal="purchase"
    )
    assert item == "red mug"
    assert "its cart event in this session" in [each.text for each in why]


def test_a_warm_start_keeps_attributes_and_goals(rich):
    newer = rich.warm_start(recokit.demo_shop(600, seed=2))
    assert newer.goals == ("purchase",)
    assert newer._fitted.history["event"].any()
    assert camping_share(newer, "pink tent") > 0.6
    cart = ["red mug", {"item_id": "red mug", "event_type": "cart"}]
    assert set(ids(newer.recommend(cart, 2, goal="purchase"))) == {"red mug", f"red {COMPLEMENTS['mug']}"}


def test_the_encoder_reads_event_types_and_gaps_and_has_met_bare_ids():
    def session(item, kind, gap):
        return [
            {"item_id": "door", "timestamp": 1.7e9},
            {"item_id": item, "event_type": kind, "timestamp": 1.7e9 + gap},
        ]

    cases = {"after a glance": ("view", 2), "after a long look": ("view", 200), "after a cart": ("cart", 2)}
    draws = np.random.default_rng(0).choice(list(cases), 1500, p=[0.6, 0.2, 0.2]).tolist()
    log = [[*session("thing", *cases[name]), {"item_id": name, "timestamp": 1.7e9 + 300}] for name in draws]
    model = recokit.Recommender(**SMALL, reranker="none").fit(log)
    for name, case in cases.items():
        assert ids(model.recommend(session("thing", *case), 1)) == [name]
    assert dict(model.recommend(["door", "thing"]))["after a glance"] == pytest.approx(0.6, abs=0.2)


def test_a_mistake_is_named(rich, shop):
    with pytest.raises(RecokitError, match="no goal 'cart': choose from purchase"):
        rich.recommend(["red mug"], goal="cart")
    with pytest.raises(RecokitError, match=r"no 'sale' event.*purchase"):
        recokit.Recommender().fit(shop, goal="sale")
    with pytest.raises(RecokitError, match="none of the item table's"):
        recokit.Recommender().fit(shop, items=pl.DataFrame({"item_id": ["x"], "brand": ["y"]}))
