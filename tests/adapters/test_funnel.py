"""The engine with a model that reads event types, times and attributes, and has a goal."""

import json

import polars as pl
import pytest
from feed import Feed
from serving import NOON, offline, pairs, small_model
from typer.testing import CliRunner

import recokit
from recokit.cli import app
from recokit.filters import Filters

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trained(shop):
    return recokit.Recommender(encoder="none").fit(shop, items=recokit.demo_items(), goal="purchase")


@pytest.fixture
def clicks(later_shop):
    """(session, item, seconds after noon, type)"""
    return [
        (f"s{session}", click.item_id, click.timestamp - NOON, click.event_type)
        for session in range(40)
        for click in later_shop.clicks(session)
    ]


def test_the_model_gets_the_types_the_times_and_the_goal(trained, clicks, tmp_path):
    trained.save(tmp_path / "model")
    events = [
        {"session_id": session, "item_id": item, "timestamp": NOON + after, "event_type": kind}
        for session, item, after, kind in clicks
    ]
    (tmp_path / "clicks.jsonl").write_text("\n".join(map(json.dumps, events)))
    arguments = ["stream", tmp_path / "model", "--input", tmp_path / "clicks.jsonl", "-k", 5, "--goal", "purchase"]
    output = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
    answers = [dict(pairs(json.loads(line))) for line in output.splitlines()]

    def expected(clicks, goal):
        found = offline(trained.copy(), clicks, learn=True, exclude="current", goal=goal)
        return [pytest.approx(dict(answer)) for answer in found]

    assert answers == expected(clicks, "purchase")
    assert answers != expected(clicks, None) and answers != expected([click[:2] for click in clicks], "purchase")


def test_a_new_model_without_the_goal_is_not_switched_to(trained, tmp_path):
    trained.save(tmp_path / "model")
    live = Feed(tmp_path / "model", goal="purchase").engine.live
    small_model().save(tmp_path / "model")
    live.refresh()
    assert live.model.version == trained.version and "goal" in live.health.problems["model"]


def test_a_product_that_joins_the_table_works_at_once_and_after_a_failed_batch(trained, clicks, tmp_path):
    items, path = recokit.demo_items(), tmp_path / "items.csv"
    items.write_csv(path)
    feed = Feed(trained, learn=True, filters=Filters(items=str(path)))
    feed(clicks)
    pl.concat([items, items.filter(item_id="red tent").with_columns(item_id=pl.lit("gold tent"))]).write_csv(path)
    for _ in range(2):
        feed.engine.live.refresh()
    with pytest.raises(ZeroDivisionError):
        feed.engine.process(feed.state, "t", feed.read([("s", "red mug")]), lambda batch: 1 / 0)
    (answer,) = feed([("s", "gold tent")])
    assert feed.metric("unknown_clicks") == sum(click[1] not in trained for click in clicks)
    assert answer[0][0] in items.filter(category="camping")["item_id"]
    assert "gold tent" not in trained


def test_an_answer_says_when_it_is_a_fallback(trained):
    feed = Feed(trained)
    feed([("s", "never seen"), ("s", "red tent")])
    assert [message["fallback"] for message in feed.messages] == [True, False]
    assert feed.metric("fallbacks", model=trained.version) == 1
