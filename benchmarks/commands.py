"""Times the commands from start to exit, on Diginetica and on the demo shop."""

import shutil
from itertools import islice
from time import perf_counter

import polars as pl
import reading
import stream
from processes import command

import recokit
from recokit.plugins.embedders.skipgram import SkipGram

STREAMED = 50_000  # clicks in a file of JSON lines


def train(data, work):
    figures = {"demo": command("train", cwd=work)}
    for name, flags in (("default", []), ("network", ["--reranker", "none"])):
        figures[name] = command("train", data / "train.csv.gz", "--out", name, *flags, cwd=work)
        curve = recokit.load(work / name).report["curve"]
        figures[name]["training_clicks_per_second"] = sum(epoch["clicks_per_second"] for epoch in curve) / len(curve)
    sessions, started = recokit.read_sessions(data / "train.csv.gz"), perf_counter()
    SkipGram(window=5, epochs=5).embed(sessions, 128, seed=0)
    return figures | {"skipgram_five_passes_seconds": perf_counter() - started}


def others(data, work):
    shop = recokit.demo_shop(5000, seed=1)
    frame = pl.DataFrame({"item_id": list(shop)}).with_row_index("session_id")
    frame.explode("item_id").write_csv(work / "shop.csv")
    reading.generate(work / "million.csv", 1_000_000, "text")
    commands = {
        "help": ["--help"],
        "inspect": ["inspect", "million.csv"],
        "split": ["split", "million.csv", "--test-days", 7, "--overwrite"],
        "compare": ["compare", "shop.csv", "--seeds", 1],
        "tune": ["tune", "shop.csv", "--trials", 1, "--out", "tuned.toml"],
    }
    (work / "tuned.toml.db").unlink(missing_ok=True)
    figures = {name: command(*arguments, cwd=work) for name, arguments in commands.items()}
    logs = {"default": data / "test.csv.gz", "demo-model": work / "shop.csv"}
    return figures | {model: _with_model(model, log, work) for model, log in logs.items()}


def _with_model(model, log, work):
    sessions = list(recokit.read_sessions(log))
    (work / "clicks.jsonl").write_bytes(b"\n".join(c for *_, c in islice(stream.interleaved(sessions), STREAMED)))
    shutil.rmtree(work / "saved-model", ignore_errors=True)
    commands = {
        "recommend": ["recommend", model, sessions[0][0]],
        "recommend --input": ["recommend", model, "--input", log, "--output", "answers.parquet"],
        "evaluate": ["evaluate", model, log, "--json"],
        "evaluate --replay": ["evaluate", model, log, "--replay", "--json"],
        "stream --input": ["stream", model, "--input", "clicks.jsonl"],
        "export": ["export", model, "--out", "saved-model"],
        "train --from": ["train", log, "--from", model, "--out", f"{model}-warm"],
    }
    return {name: command(*arguments, cwd=work) for name, arguments in commands.items()}
