"""What a model's answers show, whether or not they are right: how much of the shop, how popular, how varied."""

from collections import Counter
from itertools import chain
from typing import Any

import numpy as np
import polars as pl

from recokit.data.attributes.likeness import NO_LABEL
from recokit.data.attributes.values import as_labels
from recokit.data.names import usual
from recokit.data.sessions import Sessions
from recokit.evaluation.examples import next_clicks
from recokit.support.arrays import NO_ROW, Ints, Mask

SAMPLED_LISTS = 2000  # that variety is measured on, give or take
VARIED_PLACES = 50  # of each; pairs grow with its square
MOST_SHOWN = 5


class Assortment:
    """The items of the training log and the item table, and which of them are alike."""

    def __init__(self, train: Sessions, attributes: pl.DataFrame | None) -> None:
        clicks = np.bincount(train.items, minlength=len(train.item_ids)).tolist()
        self.clicks = {item: count for item, count in zip(train.item_ids, clicks, strict=True) if count}
        self.items = {*self.clicks, *(() if attributes is None else attributes["item_id"])}
        self.variety_by = None if attributes is None else next(iter(usual(attributes.columns, "category")), None)
        if attributes is not None and self.variety_by:
            labels = zip(attributes["item_id"], as_labels(attributes[self.variety_by]).tolist(), strict=True)
            self._codes = {item: code for item, code in labels if code != NO_LABEL}
        else:
            self._codes = {item: code for code, item in enumerate(train.item_ids) if item in self.clicks}
            lasts, targets = next_clicks(train.offsets)
            self._neighbours = np.unique(_pairs(train.items[lasts], train.items[targets]))

    def variety(self, lists: list[list[str]]) -> float | None:
        """The percentage of pairs within a list that are unlike, of those that can be judged."""
        codes = np.full((len(lists), VARIED_PLACES), NO_ROW)
        for row, items in zip(codes, lists, strict=True):
            row[: len(items)] = [self._codes.get(item, NO_ROW) for item in items[:VARIED_PLACES]]
        one, other = (codes[:, places] for places in np.triu_indices(VARIED_PLACES, 1))
        judged = (one != NO_ROW) & (other != NO_ROW)
        return 100 * float(1 - self._alike(one[judged], other[judged]).mean()) if judged.any() else None

    def _alike(self, one: Ints, other: Ints) -> Mask:
        """In one category. Without categories: some training session clicked one right after the other."""
        return np.equal(one, other) if self.variety_by else np.isin(_pairs(one, other), self._neighbours)


class Exposure:
    """Is shown every answer of an evaluation."""

    def __init__(self, assortment: Assortment, examples: int) -> None:
        self._assortment, self._share = assortment, SAMPLED_LISTS / examples
        self._shown, self._rng = Counter[str](), np.random.default_rng(0)
        self._sample: list[list[str]] = []

    def watch(self, lists: list[list[str]]) -> None:
        self._shown.update(chain.from_iterable(lists))
        self._sample += [lists[place] for place in np.flatnonzero(self._rng.random(len(lists)) < self._share)]

    def figures(self) -> dict[str, Any]:
        clicks, items = self._assortment.clicks, self._assortment.items
        shown = sum(clicks.get(item, 0) * times for item, times in self._shown.items()) / (self._shown.total() or 1)
        clicked = sum(count**2 for count in clicks.values()) / sum(clicks.values())
        return {
            "variety": self._assortment.variety(self._sample),
            "coverage": 100 * len(items.intersection(self._shown)) / len(items),
            "popularity_bias": shown / clicked,
            "most_shown": [item for item, _ in self._shown.most_common(MOST_SHOWN)],
        }


def _pairs(one: Ints, other: Ints) -> Ints:
    """One number for each pair of codes, whichever way round it is."""
    return np.minimum(one, other).astype(np.int64) * 2**32 + np.maximum(one, other)
