"""Variety, price ranges and campaigns."""

import json
import random
from collections import Counter

import polars as pl
import pytest
from serving import ITEMS, offline, random_clicks, small_model

import recokit
from recokit import RecokitError, Rules

pytestmark = pytest.mark.slow

TABLE = recokit.demo_items()
FACTS = {row["item_id"]: row for row in TABLE.iter_rows(named=True)}


@pytest.fixture
def model(described_folder):
    return recokit.load(described_folder)


def ids(answer):
    return [item for item, _ in answer]


def tally(answer, attribute):
    return Counter(FACTS[item][attribute] for item in ids(answer))


def with_table(**columns):
    sessions = [ITEMS[start : start + 4] for start in range(len(ITEMS))]
    return recokit.Recommender.baseline("session-knn").fit(sessions, items=pl.DataFrame({"item_id": ITEMS, **columns}))


@pytest.mark.parametrize("session", [[], ["red tent"], ["pink tent", "blue desk"]])
def test_a_cap_fills_the_answer_from_far_down_the_list(model, session):
    answer = model.recommend(session, 16, rules=Rules(max_per={"category": 2}))
    assert list(tally(answer, "category").values()) == [2] * 8
    assert answer[0][0] == model.recommend(session)[0][0]
    assert [score for _, score in answer] == sorted((score for _, score in answer), reverse=True)


def test_any_mix_of_rules_gives_k_items_if_k_qualify(model):
    chance = random.Random(0)
    for _ in range(60):
        session, k = chance.sample(sorted(FACTS), chance.randrange(4)), chance.choice([1, 5, 20, 100])
        attribute, most, price = chance.choice(["brand", "category"]), chance.randint(1, 4), chance.uniform(5, 200)
        block = chance.sample(sorted(FACTS), chance.choice([0, 100, 450]))
        rules = Rules(block, max_price=price, max_per={attribute: most}, boost={"category": {"music": 3}})
        answer = model.recommend(session, k, exclude="seen", rules=rules)
        qualifying = {item for item in FACTS.keys() - {*block, *session} if FACTS[item]["price"] <= price}
        room = sum(min(most, count) for count in Counter(FACTS[item][attribute] for item in qualifying).values())
        assert len(set(ids(answer)) & qualifying) == len(answer) == min(k, room)
        assert max(tally(answer, attribute).values(), default=0) <= most


def test_two_caps_both_hold_and_still_fill_the_answer(model):
    sessions = [[item] for item in sorted(FACTS)[::10]]
    for answer in model.recommend_batch(sessions, 8, rules=Rules(max_per={"category": 1, "Brand": 1})):
        assert len(tally(answer, "category")) == len(tally(answer, "brand")) == 8


def test_an_item_without_a_value_is_not_capped_and_one_without_a_price_is_out_of_range():
    model = with_table(brand=["A", "a "] * 25 + [None] * 10, price=["$5", "1,200.50", None] * 20)
    assert len(model.recommend(["i1"], 60, rules=Rules(max_per={"brand": 1}))) == 11
    assert set(ids(model.recommend(["i1"], 60, rules=Rules(min_price=5)))) == set(ITEMS) - set(ITEMS[2::3])
    assert set(ids(model.recommend(["i1"], 60, rules=Rules(max_price=5)))) == set(ITEMS[::3])


def test_a_boost_multiplies_the_score(model):
    usual = dict(model.recommend(["red tent"]))
    first, *_, last = usual
    boosted = dict(model.recommend(["red tent"], rules=Rules(boost={last: 3, first: 0.5})))
    assert boosted[last] == pytest.approx(3 * usual[last], rel=0.05)
    assert boosted[first] == pytest.approx(0.5 * usual[first], rel=0.05)


def test_a_boost_reaches_items_that_no_source_proposed_but_not_blocked_ones(model):
    assert ids(model.recommend(["red tent"], 1, rules=Rules(boost={"blue desk": 1e6}))) == ["blue desk"]
    answer = model.recommend(["red tent"], 5, rules=Rules(boost={"category": {"Music": 1e6}}))
    assert tally(answer, "category") == {"music": 5}
    assert "blue desk" not in ids(model.recommend(["red tent"], rules=Rules(["blue desk"], boost={"blue desk": 1e6})))


def test_a_strong_demotion_gives_way_to_items_from_far_down(model):
    answer = model.recommend(["red tent"], 50, rules=Rules(boost={"category": {"camping": 1e-6}}))
    assert len(answer) == 50
    assert "camping" not in tally(answer, "category")


def test_rules_within_others_only_narrow_them(model):
    outer = Rules(categories=["camping", "music"], max_per={"category": 2})
    inner = Rules(categories=["music", "office"], max_per={"category": 5}, within=outer)
    assert tally(model.recommend(["red tent"], rules=inner), "category") == {"music": 2}


