"""Gensim's skip-gram with one worker, the only way it repeats itself. Prints its figures as JSON."""

import json
import sys
from time import perf_counter

import pandas as pd
from gensim.models import Word2Vec

sessions = pd.read_csv(f"{sys.argv[1]}/train.csv.gz", dtype=str).groupby("session_id")["item_id"].agg(list).tolist()
started = perf_counter()
Word2Vec(sessions, vector_size=128, window=5, negative=5, sg=1, min_count=1, epochs=5, workers=1)
print(json.dumps({"five_passes_seconds": perf_counter() - started}))
