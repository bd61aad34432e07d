"""`recokit serve`, over a real socket."""

import asyncio
import io
import json
import os
import subprocess

import httpx
import polars as pl
import pytest
from serving import ITEMS, Process, offline, pairs, random_clicks, small_model, web
from typer.testing import CliRunner

import recokit
from recokit.adapters.engine import Engine
from recokit.adapters.http import create_app, require_token
from recokit.adapters.line_stream import LineStream
from recokit.cli import app

pytest_plugins = ["serving_fixtures"]
pytestmark = pytest.mark.slow

EVEN = ITEMS[::2]
TABLE = pl.DataFrame({"item_id": ITEMS, "category": ["even", "odd"] * 30, "price": range(60)})


def stream_into(url, model, folder, **options):
    clicks = folder / "clicks.jsonl"
    clicks.write_text("".join(json.dumps({"session_id": "a/b", "item_id": item}) + "\n" for item in ("i1", "i20")))
    LineStream(Engine(model), clicks, io.BytesIO(), state=url, **options).run()


def expected(model, session, k=20, exclude="current", block=(), **rules):
    rules = recokit.read_items(TABLE).rules(block=["i4", *block], **rules)
    return model.recommend(session, k, exclude=exclude, rules=rules)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """(a client, the model) of one frozen server that blocks i4 and has attributes and stored sessions."""
    folder = tmp_path_factory.mktemp("served")
    model, url = small_model(), f"sqlite:///{folder}/state.db"
    model.save(folder / "model")
    TABLE.write_csv(folder / "items.csv")
    stream_into(url, model, folder)
    arguments = ["serve", "model", "--port", 0, "--block", "i4", "--items", "items.csv", "--state", url, "--no-learn"]
    process = Process(["-m", "recokit.cli", *arguments], folder / "log")
    try:
        with httpx.Client(base_url=process.url, timeout=60) as client:
            yield client, model
    finally:
        process.stop()


@pytest.mark.parametrize(
    ("body", "session", "options"),
    [
        ({"items": ["i1", "i2"]}, ["i1", "i2"], {}),
        ({"items": []}, [], {}),
        ({"items": [7, "i2"], "k": 3, "exclude": "seen"}, ["7", "i2"], {"k": 3, "exclude": "seen"}),
        ({"session_id": "a/b"}, ["i1", "i20"], {}),
        ({"session_id": "unknown\0"}, [], {}),
        ({"items": ["i2"], "block": ["i3"]}, ["i2"], {"block": ["i3"]}),
        ({"items": ["i2"], "exclude": ["i3"], "block": ["i5"]}, ["i2"], {"block": ["i3", "i5"]}),
        ({"items": ["i2"], "allow": ["i4", "i50"]}, ["i2"], {"allow": ["i50"]}),
        ({"items": ["i2"], "category": ["even"]}, ["i2"], {"allow": EVEN}),
        ({"items": ["i2"], "min_price": 3, "max_price": 9}, ["i2"], {"allow": ITEMS[3:10]}),
        ({"items": ["i2"], "max_per": {"category": 2}}, ["i2"], {"max_per": {"category": 2}}),
        ({"items": ["i2"], "boost": {"category": {"odd": 9}}}, ["i2"], {"boost": {"category": {"odd": 9}}}),
    ],
)
def test_answers_equal_the_python_ones(served, body, session, options):
    client, model = served
    assert pairs(client.post("/recommend", json=body).json()) == expected(model, session, **options)


def test_concurrent_requests_each_get_their_own_answer(served):
    client, model = served
    asked = [([item, "i7"], 3 + number % 2) for number, item in enumerate(ITEMS)]

    async def ask_all():
        async with httpx.AsyncClient(base_url=client.base_url, timeout=60) as many:
            return await asyncio.gather(*(many.post("/recommend", json={"items": items, "k": k}) for items, k in asked))

    answers = [pairs(response.json()) for response in asyncio.run(ask_all())]
    assert answers == [expected(model, items, k) for items, k in asked]


