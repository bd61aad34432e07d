"""GRU4Rec at width 128, as Cornac ships it; the official code is not on PyPI. Prints its figures as JSON.

It trains for one whole epoch. Its data loading is left out of the time.
"""

import json
import sys
from time import perf_counter

import pandas as pd
from cornac.data import SequentialDataset
from cornac.models import GRU4Rec

log = pd.read_csv(f"{sys.argv[1]}/train.csv.gz")


def clicks_per_second(events, batch):
    data, model = SequentialDataset.from_sit(events), GRU4Rec(layers=[128], batch_size=batch, logq=1.0, n_epochs=1)
    started = perf_counter()
    model.fit(data)
    return (len(events) - data.num_sessions) / (perf_counter() - started)


events = list(log.itertuples(index=False, name=None))
clicks_per_second(events[:2000], 128)  # the first fit imports much of PyTorch
# A small batch, as its authors tune it, and Cornac's default.
print(json.dumps({f"training_clicks_per_second_{batch}": clicks_per_second(events, batch) for batch in (128, 512)}))
