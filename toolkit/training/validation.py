"""Answers on held-out sessions during training, in catalogue rows: frozen, or learning each click as it goes."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from recokit.data.batch import Batch, Moments
from recokit.data.sessions import Click, Sessions
from recokit.evaluation.examples import Examples, Question, next_clicks, replay_order
from recokit.ranking.answers import PURCHASES
from recokit.ranking.learning import Learner
from recokit.ranking.pipeline import Pipeline
from recokit.support.arrays import NO_ROW, Ints, padded
from recokit.support.parallel import side_by_side

MOST_HELD_OUT = 100_000  # examples
MOST_LATE = 0.05  # of the older clicks; if more are later than that, sessions are lifetimes and time cannot part them
AT_ONCE = 128  # examples
K = 20

Log = TypeVar("Log", Sessions, Batch)
Result = TypeVar("Result")


class Asked(NamedTuple):
    pipeline: Pipeline
    prefixes: Batch
    targets: Ints  # rows
    examples: Ints  # which of the examples these are


def hold_out(sessions: Log, share: float) -> tuple[Log, Log]:
    """(the log as it stood when the newest sessions began, those sessions). The first has something to learn from.

    An older session may go on for hours. Its later clicks would make the items that arrive meanwhile look known.
    """
    older, held = split_off(sessions, share)
    times, later = (each["time"] if isinstance(each, Batch) else each.times for each in (older, held))
    if times is None or later is None or not len(held):
        return older, held
    is_late = times > later[0]
    if not is_late.any() or is_late.mean() > MOST_LATE:
        return older, held
    earlier = older.only(~is_late)
    return (earlier if earlier.examples else older), held


def split_off(sessions: Log, share: float) -> tuple[Log, Log]:
    """(older, newest), in whole sessions."""
    examples = np.cumsum(sessions.lengths[::-1] - 1)
    return sessions.split(int(np.searchsorted(examples, min(share * examples[-1], MOST_HELD_OUT), side="right")))


def ask(
    pipeline: Pipeline, held: Batch, examples: Examples, learning: bool, work: Callable[[Asked], Result]
) -> Iterator[Result]:
    """`work` on each example once, a few at a time. With `learning`, all the clicks of `held` are learned in turn."""
    held = held.on(pipeline.catalogue)
    rounds = _replayed(pipeline, held, examples) if learning else [(pipeline, np.arange(len(examples.lasts)), None)]
    for now, chosen, when in rounds:

        def answer(start: int, now: Pipeline = now, chosen: Ints = chosen, when: Moments | None = when) -> Result:
            part = slice(start, start + AT_ONCE)
            lasts, targets = examples.take(chosen[part])
            prefixes = held.prefixes(
                lasts, now.recipe.network.max_clicks, when and Moments(*(each[part] for each in when))
            )
            if when:  # the learning catalogue has a row for every stranger
                prefixes = replace(prefixes, catalogue=now.catalogue, strangers=())
            return work(Asked(now, prefixes, held["item"][targets], chosen[part]))

        yield from side_by_side(answer, range(0, len(chosen), AT_ONCE))


def _replayed(pipeline: Pipeline, held: Batch, examples: Examples) -> Iterator[tuple[Pipeline, Ints, Moments | None]]:
    """(the pipeline, the examples that can be answered now, their moments)"""
    catalogue = pipeline.catalogue.copy()
    for item in held.strangers:  # a row that has learned nothing is as good as none, and `held` stays valid
        catalogue.add(item)
    learner, order = Learner(replace(pipeline, catalogue=catalogue)), replay_order(held["time"], len(held["item"]))
    types = np.array(catalogue.event_types or [None])[held["event"][order]]
    clicks = list(map(Click, held.ids(held["item"][order].tolist()), types.tolist(), held["time"][order].tolist()))
    turns = np.argsort(order)[examples.lasts]
    by_turn = np.argsort(turns, kind="stable")
    for run, when in learner.windows(held.owners[order].tolist(), clicks):
        chosen = by_turn[slice(*np.searchsorted(turns, [run.start, run.stop], sorter=by_turn))]
        yield learner.pipeline, chosen, Moments(*(each[turns[chosen] - run.start] for each in when))


def held_out_ranks(pipeline: Pipeline, held: Batch, learning: bool = False) -> Ints:
    """[examples]: where each next click stands in its answer, counted from 1, or 0."""
    return ranks_of(pipeline, held, next_clicks(held.offsets), Question(replay=learning))


def ranks_of(pipeline: Pipeline, held: Batch, examples: Examples, question: Question) -> Ints:
    """[examples]: the same for the targets of these."""

    def work(asked: Asked) -> tuple[Ints, Ints]:
        rows, _ = asked.pipeline.order(asked.pipeline.shortlist(asked.prefixes, K), enough(asked.prefixes))
        if isinstance(question.exclude, str):
            rows = excluding(question.exclude, rows, asked.prefixes)
        return asked.examples, ranks_in(rows[:, :K], asked.targets)

    ranks = np.zeros(len(examples.lasts), np.int64)
    for chosen, found in ask(pipeline, held, examples, question.replay, work):
        ranks[chosen] = found
    return ranks


def enough(batch: Batch) -> int:
    """How many ranked rows leave K, whichever of a session's own are excluded."""
    return K + int(batch.lengths.max())


def excluding(mode: str, rows: Ints, batch: Batch) -> Ints:
    """Ranked `rows` without the session's own that "current" or "seen" leaves out."""
    purchases = [code for name, code in batch.catalogue.event_codes.items() if name in PURCHASES]
    is_out = np.isin(batch["event"], purchases) | (mode == "seen")
    is_out[batch.offsets[1:] - 1] = True
    hidden = padded(
        np.where(is_out, batch["item"], NO_ROW), batch.offsets[:-1], batch.lengths, int(batch.lengths.max())
    )
    is_hidden = (rows[:, :, None] == hidden[:, None]).any(axis=2)
    return np.take_along_axis(np.where(is_hidden, NO_ROW, rows), np.argsort(is_hidden, axis=1, kind="stable"), axis=1)


def popular_ranks(pipeline: Pipeline, held: Batch) -> Ints:
    """[examples], if every answer were the most popular items."""
    best = np.argsort(-pipeline.catalogue.popularity, kind="stable")[:K]
    return ranks_in(best[None], held.on(pipeline.catalogue)["item"][next_clicks(held.offsets).targets])


def ranks_in(rows: Ints, targets: Ints) -> Ints:
    """[examples]: each target's place in its list of `rows`, counted from 1, or 0."""
    found = rows == targets[:, None]
    return found.any(axis=1) * (found.argmax(axis=1) + 1)  # type: ignore[no-any-return]
