"""Vectors that items share in training: one for each label, and for each range of a number.

An item's vector is its own plus those of its traits, so a click on one item also moves the items that are like it.
The sum is all that a trained network keeps.
"""

import numpy as np

from recokit.data.attributes.likeness import NO_LABEL
from recokit.data.catalogue import Catalogue
from recokit.support.arrays import Ints

NO_TRAIT = 0  # its vector stays zero
RANGES_PER_UNIT = 2  # of a number's spread


def traits_of(catalogue: Catalogue) -> Ints:
    """[trained items, attributes]: numbers from 1 that are equal where two items share a trait, or NO_TRAIT."""
    if catalogue.described is None:
        return np.zeros((catalogue.trained, 0), np.int32)
    labels, numbers = catalogue.described.labels[: catalogue.trained], catalogue.described.numbers[: catalogue.trained]
    values = np.hstack([np.where(labels == NO_LABEL, np.nan, labels), np.floor(RANGES_PER_UNIT * numbers)])
    traits, first = np.full(values.shape, NO_TRAIT, np.int32), NO_TRAIT + 1
    for column, given in enumerate(~np.isnan(values.T)):
        distinct, codes = np.unique(values[given, column], return_inverse=True)
        traits[given, column] = first + codes
        first += len(distinct)
    return traits
