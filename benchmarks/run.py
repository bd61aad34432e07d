"""Times every feature through every interface, and the peers in the same run. Prints each part's figures as JSON.

DATA/diginetica holds train.csv.gz and test.csv.gz. The small inputs are the demo shop's. Linux only.
"""

import argparse
import json
import os
from pathlib import Path

import calls
import commands
import reading
import release
import rivals
import scale
import serve
import stream
from processes import in_new_process

import recokit


def each_model(measure, data, work, names=("default", "demo-model")):
    test, shop = recokit.read_sessions(data / "test.csv.gz"), recokit.demo_shop(5000, seed=1)
    return {name: measure(work / name, list(shop if name == "demo-model" else test)) for name in names}


def python(data, work):
    def measure(folder, sessions):
        return calls.measure(recokit.load(folder), sessions)

    return each_model(measure, data, work, ("default", "network", "demo-model"))


def read_logs(*_):
    sizes = (1_000_000, 10_000_000)
    return {shape: {events: reading.measure(events, shape) for events in sizes} for shape in reading.SHAPES}


# The peers run between our training and our calls, because a shared machine's speed drifts.
PARTS = {
    "train": commands.train,  # the later parts use its models
    "peers": rivals.measure,
    "release": release.measure,
    "release-million-items": release.measure_million_items,
    "python": python,
    "cli": commands.others,
    "stream": lambda *places: each_model(stream.measure, *places),
    "leader-change": lambda *places: each_model(stream.measure_leader_change, *places, ["default"]),
    "stream-memory": lambda *places: each_model(stream.measure_memory, *places, ["default"]),
    "http": lambda *places: each_model(serve.measure, *places),
    "reading": read_logs,
    "8-million-clicks": lambda _, work: in_new_process(scale.measure, 8_000_000, 30_000, work),
    "million-items": lambda _, work: in_new_process(scale.measure, 20_000_000, 1_000_000, work),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, nargs="?", default=os.environ.get("RECOKIT_DATA"))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--work", type=Path, default=Path("benchmark-work"), help="for models and peers' environments")
    options = parser.parse_args()
    if options.data is None:
        parser.error("give DATA or set RECOKIT_DATA")
    options.work.mkdir(parents=True, exist_ok=True)
    figures = {}
    for part in options.only:
        figures[part] = PARTS[part](options.data.resolve() / "diginetica", options.work.resolve())
        print(json.dumps({part: figures[part]}), flush=True)
    if {"train", "peers", "python"} <= set(figures):
        print(json.dumps({"times faster": rivals.ratios(figures["train"], figures["python"], figures["peers"])}))
