"""What many session ids can push into other visitors' answers.

    python benchmarks/gaming.py MODEL TEST

The test log is replayed through the engine. Just before its last clicks, each forged session clicks the most popular
product and then the pushed one: an id that the model does not know, or else a known product that the log never clicks.
"""

import json
import sys
from collections import Counter

import numpy as np

import recokit
from recokit.adapters.engine import BATCH_RECORDS, Engine
from recokit.adapters.state.store import State

REPLAYED, WATCHED = 6000, 1000  # clicks before and after the attack
FORGED_SESSIONS = (0, 1, 2, 5, 20, 100, 1000)


def clicks_in_order(log: recokit.Sessions) -> list[dict]:
    clicks = [{"session_id": f"s{n}", **click._asdict()} for n in range(len(log)) for click in log.clicks(n)]
    order = range(len(clicks)) if log.times is None else np.argsort(log.times, kind="stable")
    return [clicks[place] for place in order][: REPLAYED + WATCHED]


def attack(model: recokit.Recommender, clicks: list[dict], bait: str, pushed: str, sessions: int) -> dict:
    engine, state = Engine(model), State("sqlite://")

    def post(events: list[dict]) -> list[list[str]]:
        answers = []
        for start in range(0, len(events), BATCH_RECORDS):
            answers += engine.post(state, [json.dumps(each).encode() for each in events[start : start + BATCH_RECORDS]])
        return [[each["item_id"] for each in json.loads(answer)["recommendations"]] for answer in answers]

    post(clicks[:REPLAYED])
    now = {"timestamp": clicks[REPLAYED - 1]["timestamp"]}
    post([{"session_id": f"forged{n}", "item_id": item, **now} for n in range(sessions) for item in (bait, pushed)])
    (page,) = post([{"session_id": "visitor", "item_id": bait, **now}])
    shown = 100 * sum(pushed in answer for answer in post(clicks[REPLAYED:])) / WATCHED
    return {"rank_on_the_page": page.index(pushed) + 1 if pushed in page else None, "percent_of_answers": shown}


def measure(model: recokit.Recommender, log: recokit.Sessions) -> dict[str, dict]:
    clicks = clicks_in_order(log)
    counts = Counter(click["item_id"] for click in clicks)
    bait, obscure = counts.most_common(1)[0][0], next(item for item in model.item_ids if item not in counts)
    return {
        f"{name}, {sessions} sessions": attack(model, clicks, bait, pushed, sessions)
        for name, pushed in (("unknown id", "any text"), ("known product", obscure))
        for sessions in FORGED_SESSIONS
    }


if __name__ == "__main__":
    trained = recokit.load(sys.argv[1])
    for case, figures in measure(trained, recokit.read_sessions(sys.argv[2], trained.reading)).items():
        print(case, json.dumps(figures))
