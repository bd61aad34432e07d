"""Finds the items that look like one, among those that share a label, a word or a range of some number with it."""

from typing import NamedTuple

import numpy as np

from recokit.data.attributes.likeness import NO_LABEL, Described, likeness
from recokit.support.arrays import NO_ROW, Floats, Ints, offsets_of
from recokit.support.best import keep_best
from recokit.support.kernels import kernel

COMPARED = 800  # items that one is compared with, however large its category is
LIKELY = 48
NEAREST = 8
POPULARITY_WEIGHT = 0.5  # log-odds for each unit of log popularity; below 1, because the other sources favour it too
UNCLICKED = 2  # sessions added to every item's popularity, so that a new one has a chance
RANGES_PER_UNIT = 4  # of a number's spread


class Found(NamedTuple):
    """For some items, each best first and ending in NO_ROW."""

    likely: Ints  # [items, LIKELY]: alike and popular, so worth proposing after the item
    nearest: Ints  # [items, NEAREST]: the most alike of those that have clicks
    likeness: Floats  # beside `nearest`


class _Groups(NamedTuple):
    """A group is the items that share something. Both directions are ragged arrays."""

    of_item: Ints  # the smallest group first
    item_offsets: Ints
    members: Ints  # the most popular first, and the latest listed last
    member_offsets: Ints


class Lookalikes:
    """Each item's are found on first use, and kept."""

    def __init__(self, items: Described, popularity: Ints) -> None:
        count = len(items.labels)
        self._items, self._popularity = items, np.pad(popularity, (0, count - len(popularity)))
        self._groups, self._done = _grouped(items, self._popularity), np.zeros(count, np.bool_)
        # Zeroed pages cost no memory until they are written.
        likely, nearest = np.zeros((count, LIKELY), np.int32), np.zeros((count, NEAREST), np.int32)
        self._found = Found(likely, nearest, np.zeros(nearest.shape, np.float32))

    def of(self, rows: Ints) -> Found:
        missing = np.unique(rows[~self._done[rows]]).astype(np.int32)
        if len(missing):
            for kept, found in zip(
                self._found, _find(self._items, self._groups, self._popularity, missing), strict=True
            ):
                kept[missing] = found
            self._done[missing] = True
        return Found(self._found.likely[rows], self._found.nearest[rows], self._found.likeness[rows])


def _grouped(items: Described, popularity: Ints) -> _Groups:
    everyone = np.arange(len(popularity))
    owners, codes = [np.repeat(everyone, np.diff(items.words.offsets))], [items.words.codes]
    for labels in items.labels.T:
        owners.append(everyone[labels != NO_LABEL])
        codes.append(labels[owners[-1]])
    if items.labels.shape[1] > 1:  # those that share every label, who would be lost in large groups
        owners.append(everyone[(items.labels != NO_LABEL).any(axis=1)])
        codes.append(np.unique(items.labels[owners[-1]], axis=0, return_inverse=True)[1].ravel())
    for numbers in items.numbers.T:
        owners.append(everyone[np.isfinite(numbers)])
        codes.append(np.unique(np.floor(RANGES_PER_UNIT * numbers[owners[-1]]), return_inverse=True)[1])
    firsts = offsets_of(np.array([each.max(initial=-1) + 1 for each in codes]))
    owner, group = np.concatenate(owners), np.concatenate([*map(np.add, codes, firsts)])
    sizes = np.bincount(group)
    by_item, by_group = np.lexsort((sizes[group], owner)), np.lexsort((-popularity[owner], group))
    item_offsets = offsets_of(np.bincount(owner, minlength=len(everyone)))
    return _Groups(group[by_item], item_offsets, owner[by_group].astype(np.int32), offsets_of(sizes))


@kernel
def _find(items: Described, groups: _Groups, popularity: Ints, rows: Ints) -> Found:
    likely, nearest = np.full((len(rows), LIKELY), NO_ROW, np.int32), np.full((len(rows), NEAREST), NO_ROW, np.int32)
    alike, promise = np.zeros((len(rows), NEAREST), np.float32), np.zeros(LIKELY, np.float32)
    compared_with = np.zeros(len(popularity), np.int32)  # the place in `rows`, counted from 1
    for place, row in enumerate(rows):
        likely_size = nearest_size = 0
        compared_with[row] = place + 1
        for other in _sharing(groups, row):
            if compared_with[other] != place + 1:
                compared_with[other] = place + 1
                score = likeness(items, row, other)
                appeal = POPULARITY_WEIGHT * np.log(np.float32(popularity[other] + UNCLICKED))
                likely_size = keep_best(likely[place], promise, likely_size, other, score + appeal)
                if popularity[other]:
                    nearest_size = keep_best(nearest[place], alike[place], nearest_size, other, score)
    return Found(likely, nearest, alike)


@kernel
def _sharing(groups: _Groups, row: int) -> Ints:
    """At most COMPARED members of the item's groups. Of a large group, they are its most popular and its newest."""
    found, size = np.empty(COMPARED, np.int32), 0
    own = groups.of_item[groups.item_offsets[row] : groups.item_offsets[row + 1]]
    for place, group in enumerate(own):
        start, end = groups.member_offsets[group], groups.member_offsets[group + 1]
        taken = min(end - start, (COMPARED - size) // min(len(own) - place, 2))
        newest = taken // 4
        found[size : size + taken - newest] = groups.members[start : start + taken - newest]
        found[size + taken - newest : size + taken] = groups.members[end - newest : end]
        size += taken
    return found[:size]
