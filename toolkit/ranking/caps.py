"""Variety: at most so many items for each value of an attribute."""

from typing import NamedTuple

import numpy as np

from recokit.support.arrays import NO_ROW, Ints, Mask
from recokit.support.kernels import kernel, step

NO_VALUE = -1  # the code of an item without one, which no cap holds back


class Caps(NamedTuple):
    codes: Ints  # [attributes, catalogue rows]: equal where the values are
    most: Ints  # [attributes]

    def kept(self, rows: Ints, k: int) -> Ints:
        """[lists, k]: the first places of each list of `rows` that the caps let in, ending in NO_ROW if fewer."""
        return _kept(np.ascontiguousarray(rows, np.int32), self.codes, self.most, k)  # type: ignore[no-any-return]

    def first(self, rows: Ints, k: int) -> Ints:
        """The first k rows of one list that the caps let in, or as many as there are."""
        places = self.kept(rows[None], k)[0]
        return rows[places[places != NO_ROW]]  # type: ignore[no-any-return]

    def have_room(self, chosen: Ints) -> Mask:
        """[catalogue rows]: could join the chosen ones."""
        room = np.ones(self.codes.shape[1], np.bool_)
        room[chosen] = False
        for codes, most in zip(self.codes, self.most, strict=True):
            values, counts = np.unique(codes[chosen], return_counts=True)
            room &= ~np.isin(codes, values[(counts >= most) & (values != NO_VALUE)])
        return room


def warm_up() -> None:
    Caps(np.zeros((1, 1), np.int32), np.ones(1, np.int64)).first(np.zeros(1, np.int32), 1)


@kernel
def _kept(rows: Ints, codes: Ints, most: Ints, k: int) -> Ints:
    places = np.full((len(rows), k), NO_ROW, np.int32)
    counts = np.zeros((len(codes), codes.max() + 1), np.int32)
    for each in range(len(rows)):
        size = 0
        for place, row in enumerate(rows[each]):
            if size == k:
                break
            if 0 <= row < codes.shape[1] and _fits(codes, row, counts, most):
                _count(codes, row, counts, 1)
                places[each, size] = place
                size += 1
        for place in places[each, :size]:
            _count(codes, rows[each, place], counts, -1)
    return places


@step
def _fits(codes: Ints, row: int, counts: Ints, most: Ints) -> bool:
    for attribute in range(len(most)):
        code = codes[attribute, row]
        if code != NO_VALUE and counts[attribute, code] >= most[attribute]:
            return False
    return True


@step
def _count(codes: Ints, row: int, counts: Ints, change: int) -> None:
    for attribute in range(len(codes)):
        if codes[attribute, row] != NO_VALUE:
            counts[attribute, codes[attribute, row]] += change
