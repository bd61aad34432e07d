"""Trains variants on one split over several seeds, and measures each the same way."""

import logging
from collections.abc import Mapping
from time import perf_counter
from typing import Any

import numpy as np

from recokit.data.sessions import Sessions
from recokit.errors import RecokitError
from recokit.evaluation.metrics import gains
from recokit.evaluation.scoring import Outcome, require_examples, score
from recokit.recommender import Recommender
from recokit.settings.layers import Settings, merge
from recokit.studies.slices import clicks_by_item, interval, slices
from recokit.support.arrays import Floats

log = logging.getLogger("recokit")

BASELINES = ("popularity", "item-knn", "session-knn")
COSTS = ("coverage", "popularity_bias", "train_seconds", "latency_ms")
TIMED_CALLS = 200

Result = dict[str, Any]


def compare(variants: Mapping[str, Settings], train: Sessions, test: Sessions, seeds: int = 3, k: int = 20) -> Result:
    """Each variant's settings are the arguments of `Recommender`. Differences are from the first variant."""
    require_examples(test)
    if not variants or seeds < 1:
        raise RecokitError("a comparison needs at least one variant and one seed")
    for settings in variants.values():
        Recommender(**settings)  # a typo in the last variant should not wait for the others to train
    popularity = clicks_by_item(train)
    groups, owners = slices(test, popularity), np.repeat(np.arange(len(test)), test.lengths - 1)
    results, first = [], None
    for name, settings in variants.items():
        runs, outcomes = zip(*_runs(name, settings, train, test, seeds, k, popularity), strict=True)
        shares = _mean_gains(outcomes)
        first = first or shares
        results.append(
            {
                "name": name,
                **{figure: float(np.mean([run[figure] for run in runs])) for figure in COSTS},
                **{metric: interval(values, owners) for metric, values in shares.items()},
                "difference": {metric: interval(shares[metric] - first[metric], owners) for metric in shares},
                "breakdown": {
                    title: {
                        label: {
                            "examples": int(mask.sum()),
                            **{m: interval(shares[m][mask], owners[mask]) for m in shares},
                        }
                        for label, mask in group.items()
                    }
                    for title, group in groups.items()
                },
                "runs": list(runs),
            }
        )
    return {"k": k, "train_sessions": len(train), "examples": test.examples, "variants": results}


def _runs(
    name: str, settings: Settings, train: Sessions, test: Sessions, seeds: int, k: int, popularity: dict[str, int]
) -> list[tuple[Result, Outcome]]:
    runs = []
    start = settings.get("seed", 0)
    for seed in range(start, start + seeds):
        log.info("Training %s with seed %d", name, seed)
        model = Recommender(**merge(settings, {"seed": seed})).fit(train)
        outcome = score(model, test, k)
        shown = sum(popularity[item] * times for item, times in outcome.shown.items()) / sum(outcome.shown.values())
        clicked = sum(clicks**2 for clicks in popularity.values()) / sum(popularity.values())
        run = {
            "seed": seed,
            **outcome.summary(),
            "coverage": 100 * len(outcome.shown) / len(popularity),
            "popularity_bias": shown / clicked,
            "train_seconds": model.report["seconds"],
            "latency_ms": _latency(model, test, k),
            "most_shown": sorted(outcome.shown, key=outcome.shown.__getitem__, reverse=True)[:5],
            "curve": model.report["curve"],
            "settings": model.settings,
        }
        runs.append((run, outcome))
        if not model.report["curve"]:  # with no network, nothing is random
            break
    return runs


def _mean_gains(outcomes: tuple[Outcome, ...]) -> dict[str, Floats]:
    """Each example's share of each metric, averaged over the seeds."""
    each = [gains(outcome.ranks, outcome.k) for outcome in outcomes]
    return {metric: np.mean([gain[metric] for gain in each], axis=0) for metric in each[0]}


def _latency(model: Recommender, test: Sessions, k: int) -> float:
    """The median time of one call, in milliseconds."""
    seconds = []
    for session in test.split(TIMED_CALLS)[1]:
        started = perf_counter()
        model.recommend(session[:-1], k)
        seconds.append(perf_counter() - started)
    return 1000 * float(np.median(seconds))
