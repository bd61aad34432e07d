"""Accuracy: every prefix of a session is one example, and its next click is looked up in the served list."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from recokit.arrays import Floats, Ints
from recokit.counts import Counts
from recokit.errors import RecokitError
from recokit.filters import SEEN_CLICKS
from recokit.parallel import side_by_side
from recokit.pipeline import Pipeline
from recokit.progress import track
from recokit.sessions import Sessions

if TYPE_CHECKING:
    from recokit.recommender import Recommender

BATCH = 1024


def gains(ranks: Ints, k: int) -> dict[str, Floats]:
    """Each example's share of each metric, in percent (equations 13 and 14). Rank 0 is a miss."""
    hits, places = 100.0 * (ranks > 0), np.maximum(ranks, 1)
    return {f"P@{k}": hits, f"MRR@{k}": hits / places, f"NDCG@{k}": hits / np.log2(1 + places)}


def metrics(ranks: Ints, k: int = 20) -> dict[str, float]:
    return {name: round(float(gain.mean()), 4) for name, gain in gains(ranks, k).items()}


def merit(ranks: Ints) -> Floats:
    """What validation compares, for each example: its share of P@20 plus MRR@20."""
    gain = gains(ranks, 20)
    return gain["P@20"] + gain["MRR@20"]


def standing(ranks: Ints, other: Ints) -> int:
    """1 if `ranks` beats `other` on the same examples by more than a standard error, -1 if it loses so, else 0."""
    gain = merit(ranks) - merit(other)
    return int(np.sign(gain.mean())) if abs(gain.mean()) > gain.std() / len(gain) ** 0.5 else 0


def sentence(ranks: Ints) -> str:
    return "P@20 {P@20:.2f}, MRR@20 {MRR@20:.2f}".format(**metrics(ranks))


def popular_ranks(counts: Counts, sessions: Sessions, k: int = 20) -> Ints:
    """[examples], if every answer were the most popular items."""
    ranks = np.zeros(len(counts.popular) + 1, np.int32)  # the spare place is for -1
    ranks[counts.popular[:k]] = 1 + np.arange(len(counts.popular[:k]))
    return ranks[np.delete(sessions.items, sessions.offsets[:-1])]


def ranks_in(rows: Ints, targets: Ints) -> Ints:
    """[examples]: each target's place in its list of `rows`, counted from 1, or 0."""
    found = (rows == targets[:, None]) & (targets[:, None] >= 0)
    return found.any(axis=1) * (found.argmax(axis=1) + 1)  # type: ignore[no-any-return]


def held_out_ranks(pipeline: Pipeline, sessions: Sessions, k: int = 20) -> Ints:
    """[examples], for sessions that `Catalogue.locate` has put in the pipeline's rows."""

    def ranks(batch: tuple[Ints, Ints, Ints]) -> Ints:
        clicks, offsets, targets = batch
        rows, _ = pipeline.rank(pipeline.retrieve(clicks, offsets, k))
        return ranks_in(rows[:, :k], targets)

    batches = sessions.prefixes(pipeline.recipe.network.max_clicks, BATCH)
    return np.concatenate([np.zeros(0, np.int64), *side_by_side(ranks, batches)])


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
