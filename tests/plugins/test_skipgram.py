"""Skip-gram is stable, and learns, whatever the shape of the log."""

import numpy as np
import pytest

from recokit import Sessions
from recokit.plugins.embedders.skipgram import SkipGram

TOPIC_SIZE = 10


def generated(length, items, skew, clicks=100_000):
    """Half of a session's clicks stay in a topic of its own, and the others go anywhere by popularity."""
    rng, shape = np.random.default_rng(0), (clicks // length, length)
    popularity = np.arange(1, items + 1) ** -float(skew)
    anywhere = rng.choice(items, shape, p=popularity / popularity.sum())
    topical = TOPIC_SIZE * rng.integers(items // TOPIC_SIZE, size=(shape[0], 1)) + rng.integers(TOPIC_SIZE, size=shape)
    rows = np.where(rng.random(shape) < 0.5, topical, anywhere).ravel().astype(np.int32)
    return Sessions.from_arrays(list(map(str, range(items))), rows, np.arange(0, len(rows) + 1, length))


@pytest.mark.parametrize("skew", [0, 1.5])
@pytest.mark.parametrize("items", [30, 1000])
@pytest.mark.parametrize("length", [3, 30, 165])
def test_vectors_stay_short_and_find_the_topics(length, items, skew):
    vectors = SkipGram().embed(generated(length, items, skew), 32, 0)
    lengths = np.linalg.norm(vectors, axis=1)
    assert lengths.max() < 30
    cosines = vectors @ vectors.T / lengths
    np.fill_diagonal(cosines, -np.inf)
    assert np.mean(cosines.argmax(axis=1) // TOPIC_SIZE == np.arange(items) // TOPIC_SIZE) > 0.8


@pytest.mark.slow
@pytest.mark.parametrize(("rate", "clicks"), [(0.1, 400_000), (1, 100_000)])
def test_logs_on_which_a_fixed_rate_diverges(rate, clicks):
    vectors = SkipGram(learning_rate=rate).embed(generated(165, 3000, 0.7, clicks), 128, 0)
    assert np.linalg.norm(vectors, axis=1).max() < 100