def test_similar_items_and_explanations_follow_the_rules(model):
    rules = Rules(max_per={"category": 1}, boost={"blue desk": 1e6})
    assert len(tally(model.similar_items("red tent", 8, rules=rules), "category")) == 8
    explained = model.explain(["red tent"], 8, rules=rules)
    assert [(item, score) for item, score, _ in explained] == model.recommend(["red tent"], 8, rules=rules)


def test_kept_rules_follow_a_changed_table():
    model, rules = with_table(price=range(60)), Rules(max_price=0)
    assert ids(model.recommend([], rules=rules)) == ["i0"]
    model.update_items(recokit.read_items(pl.DataFrame({"item_id": [*ITEMS, "new"], "price": range(60, -1, -1)})))
    assert ids(model.recommend([], rules=rules)) == ["new"]


def test_a_tables_rules_bring_its_attributes_to_any_model():
    table = recokit.read_items(pl.DataFrame({"item_id": ITEMS, "brand": ["a", "b", "c"] * 20}))
    assert len(small_model().recommend(["i1"], rules=table.rules(max_per={"brand": 2}))) == 6


def test_while_learning_an_answer_does_not_depend_on_the_batch():
    clicks = random_clicks(200, items=[*ITEMS[:10], "new"])
    rules = Rules(max_per={"brand": 1}, boost={"i59": 5})
    model = with_table(brand=["common"] * 55 + list("abcde"))
    together = offline(model.copy(), clicks, learn=True, rules=rules)
    visits, sessions, alone = {}, {}, []
    for session, item in clicks:
        sessions[session] = [*sessions.get(session, []), item]
        visit = visits.setdefault(session, len(visits))
        alone += model.recommend_batch([sessions[session]], 5, rules=rules, learn=[visit])
    assert list(map(ids, alone)) == list(map(ids, together))


def test_an_answer_says_when_it_is_a_fallback(model):
    answers = model.recommend_batch([[], ["unheard of"], ["red tent"], ["pink tent"]])
    assert [answer.fallback for answer in answers] == [True, True, False, False]
    learned = model.recommend_batch([["new"], ["new", "red mug"], ["new"]], learn=[1, 1, 2])
    assert [answer.fallback for answer in learned] == [True, False, False]


def test_a_sessions_own_unknown_id_passes_no_rule_on_attributes(model):
    assert "unheard of" in ids(model.recommend(["unheard of"], 600, rules=Rules(["red tent"])))
    for rules in (Rules(max_price=1e9), Rules(within=Rules(categories="music")), Rules(max_per={"brand": 99})):
        assert "unheard of" not in ids(model.recommend(["unheard of"], 600, rules=rules))


def test_a_cap_is_filled_though_the_session_has_seen_the_most_popular_of_a_value():
    items = [f"i{number}" for number in range(1000)]
    table = pl.DataFrame({"item_id": items, "brand": ["common"] * 998 + ["rare"] * 2})
    model = recokit.Recommender.baseline("popularity").fit([items[:150]] * 3, items=table)
    answer = model.recommend(["i998"], 2, exclude="seen", rules=Rules(max_per={"brand": 1}))
    assert ids(answer)[1] == "i999"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"categories": ["socks"]}, "no category 'socks'"),
        ({"max_per": {"colour": 1}}, "no attribute 'colour': choose from 'category'"),
        ({"boost": {"colour": {"red": 2}}}, "no attribute 'colour'"),
        ({"max_per": {"brand": 1.5}}, "whole number"),
        ({"max_per": 2}, "must be a mapping"),
        ({"boost": {"red tent": 0}}, "give a factor"),
        ({"min_price": "cheap"}, "no price range"),
    ],
)
def test_a_rule_that_cannot_work_is_an_error(model, options, message):
    with pytest.raises(RecokitError, match=message):
        model.recommend(["red tent"], rules=Rules(**options))


def test_the_command_line_gives_pythons_answer(model, described_folder, run):
    event = {"item_id": "red tent", "event_type": "cart", "timestamp": 1_700_000_000}
    flags = ["--max-per", "category=3", "--max-price", 90, "--boost", "blue mug=9", "--boost", "brand=Red Label=2"]
    printed = run("recommend", described_folder, "pink tent", json.dumps(event), "--json", *flags)
    rules = Rules(max_per={"category": 3}, max_price=90, boost={"blue mug": 9, "brand": {"Red Label": 2}})
    answer = [(row["item_id"], row["score"]) for row in json.loads(printed)]
    assert answer == model.recommend(["pink tent", event], rules=rules)
    with pytest.raises(RecokitError, match="write it like --max-per brand=2"):
        run("recommend", described_folder, "--max-per", "brand")
