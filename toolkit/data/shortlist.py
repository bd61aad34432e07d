"""What sources and features exchange with the pipeline: a search for candidates, and the candidates' named columns."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from recokit.errors import RecokitError
from recokit.support.arrays import Floats, Ints, Mask

NEVER = 1e-9  # stands in for a count of zero under a logarithm
POPULARITIES = ("popular_now", "popularity", "trained")  # the best that a model has is its answer to a cold session
# The reasons that `explain` weighs in a way of their own.
REPEAT, SIMILAR, POPULAR, TRENDING = "repeat", "similar to {nearest}", "popular", "trending"


class Search(NamedTuple):
    """What a source is asked for. The pipeline drops a proposal that is listed already or is not allowed."""

    size: int  # candidates that the answer needs
    allowed: Mask | None  # [catalogue rows], or None for all
    found: Ints  # [sessions, candidates]: what the earlier sources proposed, ending in -1
    related: int  # further places, for the session's own items and those clicked with them
    neighbours: int  # sessions that may vote through one click
    reranked: bool  # False if no reranker will read the features


class Column(NamedTuple):
    """One feature. A plain name stands for a Column with these defaults."""

    name: str
    reason: str | None = None  # what `explain` calls this evidence; "{last}" and "{nearest}" become item ids
    is_count: bool = False  # never negative, and best read as a logarithm
    blurred: bool = False  # a count of the item's own clicks, exact enough to recognise the item by
    learnable: bool = True  # False if a reranker that read it would overfit


@dataclass(frozen=True, eq=False)
class Shortlist:
    """`shortlist["follows"]` is one of its `columns`, as [sessions, candidates]."""

    rows: Ints  # [sessions, candidates], ending in -1 where there are fewer
    features: Floats  # [columns, sessions, candidates]
    columns: Sequence[Column]
    cold: Mask  # [sessions]: training met none of the session's items, nor any like them
    empty: Mask  # [sessions]: it has no click at all
    # For a reranker that is fitted on drawn candidates, each one's chance of having been drawn. Take its logarithm
    # off the scores under the softmax.
    inclusion: Floats | float = 1.0

    def __getitem__(self, feature: str) -> Floats:
        return self.features[self.places([feature])[0]]  # type: ignore[no-any-return]

    def __contains__(self, feature: str) -> bool:
        return feature in self._places

    def places(self, features: Sequence[str]) -> list[int]:
        """Where these are in `features`."""
        try:
            return list(map(self._places.__getitem__, features))
        except KeyError as error:
            raise RecokitError(f"there is no feature {error}; this model has {', '.join(self._places)}") from None

    @property
    def popular(self) -> Floats:
        """Log-probabilities, up to a constant, from popularity alone."""
        return np.log(self[next(filter(self.__contains__, POPULARITIES))] + np.float32(NEVER))  # type: ignore[no-any-return]

    @property
    def network(self) -> Floats:
        """The first stage's log-probabilities. Where there is no network, or it has no opinion, popularity's."""
        if "match" not in self:
            return self.popular
        scores = self["match"] + self["boost"]
        return np.where(self.cold[:, None], self.popular, scores) if self.cold.any() else scores

    def take(self, sessions: Ints | slice) -> "Shortlist":
        rows, features = self.rows[sessions], self.features[:, sessions]
        inclusion = np.broadcast_to(self.inclusion, self.rows.shape)[sessions]
        return Shortlist(rows, features, self.columns, self.cold[sessions], self.empty[sessions], inclusion)

    def require_finite(self) -> None:
        for column, values in zip(self.columns, self.features, strict=True):
            if not np.isfinite(values).all():
                raise RecokitError(f"the feature {column.name!r} has a value that is not finite")

    @cached_property
    def _places(self) -> dict[str, int]:
        return {column.name: place for place, column in enumerate(self.columns)}