def test_similar_items(served):
    client, model = served
    answer = client.get("/similar", params={"item_id": "i2", "k": 4, "block": ["i3", "i5"]}).json()
    assert pairs(answer) == model.similar_items("i2", 4, rules=recokit.Rules(block=["i3", "i4", "i5"]))


def test_a_body_in_chunks_has_the_same_limit(served):
    assert served[0].post("/recommend", content=[b" " * 1000] * 300).status_code == 413


def test_health_metrics_and_openapi(served):
    client, _ = served
    assert client.get("/health").json()["status"] == "ok"
    assert 'recokit_requests_total{status="200"}' in client.get("/metrics").text
    paths = {"/recommend", "/rank", "/events", "/erase", "/similar", "/health", "/metrics"}
    assert set(client.get("/openapi.json").json()["paths"]) == paths
    assert client.get("/docs").status_code == 404
    assert "session_id" in client.get("/openapi.json").json()["components"]["schemas"]["RecommendRequest"]["properties"]


def test_without_a_token_only_loopback_is_served(served):
    client, _ = served
    assert client.base_url.host == "127.0.0.1"
    assert client.post("/recommend", json={"items": []}, headers={"Host": "shop.example"}).status_code == 403
    assert client.post("/events", json=[], headers={"Origin": "https://shop.example"}).status_code == 403
    with pytest.raises(recokit.RecokitError, match="needs a token"):
        require_token("0.0.0.0", has_token=False)


def test_a_token_guards_all_but_the_health_status_and_a_new_model_is_picked_up(knn, model, spawn, tmp_path):
    process = spawn("serve", "model", "--port", 0, env=os.environ | {"RECOKIT_TOKEN": "sesame"})
    with httpx.Client(base_url=process.url, timeout=60) as client:
        assert client.get("/health").json() == {"status": "ok"}
        assert client.get("/metrics").status_code == 401
        assert client.post("/recommend", json={"items": []}, headers={"Authorization": "Bearer no"}).status_code == 401
        client.headers["Authorization"] = "Bearer sesame"
        model.copy().save(tmp_path / "model")
        newer = recokit.load(tmp_path / "model")
        answers = {each.version: each.recommend(["i1", "green tent"], exclude="current") for each in (knn, newer)}

        def swapped():
            answer = client.post("/recommend", json={"items": ["i1", "green tent"]}).json()
            assert pairs(answer) == answers[answer["model"]]
            return answer["model"] == newer.version

        process.wait_for(swapped)
    assert "sesame" not in process.log


def test_an_empty_token_is_refused(knn, tmp_path):
    error = CliRunner().invoke(app, ["serve", str(tmp_path / "model")], env={"RECOKIT_TOKEN": " "}).exception
    assert "RECOKIT_TOKEN holds no usable token" in str(error)


def test_a_database_outage_fails_only_stored_sessions(knn, spawn, postgres, tmp_path):
    url = postgres.new_database()
    stream_into(url, knn, tmp_path)
    process = spawn("serve", "model", "--port", 0, "--state", url, "--no-learn")
    with httpx.Client(base_url=process.url, timeout=60) as client:
        postgres.stop()
        try:
            assert client.post("/recommend", json={"session_id": "a/b"}).status_code == 503
            assert client.post("/events", json=[{"session_id": "c", "item_id": "i1"}]).status_code == 503
            assert client.post("/recommend", json={"items": ["i1"]}).status_code == 200
            assert process.health()["status"] == "degraded"
        finally:
            postgres.start()
        process.wait_for(lambda: process.health()["status"] == "ok")
        answer = client.post("/recommend", json={"session_id": "a/b"}).json()
        assert pairs(answer) == recokit.load(tmp_path / "model").recommend(["i1", "i20"], exclude="current")


