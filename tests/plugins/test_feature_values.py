"""Every built-in feature's value, against a plain Python reference on small generated logs."""

from collections import Counter, defaultdict
from itertools import pairwise
from math import asinh, exp, log, log1p, sqrt
from statistics import mean, median, stdev

import numpy as np
import pytest

import recokit
from recokit.data.batch import Batch
from recokit.data.sessions import Click
from recokit.ranking.answers import locate

NEIGHBOURS, RECENT, REACH = 8, 14, 8


def features_of(model, session):
    """{candidate: {feature: value}}, through the path that serves."""
    batch = locate(model._pipeline, [[each if isinstance(each, Click) else Click(each) for each in session]])
    shortlist = model._pipeline.shortlist(batch)
    rows = shortlist.rows[0][shortlist.rows[0] >= 0].tolist()
    return {
        item: {column.name: float(shortlist[column.name][0, place]) for column in shortlist.columns}
        for place, item in enumerate(batch.ids(rows))
    }


def counting(sessions, **options):
    settings = {"encoder": "none", "reranker": "popularity", "shortlist": {"neighbours": NEIGHBOURS}}
    return recokit.Recommender(**settings, sources={"counts": {"recent": RECENT}}).fit(sessions, **options)


def random_sessions(rng, count, longest=12):
    return [[f"i{each}" for each in rng.zipf(1.3, rng.integers(1, longest)) % 25] for _ in range(count)]


def assert_has(found, expected):
    assert {name: found[name] for name in expected} == pytest.approx(expected, rel=1e-3, abs=1e-4)


def around(neighbour, shared):
    """(distance, item) on each side of the neighbour's first click on the shared item, where distances start anew."""
    at = neighbour.index(shared)
    for direction, clicks in ((1, neighbour[at + 1 :]), (-1, neighbour[:at][::-1])):
        distance = 0
        for item in clicks[:REACH]:
            distance += direction
            yield distance, item
            distance *= item != shared


