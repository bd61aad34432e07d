"""Goes on training a network, mostly on the newest sessions: they say the most about tomorrow."""

import numpy as np

from recokit.data.sessions import Sessions
from recokit.ranking.pipeline import Pipeline
from recokit.training.network.starting import grown_vectors
from recokit.training.network.trainer import Trainer

PACE = 0.5  # of the peak learning rates
REHEARSAL = 1.5  # further examples for each new one
# One for each epoch: a session's chance of being rehearsed falls by e over this share of the log, down to the floor.
REACHES = (0.5, 0.25, 0.12, 0.06)
FLOOR = 0.03


def continue_network(pipeline: Pipeline, sessions: Sessions, label: str) -> None:
    """Learn sessions that the counts do not hold yet, which may bring new items."""
    assert pipeline.network
    pipeline.network.grow(grown_vectors(pipeline.network.vectors, sessions, pipeline.recipe.seed))
    if sessions.examples:
        _train(pipeline, sessions, REHEARSAL * sessions.examples, REACHES, f"Learning the {label}")


def favour_recent(pipeline: Pipeline, held: Sessions) -> None:
    """Lean towards recent sessions about as far as learning `held` will, but without seeing it.

    A reranker that was fitted on a network with no such leaning would correct for it a second time.
    """
    _train(pipeline, held.take(np.arange(0)), 2 * held.examples, REACHES[1:], "Rehearsing recent sessions")


def _train(pipeline: Pipeline, new: Sessions, rehearsed: float, reaches: tuple[float, ...], label: str) -> None:
    recipe, rng = pipeline.recipe, np.random.default_rng(pipeline.recipe.seed)
    assert pipeline.network
    whole = pipeline.counts.sessions(new.item_ids).then(new)
    trainer = Trainer(pipeline.network, whole.examples, recipe.training, recipe.seed, len(reaches), PACE)
    for epoch, reach in enumerate(reaches):
        trainer.epoch(new.then(_rehearsed(whole, rehearsed, reach, rng)), epoch, f"{label} {epoch + 1}/{len(reaches)}")
    trainer.publish()


def _rehearsed(sessions: Sessions, examples: float, reach: float, rng: np.random.Generator) -> Sessions:
    """About that many examples, in whole sessions. A recent one may be drawn several times."""
    sizes = sessions.lengths - 1
    weights = FLOOR + np.exp((np.cumsum(sizes) / sessions.examples - 1) / reach)
    copies = weights * examples / (weights @ sizes) + rng.random(len(sizes))
    return sessions.take(np.repeat(np.arange(len(sizes)), copies.astype(int)))
