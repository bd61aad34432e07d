"""Boosts and caps. They reach further down than the usual shortlist, so they bring candidates of their own."""

from collections.abc import Sequence

import numpy as np

from recokit.data.batch import Batch, Moments
from recokit.data.shortlist import Shortlist
from recokit.ranking.caps import Caps
from recokit.ranking.ordering import ABSENT
from recokit.ranking.pipeline import Pipeline
from recokit.support.arrays import NO_ROW, Floats, Ints, Mask

MOST_SEARCHES = 3  # among boosted items, for one answer


class Arrangement:
    """For the answers of one call. Nothing that it adds depends on live clicks or on the rest of a batch."""

    def __init__(
        self, pipeline: Pipeline, k: int, allowed: Mask | None, factors: Floats | None, caps: Caps | None
    ) -> None:
        self._pipeline, self._allowed, self._factors, self._caps = pipeline, allowed, factors, caps
        offered = pipeline.catalogue.offered
        self._k = min(k, len(pipeline.catalogue))
        self._usable = offered if allowed is None else offered & allowed[: len(offered)]
        self._boosted, self._tiers = self._favoured()
        self._varied = self._varied_rows()

    def ranked(self, batch: Batch, count: int, banned: Sequence[set[int]]) -> tuple[Shortlist, Ints, Floats]:
        """(the shortlist, rows, scores), the last two [sessions, k or more], best first and ending in NO_ROW."""
        shortlist, rows, scores = self._ranked(batch, count, banned, self._varied)
        if (caps := self._caps) is None:
            return shortlist, rows, scores
        # Under one cap, no answer can be longer than the varied rows are.
        enough = min(self._k, len(self._varied)) if len(caps.most) == 1 else self._k
        for session in np.flatnonzero(np.count_nonzero(rows != NO_ROW, axis=1) < enough).tolist():
            included, own = self._varied, banned[session]
            while len(more := np.setdiff1d(self._filling(caps, rows[session], own), included)):
                included = np.append(included, more)
                _, rows[[session]], scores[[session]] = self._ranked(_alone(batch, session), count, [own], included)
        return shortlist, rows, scores

    def _filling(self, caps: Caps, answer: Ints, banned: set[int]) -> Ints:
        """Popular rows that would make a short answer longer."""
        chosen = answer[answer != NO_ROW]
        if len(chosen) == self._k:
            return np.zeros(0, np.int32)
        room, popular = caps.have_room(chosen), self._pipeline.catalogue.by_popularity
        room[[row for row in banned if row < len(room)]] = False
        return caps.first(np.append(chosen, popular[room[popular] & self._usable[popular]]), self._k)[len(chosen) :]

    def _ranked(
        self, batch: Batch, count: int, banned: Sequence[set[int]], varied: Ints
    ) -> tuple[Shortlist, Ints, Floats]:
        for_all = np.tile(np.append(self._boosted, varied), (len(batch), 1))
        included = np.hstack([for_all, *(self._best_of(tier, batch, count) for tier in self._tiers)], dtype=np.int32)
        shortlist = self._pipeline.shortlist(batch, count, self._allowed, included)
        scores = self._pipeline.chances(shortlist)
        if self._factors is not None:
            scores *= batch.lookup(self._factors, shortlist.rows, 1.0)
        keys = shortlist.rows + batch.row_count * np.arange(len(batch))[:, None]
        banned_keys = [row + batch.row_count * session for session, rows in enumerate(banned) for row in rows]
        scores[np.isin(keys, banned_keys)] = ABSENT
        order = np.argsort(-scores, axis=1, kind="stable")
        rows, scores = _picked(np.where(scores < 0, NO_ROW, shortlist.rows), scores, order)
        if self._caps is not None:
            rows, scores = _picked(rows, scores, self._caps.kept(rows, self._k))
        return shortlist, rows, scores

    def _best_of(self, tier: Mask, batch: Batch, count: int) -> Ints:
        return self._pipeline.order(self._pipeline.shortlist(batch, count, tier), count)[0]

    def _favoured(self) -> tuple[Ints, list[Mask]]:
        """(the most boosted rows, while they are few enough to join every shortlist; masks to search for the rest)"""
        few: Ints = np.zeros(0, np.int32)
        if self._factors is None or not self._usable.any():
            return few, []
        factors = np.where(self._usable, self._factors[: len(self._usable)], 0)
        favoured = factors[factors > factors[self._usable].min()]
        levels, sizes = (each[::-1] for each in np.unique(favoured, return_counts=True))
        fitting = np.count_nonzero(np.cumsum(sizes) <= self._pipeline.recipe.shortlist.retrieved)
        if fitting:
            few = np.flatnonzero(factors >= levels[fitting - 1])
        searched = [*levels[fitting:-1][: MOST_SEARCHES - 1], *levels[fitting:][-1:]]
        live_rows = len(self._pipeline.catalogue) - len(factors)
        return few, [np.pad(factors >= level, (0, live_rows)) for level in searched]

    def _varied_rows(self) -> Ints:
        """Popular rows that fit the caps together. A chosen item shuts out at most one for each cap, so k are left."""
        if self._caps is None:
            return np.zeros(0, np.int32)
        popular = self._pipeline.catalogue.by_popularity
        return self._caps.first(popular[self._usable[popular]], self._k * len(self._caps.most))


def _picked(rows: Ints, scores: Floats, places: Ints) -> tuple[Ints, Floats]:
    picked = np.where(places == NO_ROW, NO_ROW, np.take_along_axis(rows, places, axis=1))
    return picked, np.take_along_axis(scores, places, axis=1)


def _alone(batch: Batch, session: int) -> Batch:
    one = np.array([session])
    when = batch.when and Moments(batch.when.learned[one], batch.when.own[one])
    return batch.runs(batch.offsets[one], batch.lengths[one], when)