def reference_votes(log, session, live_from):
    votes, voters = defaultdict(Counter), 0
    starts, horizon = np.cumsum([0, *map(len, log)]), sum(map(len, log[:live_from]))
    weights = {item: 1 / (1 + 0.5 * (len(session) - 1 - place)) for place, item in enumerate(session)}
    clicked = [item for item in sorted(weights, key=weights.get, reverse=True) if any(item in each for each in log)]
    for shared in clicked[:5]:
        weight, is_last = weights[shared], shared == session[-1]
        having = [number for number, each in enumerate(log) if shared in each]
        usual, most = (NEIGHBOURS, RECENT) if is_last else (NEIGHBOURS // 4, RECENT // 4)
        for place, number in enumerate(having[::-1][:most]):
            age = starts[-1] - starts[number] - log[number].index(shared)
            if place >= usual and age > horizon / 16:
                break
            voters += is_last
            near = list(around(log[number], shared))
            others = {item for _, item in near} - {shared}
            similarity = weight + sum(weights.get(item, 0) for item in others)
            lately = 1 / (1 + 16 * age / horizon) ** 2
            for item in {item for _, item in near}:
                votes[item]["with_last" if is_last else "with_earlier"] += weight
                votes[item]["with_lately"] += weight * lately
                if all(weights.get(other, 0) <= weight for other in others):
                    votes[item]["neighbours"] += weight * similarity**2
            for (_, item), distance in {(each > 0, item): each for each, item in near[::-1]}.items():
                if number >= live_from:
                    votes[item]["live"] += weight**3 * (1 if distance > 0 else 0.3) / abs(distance)
                if is_last:
                    votes[item]["ahead"] += 1 / distance if distance > 0 else 0
                    votes[item]["precedes"] += distance == -1
                    votes[item]["follows"] += distance == 1
                    votes[item]["follows_lately"] += lately * (distance == 1)
                    votes[item]["follows_pair"] += distance == 1 and (-1, [None, *session][-2]) in near
    return votes, voters


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("live_visits", [0, 15])
def test_counts(seed, live_visits):
    rng = np.random.default_rng(seed)
    trained = [*([f"i{each}"] for each in range(25)), *random_sessions(rng, 400)]
    log = trained + random_sessions(rng, live_visits, longest=REACH)
    model, horizon = counting(trained), sum(map(len, trained))
    for number in range(len(trained), len(log)):
        model.learn([number] * len(log[number]), log[number])
    starts = np.cumsum([0, *map(len, log)])
    names = [column.name for column in model._pipeline.parts["counts"].columns]
    for session in [*random_sessions(rng, 8), ["i1", "unknown"]]:
        votes, voters = reference_votes(log, session, len(trained))
        for item, found in features_of(model, session).items():
            ages = [starts[-1] - starts[number] - each.index(item) for number, each in enumerate(log) if item in each]
            trends = {"trend_slow": 4, "trend": 16, "trend_fast": 64}
            expected = dict.fromkeys(names, 0) | votes[item] | {"popularity": len(ages), "voters": voters}
            expected |= {name: sum(exp(-age * pace / horizon) for age in ages) for name, pace in trends.items()}
            expected["learning"] = (starts[-1] - horizon) / 1000
            expected["trained"] = sum(item in each for each in trained)
            expected["last_trained"] = sum(session[-1] in each for each in trained)
            assert_has(found, expected)


def test_habits():
    rng = np.random.default_rng(0)
    log = random_sessions(rng, 90)
    model, counts = counting(log[:60]), defaultdict(Counter)
    for number, session in enumerate(log):
        if number >= 60:
            model.learn([number] * len(session), session)
        for place, item in enumerate(session):
            counts[item] = Counter({kind: 0.98 * count for kind, count in counts[item].items()})
            counts[item]["entry" if place == 0 else "return" if item in session[:place] else "onward"] += 1
    for item, found in features_of(model, ["i1", "unknown"]).items():
        entries, onward, returns = (counts[item][kind] + 2 for kind in ("entry", "onward", "return"))
        assert_has(found, {"onward_odds": onward / entries, "return_odds": returns / (entries + onward)})


def test_the_sessions_own_items():
    rng = np.random.default_rng(0)
    model = counting(random_sessions(rng, 30))
    for session in [*random_sessions(rng, 20), ["unknown", "i1", "unknown"]]:
        candidates = features_of(model, session)
        assert set(session) <= set(candidates)
        for item, found in candidates.items():
            expected = {
                "repeats": session.count(item),
                "recency": 1 / (1 + session[::-1].index(item)) if item in session else 0,
                "followed_here": list(pairwise(session)).count((session[-1], item)),
                "first": item == session[0],
                "length": len(session),
                "repeat_share": 1 - len(set(session)) / len(session),
                "last_repeats": session.count(session[-1]),
            }
            assert_has(found, {name: float(value) for name, value in expected.items()})


def test_trends_fade_by_the_clock():
    rng = np.random.default_rng(0)
    log, starts = random_sessions(rng, 200), 1.7e9 + np.cumsum(100 + rng.exponential(600, 200))
    timed = [
        [Click(item, None, start + place) for place, item in enumerate(each)]
        for each, start in zip(log, starts, strict=True)
    ]
    # The clock is the median of the latest nine starts, and begins at the median of the first nine.
    witnesses = [starts[4]] * 9 + list(starts)
    clock = np.maximum.accumulate([max(median(witnesses[n + 1 : n + 10]), starts[4]) for n in range(len(log))])
    for item, found in features_of(counting(timed), ["i1"]).items():
        ages = [clock[-1] - time for each, time in zip(log, clock, strict=True) if item in each]
        expected, share = {"age": max(ages) / 3600, "idle": min(ages) / 3600}, 0
        for name, minutes in {"14d": 14 * 1440, "2d": 2 * 1440, "4h": 240, "30m": 30, "now": 5}.items():
            total = sum(
                len(set(each)) * 0.5 ** ((clock[-1] - time) / 60 / minutes)
                for each, time in zip(log, clock, strict=True)
            )
            count = sum(0.5 ** (age / 60 / minutes) for age in ages)
            share = ((count if name == "14d" else max(count - 1, 0)) + 1000 * share) / (total + 1000)
            expected[f"popular_{name}"] = 100_000 * share
        assert_has(found, expected)


def test_events():
    model = counting(recokit.demo_shop(300))
    events = [("red mug", "view", 0), ("red kettle", "view", 20), ("red mug", "cart", 25), ("red desk", "purchase", 85)]
    found = features_of(model, [Click(*each) for each in events])
    shared = {"last:cart": 0, "last:purchase": 1, "timed": 1, "gap": 60}
    assert_has(found["red mug"], shared | {"had:cart": 1, "had:purchase": 0, "dwell": 80, "since": 60})
    assert_has(found["red kettle"], shared | {"had:cart": 0, "had:purchase": 0, "dwell": 5, "since": 65})
    assert_has(found["red desk"], shared | {"had:cart": 0, "had:purchase": 1, "dwell": 0, "since": 0})
    bare = features_of(model, ["red mug", "red kettle"])["red mug"]
    assert not any(bare[column.name] for column in model._pipeline.parts["events"].columns)


def test_attributes():
    lists, table = list(shop := recokit.demo_shop(600)), recokit.demo_items()
    model, about = counting(shop, items=table), {row["item_id"]: row for row in table.iter_rows(named=True)}
    uses = {use.column: use for use in model._pipeline.catalogue.uses}
    odds = {name: use.gain / (1 - use.gain) for name, use in uses.items()}
    sessions = Counter(item for each in lists for item in set(each))
    steps = [(one, other) for each in lists for one, other in pairwise(each) if one != other]
    prices = [asinh(about[item]["price"]) for item in sessions]
    price = {item: (asinh(row["price"]) - mean(prices)) / stdev(prices) for item, row in about.items()}
    rarity = {
        word: log((len(about) + 1) / count)
        for word, count in Counter(word for item in about for word in set(item.split())).items()
    }

    def text(one, other):
        one, other = set(one.split()), set(other.split())
        squares = [sum(rarity[word] ** 2 for word in words) for words in (one & other, one, other)]
        return squares[0] / sqrt(squares[1] * squares[2])

    def group(item, label):
        return {other for other in about if about[other][label] == about[item][label]}

    def likeness(one, other):
        shared = [label for label in ("category", "brand") if other in group(one, label)]
        labels = sum(log1p(odds[label] * len(about) / len(group(one, label))) for label in shared)
        return labels + 8 * text(one, other) - odds["price"] * abs(price[one] - price[other])

    last, earlier = "pink tent", "red mug"
    candidates = features_of(model, [earlier, last, "unknown"])
    assert "pink sleeping bag" in candidates
    for item in list(candidates.keys() - {"unknown"})[:: len(candidates) // 25]:

        def over_session(measure, item=item):
            return (measure(last, item) + measure(earlier, item) / 2) / 1.5

        expected = {
            "value:price": price[item],
            "ratio:price": price[item] - price[last],
            "distance:price": abs(price[item] - price[last]),
            "session_distance:price": over_session(lambda one, other: abs(price[one] - price[other])),
            "text_last": text(last, item),
            "text_session": over_session(text),
            "likeness": likeness(last, item),
            "session_likeness": over_session(likeness),
        }
        for label in ("category", "brand"):
            own, lasts = group(item, label), group(last, label)
            leaving = [other for one, other in steps if one in lasts]
            expected |= {
                f"same:{label}": float(last in own),
                f"session_share:{label}": over_session(lambda one, _, own=own: one in own),
                f"size:{label}": len(own),
                f"share:{label}": 1000 * sessions[item] / (1 + sum(sessions[other] for other in own)),
                f"transitions:{label}": 1000 * sum(other in own for other in leaving) / (1 + len(leaving)),
            }
        assert expected.keys() == {column.name for column in model._pipeline.parts["attributes"].columns}
        assert_has(candidates[item], expected)


@pytest.mark.slow
def test_the_networks_opinion(model):
    session = ["red tent", "green tent", "red tent", "unknown"]
    pipeline, found = model._pipeline, features_of(model, session)
    _, _, ((query,), boosts) = pipeline.network.encode(Batch.of_clicks([[*map(Click, session)]], pipeline.catalogue))
    vectors = {item: pipeline.network.vectors[pipeline.catalogue.rows[item]] for item in found if item != "unknown"}
    logits = {item: float(vector @ query) for item, vector in vectors.items()}
    boost = {"red tent": np.logaddexp(boosts[0], boosts[2]), "green tent": boosts[1]}
    odds = [exp(logit + boost.get(item, 0)) for item, logit in logits.items()]
    shared = {"confidence": max(odds) / sum(odds), "borrowed": 0, "last_new": 1, "cold": 0}
    for item, vector in vectors.items():
        likes = [float(vector[:-1] @ vectors[other][:-1]) for other in session[2::-1]]
        expected = {"logit": logits[item], "match": logits[item] - log(sum(odds)), "boost": boost.get(item, 0)}
        expected |= {"like_last": likes[0], "like_previous": likes[1], "like_any": max(likes), "no_vector": 0}
        assert_has(found[item], shared | expected | {"like_session": np.average(likes, weights=[1, 1 / 2, 1 / 3])})
    assert_has(found["unknown"], shared | {"no_vector": 1, "logit": min(logits.values())})
