"""`recokit inspect` and `recokit split`."""

import json
import os
import random
import subprocess
import sys
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path

import polars as pl
import pytest
from typer.testing import CliRunner

from recokit import RecokitError, demo_items, read_sessions
from recokit.cli import app

START, DAY = 1_700_000_000, 86_400


def run(*arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def write_log(path, rows, header="session,item,time"):
    path.write_text("".join(f"{','.join(map(str, row))}\n" for row in [[header], *rows]))
    return path


def examples(sessions):
    return [session[:end] for session in sessions for end in range(len(session), 1, -1)]


def test_inspect_counts_what_the_log_holds(tmp_path):
    clicks = [(1, "a", "view"), (1, "b", "View"), (1, "a", "cart"), (2, "c", "view"), (2, "", "view")]
    rows = [(*click, START + DAY * place) for place, click in enumerate(clicks)]
    log = write_log(tmp_path / "log.csv", rows, "session,item,event,time")
    summary = json.loads(run("inspect", log, "--json"))
    assert (summary["events"], summary["sessions"], summary["items"]) == (4, 2, 3)
    assert summary["event_types"] == {"view": 3, "cart": 1}
    assert summary["time_span"]["days"] == 3
    assert summary["session_length"]["max"] == 3
    assert summary["repeat_rate"] == 0.5
    assert summary["filters"]["one_click_sessions"] == 1
    assert "1 unusable rows, 1 events of other types" in run("inspect", log, "--event-type", "view")


def test_inspect_names_long_and_hurried_sessions_as_bots(tmp_path):
    people = [(person, click, START + 61 * click) for person in range(20) for click in range(3)]
    long = [("long", "a", START + 10 * click) for click in range(1000)]
    hurried = [("hurried", "a", START + click / 10) for click in range(40)]
    summary = json.loads(run("inspect", write_log(tmp_path / "log.csv", people + long + hurried), "--json"))
    assert [bot["session_id"] for bot in summary["likely_bots"]["longest"]] == ["long", "hurried"]
    assert summary["filters"]["clicks_over_limit"] == 800
    assert summary["training_examples"] == 20 * 2 + 199 + 39


def test_inspect_says_how_each_attribute_is_used(tmp_path, write_log, shop):
    items, noise = demo_items(), random.Random(0)
    items = items.with_columns(shelf=pl.Series([noise.choice("abc") for _ in range(len(items))]))
    items.filter(pl.col("item_id") != "red mug").write_csv(tmp_path / "items.csv")
    arguments = ["inspect", write_log(shop), "--items", tmp_path / "items.csv"]
    summary = json.loads(run(*arguments, "--json"))
    assert summary["item_table"] == {"listed": 495, "new": 16, "ruled_out": 1}
    assert [summary["attributes"][name] for name in ("category", "title", "shelf")] == ["label", "text", "unused"]
    assert "category: as a label" in run(*arguments)


def test_inspect_does_not_load_tensorflow(tmp_path):
    log = write_log(tmp_path / "log.csv", [(1, "a", START)])
    command = [sys.executable, "-X", "importtime", "-m", "recokit.cli", "inspect", log]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "polars" in imports
    assert "tensorflow" not in imports


def test_split_keeps_sessions_whole_and_reads_back(tmp_path):
    rows = [
        ("=old", "007", START),
        ("=old", "-1", START + 0.25),
        ("across", "'+a", START + DAY),
        ("across", "c", START + 9 * DAY),
        ("new", "d", START + 10 * DAY),
    ]
    run("split", write_log(tmp_path / "log.csv", rows), "--test-days", 2, "--out", tmp_path)
    train, test = read_sessions(tmp_path / "train.csv"), read_sessions(tmp_path / "test.csv")
    assert (train.session_ids.to_list(), list(train)) == (["=old"], [["007", "-1"]])
    assert train.times.tolist() == [START, START + 0.25]
    assert list(test) == [["+a", "c"], ["d"]]


def test_split_keeps_the_other_columns_and_how_the_log_was_read(tmp_path):
    clicks = [(0, "a", "View"), (60, "x", "remove"), (120, "b", "View"), (900, "c", "View"), (3 * DAY, "a", "View")]
    rows = [("ann", item, START + after, kind, f"=ad {after}", 4, "other") for after, item, kind in clicks]
    log = write_log(tmp_path / "log.csv", rows, "who,thing,time,action,campaign,position,sku")
    flags = ["--visitor-column", "who", "--item-column", "thing", "--position-column", "none"]
    run("split", log, "--test-days", 1, "--out", tmp_path, *flags, "--event-type", "view", "--idle-minutes", 10)
    train = read_sessions(tmp_path / "train.csv")
    assert list(train) == [["a", "b"], ["c"]]
    assert list(read_sessions(log, reading=train.reading)) == [["a", "b"], ["c"], ["a"]]
    written = pl.read_csv(tmp_path / "train.csv").select("event_type", "who", "campaign", "position_in_log", "sku")
    assert written.row(1) == ("View", "ann", "'=ad 120", 4, "other")


def test_a_wrong_clock_does_not_empty_the_test_set(tmp_path):
    rows = [(day, "a", START + day * DAY + click) for day in range(10) for click in range(5)]
    log = write_log(tmp_path / "log.csv", [*rows, ("late", "a", START + 200 * DAY)])
    run("split", log, "--test-days", 1.5, "--out", tmp_path)
    assert read_sessions(tmp_path / "test.csv").session_ids.to_list() == ["8", "9"]
    assert len(read_sessions(tmp_path / "train.csv")) == 8


def test_split_holds_out_last_clicks_even_without_times(tmp_path):
    rows = [(1, "a"), (1, "b"), (1, "c"), (2, "d"), (3, "e"), (3, "f")]
    run("split", write_log(tmp_path / "log.csv", rows, "session,item"), "--last", "--out", tmp_path)
    assert list(read_sessions(tmp_path / "train.csv")) == [["a", "b"], ["d"], ["e"]]
    assert list(read_sessions(tmp_path / "test.csv")) == [["a", "b", "c"], ["e", "f"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "either --test-days"),
        (["--protocol", "movielens"], "diginetica, yoochoose-1/64"),
        (["--protocol", "diginetica"], "whole raw file"),
        (["--test-days", 0], "above 0"),
        (["--test-days", 5], "less than that"),
        (["--test-days", 1, "--time-column", "none"], "no times"),
    ],
)
def test_a_split_that_cannot_be_made_writes_nothing(tmp_path, flags, message):
    log = write_log(tmp_path / "log.csv", [(1, "a", START), (2, "b", START + 2 * DAY)])
    with pytest.raises(RecokitError, match=message):
        run("split", log, "--out", tmp_path / "split", *flags)
    assert not (tmp_path / "split").exists()


