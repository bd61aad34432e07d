"""`recokit stream` without a broker."""

import io
import json
import logging
import subprocess
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from feed import Feed
from serving import NOON, offline, pairs, random_clicks
from typer.testing import CliRunner

import recokit
from recokit.adapters.engine import Engine
from recokit.adapters.line_stream import LineStream
from recokit.cli import app
from recokit.evaluation.scoring import score
from recokit.filters import Filters

pytest_plugins = ["serving_fixtures"]


def as_lines(clicks):
    return [json.dumps({"session_id": session, "item_id": item}) for session, item in clicks]


def run(model, path, **settings):
    output = io.BytesIO()
    LineStream(Engine(model, k=5, filters=Filters("none"), learn=False), path, output, **settings).run()
    return [json.loads(line) for line in output.getvalue().splitlines()]


def test_a_windows_file_with_bad_lines_gets_every_answer_and_few_warnings(knn, tmp_path, caplog):
    clicks, path = random_clicks(2000), tmp_path / "clicks.jsonl"
    lines = as_lines(clicks)
    lines[1:1] = ["", "x" * 500_000, *["{"] * 50]
    path.write_text("\r\n".join(lines), "utf-8-sig")
    with caplog.at_level(logging.INFO, "recokit"):
        answers = run(knn, path)
    assert [pairs(answer) for answer in answers] == offline(knn, clicks)
    assert answers[-1]["source"]["offset"] == len(lines)
    assert caplog.messages[0].startswith("Skipped line 3: the record is larger")
    assert len(caplog.messages) == 11 and "51 bad lines" in caplog.messages[-1]


def test_a_file_with_no_click_is_an_error(knn, tmp_path):
    (tmp_path / "clicks.csv").write_text("session_id,item_id\ns,i1\n")
    with pytest.raises(recokit.RecokitError, match="none of the 2 lines"):
        run(knn, tmp_path / "clicks.csv")


@pytest.mark.parametrize("bad", [0, 1])
def test_a_file_of_only_unwanted_events_is_an_error(knn, tmp_path, bad):
    lines = ['{"session_id": "s", "item_id": "i1", "event_type": "search"}'] * 2 + ["{"] * bad
    (tmp_path / "clicks.jsonl").write_text("\n".join(lines))
    arguments = ["stream", str(tmp_path / "model"), "--input", str(tmp_path / "clicks.jsonl"), "--event-type", "view"]
    with pytest.raises(recokit.RecokitError, match=f"{bad} are bad.*2 are events of other types"):
        CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_a_run_continues_yesterdays_sessions_and_then_purges_the_others(knn, tmp_path, wall_clock):
    path, url = tmp_path / "clicks.jsonl", f"sqlite:///{tmp_path}/state.db"
    for sessions in (["goes on", "ended"], ["goes on"]):
        path.write_text(
            "\n".join(
                json.dumps({"session_id": each, "item_id": f"i{len(sessions)}", "timestamp": NOON}) for each in sessions
            )
        )
        run(knn, path, state=url)
        feed = Feed(knn, url, group="recokit")
        stored, items = feed.stored(), feed.items("goes on")
        wall_clock.advance(24 * 3600)
    assert (stored, items) == ({"goes on"}, ["i2", "i1"])


@pytest.mark.slow
def test_a_decoder_that_hangs_shows_in_health_and_does_not_outlast_sigterm(knn, spawn, tmp_path):
    (tmp_path / "hanging.py").write_text(
        "import sys, time\n"
        "sys.modules['recokit.adapters.running.health'].STUCK_SECONDS = 0.2\n"
        "sys.modules['recokit.cli.stream'].STOP_SECONDS = 0.2\n"
        "def read(raw):\n    while True:\n        time.sleep(1)\n"
    )
    process = spawn(
        "stream", "model", "--decoder", "hanging:read", "--metrics-port", 0, stdin=subprocess.PIPE, bufsize=0
    )
    process.wait_for(lambda: process.health()["status"] == "ok")
    with process.popen.stdin as clicks:
        clicks.write(b"{}\n")
        process.wait_for(lambda: process.health()["status"] == "down")
        assert "progress" in process.health()["problems"]
        process.popen.terminate()
        assert process.exit_code() == 1 and "hanging.py" in process.log


