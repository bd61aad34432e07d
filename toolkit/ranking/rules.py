"""Business rules: which items may be recommended."""

from collections.abc import Iterable
from weakref import WeakKeyDictionary

import numpy as np

from recokit.data.catalogue import Catalogue
from recokit.data.sessions import ItemId, as_ids
from recokit.support.arrays import Mask


class Rules:
    """An item qualifies when it is in `allow` (if given) and not in `block`.

    >>> model.recommend(["sku-1"], rules=Rules(block=["sku-9"]))

    Keep the object between calls: it remembers its answer for each catalogue row.
    """

    def __init__(self, block: Iterable[ItemId] = (), allow: Iterable[ItemId] | None = None) -> None:
        self.block = frozenset(as_ids(block, "block"))
        self.allow = None if allow is None else frozenset(as_ids(allow, "allow"))
        self._masks: WeakKeyDictionary[Catalogue, Mask] = WeakKeyDictionary()

    def permits(self, item: str) -> bool:
        return item not in self.block and (self.allow is None or item in self.allow)

    def mask(self, catalogue: Catalogue) -> Mask:
        """[items], true where the row qualifies."""
        mask = self._masks.get(catalogue)
        if mask is None:
            mask = np.full(len(catalogue), self.allow is None)
            for items, verdict in ((self.allow or (), True), (self.block, False)):
                mask[list(catalogue.known(items))] = verdict
        elif len(mask) < len(catalogue):
            mask = np.append(mask, [self.permits(item) for item in catalogue.ids[len(mask) :]])
        self._masks[catalogue] = mask
        return mask
