"""Times every feature through every interface, and the peers in the same run.

python benchmarks/run.py DATA [--only PART ...]

DATA holds diginetica/ and yoochoose1_64/, each with train.csv.gz and test.csv.gz. Linux only.
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path
from time import perf_counter

import calls
import reading
import rivals
import serve
import stream
from processes import command

import recokit
from recokit.plugins.embedders.skipgram import SkipGram


def train(data, work):
    figures = {"demo": command("train", cwd=work)}
    for name, flags in (("default", []), ("network", ["--reranker", "none"])):
        figures[name] = command("train", data / "diginetica/train.csv.gz", "--out", name, *flags, cwd=work)
        curve = recokit.load(work / name).report["curve"]
        figures[name]["training_clicks_per_second"] = sum(epoch["clicks_per_second"] for epoch in curve) / len(curve)
    sessions, started = recokit.read_sessions(data / "diginetica/train.csv.gz"), perf_counter()
    SkipGram(window=5, epochs=5).embed(sessions, 128, seed=0)
    return figures | {"skipgram_five_passes_seconds": perf_counter() - started}


def python(data, work):
    test = recokit.read_sessions(data / "diginetica/test.csv.gz")
    logs = {"default": test, "network": test, "demo-model": recokit.demo_shop(1000, seed=1)}
    return {name: calls.measure(recokit.load(work / name), sessions) for name, sessions in logs.items()}


def cli(data, work):
    test, exported = data / "diginetica/test.csv.gz", f"exported-{os.getpid()}"
    commands = {
        "help": ["--help"],
        "inspect": ["inspect", data / "diginetica/train.csv.gz"],
        "recommend": ["recommend", "default", "1"],
        "recommend --input": ["recommend", "default", "--input", test, "--output", "answers.parquet"],
        "evaluate": ["evaluate", "default", test],
        "evaluate --replay": ["evaluate", "default", test, "--replay"],
        "export": ["export", "default", "--out", exported],
    }
    # Not their memory: a child's peak starts at that of this process, which has loaded models by now.
    return {name: command(*arguments, cwd=work)["seconds"] for name, arguments in commands.items()}


def scale(clicks, items):
    """In a process of its own, so that the peak memory is its own."""
    script = [sys.executable, Path(__file__).with_name("scale.py"), str(clicks), str(items)]
    return json.loads(subprocess.run(script, check=True, stdout=subprocess.PIPE).stdout)


PARTS = {
    "train": train,  # the later parts use its models
    "peers": lambda data, work: rivals.measure(data / "diginetica", work),
    "python": python,
    "cli": cli,
    "stream": lambda data, work: stream.measure(work / "default", data),
    "stream-memory": lambda data, work: stream.measure_memory(work / "default", data),
    "http": lambda data, work: serve.measure(work / "default", data),
    "reading": lambda *_: {events: reading.measure(events) for events in (1_000_000, 10_000_000)},
    "8-million-clicks": lambda *_: scale(8_000_000, 30_000),
    "million-items": lambda *_: scale(20_000_000, 1_000_000),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path, nargs="?", default=os.environ.get("RECOKIT_DATA"))
    parser.add_argument("--only", nargs="+", choices=PARTS, default=list(PARTS))
    parser.add_argument("--work", type=Path, default=Path("benchmark-work"), help="for models and peers' environments")
    options = parser.parse_args()
    if options.data is None:
        parser.error("give DATA or set RECOKIT_DATA")
    options.work.mkdir(parents=True, exist_ok=True)
    for part in options.only:
        print(json.dumps({part: PARTS[part](options.data.resolve(), options.work.resolve())}), flush=True)
