"""The vectors that items start from. Each is [width + 1]: a direction, then a bias."""

import numpy as np

from recokit.data.batch import Batch
from recokit.data.sessions import Sessions
from recokit.errors import RecokitError
from recokit.network.borrowing import borrowed
from recokit.settings.recipe import Recipe
from recokit.support.arrays import Floats, norms

LOOKALIKE_SESSIONS = 30  # an item's lookalikes say as much about it as this many sessions do
LOOKALIKE_SHARPNESS = 0.15  # low, because their own starting vectors are noisy
NEAR_CLICKS = 3  # on each side of a new item
KNOWN_WEIGHT = 3  # of a known neighbour, against a new item's random part


def first_vectors(recipe: Recipe, batch: Batch) -> Floats:
    assert recipe.embedder
    catalogue, shape = batch.catalogue, (batch.catalogue.trained, recipe.network.width)
    sessions = Sessions.from_arrays(catalogue.ids[: catalogue.trained], batch["item"], batch.offsets)
    vectors = _checked(recipe, recipe.embedder.embed(sessions, recipe.network.width, recipe.seed), shape)
    return np.pad(_toward_lookalikes(_unit(vectors), 0, batch), [(0, 0), (0, 1)])


def grown_vectors(recipe: Recipe, vectors: Floats, batch: Batch) -> Floats:
    """Rows for the items that `vectors` lacks: the embedder's, or the mean of the items clicked around them."""
    known, items, owners = len(vectors), batch["item"], batch.owners
    shape = (batch.catalogue.trained - known, vectors.shape[1] - 1)
    guesses = _unit(np.random.default_rng([recipe.seed, known]).standard_normal(shape, np.float32))
    added = guesses.copy()
    for gap in range(1, NEAR_CLICKS + 1):
        for new, near in ((items[gap:], items[:-gap]), (items[:-gap], items[gap:])):
            pairs = (new >= known) & (owners[gap:] == owners[:-gap])
            old, fresh = pairs & (near < known), pairs & (near >= known) & (near != new)
            np.add.at(added, new[old] - known, KNOWN_WEIGHT * vectors[near[old], :-1] / gap)
            # New items that are clicked together share their random part.
            np.add.at(added, new[fresh] - known, (guesses[near[fresh] - known] + guesses[new[fresh] - known]) / gap)
    if len(added):
        assert recipe.embedder
        item_ids = batch.catalogue.ids[: batch.catalogue.trained]
        added = _checked(recipe, recipe.embedder.embed_later(item_ids, vectors[:, :-1], _unit(added)), shape)
    added = _toward_lookalikes(np.vstack([vectors[:, :-1], _unit(added)]), known, batch)
    return np.pad(added, [(0, 0), (0, 1)], constant_values=np.median(vectors[:, -1]))


def _toward_lookalikes(vectors: Floats, first: int, batch: Batch) -> Floats:
    """The rows from `first` on. The fewer sessions an item has, the more its attributes decide."""
    catalogue = batch.catalogue
    if catalogue.lookalikes is None:
        return vectors[first:]
    lent = borrowed(vectors, catalogue.lookalikes, np.arange(first, len(vectors)), LOOKALIKE_SHARPNESS)
    sessions = catalogue.popularity[first:, None].astype(np.float32)
    return _unit(sessions * vectors[first:] + LOOKALIKE_SESSIONS * _unit(lent))


def _checked(recipe: Recipe, embedded: Floats, shape: tuple[int, int]) -> Floats:
    vectors = np.asarray(embedded, np.float32)
    if vectors.shape != shape or not np.isfinite(norms(vectors)).all():
        raise RecokitError(f"{recipe.embedder!r} must return finite numbers of shape {shape}, not {vectors.shape}")
    return vectors


def _unit(vectors: Floats) -> Floats:
    return vectors / norms(vectors)[:, None]
