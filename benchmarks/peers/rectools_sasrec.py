"""RecTools' SASRec at width 128 and length 32. Runs in its own environment; prints its figures as JSON.

It gets the faster of its two softmax losses, and for each call a data set of only the sessions asked about.
"""

import json
import statistics
import sys
from itertools import pairwise
from time import perf_counter

import pandas as pd
from pytorch_lightning import Callback, Trainer
from rectools.dataset import Dataset
from rectools.models import SASRecModel

BATCH, STEPS = 128, 8

log = pd.read_csv(f"{sys.argv.pop()}/train.csv.gz").rename(columns={"session_id": "user_id"})
log["weight"], log["datetime"] = 1.0, pd.to_datetime(log.index, unit="s")
sessions = log["user_id"].unique()
ends = []


class Clock(Callback):
    def on_train_batch_end(self, *_):
        ends.append(perf_counter())


def trainer():
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    return Trainer(accelerator="cpu", max_steps=STEPS, callbacks=[Clock()], **quiet)


def median_seconds(size, count):
    seconds = []
    for first in range(0, size * count, size):
        asked = sessions[first : first + size]
        dataset = Dataset.construct(log[log["user_id"].isin(asked)])
        started = perf_counter()
        model.recommend(asked, dataset, k=20, filter_viewed=False)
        seconds.append(perf_counter() - started)
    return statistics.median(seconds)


steps, whole = [], Dataset.construct(log)
for loss in ("softmax", "sampled_softmax"):
    sizes = {"n_factors": 128, "n_blocks": 2, "n_heads": 2, "session_max_len": 32, "batch_size": BATCH}
    model = SASRecModel(**sizes, loss=loss, n_negatives=128, get_trainer_func=trainer).fit(whole)
    steps.append(statistics.median(later - earlier for earlier, later in pairwise(ends[-STEPS:])))

epoch = min(steps) * len(sessions) / BATCH
figures = {
    "epoch_seconds": epoch,
    "training_clicks_per_second": (len(log) - len(sessions)) / epoch,
    "call_ms": 1000 * median_seconds(1, 20),
    "batch_sessions_per_second": 256 / median_seconds(256, 8),
}
print(json.dumps(figures))
