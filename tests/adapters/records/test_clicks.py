"""From one record to its clicks, whatever the record holds."""

import json
import random
import time

import pytest

from recokit import RecokitError
from recokit.adapters.records.clicks import ClickFormat, Record, Source
from recokit.data.reading import Reading

NOON = 1_700_000_000
CLICK = {"session_id": "s", "item_id": "a"}
USUAL = Reading()


def read(event, reading=USUAL, **fields):
    value = event if isinstance(event, bytes) else json.dumps(event).encode()
    return ClickFormat(**fields).read(Record(Source("t", 0, 0), NOON - 1, None, value), reading)


@pytest.mark.parametrize(
    "written",
    [
        NOON,
        NOON * 1000,
        NOON * 10**9,
        f"{NOON}.0",
        "2023-11-14T22:13:20Z",
        "2023-11-14 22:13:20 UTC",
        "14 Nov 2023 22:13:20",
    ],
)
def test_times_in_their_usual_forms(written):
    (click,) = read({"session_id": 7, "item_id": "007", "timestamp": written})
    assert (click.time, click.timestamp, click.session, click.item) == (NOON, NOON, "7", "007")


@pytest.mark.parametrize("more", [{}, {"timestamp": "NULL"}, {"timestamp": time.time() + 10**6}, {"time": "teatime"}])
def test_a_click_without_a_time_of_its_own_takes_the_records(more):
    (click,) = read(CLICK | more)
    assert (click.time, click.timestamp) == (NOON - 1, None)


def test_flags_name_nested_fields_and_outrank_training():
    event = CLICK | {"user": {"visit": 2**70}, "page.sku": 7.0}
    (click,) = read(event, Reading(columns={"item": "item_id"}), session_field="user.visit", item_field="page.sku")
    assert (click.session, click.item) == (str(2**70), "7")


def test_the_standard_names_serve_any_model():
    trained = Reading(columns={"visitor": "who", "item": "what", "time": "at"})
    (click,) = read(CLICK | {"timestamp": NOON, "sku": "b", "user_id": "u"}, trained)
    assert (click.session, click.item, click.timestamp) == ("s", "a", NOON)


def test_event_types_come_from_the_model_unless_given():
    views = Reading(event_types=("view",))
    assert read(CLICK | {"event_name": "View"}, views)[0].event_type == "view"
    assert read(CLICK, views)
    assert read({"session_id": "s", "event_type": "search"}, views) == []
    assert read(CLICK | {"event": "view"}, views, event_types=("cart",)) == []


def test_numbers_with_a_point_are_names_in_a_catalogue_of_such():
    records = [b'{"session_id": "s", "item_id": %b}' % item for item in (b"7.10", b"7.1", b"7.0")]
    assert [read(each, Reading(decimal_items=True))[0].item for each in records] == ["7.10", "7.1", "7.0"]


def test_a_missing_number_as_python_writes_it():
    assert read(CLICK | {"price": float("nan")}) == read(CLICK)


def test_a_schema_registrys_header_is_passed_over():
    assert read(b"\0\0\0\1\7" + json.dumps(CLICK).encode()) == read(CLICK)


@pytest.mark.parametrize(
    ("event", "reason"),
    [
        (b"", "cannot be decoded"),
        (b"[" * 60_000, "cannot be decoded"),
        (b'{"session_id": "\\ud800", "item_id": "a"}', "cannot be decoded"),
        ([1], "not an object"),
        ({"item_id": "a"}, "session_id is missing"),
        (CLICK | {"session_id": ""}, "session_id is missing"),
        (CLICK | {"item_id": "(not set)"}, "item_id is missing: it is '.not set.'"),
        (CLICK | {"item_id": True}, "item_id must be text"),
        (CLICK | {"item_id": ["a"] * 1001}, "more than 1,000 items"),
        (CLICK | {"session_id": "s" * 1025}, "longer than 1,024"),
        *[(CLICK | {"timestamp": bad}, "timestamp") for bad in ("1/2/2024", "soon", [], 10**400)],
    ],
    ids=lambda value: repr(value)[:40],
)
def test_bad_records_name_their_fault(event, reason):
    with pytest.raises(RecokitError, match=reason):
        read(event)


def test_a_decoder_cannot_slip_in_text_that_is_not_unicode():
    with pytest.raises(RecokitError, match="must be text"):
        read(b'{"session_id": "\\ud800", "item_id": "a"}', decoder=json.loads)


@pytest.mark.parametrize("field", ["session_id", "item_id", "timestamp"])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_no_depth_of_nesting_is_fatal(field, opening, closing):
    for depth in [*range(800, 1100), 5000]:
        value = json.dumps(CLICK | {field: "?"}).replace('"?"', opening * depth + "1" + closing * depth)
        try:
            clicks = read(value.encode())
        except RecokitError:
            continue
        assert [(field, click.timestamp) for click in clicks] == [("timestamp", None)]


KEYS = ["session_id", "item_id", "timestamp", "event_type", "user_id", "items", "sku", "date", "time", "a.b", "", "."]
VALUES = [
    *("null", "true", "0", "-1", "7.10", "1e400", "-1e-400", "9" * 5000, "1700000000", "[]", "{}", "NaN"),
    *map(
        json.dumps, ["", " ", "a", "\0", "\ud800", "2e+05", "1e+99", "٣", "²", "['a', 'b", "é" * 600, "7." + "0" * 900]
    ),
    *map(json.dumps, ["2024-02-30", "0001-01-01T00:00+23:59", "9999-12-31", "13/13/2024", "٢٢٢٤-٣-٣", "10:00"]),
]
READINGS = [
    USUAL,
    Reading(None, ("view",), {"session": "session_id", "visitor": "user_id", "item": "items.sku"}, month_first=True),
    Reading(columns={"visitor": "user_id", "time": "date,time"}, item_separator=",", time_format="%d.%m.%y %H:%M"),
]


def random_json(rng, depth=0):
    if depth and (depth > 3 or rng.random() < 0.75):
        return rng.choice(VALUES)
    if depth and rng.random() < 0.5:
        return f"[{','.join(random_json(rng, depth + 1) for _ in range(rng.randrange(3)))}]"
    usual = [] if depth or rng.random() < 0.3 else ['"session_id":"s"', '"user_id":1', '"item_id":"a"']
    fields = [f'"{key}":{random_json(rng, depth + 1)}' for key in rng.sample(KEYS, rng.randrange(4))]
    return f"{{{','.join(usual + fields)}}}"


@pytest.mark.parametrize("seed", range(4))
def test_any_record_gives_sound_clicks_or_a_short_reason(seed):
    rng, outcomes = random.Random(seed), set()
    for _ in range(1500):
        value = bytearray(random_json(rng).encode())
        if rng.random() < 0.2:
            value[rng.randrange(len(value))] = rng.randrange(256)
        decoder = {"decoder": json.loads} if rng.random() < 0.3 else {}
        try:
            clicks = read(bytes(value), rng.choice(READINGS), **decoder)
        except RecokitError as error:
            assert str(error).isascii() and str(error).isprintable() and len(str(error)) < 500
            outcomes.add("bad")
            continue
        outcomes.add("read" if clicks else "skipped")
        for click in clicks:
            assert click.session.encode() and click.item.encode() and (click.event_type or "view").encode()
            assert -(10**10) < click.time <= time.time()
    assert outcomes == {"bad", "read", "skipped"}