def test_a_state_of_only_other_groups_needs_one_named(knn, tmp_path):
    url = f"sqlite:///{tmp_path}/state.db"
    stream_into(url, knn, tmp_path, group="shop")
    with pytest.raises(recokit.RecokitError, match="give --group"):
        create_app(knn, state=url)


def as_events(clicks):
    return [{"session_id": session, "item_id": item} for session, item in clicks]


def offered_after(process, item):
    """On a new connection, which any worker may take."""
    response = web.post(f"{process.url}/recommend", json={"items": [item]}, headers={"Connection": "close"})
    return dict(pairs(response.json()))


def teach(process, *items):
    events = as_events((f"visitor {number}", item) for number in range(10) for item in items)
    assert web.post(f"{process.url}/events", json=events).status_code == 200


def test_events_are_answered_as_an_uninterrupted_replay_across_a_kill(knn, spawn):
    clicks, answers = random_clicks(120, items=[*ITEMS[:20], "new"]), []
    for part in (clicks[:50], clicks[50:]):
        process = spawn("serve", "model", "--port", 0)
        for start in range(0, len(part), 7):
            answers += web.post(f"{process.url}/events?k=5", json=as_events(part[start : start + 7])).json()
        process.kill()
    assert list(map(pairs, answers)) == offline(knn, clicks, learn=True, exclude="current")


def test_servers_that_share_a_state_learn_each_others_events_unless_frozen(knn, spawn):
    first, second, frozen = (spawn("serve", "model", "--port", 0, *flags) for flags in ([], [], ["--no-learn"]))
    before = offered_after(frozen, "i1")
    assert "new" not in offered_after(second, "i1")
    teach(first, "i1", "new")
    second.wait_for(lambda: "new" in offered_after(second, "i1"))
    teach(frozen, "i1", "newer")
    assert offered_after(frozen, "i1") == before


def test_a_catalogue_keeps_unlisted_ids_out_and_its_new_products_work_at_once(described_folder, spawn, tmp_path):
    items = recokit.demo_items()
    items.write_csv(tmp_path / "items.csv")
    process = spawn("serve", described_folder, "--port", 0, "--items", "items.csv")
    teach(process, "red tent", "gold tent")
    assert "gold tent" not in offered_after(process, "red tent")
    tent = items.filter(item_id="red tent")
    added = [tent.with_columns(item_id=pl.lit(item)) for item in ("gold tent", "silver tent")]
    pl.concat([items, *added]).write_csv(tmp_path / "items.csv")
    process.wait_for(lambda: "gold tent" in offered_after(process, "red tent"))
    answer = web.post(f"{process.url}/recommend", json={"items": ["silver tent"], "k": 3}).json()
    assert not answer["fallback"]
    assert {item for item, _ in pairs(answer)} <= set(items.filter(category="camping")["item_id"]) | {"gold tent"}


def test_workers_share_the_port_the_learning_and_the_metrics(knn, spawn):
    process = spawn("serve", "model", "--port", 0, "--workers", 2)
    teach(process, "i1", "new")
    process.wait_for(lambda: all("new" in offered_after(process, "i1") for _ in range(20)))
    for _ in range(30):
        web.post(f"{process.url}/recommend", json={}, headers={"Connection": "close"})
    assert process.metric('requests_total{status="422"}') == 30
    process.stop()
    assert "Traceback" not in process.log


def test_workers_end_with_their_parent(knn, spawn):
    process = spawn("serve", "model", "--port", 0, "--workers", 2, stdout=subprocess.PIPE)
    assert process.health()["status"] == "ok"
    process.popen.kill()
    process.popen.communicate(timeout=60)  # returns when the last process that holds the pipe has gone


def test_a_worker_that_cannot_start_says_why(spawn):
    process = spawn("serve", "missing", "--port", 0, "--workers", 2)
    assert process.exit_code() == 1
    assert process.log.startswith("error: ")
    assert "Traceback" not in process.log
