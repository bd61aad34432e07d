"""What an evaluation can ask: several k, only the last click, and a goal."""

import json

import numpy as np
import polars as pl
import pytest
from typer import BadParameter
from typer.testing import CliRunner

import recokit
from recokit.cli import app

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def funnel(shop):
    """Counts and a reranker with a goal, which need no network."""
    return recokit.Recommender(encoder="none").fit(shop, items=recokit.demo_items(), goal="purchase")


@pytest.fixture(scope="module")
def visits(later_shop):
    return [later_shop.clicks(session) for session in range(len(later_shop))]


def by_hand(model, examples, k, **options):
    """From (prefix, target) pairs."""
    ranks = np.zeros(len(examples))
    for place, (prefix, target) in enumerate(examples):
        items = [item for item, _ in model.recommend(prefix, k, **options)]
        ranks[place] = items.index(target.item_id) + 1 if target.item_id in items else np.inf
    figures = {f"P@{k}": ranks <= k, f"MRR@{k}": 1 / ranks, f"NDCG@{k}": 1 / np.log2(1 + ranks)}
    return {"examples": len(examples)} | {
        name: pytest.approx(100 * each.mean(), abs=1e-3) for name, each in figures.items()
    }


def holds(result, expected):
    return {name: result[name] for name in expected} == expected


@pytest.mark.parametrize("question", [{}, {"exclude": "seen"}, {"replay": True}])
def test_several_k_give_what_each_gives_alone(funnel, visits, question):
    ks, alone = [200, 1, 10, 10], {}
    for k in ks:
        alone |= funnel.evaluate(visits[:60], k, **question)
    assert funnel.evaluate(visits[:60], ks, **question) == alone
    assert alone["P@1"] < alone["P@10"] < alone["P@200"]


@pytest.mark.parametrize("k", [[], [5, 0], "20", 2.5, [True]])
def test_a_bad_k_is_refused(funnel, visits, k):
    with pytest.raises(recokit.RecokitError, match="whole number"):
        funnel.evaluate(visits, k)


def test_last_scores_one_click_of_each_session(funnel, visits):
    examples = [(visit[:-1], visit[-1]) for visit in visits if len(visit) > 1]
    result = funnel.evaluate([*visits, visits[0][:1]], 10, last=True, exclude="seen")
    assert holds(result, by_hand(funnel, examples, 10, exclude="seen"))


def test_a_replay_of_last_clicks_learns_the_others_but_never_the_target():
    model = recokit.Recommender.baseline("session-knn").fit([["a", "b"]] * 5)
    result = model.evaluate(
        [["new", "newer", "a"]] * 5 + [["new", "newer"], ["a", "newest"]], 2, last=True, replay=True
    )
    frozen = model.evaluate([["new", "newer", "a"]] * 5 + [["new", "newer"], ["a", "newest"]], 2, last=True)
    assert (frozen["examples"], frozen["P@2"]) == (7, pytest.approx(100 * 5 / 7, abs=1e-3))
    assert result["P@2"] == pytest.approx(100 * 6 / 7, abs=1e-3)


@pytest.mark.parametrize("exclude", ["none", "seen"])
def test_a_goal_is_scored_on_each_later_event_of_its_type(funnel, visits, exclude):
    examples = [
        (visit[:end], target)
        for visit in visits
        for end in range(1, len(visit))
        for target in visit[end:]
        if target.event_type == "purchase"
        and (exclude == "none" or all(click.item_id != target.item_id for click in visit[:end]))
    ]
    result = funnel.evaluate(visits, 5, goal="Purchase", exclude=exclude, baseline=True)
    assert holds(result, by_hand(funnel, examples, 5, goal="purchase", exclude=exclude))
    assert holds(result["without_goal"], by_hand(funnel, examples, 5, exclude=exclude))
    assert result["baseline"]["examples"] == len(examples)
    assert result["MRR@5"] > max(result["without_goal"]["MRR@5"], result["baseline"]["MRR@5"])


def test_last_with_a_goal_is_each_sessions_last_event_of_that_type(funnel, visits):
    ends = [[place for place, click in enumerate(visit) if click.event_type == "purchase"] for visit in visits]
    examples = [(visit[: end[-1]], visit[end[-1]]) for visit, end in zip(visits, ends, strict=True) if any(end)]
    assert holds(funnel.evaluate(visits, 5, goal="purchase", last=True), by_hand(funnel, examples, 5, goal="purchase"))


def test_a_goal_that_the_model_or_the_log_lacks_is_an_error(funnel, later_shop):
    with pytest.raises(recokit.RecokitError, match="has no goal 'cart': choose from purchase"):
        funnel.evaluate(later_shop, goal="cart")
    with pytest.raises(recokit.RecokitError, match="the log has no event types"):
        funnel.evaluate(list(later_shop), goal="purchase")


def test_the_command_asks_the_same(funnel, visits, run):
    funnel.save("model")
    rows = [(number, *click) for number, visit in enumerate(visits) for click in visit]
    pl.DataFrame(rows, ["session_id", "item_id", "event_type", "timestamp"], orient="row").write_csv("test.csv")
    printed = run("evaluate", "model", "test.csv", "--json", "--last", "--goal", "purchase", "-k", "1,5", "-k", 3)
    assert json.loads(printed) == funnel.evaluate(visits, [1, 3, 5], last=True, goal="purchase")
    table = run("evaluate", "model", "test.csv", "--goal", "purchase", "-k", "1,5")
    assert all(word in table for word in ("P@1", "NDCG@5", "by the next click", "baseline"))
    refused = CliRunner().invoke(app, ["evaluate", "model", "test.csv", "-k", "five"], standalone_mode=False)
    assert isinstance(refused.exception, BadParameter)


def test_the_command_takes_new_products_from_the_item_table(funnel, run, write_log):
    funnel.save("model")
    table = recokit.demo_items()
    pl.concat([table, table.filter(item_id="green tent").with_columns(item_id=pl.lit("twin"))]).write_csv("items.csv")
    flags = ("evaluate", "model", write_log([["green tent", "twin"]]), "--json", "-k", 500)
    assert (json.loads(run(*flags))["P@500"], json.loads(run(*flags, "--items", "items.csv"))["P@500"]) == (0, 100)