def test_split_replaces_files_only_when_told_to(tmp_path):
    log = write_log(tmp_path / "train.csv", [(1, "a", START), (2, "b", START + 2 * DAY)])
    with pytest.raises(RecokitError, match="--overwrite"):
        run("split", log, "--test-days", 1, "--out", tmp_path)
    (tmp_path / "test.csv").mkdir()
    with pytest.raises(RecokitError, match="is a folder"):
        run("split", log, "--test-days", 1, "--out", tmp_path, "--overwrite")
    (tmp_path / "test.csv").rmdir()
    assert len(read_sessions(log)) == 2
    run("split", log, "--test-days", 1, "--out", tmp_path, "--overwrite")
    assert len(read_sessions(log)) == 1


@pytest.mark.parametrize(("protocol", "share"), [("yoochoose-1/4", 4), ("yoochoose-1/64", 64)])
def test_the_yoochoose_protocol_gives_the_examples_of_its_definition(tmp_path, protocol, share):
    rng = random.Random(share)
    ends = rng.sample(range(START, START + 5 * DAY), 600)
    sessions = {end: [str(int(rng.expovariate(0.02))) for _ in range(rng.randint(1, 6))] for end in ends}
    raw = tmp_path / "yoochoose-clicks.dat"
    with raw.open("w") as file:
        for end, items in sessions.items():
            for time, item in enumerate(items, end - len(items) + 1):
                file.write(f"{end},{datetime.fromtimestamp(time, UTC):%Y-%m-%dT%H:%M:%S}.500Z,{item},0\n")
    run("split", raw, "--protocol", protocol, "--out", tmp_path)

    counts = Counter(item for items in sessions.values() if len(items) > 1 for item in items)
    frequent = {end: [item for item in sessions[end] if counts[item] >= 5] for end in sorted(ends)}
    kept = {end: items for end, items in frequent.items() if len(items) > 1}
    train = [items for end, items in kept.items() if end < max(kept) - DAY]
    known = {item for items in train for item in items}
    test = [[item for item in items if item in known] for end, items in kept.items() if end > max(kept) - DAY]
    newest = examples(train)[-(len(examples(train)) // share) :]
    assert sorted(examples(read_sessions(tmp_path / "train.csv"))) == sorted(newest)
    assert sorted(examples(read_sessions(tmp_path / "test.csv"))) == sorted(examples(test))


def test_the_diginetica_protocol_dates_a_session_by_its_last_row(tmp_path):
    days = {"old": [1] * 6, "midnight": [13, 12], "boundary": [13, 13], "new": [20, 20]}
    rows = [(name, "a", 99 - place, f"2016-05-{day:02}") for name in days for place, day in enumerate(days[name])]
    raw = write_log(tmp_path / "views.csv", rows, "session_id,item_id,timeframe,eventdate")
    run("split", raw, "--protocol", "diginetica", "--out", tmp_path)
    assert read_sessions(tmp_path / "train.csv").session_ids.to_list() == ["old", "midnight"]
    assert read_sessions(tmp_path / "test.csv").session_ids.to_list() == ["new"]


@pytest.mark.skipif("RECOKIT_DATA" not in os.environ, reason="set RECOKIT_DATA to the folder of real click data")
def test_the_diginetica_protocol_on_the_published_sample(tmp_path):
    raw = Path(os.environ["RECOKIT_DATA"], "raw", "diginetica-item-views.csv")
    run("split", raw, "--protocol", "diginetica", "--out", tmp_path)
    train, test = read_sessions(tmp_path / "train.csv"), read_sessions(tmp_path / "test.csv")
    assert (train.examples, test.examples, len(train.item_ids)) == (1205, 99, 309)


def test_recommending_for_some_ids_loads_no_reader_of_tables():
    model = Path(__file__).parents[1] / "formats" / "1"
    command = [sys.executable, "-X", "importtime", "-m", "recokit.cli", "recommend", model, "green tent"]
    imports = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    assert "recokit.data.sessions" in imports
    assert "polars" not in imports
