"""Times the Python calls, ids in and out: python benchmarks/calls.py MODEL LOG"""

import json
import sys
from time import perf_counter

import numpy as np

import recokit


def prefixes(sessions, count=10_240):
    every = [session[:i] for session in sessions for i in range(1, len(session))]
    return [every[i] for i in np.random.default_rng(0).integers(len(every), size=count)]


def milliseconds(call, arguments):
    seconds = []
    for argument in arguments:
        started = perf_counter()
        call(argument)
        seconds.append(perf_counter() - started)
    return dict(zip(("median", "p99"), 1000 * np.quantile(seconds, [0.5, 0.99]), strict=True))


def measure(model, sessions):
    model.warm_up()
    asked, ids = prefixes(sessions), model.item_ids
    rare, common = recokit.Rules(allow=ids[::1000]), recokit.Rules(block=ids[::10])
    known = [session[-1] for session in asked[:200] if session[-1] in model]
    batch = milliseconds(model.recommend_batch, 5 * [asked[i : i + 256] for i in range(0, len(asked), 256)])
    return {
        "batch_sessions_per_second": 256_000 / batch["median"],
        "call_ms": milliseconds(model.recommend, asked[:2000]),
        "k=200_ms": milliseconds(lambda session: model.recommend(session, 200), asked[:200]),
        "a_tenth_blocked_ms": milliseconds(lambda session: model.recommend(session, rules=common), asked[:200]),
        "a_thousandth_allowed_ms": milliseconds(lambda session: model.recommend(session, rules=rare), asked[:200]),
        "rank_100_ms": milliseconds(lambda session: model.rank(session, ids[:100]), asked[:200]),
        "similar_items_ms": milliseconds(model.similar_items, known),
        "explain_ms": milliseconds(model.explain, asked[:30]),
    }


if __name__ == "__main__":
    print(json.dumps(measure(recokit.load(sys.argv[1]), list(recokit.read_sessions(sys.argv[2])))))
