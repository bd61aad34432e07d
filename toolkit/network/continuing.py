"""Goes on training a network with newer sessions."""

import numpy as np

from recokit.network.starting import grown_vectors
from recokit.network.trainer import Trainer
from recokit.pipeline import Pipeline
from recokit.sessions import Sessions

PACE = 0.5  # of the peak learning rates
REHEARSAL = 1.5  # further examples for each new one
# One for each epoch: a session's chance of being rehearsed falls by e over this share of the log, down to the floor.
REACHES = (0.5, 0.25, 0.12, 0.06)
FLOOR = 0.03


def continue_network(pipeline: Pipeline, sessions: Sessions, label: str) -> None:
    recipe, network = pipeline.recipe, pipeline.network
    assert network
    network.grow(grown_vectors(network.vectors, sessions, recipe.seed))
    if not sessions.examples:
        return
    whole, rng = pipeline.counts.sessions(sessions.item_ids).then(sessions), np.random.default_rng(recipe.seed)
    trainer = Trainer(network, whole.examples, recipe.training, recipe.seed, len(REACHES), PACE)
    for epoch, reach in enumerate(REACHES):
        mixed = sessions.then(_rehearsed(whole, REHEARSAL * sessions.examples, reach, rng))
        trainer.epoch(mixed, epoch, f"Learning the {label} {epoch + 1}/{len(REACHES)}")
    trainer.publish()


def _rehearsed(sessions: Sessions, examples: float, reach: float, rng: np.random.Generator) -> Sessions:
    """About that many examples, mostly recent ones: they say the most about tomorrow."""
    sizes = sessions.lengths - 1
    weights = FLOOR + np.exp((np.cumsum(sizes) / sessions.examples - 1) / reach)
    copies = weights * examples / (weights @ sizes) + rng.random(len(sizes))
    return sessions.take(np.repeat(np.arange(len(sizes)), copies.astype(int)))
