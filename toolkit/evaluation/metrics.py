"""From ranks to figures. A rank is the next click's place in an answer, counted from 1, and 0 is a miss."""

import numpy as np

from recokit.support.arrays import Floats, Ints


def names_at(k: int) -> list[str]:
    return [f"P@{k}", f"MRR@{k}", f"NDCG@{k}"]


def gains(ranks: Ints, k: int) -> dict[str, Floats]:
    """Each example's share of each metric, in percent (equations 13 and 14)."""
    hits, places = 100.0 * (ranks > 0), np.maximum(ranks, 1)
    return dict(zip(names_at(k), (hits, hits / places, hits / np.log2(1 + places)), strict=True))


def metrics(ranks: Ints, k: int = 20) -> dict[str, float]:
    return {name: round(float(gain.mean()), 4) for name, gain in gains(ranks, k).items()}


def merit(ranks: Ints) -> Floats:
    """What validation compares, for each example: its share of P@20 plus MRR@20."""
    gain = gains(ranks, 20)
    return gain["P@20"] + gain["MRR@20"]


def standing(ranks: Ints, other: Ints) -> int:
    """1 if `ranks` beats `other` on the same examples by more than a standard error, -1 if it loses so, else 0."""
    gain = merit(ranks) - merit(other)
    return int(np.sign(gain.mean())) if abs(gain.mean()) > gain.std() / len(gain) ** 0.5 else 0


def sentence(ranks: Ints) -> str:
    return "P@20 {P@20:.2f}, MRR@20 {MRR@20:.2f}".format(**metrics(ranks))
