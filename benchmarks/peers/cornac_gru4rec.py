"""GRU4Rec at width 128, as Cornac ships it; the official code is not on PyPI. Prints its figures as JSON.

It trains for one whole epoch. Its data loading is left out of the time.
"""

import json
import sys
from time import perf_counter

import pandas as pd
import torch  # noqa: F401  # so that importing it is not timed
from cornac.data import SequentialDataset
from cornac.models import GRU4Rec

log = pd.read_csv(f"{sys.argv[1]}/train.csv.gz")
data = SequentialDataset.from_sit(list(log.itertuples(index=False, name=None)))
figures = {}
for batch in (128, 512):  # a small batch, as its authors tune it, and Cornac's default
    started = perf_counter()
    GRU4Rec(layers=[128], batch_size=batch, n_sample=2048, logq=1.0, n_epochs=1).fit(data)
    figures[f"training_clicks_per_second, batches of {batch}"] = (len(log) - data.num_sessions) / (
        perf_counter() - started
    )
print(json.dumps(figures))
