"""What the application makes of a request, without a socket."""

import asyncio
import json
import os
import tracemalloc

import httpx
import polars as pl
import pytest
from hypothesis import given, seed, settings
from hypothesis import strategies as st
from serving import ITEMS, pairs, small_model

import recokit
from recokit.adapters.http import create_app, messages
from recokit.filters import Filters

EXAMPLES = int(os.environ.get("RECOKIT_FUZZ_EXAMPLES", 400))


def ask(app, *requests):
    """The responses to these (path, body) pairs, sent together. A body of None makes it a GET."""

    async def send(client, path, body):
        content = body if body is None or isinstance(body, bytes) else json.dumps(body)
        return await client.request("GET" if body is None else "POST", path, content=content)

    async def send_all():
        async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://localhost") as client:
            return await asyncio.gather(*(send(client, *request) for request in requests))

    return asyncio.run(send_all())


def app_with_table(folder, ids, **filters):
    table = pl.DataFrame({"item_id": ids}).with_columns(
        category=pl.int_range(pl.len()) % 2, brand=pl.int_range(pl.len()) % 7, price=pl.int_range(pl.len()) % 100
    )
    table.write_parquet(folder / "items.parquet")
    filters = Filters(items=str(folder / "items.parquet"), **filters)
    return create_app(small_model(), filters=filters, state=f"sqlite:///{folder}/state.db")


@pytest.fixture(scope="module")
def app(tmp_path_factory):
    return app_with_table(tmp_path_factory.mktemp("app"), ITEMS)


