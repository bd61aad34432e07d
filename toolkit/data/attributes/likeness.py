"""The used attributes as arrays in catalogue rows, and how alike they make two items."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from recokit.support.arrays import Floats, Ints
from recokit.support.kernels import step

NO_LABEL = -1
TEXT_LIKENESS = 8.0  # of equal texts, in log-odds: about that of sharing a small category
TYPICAL_DISTANCE = 1.0  # between two numbers, in their spread; stands in where one is missing


class Use(NamedTuple):
    """How one column of the item table is used."""

    column: str
    kind: Literal["label", "number", "text", "unused"]
    gain: float = 0.0  # how much closer neighbouring clicks are than chance has it: 1 if they always agree

    def __str__(self) -> str:
        ways = {"label": "as a label", "number": "as a number", "text": "as text"}
        return f"{self.column}: {ways.get(self.kind, 'not used, as it says little about the next click')}"


class Words(NamedTuple):
    """TF-IDF vectors of unit length. Item `i` has `codes[offsets[i]:offsets[i + 1]]`, in rising order."""

    offsets: Ints
    codes: Ints
    weights: Floats


class Described(NamedTuple):
    labels: Ints  # [items, label columns]
    label_likeness: Floats  # beside `labels`: the log-odds of being next that sharing this label adds
    numbers: Floats  # [items, number columns]: on a log scale, in units of their spread; NaN where missing
    number_slopes: Floats  # [number columns]: the log-odds that each unit of distance takes away
    words: Words  # of all text columns together


def columns_of(uses: Sequence[Use], kind: str) -> list[str]:
    return [use.column for use in uses if use.kind == kind]


@step
def cosine(words: Words, one: int, other: int) -> float:
    total, place = 0.0, words.offsets[other]
    for own in range(words.offsets[one], words.offsets[one + 1]):
        while place < words.offsets[other + 1] and words.codes[place] < words.codes[own]:
            place += 1
        if place < words.offsets[other + 1] and words.codes[place] == words.codes[own]:
            total += words.weights[own] * words.weights[place]
    return total


@step
def likeness(items: Described, one: int, other: int) -> float:
    """Roughly the log-odds that `other` follows `one`, from their attributes alone."""
    total: float = TEXT_LIKENESS * cosine(items.words, one, other)
    for column in range(items.labels.shape[1]):
        if items.labels[one, column] == items.labels[other, column] != NO_LABEL:
            total += items.label_likeness[one, column]
    for column in range(items.numbers.shape[1]):
        distance = abs(items.numbers[one, column] - items.numbers[other, column])
        total -= items.number_slopes[column] * (TYPICAL_DISTANCE if np.isnan(distance) else distance)
    return total
