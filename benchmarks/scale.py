"""Trains on a large generated log, and compares its index with exact search.

One epoch with few negatives keeps the run short; memory does not depend on either.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter

import calls
from generated import generated_log
from processes import command, peak_megabytes

import recokit
from recokit.data.sessions import Click
from recokit.network.search import ExactSearch
from recokit.ranking.answers import locate


def measure(clicks, items, work):
    train, test = generated_log(clicks, items, seed=1).split(newest=2000)
    model = recokit.Recommender(embedder={"epochs": 1}, training={"epochs": 1, "negatives": 256}).fit(train)
    figures = {
        "items": len(model.item_ids),
        "train_seconds": model.report["seconds"],
        "training_clicks_per_second": model.report["curve"][0]["clicks_per_second"],
        "megabytes": peak_megabytes(),
        "P@20": model.evaluate(test)["P@20"],
    }
    pipeline = model._pipeline
    asked = [[*map(Click, each)] for each in calls.prefixes(test, 512) if each[0] in model]
    queries = pipeline.network.encode(locate(pipeline, asked))[2].queries
    found = {}
    for name, search in (
        ("scann", pipeline.network.retriever.search),
        ("exact", ExactSearch(pipeline.network.vectors)),
    ):
        figures[f"{name}_ms"] = calls.milliseconds(lambda query, search=search: search(query[None], 64), queries[:100])
        started = perf_counter()
        found[name] = search(queries, 64)
        figures[f"{name}_queries_per_second"] = len(queries) / (perf_counter() - started)
    hits = (found["exact"][:, :, None] == found["scann"][:, None]).any(axis=2)
    figures |= {"recall@20": float(hits[:, :20].mean()), "recall@64": float(hits.mean())}
    figures |= calls.measure(model, test)
    with TemporaryDirectory(dir=work) as folder:
        model.save(Path(folder, "model"))
        Path(folder, "click.jsonl").write_text('{"session_id": "s", "item_id": "item-0"}')
        figures["starting a worker"] = command("stream", "model", "--input", "click.jsonl", cwd=folder)
    return figures
