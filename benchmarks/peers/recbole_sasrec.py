"""RecBole's SASRec at width 128, length 32 and batch 512. Runs in its own environment; prints its figures as JSON.

Its data loading and id mapping are left out of the times, which favours it.
"""

import json
import statistics
import sys
from time import perf_counter
from types import SimpleNamespace

import pandas as pd
import torch
from recbole.config import Config
from recbole.data.interaction import Interaction
from recbole.model.sequential_recommender import SASRec

LENGTH, BATCH, STEPS = 32, 512, 12

log = pd.read_csv(f"{sys.argv.pop()}/train.csv.gz")
log["row"] = log["item_id"].factorize()[0] + 1
examples = len(log) - log["session_id"].nunique()
sessions = log.tail(40_000).groupby("session_id", sort=False)["row"].agg(list)
prefixes = pd.Series([session[: i + 1] for session in sessions for i in range(1, len(session))]).sample(frac=1)

options = {"hidden_size": 128, "MAX_ITEM_LIST_LENGTH": LENGTH, "train_neg_sample_args": None, "use_gpu": False}
model = SASRec(Config("SASRec", "log", config_dict=options), SimpleNamespace(num=lambda _: log["row"].max() + 1))
adam = torch.optim.Adam(model.parameters())


def batches(size, count):
    for first in range(0, size * count, size):
        chosen = prefixes[first : first + size]
        clicks = [prefix[:-1][-LENGTH:] for prefix in chosen]
        yield Interaction(
            {
                "item_id_list": torch.tensor([each + [0] * (LENGTH - len(each)) for each in clicks]),
                "item_length": torch.tensor([len(each) for each in clicks]),
                "item_id": torch.tensor([prefix[-1] for prefix in chosen]),
            }
        )


def median_seconds(work, size, count):
    seconds = []
    for batch in batches(size, count):
        started = perf_counter()
        work(batch)
        seconds.append(perf_counter() - started)
    return statistics.median(seconds)


def learn(batch):
    adam.zero_grad()
    model.calculate_loss(batch).backward()
    adam.step()


@torch.inference_mode()
def recommend(batch):
    return model.full_sort_predict(batch).topk(20)


step = median_seconds(learn, BATCH, STEPS)
model.eval()
figures = {
    "epoch_seconds": step * examples / BATCH,
    "training_clicks_per_second": BATCH / step,
    "call_ms": 1000 * median_seconds(recommend, 1, 500),
    "batch_sessions_per_second": 256 / median_seconds(recommend, 256, 20),
}
print(json.dumps(figures))
