"""Accuracy: each example's prefix is answered as a caller's would be, and its target is looked up in that list."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from operator import itemgetter
from typing import Any, Protocol, Self

import numpy as np

from recokit.data.ids import label
from recokit.data.sessions import Click, Sessions
from recokit.errors import RecokitError
from recokit.evaluation.examples import Examples, Question, owners_of, replay_order
from recokit.evaluation.metrics import metrics
from recokit.filters import SEEN_CLICKS
from recokit.ranking.answers import checked_exclude, checked_k
from recokit.ranking.rules import Rules
from recokit.support.arrays import Ints, ranges
from recokit.support.parallel import side_by_side
from recokit.support.progress import track

BATCH = 512

Watcher = Callable[[list[list[str]]], None]  # is given the ids of some examples' answers


class Model(Protocol):
    """What scoring asks of a `Recommender`."""

    @property
    def max_clicks(self) -> int: ...

    @property
    def settings(self) -> Mapping[str, Any]: ...

    def __contains__(self, item: str) -> bool: ...

    def copy(self) -> Self: ...

    def recommend_batch(
        self,
        sessions: Iterable[Iterable[Click]],
        k: int,
        *,
        exclude: Any,
        rules: Rules | None,
        goal: str | None,
        learn: Sequence[int] | None,
    ) -> Sequence[Sequence[tuple[str, float]]]: ...


@dataclass(frozen=True)
class Outcome:
    """What a model answered on a log. The examples are in the order of the log's clicks."""

    ranks_at: dict[int, Ints]  # for each k, [examples]: where the target stood in the answer, or 0
    unseen_targets: int
    replay: bool

    @property
    def ranks(self) -> Ints:
        """In the longest answers."""
        return self.ranks_at[max(self.ranks_at)]

    def summary(self) -> dict[str, Any]:
        return {
            "examples": len(self.ranks),
            **{name: value for k, ranks in self.ranks_at.items() for name, value in metrics(ranks, k).items()},
            "unseen_targets": self.unseen_targets,
            "mode": "replay" if self.replay else "frozen",
        }


def checked_ks(k: int | Iterable[int]) -> list[int]:
    """In rising order."""
    given = list(k) if isinstance(k, Iterable) and not isinstance(k, str) else [k]
    if not given:
        raise RecokitError("k is empty: give a whole number, or several such as [5, 20]")
    return sorted(set(map(checked_k, given)))


def require_examples(sessions: Sessions) -> Sessions:
    if not sessions.examples:
        raise RecokitError("there is nothing to evaluate: no session has a second click")
    return sessions


def examples_of(sessions: Sessions, question: Question) -> Examples:
    require_examples(sessions)
    examples = question.examples(sessions.offsets, sessions.items, sessions.events, sessions.event_types)
    if not len(examples.lasts):
        which = " on an item that it had not clicked" if question.exclude == "seen" else ""
        types = ", ".join(sessions.event_types)
        has = f"the log's event types are {types}" if types else "the log has no event types"
        goal = label(str(question.goal))[:40]
        raise RecokitError(f"there is nothing to evaluate: no session goes on to a {goal!r} event{which}; {has}")
    return examples


def score(
    model: Model,
    sessions: Sessions,
    k: int | Iterable[int] = 20,
    *,
    rules: Rules | None = None,
    by_goal: bool = True,
    watch: Watcher | None = None,
    **asked: Any,
) -> Outcome:
    """`asked` holds the fields of a `Question`. `watch` sees the longest answers.

    Without `by_goal`, the targets are still the goal's, but the model ranks by the next click.
    """
    question, ks = Question(**asked), checked_ks(k)
    question = question._replace(exclude=checked_exclude(question.exclude, sessions.item_ids))
    quiz = _Quiz(sessions, question)
    options: dict[str, Any] = {"exclude": question.exclude, "rules": rules, "goal": question.goal if by_goal else None}
    model.recommend_batch([[]], 1, learn=None, **options)  # the rules work out their masks before threads share them
    # A short answer is the start of a longer one only if both come from the same shortlist.
    shared = 0 if question.exclude or rules else model.settings["shortlist"]["retrieved"]
    served = {each: max(other for other in ks if other <= max(each, shared)) for each in ks}
    found = {each: quiz.ranks(model, each, options, watch if each == ks[-1] else None) for each in set(served.values())}
    ranks_at = {each: np.where(found[longer] <= each, found[longer], 0) for each, longer in served.items()}
    return Outcome(ranks_at, quiz.unknown_targets(model), question.replay)


class _Quiz:
    """A log's examples, in the form in which a model is asked them."""

    def __init__(self, sessions: Sessions, question: Question) -> None:
        self._sessions, self._question, self._examples = sessions, question, examples_of(sessions, question)
        self._ids, self._owners = np.array(sessions.item_ids, object), owners_of(sessions.offsets)
        self._targets = sessions.items[self._examples.targets]
        nothing = [None] * len(sessions.items)
        types = nothing if sessions.events is None else np.array(sessions.event_types, object)[sessions.events].tolist()
        times = nothing if sessions.times is None else sessions.times.tolist()
        self._clicks = list(map(Click, self._ids[sessions.items].tolist(), types, times))

    def unknown_targets(self, model: Model) -> int:
        items, counts = np.unique(self._targets, return_counts=True)
        return int(counts[[item not in model for item in self._ids[items]]].sum())

    def ranks(self, model: Model, k: int, options: Mapping[str, Any], watch: Watcher | None) -> Ints:
        if self._question.replay:
            order, learner = replay_order(self._sessions.times, len(self._clicks)), model.copy()
            results: Iterable[Any] = (self._answer(learner, lasts, k, options) for lasts in _batches(order))
        else:  # calls to one model take turns, but one copy's Python can run beside another's kernels
            order = np.unique(self._examples.lasts)
            results = side_by_side(lambda lasts: self._answer(model.copy(), lasts, k, options), _batches(order))
        ranks = np.zeros(len(self._targets), np.int32)
        for examples, lists in track(results, "evaluating", len(_batches(order))):
            targets = zip(lists, self._ids[self._targets[examples]].tolist(), strict=True)
            ranks[examples] = [items.index(target) + 1 if target in items else 0 for items, target in targets]
            if watch:
                watch(lists)
        return ranks

    def _answer(self, model: Model, lasts: Ints, k: int, options: Mapping[str, Any]) -> tuple[Ints, list[list[str]]]:
        """(the examples whose prefixes end at these clicks, the ids of each one's answer)"""
        # Only "seen" and "current" look further back than the model does.
        reach = SEEN_CLICKS if isinstance(self._question.exclude, str) else model.max_clicks
        owners, firsts = self._owners[lasts], np.searchsorted(self._examples.lasts, lasts)
        counts = np.searchsorted(self._examples.lasts, lasts, "right") - firsts
        starts = np.maximum(self._sessions.offsets[owners], lasts + 1 - reach)
        starts = np.where(counts > 0, starts, lasts)  # a click that is only there to be learned needs no past
        prefixes = map(self._clicks.__getitem__, map(slice, starts.tolist(), (lasts + 1).tolist()))
        answers = model.recommend_batch(
            prefixes, k, learn=owners.tolist() if self._question.replay else None, **options
        )
        chosen = np.repeat(np.arange(len(lasts)), counts).tolist()
        return ranges(firsts, counts), [list(map(itemgetter(0), answers[place])) for place in chosen]


def _batches(order: Ints) -> list[Ints]:
    return [order[start : start + BATCH] for start in range(0, len(order), BATCH)]
