"""Goes on training a network, mostly on the newest sessions: they say the most about tomorrow."""

import numpy as np

from recokit.data.batch import Batch
from recokit.network.network import Network
from recokit.settings.recipe import Recipe
from recokit.support.arrays import Ints
from recokit.training.network.starting import grown_vectors
from recokit.training.network.trainer import Trainer

PACE = 0.5  # of the peak learning rates
REHEARSAL = 1.5  # further examples for each new one
# One for each epoch: a session's chance of being rehearsed falls by e over this share of the log, down to the floor.
REACHES = (0.5, 0.25, 0.12, 0.06)
FLOOR = 0.03


def fine_tuned(recipe: Recipe, network: Network, whole: Batch, newest: int, label: str) -> Network:
    """A network that has also learned the `newest` sessions of `whole`, which may bring new items."""
    new = np.arange(len(whole) - newest, len(whole))
    network = network.of_rows(np.arange(len(network.vectors)), grown_vectors(recipe, network.vectors, whole.take(new)))
    if examples := whole.take(new).examples:
        _train(recipe, network, whole, new, REHEARSAL * examples, REACHES, f"Learning the {label}")
    return network


def favour_recent(recipe: Recipe, network: Network, history: Batch, held_examples: int) -> None:
    """Lean towards recent sessions about as far as learning the held-out ones will, but without seeing them.

    A reranker that was fitted on a network with no such leaning would correct for it a second time.
    """
    _train(recipe, network, history, np.arange(0), 2 * held_examples, REACHES[1:], "Rehearsing recent sessions")


def _train(
    recipe: Recipe, network: Network, whole: Batch, new: Ints, rehearsed: float, reaches: tuple[float, ...], label: str
) -> None:
    rng = np.random.default_rng(recipe.seed)
    trainer = Trainer(network, whole, recipe.training, recipe.seed, len(reaches), PACE)
    for epoch, reach in enumerate(reaches):
        sessions = whole.take(np.append(new, _rehearsed(whole, rehearsed, reach, rng)))
        trainer.epoch(sessions, epoch, f"{label} {epoch + 1}/{len(reaches)}")
    trainer.publish()


def _rehearsed(sessions: Batch, examples: float, reach: float, rng: np.random.Generator) -> Ints:
    """Sessions with about that many examples. A recent one may be drawn several times."""
    sizes = sessions.lengths - 1
    weights = FLOOR + np.exp((np.cumsum(sizes) / sessions.examples - 1) / reach)
    copies = weights * examples / (weights @ sizes) + rng.random(len(sizes))
    return np.repeat(np.arange(len(sizes)), copies.astype(int))
