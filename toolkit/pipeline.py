"""The one path from clicks to ranked items, in catalogue rows. Every interface and every evaluation runs it."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

import numpy as np

from recokit.arrays import Floats, Ints, Mask, offsets_of
from recokit.catalogue import Catalogue
from recokit.contracts import Reranker, Retriever
from recokit.counts import Counts
from recokit.recipe import Recipe
from recokit.shortlist import FEATURES, Shortlist, add_counts, add_network
from recokit.votes import Tally, new_tally

if TYPE_CHECKING:
    from recokit.network.network import Network

EVERYTHING = np.ones(0, np.bool_)
PRIOR_VOTES = (2, 300)  # the trained model is worth this many live votes, at the least and at the most


@dataclass
class Pipeline:
    """Sessions are a ragged array of `clicks` and `offsets`, in which -1 is an id that the catalogue lacks."""

    recipe: Recipe
    catalogue: Catalogue
    counts: Counts
    network: "Network | None" = None
    retriever: Retriever | None = None
    reranker: Reranker | None = None
    _tallies: list[Tally] = field(default_factory=list, init=False)  # spare scratch space, for any thread to take

    def rank(
        self, clicks: Ints, offsets: Ints, count: int, allowed: Mask | None = None, before: Ints | None = None
    ) -> tuple[Ints, Floats]:
        """(rows, probabilities), each [sessions, candidates], best first, ending in -1 rows where there are fewer.

        At least `count` rows are real if that many qualify. `before` is from `Counts.admit`, to learn as it goes.
        """
        shortlist = self.shortlist(clicks, offsets, count, allowed, before)
        chances = self.chances(shortlist)
        order = np.argsort(-chances, axis=1, kind="stable") + chances.shape[1] * np.arange(len(chances))[:, None]
        return shortlist.rows.take(order), chances.take(order)

    def shortlist(
        self, clicks: Ints, offsets: Ints, count: int, allowed: Mask | None = None, before: Ints | None = None,
        include: Ints | None = None,
    ) -> Shortlist:  # fmt: skip
        config, counts, sessions = self.recipe.shortlist, self.counts, len(offsets) - 1
        trained = len(counts.popular)  # later rows were learned live, and the network has no vector for them
        searchable = None if allowed is None else allowed[:trained]
        count = max(count, config.retrieved)
        related = max(config.related, self.recipe.network.max_clicks, count // 2)
        count = min(count, trained if searchable is None else int(np.count_nonzero(searchable)))

        known = (clicks >= 0) & (clicks < trained)
        known_clicks, known_offsets = clicks[known], offsets_of(known)[offsets]
        warm = np.zeros(sessions, np.bool_)
        retrieved = np.empty((sessions, count), np.int32)
        if self.network and self.retriever:
            queries, boosts = self.network.encode(known_clicks, known_offsets)
            warm = known_offsets[1:] > known_offsets[:-1]
            if count and warm.any():
                retrieved[warm] = self.retriever.search(queries[warm], count, searchable)
        if not warm.all():
            popular = counts.popular if searchable is None else counts.popular[searchable[counts.popular]]
            retrieved[~warm] = popular[:count]
        if include is not None:
            retrieved = np.hstack([retrieved, include])

        rows = np.full((sessions, retrieved.shape[1] + related), -1, np.int32)
        features = np.zeros((sessions, len(FEATURES), rows.shape[1]), np.float32)
        # Nothing reads the votes of a model that has no reranker and has learned nothing live.
        voting = self.reranker or before is not None or counts.clicks > counts.tables.live_from
        tally = self._take_tally(rows.shape[1])
        counts.clicks = add_counts(
            counts.tables, counts.clicks, clicks, offsets, np.full(sessions, -2) if before is None else before,
            retrieved, EVERYTHING if allowed is None else allowed, config.neighbours if voting else 0,
            tally, rows, features,
        )  # fmt: skip
        self._tallies.append(tally)
        if self.network:
            add_network(self.network.vectors, queries, known_clicks, known_offsets, boosts, rows, features)
        cold = known_offsets[1:] == known_offsets[:-1]
        return Shortlist(rows, features, cold)

    def chances(self, shortlist: Shortlist) -> Floats:
        """[sessions, candidates]: the probability of each being next, and -1 where there is no candidate."""
        logits = (self.reranker.score(shortlist) if self.reranker else shortlist.network).astype(np.float64)
        if shortlist.cold.any():
            logits[shortlist.cold] = np.log(shortlist["popularity"][shortlist.cold] + 1e-9)
        missing = shortlist.rows < 0
        logits[missing] = -1e30
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        if self.counts.clicks > self.counts.tables.live_from:
            # The model is a prior that live votes update. It weighs as much as the evidence it had on the last click.
            votes, prior = shortlist["live"], np.clip(shortlist["last_trained"][:, :1], *PRIOR_VOTES)
            chances = (prior * chances + votes) / (prior + votes.sum(axis=1, keepdims=True))
        chances[missing] = -1
        return chances  # type: ignore[no-any-return]

    def searching_exactly(self) -> Self:
        """For validation while the vectors still change, when an index would not repay its building."""
        if self.network:
            from recokit.search import ExactRetriever

            self.retriever = ExactRetriever()
            self.retriever.index(self.network.vectors, self.network.vectors[:0], 1)
        return self

    def warm_up(self) -> None:
        self.counts.learn(np.zeros(0, np.int32), np.zeros(0, np.int64))

    def _take_tally(self, candidates: int) -> Tally:
        needed = (len(self.counts.tables.items), candidates, self.recipe.shortlist.neighbours)
        with suppress(IndexError):
            if (tally := self._tallies.pop()).fits(*needed):
                return tally
        return new_tally(*needed)
