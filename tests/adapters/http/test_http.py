"""`recokit serve`, over a real socket."""

import asyncio
import io
import json
import os

import httpx
import pytest
from serving import ITEMS, Process, pairs, small_model
from typer.testing import CliRunner

import recokit
from recokit.adapters.engine import Engine
from recokit.adapters.http import create_app, require_token
from recokit.adapters.line_stream import LineStream
from recokit.cli import app

pytest_plugins = ["serving_fixtures"]

EVEN, RULES = ITEMS[::2], recokit.Rules(block=["i4"])


def stream_into(url, model, folder):
    clicks = folder / "clicks.jsonl"
    clicks.write_text("".join(json.dumps({"session_id": "a/b", "item_id": item}) + "\n" for item in ("i1", "i20")))
    LineStream(Engine(model), clicks, io.BytesIO(), state=url).run()


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    """(a client, the model) of one server that blocks i4 and has categories and stored sessions."""
    folder = tmp_path_factory.mktemp("served")
    model, url = small_model(), f"sqlite:///{folder}/state.db"
    model.save(folder / "model")
    rows = [f"{item},{'even' if item in EVEN else 'odd'}" for item in ITEMS]
    (folder / "items.csv").write_text("\n".join(["item_id,category", *rows]))
    stream_into(url, model, folder)
    arguments = ["serve", "model", "--port", 0, "--block", "i4", "--items", "items.csv", "--state", url]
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
        ({"items": ["i2"], "block": ["i3"]}, ["i2"], {"rules": recokit.Rules(block=["i3", "i4"])}),
        ({"items": ["i2"], "allow": ["i4", "i50"]}, ["i2"], {"rules": recokit.Rules(allow=["i50"])}),
        ({"items": ["i2"], "category": ["even"]}, ["i2"], {"rules": recokit.Rules(["i4"], EVEN)}),
    ],
)
def test_answers_equal_the_python_ones(served, body, session, options):
    client, model = served
    assert pairs(client.post("/recommend", json=body).json()) == model.recommend(session, **{"rules": RULES} | options)


def test_concurrent_requests_each_get_their_own_answer(served):
    client, model = served
    asked = [([item, "i7"], 3 + number % 2) for number, item in enumerate(ITEMS)]

    async def ask_all():
        async with httpx.AsyncClient(base_url=client.base_url, timeout=60) as many:
            return await asyncio.gather(*(many.post("/recommend", json={"items": items, "k": k}) for items, k in asked))

    answers = [pairs(response.json()) for response in asyncio.run(ask_all())]
    assert answers == [model.recommend(items, k, rules=RULES) for items, k in asked]


def test_similar_items(served):
    client, model = served
    answer = client.get("/similar", params={"item_id": "i2", "k": 4, "block": ["i3", "i5"]}).json()
    assert pairs(answer) == model.similar_items("i2", 4, rules=recokit.Rules(block=["i3", "i4", "i5"]))
    assert client.get("/similar", params={"item_id": "unknown"}).status_code == 404


@pytest.mark.parametrize(
    ("content", "status", "detail"),
    [
        (b'{"items": ["i1"], "k": 501}', 422, "k: "),
        (b'{"items": ["i1"], "k": 0}', 422, "k: "),
        (json.dumps({"items": ["i1"] * 1001}).encode(), 422, "at most 1000"),
        (b'{"items": "i1"}', 422, "items: "),
        (b'{"items": [true]}', 422, "not an id"),
        (b'{"session_id": "\\ud800"}', 422, "JSON"),
        (b'{"items": [], "\\ud800": 1}', 422, "body"),
        (b'{"items": [], "exclud": "seen"}', 422, "exclud: "),
        (b"{}", 422, "either items or session_id"),
        (b"{", 422, "JSON"),
        (b"[" * 100_000, 422, "JSON"),
        (b" " * 300_000, 413, "larger than"),
        ([b" " * 1000] * 300, 413, "larger than"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_requests_get_a_clear_4xx(served, content, status, detail):
    response = served[0].post("/recommend", content=content)
    assert response.status_code == status
    assert detail in response.json()["detail"]


def test_health_metrics_and_openapi(served):
    client, _ = served
    assert client.get("/health").json()["status"] == "ok"
    assert 'recokit_requests_total{status="200"}' in client.get("/metrics").text
    assert set(client.get("/openapi.json").json()["paths"]) == {"/recommend", "/similar", "/health", "/metrics"}
    assert "session_id" in client.get("/openapi.json").json()["components"]["schemas"]["RecommendRequest"]["properties"]


def test_without_a_token_only_loopback_is_served(served):
    client, _ = served
    assert client.base_url.host == "127.0.0.1"
    assert client.post("/recommend", json={"items": []}, headers={"Host": "shop.example"}).status_code == 403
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
        expected = {each.version: each.recommend(["i1", "green tent"]) for each in (knn, newer)}

        def swapped():
            answer = client.post("/recommend", json={"items": ["i1", "green tent"]}).json()
            assert pairs(answer) == expected[answer["model"]]
            return answer["model"] == newer.version

        process.wait_for(swapped)
    assert "sesame" not in process.log


def test_the_default_model_is_served_as_python_answers(model, shop):
    session = next(iter(shop))

    async def ask():
        async with httpx.AsyncClient(
            transport=httpx.ASGITransport(create_app(model)), base_url="http://localhost"
        ) as client:
            return await client.post("/recommend", json={"items": session}), await client.get(
                "/similar", params={"item_id": session[0]}
            )

    recommended, similar = asyncio.run(ask())
    assert pairs(recommended.json()) == model.recommend(session)
    assert pairs(similar.json()) == model.similar_items(session[0])


def test_an_empty_token_is_refused(knn, tmp_path):
    error = CliRunner().invoke(app, ["serve", str(tmp_path / "model")], env={"RECOKIT_TOKEN": " "}).exception
    assert "RECOKIT_TOKEN holds no usable token" in str(error)


def test_a_database_outage_fails_only_stored_sessions(knn, spawn, postgres, tmp_path):
    url = postgres.new_database()
    stream_into(url, knn, tmp_path)
    with pytest.raises(recokit.RecokitError, match="give --group"):
        create_app(knn, state=url, group="other")
    process = spawn("serve", "model", "--port", 0, "--state", url)
    with httpx.Client(base_url=process.url, timeout=60) as client:
        postgres.stop()
        try:
            assert client.post("/recommend", json={"session_id": "a/b"}).status_code == 503
            assert client.post("/recommend", json={"items": ["i1"]}).status_code == 200
            assert process.health()["status"] == "degraded"
        finally:
            postgres.start()
        assert process.health()["status"] == "ok"
        assert pairs(client.post("/recommend", json={"session_id": "a/b"}).json()) == knn.recommend(["i1", "i20"])
