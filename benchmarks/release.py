"""Times recokit beside its first release, which it installs from this repository's history."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import serve
import stream
from generated import generated_log
from processes import command
from rivals import environment

import recokit

HERE = Path(__file__).resolve().parent
RELEASE = f"git+{HERE.parent.as_uri()}@bb141a2"
ROUNDS = 3  # the two take turns, because a shared machine's speed drifts
MILLION_LOG = (6_000_000, 1_150_000)  # clicks and items, of which about a million are clicked
BRIEFLY = ("--set", "embedder.epochs=1", "--set", "training.epochs=1", "--set", "training.negatives=256")


def measure(data, work):
    old = environment("release", [RELEASE], work)
    versions = {"release": (old, work / "released"), "now": (sys.executable, work / "default")}
    test, figures = data / "test.csv.gz", {name: {} for name in versions}
    sessions = list(recokit.read_sessions(test))
    for name, (python, model) in versions.items():
        command("train", "--out", f"{name}-demo", cwd=work, python=python)  # fills Numba's cache
        figures[name]["train"] = command("train", data / "train.csv.gz", "--out", model, cwd=work, python=python)
    _add_answers(figures, versions, test, sessions[0][0])
    figures["stream"] = stream.measure(work / "default", sessions, versions["release"])
    figures["serve"] = serve.measure(work / "default", sessions, versions["release"])
    return figures


def measure_million_items(_, work):
    """On a generated log. Training is cut short, which leaves both versions with vectors that are slow to search."""
    old = environment("release", [RELEASE], work)
    versions = {"release": (old, work / "released-million"), "now": (sys.executable, work / "million")}
    logs = work / "million-train.parquet", work / "million-test.parquet"
    for path, part in zip(logs, generated_log(*MILLION_LOG, seed=1).split(newest=2000), strict=True):
        items = pl.Series(part.item_ids).gather(part.items)
        pl.DataFrame({"session_id": np.repeat(range(len(part)), part.lengths), "item_id": items}).write_parquet(path)
    figures = {
        name: {"train": command("train", logs[0], "--out", model, *BRIEFLY, cwd=work, python=python)}
        for name, (python, model) in versions.items()
    }
    _add_answers(figures, versions, logs[1], "item-0")
    return figures | {"items": len(recokit.load(work / "million").item_ids)}


def _add_answers(figures, versions, test, item):
    rounds = [{name: _answers(*version, test, item) for name, version in versions.items()} for _ in range(ROUNDS)]
    for name in versions:
        figures[name] |= {key: statistics.median(each[name][key] for each in rounds) for key in rounds[0][name]}


def _answers(python, model, test, item):
    printed = subprocess.run([python, HERE / "calls.py", model, test], check=True, stdout=subprocess.PIPE).stdout
    called, started = json.loads(printed), command("recommend", model, item, cwd=model, python=python)
    (click := model.with_name("click.jsonl")).write_text(json.dumps({"session_id": "s", "item_id": item}))
    return {
        "worker_start_seconds": command("stream", model, "--input", click, cwd=model.parent, python=python)["seconds"],
        "recommend_seconds": started["seconds"],
        "recommend_megabytes": started["megabytes"],
        **{name: value["median"] if isinstance(value, dict) else value for name, value in called.items()},
    }
