"""However a log is written, the stream and HTTP make of its events the sessions that `read_sessions` makes."""

import json
import random
from datetime import UTC, datetime, timedelta, timezone

import pytest

import recokit
from recokit.adapters.engine import Engine, Read
from recokit.adapters.records.clicks import Record, Source
from recokit.adapters.state.store import Position, State

START = datetime(2024, 3, 12, 20, tzinfo=UTC)
TIMES = [
    lambda moment: int(moment.timestamp()),
    lambda moment: str(int(moment.timestamp()) * 10**6),
    lambda moment: f"{moment:%Y-%m-%d %H:%M:%S} UTC",
    lambda moment: moment.astimezone(timezone(timedelta(hours=2))).isoformat(),
    lambda moment: f"{moment:%m/%d/%Y %H:%M:%S}",
    lambda moment: f"{moment:%Y%m%d%H%M%S}",
]
IDS = [int, str, float, " {} ".format, "{}.0".format]
OWNERS = [
    {"session": "session_id"},
    {"session": "user_session"},
    {"visitor": "user_pseudo_id"},
    {"session": "context.visit", "visitor": "userId"},
]


def generated(rng):
    """(events in one of many forms, the flags that this form needs)"""
    names = rng.choice(OWNERS) | {
        "item": rng.choice(["item_id", "product_id", "page.sku", "items", "thing"]),
        "time": rng.choice(["timestamp", "event_time", "collector_tstamp", "date"]),
        "event": rng.choice(["event_type", "event_name", "action"]),
    }
    flags = {"item": "thing"} if names["item"] == "thing" else {}
    flags |= rng.choice([{}, {"event_types": ["VIEW", "cart"]}]) | rng.choice([{}, {}, {"idle_minutes": 10}])
    write_time, moment, events = rng.choice(TIMES), START, []
    for _ in range(100):
        moment += timedelta(seconds=rng.choice([5, 40, 300, 1500]))
        items = [
            rng.choice(IDS)(rng.randrange(1, 9)) for _ in range(rng.randrange(3) if names["item"] == "items" else 1)
        ]
        values = {
            "session": rng.choice(IDS)(rng.randrange(1, 3)) if rng.random() < 0.95 else "NULL",
            "visitor": rng.choice(["ann", "bo"]) if rng.random() < 0.97 else None,
            "item": [{"item_id": item} for item in items] if names["item"] == "items" else items[0],
            "time": write_time(moment),
            "event": rng.choice(["view", "View", "view", "cart", "remove", None]),
        }
        if names["item"] != "items" and rng.random() < 0.05:
            values["item"] = rng.choice(["(not set)", None, ""])
        event = {}
        for role, name in names.items():
            outer, _, inner = name.partition(".")
            if role == "time" and name == "date":
                event |= {"date": f"{moment:%Y-%m-%d}", "time": f"{moment:%H:%M:%S}"}
            else:
                event[outer] = {inner: values[role]} if inner else values[role]
        events.append(json.dumps(event).encode())
    return events, flags


def streamed(engine, state, offset, event):
    batches, record = [], Record(Source("t", 0, offset), START.timestamp(), None, event)
    engine.process(state, "t", {0: Read([record], state.positions("t")[0], Position(offset + 1))}, batches.append)
    return [session for session, _ in batches[0].answers][-1:]


def posted(engine, state, _, event):
    try:
        return [answer["session_id"] for answer in map(json.loads, engine.post(state, [event])) if answer]
    except recokit.RecokitError:
        return []


@pytest.mark.parametrize("seed", range(24))
def test_the_stream_builds_the_sessions_that_training_read(tmp_path, seed):
    events, flags = generated(random.Random(seed))
    (tmp_path / "log.jsonl").write_bytes(b"\n".join(events))
    sessions = recokit.read_sessions(tmp_path / "log.jsonl", **flags)
    recokit.Recommender.baseline("popularity").fit(sessions).save(tmp_path / "model")

    engine, state, built = Engine(tmp_path / "model", learn=False), State("sqlite://", "g"), {}
    state.start_at("t", {0: 0})
    visits = {}
    for offset, event in enumerate(events):
        for name in (streamed, posted)[seed % 2](engine, state, offset, event):
            # Only a session's latest clicks are stored, so it goes on if they overlap with those before.
            stored = [click for click in state.session(name) if click.timestamp]
            before = built.get(visits.get(name), [])
            if stored[0] not in before:
                visits[name], before = offset, []
            built[visits[name]] = before + [
                click for click in stored if not before or click.timestamp > before[-1].timestamp
            ]
    state.engine.dispose()

    def typed(clicks):
        return [(click.item_id, click.event_type or "view", click.timestamp) for click in clicks]

    assert list(map(typed, built.values())) == [typed(sessions.clicks(each)) for each in range(len(sessions))]


def test_every_command_reads_as_training_was_told_to(run, tmp_path):
    def log(name, day):
        rng, start = random.Random(day), int(START.timestamp()) + day * 86_400
        clicks = [
            (who, click, kind) for who in range(40) for click, kind in enumerate(["look", "undo", "look", "look"])
        ]
        events = [
            {"who": who, "what": rng.randrange(9), "how": kind, "at": start + 3600 * (click == 3) + click}
            for who, click, kind in clicks
        ]
        (tmp_path / name).write_text("".join(json.dumps(event) + "\n" for event in events))
        return name

    flags = "--visitor-column who --item-column what --event-column how --time-column at --event-type look"
    run("train", log("first.jsonl", 0), "--preset", "item-knn", *flags.split())
    reading = recokit.load("model").reading
    assert json.loads(run("evaluate", "model", log("second.jsonl", 1), "--json"))["examples"] == 40
    assert recokit.load("model").evaluate("second.jsonl")["examples"] == 40
    run("train", "second.jsonl", "--from", "model")
    assert recokit.load("model").reading == reading
    assert len(run("stream", "model", "--input", "second.jsonl").splitlines()) == 120
