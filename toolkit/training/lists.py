"""The shortlists that a reranker learns from. They come down the path that serves, frozen and learning."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recokit.data.batch import Batch
from recokit.data.shortlist import Shortlist
from recokit.evaluation.examples import later_goals, next_clicks
from recokit.network.context import BARE_SHARE, UNTIMED_SHARE
from recokit.support.arrays import NO_ROW, Ints
from recokit.training.drawing import drawn
from recokit.training.trials import Trial
from recokit.training.validation import Asked, ask, ranks_in

MOST_LISTS = 45_000  # frozen ones from a trial, and as many that are learning
ARBITRARY_SHARE, ARBITRARY_ITEMS = 0.25, 8  # that share of the lists gets this many


class Lists(NamedTuple):
    shortlist: Shortlist
    answers: Ints  # [lists]: the column that holds the target


def lists_of(trials: Sequence[Trial], goal: str | None = None) -> Lists | None:
    """Those that hold their target, or None if there are none."""
    parts = [part for trial in trials for part in _lists(trial, goal) if len(part.answers)]
    return _joined(parts) if parts else None


def _lists(trial: Trial, goal: str | None) -> list[Lists]:
    pipeline, held = trial.pipeline, trial.held
    rng = np.random.default_rng(pipeline.recipe.seed)
    if goal is None:
        examples = next_clicks(held.offsets)
    else:
        examples = later_goals(held.offsets, held["event"] == pipeline.catalogue.event_codes[goal])
    chosen = rng.permutation(len(examples.lasts))

    def useful(asked: Asked) -> Lists:
        rng = np.random.default_rng([pipeline.recipe.seed, asked.examples[0]])
        draws = rng.random(len(asked.examples))
        prefixes = asked.prefixes.without("time", draws < UNTIMED_SHARE).without("event", draws < BARE_SHARE)
        shortlist = asked.pipeline.shortlist(prefixes, included=_arbitrary(prefixes, rng))
        shortlist.require_finite()
        places = ranks_in(shortlist.rows, asked.targets)
        shortlist, answers = shortlist.take(np.flatnonzero(places)), places[places > 0] - 1
        if count := pipeline.reranker and pipeline.reranker.drawn:
            return Lists(drawn(shortlist, answers, count, rng), np.zeros_like(answers))
        return Lists(shortlist, answers)

    # With more examples than either half needs, the halves share none.
    frozen, learning = np.sort(chosen[:MOST_LISTS]), np.sort(chosen[-MOST_LISTS:])
    return [
        *ask(pipeline, held, examples.take(frozen), False, useful),
        *ask(pipeline, held, examples.take(learning), True, useful),
    ]


def _arbitrary(batch: Batch, rng: np.random.Generator) -> Ints | None:
    """New items that no source proposed, as `rank` and boosts bring them. A proposed one is nearly always plausible."""
    catalogue = batch.catalogue
    new = catalogue.trained + np.flatnonzero(catalogue.placed[catalogue.trained :])
    if not len(new) or rng.random() > ARBITRARY_SHARE:
        return None
    return rng.choice(new, (len(batch), ARBITRARY_ITEMS)).astype(np.int32)


def _joined(parts: list[Lists]) -> Lists:
    """Each part is let go once it is copied, because all of them twice would not fit a small machine."""
    answers, columns = np.concatenate([part.answers for part in parts]), parts[0].shortlist.columns
    rows = np.full((len(answers), max(part.shortlist.rows.shape[1] for part in parts)), NO_ROW, np.int32)
    # List by list in memory, which is how a fit reads it. Zeroed pages cost no memory until they are written.
    features = np.zeros((len(rows), len(columns), rows.shape[1]), np.float32).swapaxes(0, 1)
    inclusion = np.ones(rows.shape, np.float32)
    cold, end = np.concatenate([part.shortlist.cold for part in parts]), len(rows)
    while parts:
        shortlist = parts.pop().shortlist
        count, width = shortlist.rows.shape
        rows[end - count : end, :width], features[:, end - count : end, :width] = shortlist.rows, shortlist.features
        inclusion[end - count : end, :width] = shortlist.inclusion
        end -= count
    return Lists(Shortlist(rows, features, columns, cold, np.zeros_like(cold), inclusion), answers)
