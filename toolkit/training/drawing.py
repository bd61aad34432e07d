"""Cuts shortlists down to a few candidates each. Most are hopeless, and a fit learns as much from a sample."""

from dataclasses import replace

import numpy as np

from recokit.data.shortlist import Shortlist
from recokit.support.arrays import NO_ROW, Floats, Ints

# Shares of the chance of being drawn: by the network's scores, by popularity, and evenly.
BY_NETWORK, BY_POPULARITY, EVENLY = 0.5, 0.2, 0.3


def drawn(shortlist: Shortlist, answers: Ints, count: int, rng: np.random.Generator) -> Shortlist:
    """At most `count` candidates of each list, the answer first."""
    present = shortlist.rows != NO_ROW
    scored = ((BY_NETWORK, shortlist.network), (BY_POPULARITY, shortlist.popular), (EVENLY, np.zeros(present.shape)))
    chances = np.sum([share * _softmax(np.where(present, logits, -np.inf)) for share, logits in scored], axis=0)
    columns, inclusion = by_priority(chances, answers, min(count, present.shape[1]), rng)
    places = columns + present.shape[1] * np.arange(len(columns))[:, None]  # in the flattened lists
    rows, features = (
        shortlist.rows.take(places),
        shortlist.features.reshape(len(shortlist.columns), -1).take(places, axis=1),
    )
    return replace(shortlist, rows=rows, features=features, inclusion=inclusion)


def by_priority(chances: Floats, answers: Ints, count: int, rng: np.random.Generator) -> tuple[Ints, Floats]:
    """(`count` columns of each list, the answer first; the chance that each had of being among them)

    This is priority sampling (Duffield, Lund and Thorup, 2007): a sum over the drawn, each divided by that chance, is
    an unbiased estimate of the sum over all.
    """
    priorities = np.pad(chances / (1 - rng.random(chances.shape)), [(0, 0), (0, 1)])  # the spare column is never drawn
    priorities[np.arange(len(answers)), answers] = np.inf
    order = np.argsort(-priorities, axis=1, kind="stable")
    columns, threshold = order[:, :count], np.take_along_axis(priorities, order[:, count : count + 1], axis=1)
    own = np.take_along_axis(chances, columns, axis=1)
    inclusion = np.divide(own, threshold, out=np.ones_like(own), where=(own > 0) & (own < threshold))
    inclusion[:, 0] = 1
    return columns, inclusion


def _softmax(logits: Floats) -> Floats:
    odds = np.exp(logits - logits.max(axis=1, keepdims=True))
    return odds / odds.sum(axis=1, keepdims=True)  # type: ignore[no-any-return]