@pytest.mark.parametrize(
    ("path", "body", "status", "detail"),
    [
        ("/recommend", b'{"items": ["i1"], "k": 501}', 422, "k: "),
        ("/recommend", b'{"items": ["i1"], "k": 0}', 422, "k: "),
        ("/recommend", {"items": ["i1"] * 1001}, 422, "at most 1000"),
        ("/recommend", b'{"items": "i1"}', 422, "items: "),
        ("/recommend", b'{"items": [true]}', 422, "not an id"),
        ("/recommend", b'{"items": [["i1"]]}', 422, "items.0: give an id or an object"),
        ("/recommend", b'{"items": [{"id": "i1"}]}', 422, "items.0.item_id: "),
        ("/recommend", b'{"items": [{"item_id": "i1", "timestamp": "noon"}]}', 400, "noon"),
        ("/recommend", b'{"session_id": "\\ud800"}', 422, "JSON"),
        ("/recommend", b'{"items": [], "\\ud800": 1}', 422, "body"),
        ("/recommend", b'{"items": [], "exclud": "seen"}', 422, "exclud: "),
        ("/recommend", b'{"items": [], "exclude": "i1"}', 422, "exclude: Input should be 'none'"),
        ("/recommend", b'{"items": [], "category": ["socks"]}', 400, "no category 'socks'"),
        ("/recommend", b'{"items": [], "max_per": {"colour": 1}}', 400, "no attribute 'colour'"),
        ("/recommend", b'{"items": [], "max_per": {"brand": 0}}', 400, "1 or more"),
        ("/recommend", b'{"items": [], "min_price": 2, "max_price": 1}', 400, "no price range"),
        ("/recommend", b'{"items": [], "boost": {"i1": -1}}', 400, "give a factor"),
        ("/recommend", b'{"items": [], "boost": {"i1": NaN}}', 400, "give a factor"),
        ("/recommend", b'{"items": [], "goal": "purchase"}', 400, "purchase"),
        ("/recommend", b"{}", 422, "either items or session_id"),
        ("/recommend", b"{", 422, "JSON"),
        ("/recommend", b"[" * 100_000, 422, "JSON"),
        ("/recommend", b" " * 300_000, 413, "larger than"),
        ("/rank", b'{"items": []}', 422, "candidates: "),
        ("/events", b'{"session_id": "s", "item_id": "i1"}', 422, "give a JSON list"),
        ("/events", b"[" * 100_000, 422, "give a JSON list"),
        ("/events", [{"session_id": "s", "item_id": "i1"}] * 1001, 422, "at most 1,000"),
        ("/events?k=0", b"[]", 422, "k: "),
        ("/similar?item_id=i1&category=socks", None, 400, "no category 'socks'"),
        ("/similar?item_id=unknown", None, 404, "does not know"),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_bad_request_gets_a_clear_4xx_and_its_neighbours_an_answer(app, path, body, status, detail):
    bad, good = ask(app, (path, body), ("/recommend", {"items": ["i1"]}))
    assert (bad.status_code, good.status_code) == (status, 200)
    assert detail in bad.json()["detail"]


FIELDS = sorted({*messages.RecommendRequest.model_fields, *messages.Event.model_fields, "candidates", "brand", "price"})
WORDS = st.sampled_from([*FIELDS, "i1", "i2", "0", "7.0", "null", "seen", "none", "cart", "2024-01-01", "\0", "\ud800"])
NUMBERS = st.integers(-2, 30) | st.integers() | st.floats() | st.just(10**400)
SCALARS = WORDS | NUMBERS | st.none() | st.booleans() | st.text()
VALUES = st.recursive(
    SCALARS, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3), max_leaves=6
)
CLICK = st.fixed_dictionaries({"item_id": WORDS}, optional={"event_type": SCALARS, "timestamp": SCALARS})
VALID = {
    "/recommend": st.fixed_dictionaries({"items": st.lists(WORDS | CLICK, max_size=3)}),
    "/rank": st.fixed_dictionaries({"session_id": WORDS, "candidates": st.lists(WORDS, max_size=3)}),
    "/events": CLICK.map(lambda click: click | {"session_id": "s"}),
    "/erase": st.fixed_dictionaries({"session_id": WORDS}),
}


@st.composite
def requests(draw):
    """A request that is nearly right: some of its fields are replaced, or some of its bytes."""
    path = draw(st.sampled_from(sorted(VALID)))
    body = draw(VALID[path]) | draw(st.dictionaries(st.sampled_from(FIELDS), VALUES, max_size=2))
    text = json.dumps([body] if path == "/events" else body).encode()
    if draw(st.integers(0, 3)) == 3:
        at = draw(st.integers(0, len(text)))
        text = text[:at] + draw(st.binary(max_size=3) | st.just(b"[" * 2000)) + text[at + draw(st.integers(0, 3)) :]
    return path, text


@seed(0)
@settings(max_examples=EXAMPLES, deadline=None, database=None)
@given(requests())
def test_no_request_is_a_server_error(app, request):
    (response,) = ask(app, request)
    assert response.status_code in (200, 204, 400, 422)
    assert response.status_code < 400 or 0 < len(response.json()["detail"]) <= 300


@pytest.mark.parametrize(
    ("flag", "asked", "applied"),
    [
        (None, None, "current"),
        (None, "none", "none"),
        ("none", None, "none"),
        ("none", "seen", "seen"),
        ("current", "none", "current"),
        ("seen", "current", "seen"),
    ],
)
def test_a_request_lifts_the_default_exclusion_but_not_the_servers_own(flag, asked, applied):
    model, session = small_model(), ["i2", "i1"]
    app = create_app(model, filters=Filters(exclude=flag), state="sqlite://")
    (response,) = ask(app, ("/recommend", {"items": session, "exclude": asked, "k": 60}))
    assert pairs(response.json()) == model.recommend(session, 60, exclude=applied)
    assert len(pairs(response.json())) == {"none": 60, "current": 59, "seen": 58}[applied]


def test_rank_returns_every_candidate_whatever_the_server_blocks(tmp_path):
    app, body = app_with_table(tmp_path, ITEMS, block=("i2",)), {"items": ["i1"], "candidates": ["?", "i9", "i2"]}
    plain, boosted = ask(app, ("/rank", body), ("/rank", body | {"boost": {"i9": 1e6}}))
    assert [item for item, _ in pairs(plain.json())] == ["i2", "i9", "?"]
    assert [item for item, _ in pairs(boosted.json())] == ["i9", "i2", "?"]


def test_a_bad_event_stores_none_of_its_request_and_all_of_the_others(app):
    def events(session, *items):
        return "/events", [{"session_id": session, "item_id": item} for item in items]

    first, bad, last = ask(app, events("first", "i1", "i2"), events("bad", "i1", None), events("last", "i30"))
    assert [answer["item_id"] for answer in first.json() + last.json()] == ["i1", "i2", "i30"]
    assert bad.status_code == 422
    assert "item_id is missing" in bad.json()["detail"]
    stored = ask(app, *(("/recommend", {"session_id": session}) for session in ("first", "bad", "last")))
    assert [response.json()["fallback"] for response in stored] == [False, True, False]


def test_an_erased_session_is_gone(app):
    ask(app, ("/events", [{"session_id": "leaving", "item_id": "i1"}]))
    assert not ask(app, ("/recommend", {"session_id": "leaving"}))[0].json()["fallback"]
    assert ask(app, ("/erase", {"session_id": "leaving"}))[0].status_code == 204
    assert ask(app, ("/recommend", {"session_id": "leaving"}))[0].json()["fallback"]


def test_click_objects_are_answered_as_in_python(model):
    session = ["red mug", {"item_id": "red tent", "event_type": "purchase", "timestamp": "2024-01-01T12:00:00Z"}, 7]
    app = create_app(model, state="sqlite://")
    recommended, similar = ask(app, ("/recommend", {"items": session}), ("/similar?item_id=red mug", None))
    assert pairs(recommended.json()) == model.recommend(session, exclude="current")
    assert "red tent" not in dict(pairs(recommended.json()))
    assert pairs(similar.json()) == model.similar_items("red mug")


@pytest.mark.slow
def test_a_request_allocates_little_and_keeps_nothing_beside_a_large_table(tmp_path):
    rows = 300_000
    app = app_with_table(tmp_path, ITEMS + [f"x{number}" for number in range(rows)])

    def ask_blocking(item):
        (response,) = ask(app, ("/recommend", {"items": ["i1"], "block": [item], "category": [0]}))
        assert len(pairs(response.json())) == 20
        assert item not in dict(pairs(response.json()))

    ask_blocking("i0")
    tracemalloc.start()
    try:
        for item in ITEMS[:30]:
            ask_blocking(item)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 12 * rows  # one copy of the table's ids as a set takes 28 bytes for each


def test_the_default_state_is_created_by_the_first_event_and_outlives_the_server(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    app, stored = create_app(small_model()), ("/recommend", {"session_id": "s"})
    assert ask(app, stored)[0].json()["fallback"]
    assert not list(tmp_path.iterdir())
    ask(app, ("/events", [{"session_id": "s", "item_id": "i1"}]))
    assert not ask(create_app(small_model()), stored)[0].json()["fallback"]


def test_a_rule_that_cannot_work_is_refused_at_the_start():
    with pytest.raises(recokit.RecokitError, match="no attribute 'brand'"):
        create_app(small_model(), filters=Filters(max_per={"brand": 2}), state="sqlite://")