def test_with_a_state_a_grown_file_resumes_and_a_new_one_is_read_whole(knn, tmp_path):
    clicks, path, answers = random_clicks(90), tmp_path / "clicks.jsonl", []
    for part in (clicks[:20], clicks[:20], clicks[:40], clicks[40:]):
        path.write_text("\n".join(as_lines(part)) + "\n")
        answers += run(knn, path, state=f"sqlite:///{tmp_path}/state.db")
    assert [pairs(answer) for answer in answers] == offline(knn, clicks)


def test_a_half_written_last_line_waits_for_its_end(knn, tmp_path):
    clicks, path, answers = random_clicks(20), tmp_path / "clicks.jsonl", []
    text = "\n".join(as_lines(clicks))
    for written in (text[: text.index("\n") + 9], text[:-5], text):
        path.write_text(written)
        answers += run(knn, path, state=f"sqlite:///{tmp_path}/state.db")
    assert [pairs(answer) for answer in answers] == offline(knn, clicks)


@pytest.mark.slow
def test_learning_from_the_stream_equals_a_replayed_evaluation(model, model_folder, later_shop, spawn, tmp_path):
    renamed = {item: f"new-{item}" for item in later_shop.item_ids[::5]}
    # A session begins every ten seconds and clicks every 17, so that several are under way at once.
    times = np.array(
        [NOON + 10.0 * start + 17 * click for start, length in enumerate(later_shop.lengths) for click in range(length)]
    )
    log = replace(later_shop, item_ids=[renamed.get(item, item) for item in later_shop.item_ids], times=times)
    clicks = [(session, item) for session, items in enumerate(log) for item in items]
    order = np.argsort(log.times, kind="stable")
    events = [
        {"session_id": session, **click._asdict()} for session in range(len(log)) for click in log.clicks(session)
    ]
    (tmp_path / "clicks.jsonl").write_text("\n".join(json.dumps(events[at]) for at in order))
    process = spawn("stream", model_folder, "--exclude", "none", "--input", "clicks.jsonl", stdout=subprocess.PIPE)
    answers = dict(zip(order, map(json.loads, process.popen.communicate()[0].splitlines()), strict=True))
    ranks = []
    for at, ((session, _), (following, target)) in enumerate(pairwise(clicks)):
        if session == following:
            offered = [item for item, _ in pairs(answers[at])]
            ranks.append(offered.index(target) + 1 if target in offered else 0)
    assert ranks == score(model, log, replay=True).ranks.tolist()
    assert ranks != score(model, log).ranks.tolist()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--input-topic", "a"], "add --bootstrap-servers"),
        (["--bootstrap-servers", "127.0.0.1:1"], "needs --input-topic and --output-topic"),
        (["--bootstrap-servers", "127.0.0.1:1", "--input", "a"], "not both"),
        (["--decoder", "json:absent"], "cannot import --decoder"),
        (["--decoder", "json"], "not a function"),
        (["--goal", "purchase"], "goal"),
        (["-k", "501"], "between 1 and 500"),
        (["--idle-minutes", "nan"], "more than 0"),
        (["--category", "shoes"], "--items"),
    ],
)
def test_bad_flags_name_their_fix(knn, tmp_path, flags, message):
    error = CliRunner().invoke(app, ["stream", str(tmp_path / "model"), *flags]).exception
    assert isinstance(error, recokit.RecokitError) and message in str(error)


@pytest.mark.slow
def test_standard_input_is_answered_line_by_line_through_a_decoder(knn, spawn, tmp_path):
    (tmp_path / "pipes.py").write_text("def read(raw):\n    return dict(zip('vpe', raw.decode().split('|')))\n")
    process = spawn(
        *("stream", "model", "--no-learn", "-k", 3, "--exclude", "seen", "--block", "i2", "--decoder", "pipes:read"),
        *("--session-field", "v", "--item-field", "p", "--event-field", "e", "--event-type", "view"),
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        bufsize=0,
    )
    for session, typed in ((["i1"], b"s|i1|view\n"), (["i1", "i4"], b"s|i9|cart\ns|i4|view\n")):
        process.popen.stdin.write(typed)
        expected = knn.recommend(session, 3, exclude="seen", rules=recokit.Rules(block=["i2"]))
        assert pairs(json.loads(process.popen.stdout.readline())) == expected
    process.stop()
    assert "skipped 1 events" in process.log
    assert not list(tmp_path.glob("*.db"))
