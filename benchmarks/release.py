"""Times recokit beside its first release, which it installs from this repository's history."""

import json
import statistics
import subprocess
import sys
from pathlib import Path

import serve
import stream
from processes import command
from rivals import environment

import recokit

HERE = Path(__file__).resolve().parent
RELEASE = f"git+{HERE.parent.as_uri()}@bb141a2"
ROUNDS = 3  # the two take turns, because a shared machine's speed drifts


def measure(data, work):
    old = environment("release", [RELEASE], work)
    versions = {"release": (old, work / "released"), "now": (sys.executable, work / "default")}
    test, figures = data / "test.csv.gz", {name: {} for name in versions}
    sessions = list(recokit.read_sessions(test))
    for name, (python, model) in versions.items():
        command("train", "--out", f"{name}-demo", cwd=work, python=python)  # fills Numba's cache
        figures[name]["train"] = command("train", data / "train.csv.gz", "--out", model, cwd=work, python=python)
    rounds = [
        {name: _answers(*version, test, sessions[0][0]) for name, version in versions.items()} for _ in range(ROUNDS)
    ]
    for name in versions:
        figures[name] |= {key: statistics.median(each[name][key] for each in rounds) for key in rounds[0][name]}
    figures["stream"] = stream.measure(work / "default", sessions, versions["release"])
    figures["serve"] = serve.measure(work / "default", sessions, versions["release"])
    return figures


def _answers(python, model, test, item):
    printed = subprocess.run([python, HERE / "calls.py", model, test], check=True, stdout=subprocess.PIPE).stdout
    called, started = json.loads(printed), command("recommend", model, item, cwd=model, python=python)
    return {
        "recommend_seconds": started["seconds"],
        "recommend_megabytes": started["megabytes"],
        **{name: value["median"] if isinstance(value, dict) else value for name, value in called.items()},
    }
