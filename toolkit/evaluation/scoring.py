"""Accuracy: every prefix of a session is one example, and its next click is looked up in the served list."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self

import numpy as np

from recokit.data.ids import label
from recokit.data.sessions import Click, Sessions
from recokit.errors import RecokitError
from recokit.evaluation.examples import Examples, later_goals, next_clicks, replay_order
from recokit.evaluation.metrics import metrics
from recokit.filters import SEEN_CLICKS
from recokit.support.arrays import Ints
from recokit.support.progress import track

BATCH = 1024


class Model(Protocol):
    @property
    def max_clicks(self) -> int: ...

    def __contains__(self, item: str) -> bool: ...

    def copy(self) -> Self: ...

    def recommend_batch(
        self, sessions: Iterable[Iterable[Click]], k: int, *, learn: Sequence[int] | None
    ) -> Sequence[Sequence[tuple[str, float]]]: ...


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


def score(model: Model, sessions: Sessions, k: int = 20, replay: bool = False, **options: Any) -> Outcome:
    """Call `recommend_batch` on every prefix. With `replay`, a copy of the model learns each click as it goes."""
    examples, clicks = _examples(require_examples(sessions), options), _clicks(sessions)
    owners = np.repeat(np.arange(len(sessions)), sessions.lengths)
    targets = [clicks[target].item_id for target in examples.targets.tolist()]
    unseen = sum(item not in model for item in targets)
    order = replay_order(sessions.times, len(clicks)) if replay else np.unique(examples.lasts)
    model = model.copy() if replay else model
    # Only "seen" and "current" look further back than the model does.
    reach = SEEN_CLICKS if options.get("exclude") in ("seen", "current") else model.max_clicks
    firsts = np.searchsorted(examples.lasts, np.arange(len(clicks) + 1)).tolist()  # each prefix's first example
    ranks, shown = np.zeros(len(targets), np.int32), Counter[str]()
    for lasts in track(_batches(order), "evaluating", -(-len(order) // BATCH)):
        starts = np.maximum(sessions.offsets[owners[lasts]], lasts + 1 - reach)
        prefixes = [clicks[start : last + 1] for start, last in zip(starts.tolist(), lasts.tolist(), strict=True)]
        answers = model.recommend_batch(prefixes, k, learn=owners[lasts].tolist() if replay else None, **options)
        for last, answer in zip(lasts.tolist(), answers, strict=True):
            items = [item for item, _ in answer]
            for example in range(firsts[last], firsts[last + 1]):
                ranks[example] = items.index(targets[example]) + 1 if targets[example] in items else 0
                shown.update(items)
    return Outcome(k, ranks, dict(shown), unseen, replay)


def _examples(sessions: Sessions, options: dict[str, Any]) -> Examples:
    if (goal := options.get("goal")) is None:
        return next_clicks(sessions.offsets)
    codes = [code for code, name in enumerate(sessions.event_types) if name == label(goal)]
    examples = later_goals(sessions.offsets, np.isin([] if sessions.events is None else sessions.events, codes))
    if options.get("exclude") == "seen":  # the question is then what else the session goes on to
        owners = np.repeat(np.arange(len(sessions)), sessions.lengths)
        _, firsts, pairs = np.unique(owners * len(sessions.item_ids) + sessions.items, True, True)
        examples = examples.take(firsts[pairs][examples.targets] > examples.lasts)
    if not len(examples.lasts):
        raise RecokitError(f"there is nothing to evaluate: no session goes on to a {goal!r} event")
    return examples


def _clicks(sessions: Sessions) -> list[Click]:
    nothing = [None] * len(sessions.items)
    ids = np.array(sessions.item_ids, object)[sessions.items].tolist()
    types = nothing if sessions.events is None else np.array(sessions.event_types, object)[sessions.events].tolist()
    return list(map(Click, ids, types, nothing if sessions.times is None else sessions.times.tolist()))


def _batches(order: Ints) -> Iterator[Ints]:
    return (order[start : start + BATCH] for start in range(0, len(order), BATCH))
