"""Measures variants, saved models, a shop's lists and the baselines on one split, and sets them side by side."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from recokit.data.attributes.values import overlaid
from recokit.data.sessions import Sessions
from recokit.errors import RecokitError
from recokit.evaluation.examples import Question, owners_of
from recokit.evaluation.scoring import checked_ks
from recokit.ranking.item_table import ItemTable
from recokit.recommender import Recommender
from recokit.settings.layers import BASELINES
from recokit.studies.arena import Arena, Entrant, Run
from recokit.studies.lists import ItemLists
from recokit.studies.slices import intervals, slices
from recokit.support.arrays import Floats
from recokit.training.validation import hold_out

log = logging.getLogger("recokit")

AVERAGED = ("variety", "coverage", "popularity_bias", "train_seconds", "latency_ms")  # over an entrant's seeds
TEST_SHARE = 0.1
USUAL_K = 20

Result = dict[str, Any]


def comparison(
    entrants: Mapping[str, Entrant],
    data: Sessions,
    test: Sessions | None,
    question: Question,
    *,
    items: ItemTable | None,
    baselines: bool,
    seeds: int,
    k: int | Iterable[int] | None,
) -> Result:
    """What results.json holds. Differences are from the first entrant."""
    if not (entrants or baselines) or seeds < 1:
        raise RecokitError("a comparison needs at least one variant and one seed")
    variants = [each for each in entrants.values() if isinstance(each, Mapping)]
    for settings in variants:
        Recommender(**settings)  # a typo in the last variant should not wait for the others to train
    saved = {name: _with_items(each, items) for name, each in entrants.items() if isinstance(each, Recommender)}
    lists = {name: each for name, each in entrants.items() if isinstance(each, ItemLists)}
    names = [name for name in BASELINES if baselines and name not in entrants]
    rivals: dict[str, Entrant] = {name: {"preset": name} for name in names}
    first = next(iter(saved.values()), None)
    if first and not variants and test is None:  # the log is all for testing, and the model has the baselines' sessions
        train, test = first.history, data
        # The model may never have seen the table, and one baseline needs its categories.
        rivals |= {name: first.as_baseline(name) for name in names if not (items and name == "recently-viewed")}
    else:
        train, test = hold_out(data, TEST_SHARE) if test is None else (data, test)
    known = overlaid(train.attributes, first.attributes if first else None)
    attributes = overlaid(items.attributes if items else None, known)
    arena = Arena(train, _unlearned(test, saved), items, attributes, question, _ks(k, lists.values()))
    _check_ids(arena, {**saved, **lists})
    runs = {name: arena.runs(name, each, seeds) for name, each in {**entrants, **saved, **rivals}.items()}
    return _side_by_side(arena, runs, names)


def _with_items(model: Recommender, items: ItemTable | None) -> Recommender:
    model = model.copy()
    if items:
        items.check(model)
        model.update_items(items)
    return model


def _unlearned(test: Sessions, saved: Mapping[str, Recommender]) -> Sessions:
    for name, model in saved.items():
        if (learned := model.has_learned(test)).all():
            raise RecokitError(f"{name} was trained on the test sessions, which would flatter it: give a later log")
        if learned.any():
            log.warning("Left out %s test sessions that %s was trained on", f"{learned.sum():,}", name)
            test = test.take(np.flatnonzero(~learned))
    return test


def _ks(k: int | Iterable[int] | None, lists: Iterable[ItemLists]) -> list[int]:
    if k is not None:
        return checked_ks(k)
    if (fair := min([USUAL_K, *(each.longest for each in lists)])) < USUAL_K:
        log.info("The lists have at most %d items, so every answer is cut to as many; -k sets another length", fair)
    return [fair]


def _check_ids(arena: Arena, ready: Mapping[str, Recommender | ItemLists]) -> None:
    clicked = [arena.test.item_ids[item] for item in np.unique(arena.test.items[arena.examples.lasts])]
    for name, entrant in ready.items():
        if not any(item in entrant for item in clicked):
            raise RecokitError(f"{name} has none of the test's items, such as {clicked[0][:40]!r}: check its ids")


def _side_by_side(arena: Arena, runs: Mapping[str, Sequence[Run]], baselines: Sequence[str]) -> Result:
    owners, k = owners_of(arena.test.offsets)[arena.examples.lasts], arena.ks[-1]
    groups = slices(arena.test, arena.examples, arena.assortment.clicks)
    shares = {name: _mean_shares(each) for name, each in runs.items()}
    strongest = max(baselines, key=lambda name: (shares[name][f"P@{k}"] + shares[name][f"MRR@{k}"]).sum(), default=None)

    def gap(name: str, other: str) -> Result:
        return intervals({metric: values - shares[other][metric] for metric, values in shares[name].items()}, owners)

    def within(name: str, mask: Any) -> Result:
        chosen = {metric: values[mask] for metric, values in shares[name].items()}
        return {"examples": int(mask.sum()), **intervals(chosen, owners[mask])}

    variants = [
        {
            "name": name,
            "baseline": name in baselines,
            **{figure: _mean([run.figures[figure] for run in each]) for figure in AVERAGED},
            **intervals(shares[name], owners),
            "difference": gap(name, next(iter(runs))),
            "over_baseline": gap(name, strongest) if strongest else None,
            "breakdown": {
                title: {label: within(name, mask) for label, mask in group.items()} for title, group in groups.items()
            },
            "runs": [run.figures for run in each],
        }
        for name, each in runs.items()
    ]
    return {
        "k": k,
        "ks": arena.ks,
        **arena.question._asdict(),
        "train_sessions": len(arena.train),
        "examples": len(owners),
        "variety_by": arena.assortment.variety_by,
        "strongest_baseline": strongest,
        "variants": variants,
    }


def _mean_shares(runs: Sequence[Run]) -> dict[str, Floats]:
    return {metric: np.mean([run.shares[metric] for run in runs], axis=0) for metric in runs[0].shares}


def _mean(figures: list[Any]) -> float | None:
    return None if None in figures else float(np.mean(figures))
