"""The one path from clicks to ranked items, in catalogue rows. Every interface and every evaluation runs it."""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from recokit.contracts import Reranker, Retriever
from recokit.counts.ring import Counts
from recokit.counts.votes import Tally, new_tally
from recokit.data.catalogue import Catalogue
from recokit.ranking.shortlist import FEATURES, Shortlist, add_counts, add_network
from recokit.settings.recipe import Recipe
from recokit.support.arrays import Floats, Ints, Mask, offsets_of

if TYPE_CHECKING:
    from recokit.network.network import Network

EVERYTHING = np.ones(0, np.bool_)
COMPARED = 8  # latest clicks that a reranker compares a candidate's vector with
NEW_REPEAT = 0.1  # odds that a visitor returns to an item that the model has never met
PRIOR_WEIGHT = 4  # live votes that one training session is worth
PRIOR_VOTES = (5, 1000)  # and the whole model, at the least and at the most


class Retrieved(NamedTuple):
    clicks: Ints
    offsets: Ints
    allowed: Mask
    rows: Ints  # [sessions, count]
    cold: Mask  # [sessions]: the model was trained on none of the session's items
    encoded: tuple[Ints, Ints, Floats, Floats] | None  # the clicks that the network knows, their offsets, its output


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

    def retrieve(self, clicks: Ints, offsets: Ints, count: int, allowed: Mask | None = None) -> Retrieved:
        """The first stage: at least `count` rows for each session, if that many qualify."""
        popular, sessions = self.counts.popular, len(offsets) - 1
        searchable = None if allowed is None else allowed[: len(popular)]  # later rows were learned live
        qualifying = len(popular) if searchable is None else int(np.count_nonzero(searchable))
        count = min(max(count, self.recipe.shortlist.retrieved), qualifying)
        known = (clicks >= 0) & (clicks < len(popular))
        read = (clicks[known], offsets_of(known)[offsets])
        cold = read[1][1:] == read[1][:-1]
        rows, warm, encoded = np.empty((sessions, count), np.int32), np.zeros(sessions, np.bool_), None
        if self.network and self.retriever:
            encoded, warm = (*read, *self.network.encode(*read)), ~cold
            if count and warm.any():
                rows[warm] = self.retriever.search(encoded[2][warm], count, searchable)
        if not warm.all():
            rows[~warm] = (popular if searchable is None else popular[searchable[popular]])[:count]
        return Retrieved(clicks, offsets, EVERYTHING if allowed is None else allowed, rows, cold, encoded)

    def shortlist(self, retrieved: Retrieved, before: Ints | None = None) -> Shortlist:
        """`before` is from `Counts.admit`, to learn each session's last click on the way."""
        config, counts, (sessions, count) = self.recipe.shortlist, self.counts, retrieved.rows.shape
        related = max(config.related, self.recipe.network.max_clicks, count // 2)
        rows = np.full((sessions, count + related), -1, np.int32)
        features = np.zeros((sessions, len(FEATURES), rows.shape[1]), np.float32)
        # Nothing reads the votes of a model that has no reranker and has learned nothing live.
        voting = self.reranker or before is not None or counts.has_live_clicks
        tally = self._take_tally(rows.shape[1])
        counts.clicks = add_counts(
            counts.tables, counts.clicks, retrieved.clicks, retrieved.offsets,
            np.full(sessions, -2) if before is None else before, retrieved.rows, retrieved.allowed,
            config.neighbours if voting else 0, tally, rows, features,
        )  # fmt: skip
        self._tallies.append(tally)
        if self.network and retrieved.encoded:
            add_network(self.network.vectors, *retrieved.encoded, COMPARED if self.reranker else 0, rows, features)
        return Shortlist(rows, features, retrieved.cold)

    def rank(self, retrieved: Retrieved, before: Ints | None = None) -> tuple[Ints, Floats]:
        return self.order(self.shortlist(retrieved, before))

    def order(self, shortlist: Shortlist) -> tuple[Ints, Floats]:
        """(rows, probabilities), each [sessions, candidates], best first, ending in -1 rows where there are fewer."""
        chances = self.chances(shortlist)
        order = np.argsort(-chances, axis=1, kind="stable") + chances.shape[1] * np.arange(len(chances))[:, None]
        return shortlist.rows.take(order), chances.take(order)

    def chances(self, shortlist: Shortlist) -> Floats:
        """[sessions, candidates]: the probability of each being next, and -1 where there is no candidate."""
        logits = (self.reranker.score(shortlist) if self.reranker else shortlist.network).astype(np.float64)
        if shortlist.cold.any():
            logits[shortlist.cold] = np.log(shortlist["popularity"][shortlist.cold] + 1e-9)
        missing = shortlist.rows < 0
        logits[missing] = -1e30
        chances = np.exp(logits - logits.max(axis=1, keepdims=True))
        chances /= chances.sum(axis=1, keepdims=True)
        if self.counts.has_live_clicks:
            # The model is a prior that live votes update. It weighs more, the more it knew about the last click.
            votes, known = shortlist["live"], shortlist["last_trained"][:, :1]
            prior = np.clip(PRIOR_WEIGHT * known, *PRIOR_VOTES)
            if self.reranker:  # it has read these clicks with the other counts, but can judge only items it has met
                votes = votes / (1 + np.minimum(known, shortlist["trained"]))
            votes = votes + prior * NEW_REPEAT * shortlist["recency"] * (shortlist["trained"] == 0)
            chances = (prior * chances + votes) / (prior + votes.sum(axis=1, keepdims=True))
        chances[missing] = -1
        return chances  # type: ignore[no-any-return]

    def with_own_counts(self) -> Self:
        """A pipeline that can learn clicks without changing this one."""
        return replace(self, catalogue=Catalogue(self.catalogue.ids), counts=self.counts.copy())

    def searching_exactly(self) -> Self:
        """For validation while the vectors still change, when an index would not repay its building."""
        if self.network:
            from recokit.network.search import ExactRetriever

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
