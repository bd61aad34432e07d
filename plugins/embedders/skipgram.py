"""Skip-gram with negative sampling: equations 1 to 5 of the SkipGT paper."""

from typing import Annotated

import numpy as np
from pydantic import Field

from recokit.contracts import Config, Embedder, Tune
from recokit.data.sessions import Sessions
from recokit.support.arrays import Floats, Ints
from recokit.support.kernels import kernel
from recokit.support.prefetch import CACHE_LINE, prefetch

MOST_PAIRS = 4  # that one negative stands against
CERTAIN = np.float32(20)  # a logit past which the sigmoid is as good as 0 or 1
FURTHEST = 2 * CERTAIN  # from one certainty to the other


class SkipGramConfig(Config):
    window: Annotated[int, Tune(1, 10)] = Field(8, ge=1)
    """Clicks on each side that count as context."""
    epochs: Annotated[int, Tune(1, 10)] = Field(8, ge=1)
    """Passes over the sessions."""
    negatives: int = Field(5, ge=1)
    """Sampled items that stand in for the softmax over all of them."""
    learning_rate: float = Field(0.1, gt=0, le=1)
    """At the start; it falls to zero in a straight line."""


class SkipGram(Embedder):
    """Items that are clicked near each other get similar vectors.

    >>> Recommender(embedder=SkipGram(window=2))
    """

    config: SkipGramConfig

    def embed(self, sessions: Sessions, width: int, seed: int) -> Floats:
        rng, config, items = np.random.default_rng(seed), self.config, len(sessions.item_ids)
        centres = (rng.random((items, width), np.float32) - 0.5) / width
        contexts = np.zeros_like(centres)
        frequency = np.bincount(sessions.items, minlength=items) ** 0.75
        noise = rng.choice(items, max(2**20, 8 * items), p=frequency / frequency.sum()).astype(np.int32)
        rates = np.linspace(config.learning_rate, 0, config.epochs + 1)
        for epoch in range(config.epochs):
            order = rng.permutation(len(sessions))
            _train(
                sessions.items, sessions.offsets, order, centres, contexts, np.roll(noise, rng.integers(len(noise))),
                config.window, config.negatives, rates[epoch], rates[epoch + 1],
            )  # fmt: skip
        # The sum brings items that are clicked together close, as well as items that share contexts.
        centres -= centres.mean(axis=0)
        centres += contexts - contexts.mean(axis=0)
        return centres


@kernel(fastmath=True)
def _train(
    items: Ints, offsets: Ints, order: Ints, centres: Floats, contexts: Floats, noise: Ints,
    window: int, negatives: int, first_rate: float, last_rate: float,
) -> None:  # fmt: skip
    change = np.zeros(centres.shape[1], np.float32)
    drawn = 0
    for done, session in enumerate(order):
        rate = first_rate + (last_rate - first_rate) * done / len(order)
        start, end = offsets[session], offsets[session + 1]
        for click in range(start, end):
            _fetch(centres, items[click])
            _fetch(contexts, items[click])
        for click in range(start, end):
            centre, pairs = centres[items[click]], 0
            change[:] = 0
            for near in range(max(start, click - window), min(end, click + window + 1)):
                if items[near] != items[click]:
                    _nudge(centre, contexts, items[near], change, 1.0, rate)
                    pairs += 1
            # One draw of negatives serves the whole window, weighted by its size: a fifth of the work.
            for _ in range(negatives):
                drawn = (drawn + 1) % len(noise)
                _fetch(contexts, noise[(drawn + negatives) % len(noise)])  # for the next click
                _nudge(centre, contexts, noise[drawn], change, 0.0, rate * min(pairs, MOST_PAIRS))
            for i in range(len(centre)):
                centre[i] += change[i]


@kernel(fastmath=True, inline="always")
def _nudge(centre: Floats, contexts: Floats, row: int, change: Floats, label: float, rate: float) -> None:
    """One step of logistic regression on a pair.

    A fixed rate overshoots once the vectors are long, which makes them longer still. So no step may move the pair's
    logit, which it does by about `step * squares`, by more than FURTHEST.
    """
    dot = squares = np.float32(0)
    for i in range(len(centre)):
        dot += centre[i] * contexts[row, i]
        squares += centre[i] * centre[i] + contexts[row, i] * contexts[row, i]
    chance = np.float32(1) / (np.float32(1) + np.exp(-min(max(dot, -CERTAIN), CERTAIN)))
    step = np.float32(rate) * (np.float32(label) - chance)
    if abs(step) * squares > FURTHEST:
        step = np.copysign(FURTHEST / squares, step)
    for i in range(len(centre)):
        change[i] += step * contexts[row, i]
    for i in range(len(centre)):
        contexts[row, i] += step * centre[i]


@kernel(inline="always")
def _fetch(table: Floats, row: int) -> None:
    """Waiting for a row from memory takes longer than the arithmetic on it."""
    start = table.ctypes.data + row * table.strides[0]
    for offset in range(0, table.strides[0], CACHE_LINE):
        prefetch(np.intp(start + offset))
