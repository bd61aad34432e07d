"""What a trained model answers."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import recokit
from recokit import RecokitError, Rules


def ids(answer):
    return [item for item, _ in answer]


@pytest.mark.parametrize("k", [1, 20, 200, 480, 5000])
@pytest.mark.parametrize("session", [["green tent"], [], ["?"], ["red mug", "?", "red mug"] * 50])
def test_an_answer_is_k_distinct_real_items_best_first(model, session, k):
    answer = model.recommend(session, k)
    assert len(set(ids(answer))) == len(answer) == min(k, len({*model.item_ids, *session}))
    assert set(ids(answer)) <= {*model.item_ids, *session}
    assert [score for _, score in answer] == sorted((score for _, score in answer), reverse=True)


def test_an_empty_or_unknown_session_gets_popular_items(model, shop):
    sessions_with = Counter(item for session in shop for item in set(session))
    for session in ([], ["?", "??"]):
        shown = ids(model.recommend(session, 5, exclude="seen"))
        assert np.mean([sessions_with[item] for item in shown]) > 1.5 * np.mean(list(sessions_with.values()))


def test_a_long_session_is_its_latest_clicks(model):
    session = model.item_ids[:100]
    assert model.recommend(session) == model.recommend(session[-model.max_clicks :])


@pytest.mark.parametrize("exclude", [(), "current", "seen"])
def test_a_session_scores_the_same_alone_as_in_a_batch(model, later_shop, exclude):
    sessions = [*list(later_shop)[:60], [], model.item_ids[:90], ["?"]]
    for session, together in zip(sessions, model.recommend_batch(sessions, 10, exclude=exclude), strict=True):
        assert dict(together) == pytest.approx(dict(model.recommend(session, 10, exclude=exclude)), abs=1e-4)


def test_exclusions_leave_k_other_items(model):
    session = model.item_ids[:100]
    for exclude, unwanted in [
        ("current", session[-1:]),
        ("seen", session),
        (session[90:], session[90:]),
        (session,) * 2,
    ]:
        found = ids(model.recommend(session, 50, exclude=exclude))
        assert len(found) == 50
        assert not set(found) & set(unwanted)


@pytest.mark.parametrize("session", [["green tent"], []])
def test_rules_hold_for_the_fallback_too(model, session):
    usual = ids(model.recommend(session))
    assert not set(usual) & set(ids(model.recommend(session, rules=Rules(block=usual))))
    rules = Rules(allow=["red mug", "blue desk", "green tent", "?"], block=["green tent"])
    assert sorted(ids(model.recommend(session, rules=rules))) == ["blue desk", "red mug"]
    assert model.recommend(session, rules=Rules(allow=[])) == []


def test_ids_are_text():
    model = recokit.Recommender.baseline("session-knn").fit([[7, 8], ["7", "8"], ["007", "9"]])
    assert model.item_ids == ["7", "8", "007", "9"]
    assert ids(model.recommend([7], 1, exclude=[7])) == ["8"]
    assert ids(model.recommend(["007"], 1, exclude="current")) == ["9"]


def test_rank_orders_the_given_items(model):
    ranked = model.rank(["green tent"], ["?", "red mug", "green sleeping bag", "red mug"])
    assert ids(ranked) == ["green sleeping bag", "red mug", "?"]
    assert len(model.rank([], model.item_ids)) == len(model.item_ids)


def test_similar_items_are_the_nearest_item_vectors(model):
    vectors = model.item_vectors()
    cosines = vectors @ model.item_vectors(["green tent"])[0]
    assert ids(model.similar_items("green tent", 5)) == [model.item_ids[row] for row in np.argsort(-cosines)[1:6]]


def test_explanations_name_the_planted_causes(model):
    session = ["red tent", "green tent"]
    explained = model.explain(session)
    assert [(item, score) for item, score, _ in explained] == model.recommend(session)
    reasons = {item: [reason.text for reason in why] for item, _, why in explained}
    assert "similar to green tent" in reasons["green sleeping bag"]
    assert reasons["red tent"][0] == "repeat"
    assert {why[0].text for _, _, why in model.explain([], 3)} <= {"popular", "trending"}


def test_threads_get_their_own_answers(model, later_shop):
    sessions = list(later_shop)[:100]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.recommend, sessions)) == list(map(model.recommend, sessions))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda model: model.recommend("green tent"), "must be a list"),
        (lambda model: model.recommend(["a"], exclude="a"), "must be a list"),
        (lambda model: model.recommend([None]), "not an id"),
        (lambda model: model.recommend(["a"], k=0), "k cannot be 0"),
        (lambda model: model.similar_items("?"), "does not know"),
        (lambda model: model.item_vectors(["?"]), "no vector"),
        (lambda _: recokit.Recommender().recommend(["a"]), "not trained"),
        (lambda _: recokit.Recommender().fit([["a"], ["b"]]), "no session has a second click"),
        (lambda _: recokit.Recommender(encoder="lstm"), "no encoder 'lstm'.*transformer"),
        (lambda _: recokit.Recommender(encoder={"layer": 2}), "encoder.layer is not an option.*layers"),
        (lambda _: recokit.Recommender(training={"epochs": 0}), "training.epochs cannot be 0"),
        (lambda _: recokit.Recommender(trainin={}), "trainin is not a section"),
    ],
)
def test_a_mistake_is_named(model, call, message):
    with pytest.raises(RecokitError, match=message):
        call(model)
