"""The vectors that items start from. Each is [width + 1]: a direction, then a bias."""

import numpy as np

from recokit.data.sessions import Sessions
from recokit.errors import RecokitError
from recokit.settings.recipe import Recipe
from recokit.support.arrays import Floats, norms


def first_vectors(recipe: Recipe, sessions: Sessions) -> Floats:
    assert recipe.embedder
    shape = (len(sessions.item_ids), recipe.network.width)
    vectors = np.asarray(recipe.embedder.embed(sessions, recipe.network.width, recipe.seed), np.float32)
    if vectors.shape != shape or not np.isfinite(vectors).all():
        raise RecokitError(f"{recipe.embedder!r} must return finite numbers of shape {shape}, not {vectors.shape}")
    return np.pad(_unit(vectors), [(0, 0), (0, 1)])


def grown_vectors(vectors: Floats, sessions: Sessions, seed: int) -> Floats:
    """Rows for the items that `vectors` lacks: the mean of the items clicked just before and after them."""
    known, items = len(vectors), sessions.items
    shape = (len(sessions.item_ids) - known, vectors.shape[1] - 1)
    guesses = _unit(np.random.default_rng([seed, known]).standard_normal(shape, np.float32))
    added, owners = guesses.copy(), np.repeat(np.arange(len(sessions)), sessions.lengths)
    for gap in (1, 2, 3):
        for new, near in ((items[gap:], items[:-gap]), (items[:-gap], items[gap:])):
            pairs = (new >= known) & (owners[gap:] == owners[:-gap])
            old, fresh = pairs & (near < known), pairs & (near >= known) & (near != new)
            np.add.at(added, new[old] - known, 3 * vectors[near[old], :-1] / gap)
            # New items that are clicked together share their random part.
            np.add.at(added, new[fresh] - known, (guesses[near[fresh] - known] + guesses[new[fresh] - known]) / gap)
    return np.pad(_unit(added), [(0, 0), (0, 1)], constant_values=np.median(vectors[:, -1]))


def _unit(vectors: Floats) -> Floats:
    return vectors / norms(vectors)[:, None]
