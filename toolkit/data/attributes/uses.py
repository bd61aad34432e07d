"""Decides how each column of an item table is used, by what it says about items that are clicked one after another."""

from collections.abc import Callable

import numpy as np
import polars as pl

from recokit.data.attributes.likeness import NO_LABEL, Use, Words, cosine
from recokit.data.attributes.values import as_labels, as_numbers, as_words
from recokit.data.sessions import Sessions
from recokit.support.arrays import Floats, Ints
from recokit.support.kernels import kernel

MOST_PAIRS = 10_000
SHUFFLES = 20
CLEAR = 4  # standard deviations from what shuffled values give
NUMERIC_SHARE = 0.9  # of a column's values, for it to be tried as numbers
MOST_COLUMNS = {"label": 4, "number": 2, "text": 3}  # each one costs time in every answer

Closeness = Callable[[Ints, Ints], Floats]  # from 0 to 1 for each pair of items that it can judge


def measured_uses(table: pl.DataFrame, sessions: Sessions) -> tuple[Use, ...]:
    """One for each column but `item_id`, the most telling first."""
    table, pairs = _neighbouring(table, sessions)
    uses = sorted((_use(column, pairs) for column in table.drop("item_id")), key=lambda use: -abs(use.gain))
    kept: list[Use] = []
    for use in uses:
        has_room = sum(each.kind == use.kind for each in kept) < MOST_COLUMNS.get(use.kind, 0)
        kept.append(use if has_room else Use(use.column, "unused"))
    return tuple(kept)


def _neighbouring(table: pl.DataFrame, sessions: Sessions) -> tuple[pl.DataFrame, Ints]:
    """(the rows of some items, [2, pairs] of those rows: different items that were clicked one after the other)"""
    places = {item: place for place, item in enumerate(table["item_id"])}
    clicks = np.array([places.get(item, -1) for item in sessions.item_ids], np.int64)[sessions.items]
    later = np.delete(np.arange(len(clicks)), sessions.offsets[:-1])
    later = later[(clicks[later] != clicks[later - 1]) & (clicks[later] >= 0) & (clicks[later - 1] >= 0)]
    later = np.random.default_rng(0).permutation(later)[:MOST_PAIRS]
    rows, pairs = np.unique(np.stack([clicks[later - 1], clicks[later]]), return_inverse=True)
    return table[rows], pairs.reshape(2, -1)


def _use(values: pl.Series, pairs: Ints) -> Use:
    """A column is a label if equal values tell more than near ones do."""
    labels, numbers = as_labels(values), as_numbers(values)

    def equal(one: Ints, other: Ints) -> Floats:
        given = (labels[one] != NO_LABEL) & (labels[other] != NO_LABEL)
        return (labels[one] == labels[other])[given].astype(np.float64)  # type: ignore[no-any-return]

    if np.isfinite(numbers).sum() >= NUMERIC_SHARE * values.count():
        ranks = pl.Series(numbers).fill_nan(None).rank().to_numpy() / max(len(numbers), 1)
        near = Use(values.name, "number", _gain(_if_unequal(labels, lambda a, b: 1 - abs(ranks[a] - ranks[b])), pairs))
    else:
        words = as_words(values)
        near = Use(values.name, "text", _gain(_if_unequal(labels, lambda a, b: _cosines(words, a, b)), pairs))
    best = max(Use(values.name, "label", _gain(equal, pairs)), near, key=lambda use: abs(use.gain))
    return best if best.gain else Use(values.name, "unused")


def _if_unequal(labels: Ints, closeness: Closeness) -> Closeness:
    def judge(one: Ints, other: Ints) -> Floats:
        judged = (labels[one] != labels[other]) & (labels[one] != NO_LABEL) & (labels[other] != NO_LABEL)
        found = closeness(one[judged], other[judged])
        return found[np.isfinite(found)]

    return judge


def _gain(closeness: Closeness, pairs: Ints) -> float:
    """0 unless it is clearly more, or less, than with the values dealt to the items at random."""
    if not pairs.size:
        return 0.0
    rng = np.random.default_rng(0)
    found, *shuffled = (
        closeness(*each) for each in [pairs, *(rng.permutation(pairs.max() + 1)[pairs] for _ in range(SHUFFLES))]
    )
    if not all(map(len, [found, *shuffled])):
        return 0.0
    chance = np.array([each.mean() for each in shuffled])
    excess = found.mean() - chance.mean()
    if abs(excess) <= CLEAR * (chance.std() + 1 / len(found)):
        return 0.0
    return round(float(excess / (1 - chance.mean())), 4)


@kernel
def _cosines(words: Words, ones: Ints, others: Ints) -> Floats:
    return np.array([cosine(words, ones[pair], others[pair]) for pair in range(len(ones))], np.float64)
