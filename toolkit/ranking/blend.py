"""Chances for a model with no reranker that was fitted on live clicks, cold sessions and new items."""

import numpy as np

from recokit.data.shortlist import Shortlist
from recokit.support.arrays import NO_ROW, Floats

NEW_REPEAT = 0.1  # odds that a visitor returns to an item that the model has never met
PRIOR_WEIGHT = 4  # live votes that one training session is worth
PRIOR_VOTES = (5, 1000)  # and the whole model, at the least and at the most


def blended(chances: Floats, shortlist: Shortlist, reranked: bool) -> Floats:
    """The model is a prior that live votes update. It weighs more, the more it knew about the last click."""
    trained, known = shortlist["trained"], shortlist["last_trained"][:, :1]
    prior, votes = np.clip(PRIOR_WEIGHT * known, *PRIOR_VOTES), np.zeros_like(trained)
    if "live" in shortlist:
        # A reranker has read these clicks with the other counts, but can judge only the items that it has met.
        votes = shortlist["live"] / (1 + np.minimum(known, trained)) if reranked else shortlist["live"]
    if "recency" in shortlist:
        votes = votes + prior * NEW_REPEAT * shortlist["recency"] * (trained == 0)
    total = prior + votes.sum(axis=1, keepdims=True, dtype=np.float64)
    return np.where(shortlist.rows == NO_ROW, chances, (prior * chances + votes) / total)
