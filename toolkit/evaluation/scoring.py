"""Accuracy: every prefix of a session is one example, and its next click is looked up in the served list."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from recokit.data.sessions import Sessions
from recokit.errors import RecokitError
from recokit.evaluation.metrics import metrics
from recokit.filters import SEEN_CLICKS
from recokit.support.arrays import Ints
from recokit.support.progress import track

if TYPE_CHECKING:
    from recokit.recommender import Recommender

BATCH = 1024


@dataclass(frozen=True)
class Outcome:
    """What a model answered on a log. The examples are in the order of the log's clicks."""

    k: int
    ranks: Ints  # [examples]: where the next click stood in the answer, or 0
    shown: dict[str, int]  # how many answers held each item
    unseen_targets: int
    replay: bool

    def summary(self) -> dict[str, Any]:
        return {
            "examples": len(self.ranks),
            **metrics(self.ranks, self.k),
            "unseen_targets": self.unseen_targets,
            "mode": "replay" if self.replay else "frozen",
        }


def require_examples(sessions: Sessions) -> Sessions:
    if not sessions.examples:
        raise RecokitError("there is nothing to evaluate: no session has a second click")
    return sessions


def score(model: "Recommender", sessions: Sessions, k: int = 20, replay: bool = False, **filters: Any) -> Outcome:
    """Call `recommend_batch` on every prefix. With `replay`, a copy of the model learns each click as it goes."""
    require_examples(sessions)
    ids = np.array(sessions.item_ids, object)[sessions.items]
    owners = np.repeat(np.arange(len(sessions)), sessions.lengths)
    has_next = np.append(owners[1:] == owners[:-1], False)
    unseen = sum(item not in model for item in ids[1:][has_next[:-1]])
    order = np.flatnonzero(has_next)
    if replay:
        model = model.copy()
        order = np.arange(len(ids)) if sessions.times is None else np.argsort(sessions.times, kind="stable")
    # Only "seen" looks further back than the model does.
    reach = SEEN_CLICKS if filters.get("exclude") == "seen" else model.max_clicks
    ranks, shown = np.zeros(len(ids), np.int32), Counter[str]()
    for clicks in track(_batches(order), "evaluating", -(-len(order) // BATCH)):
        starts = np.maximum(sessions.offsets[owners[clicks]], clicks + 1 - reach)
        prefixes = [ids[start : click + 1].tolist() for start, click in zip(starts, clicks, strict=True)]
        answers = model.recommend_batch(prefixes, k, learn=owners[clicks].tolist() if replay else None, **filters)
        for click, answer in zip(clicks.tolist(), answers, strict=True):
            if has_next[click]:
                items, target = [item for item, _ in answer], ids[click + 1]
                ranks[click] = items.index(target) + 1 if target in items else 0
                shown.update(items)
    return Outcome(k, ranks[has_next], dict(shown), unseen, replay)


def _batches(order: Ints) -> Iterator[Ints]:
    return (order[start : start + BATCH] for start in range(0, len(order), BATCH))
