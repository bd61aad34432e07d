"""Item ids, their rows and their attributes."""

from collections.abc import Iterable, Sequence
from copy import copy
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from recokit.data.attributes.likeness import Described, Use
from recokit.data.attributes.lookalikes import Lookalikes
from recokit.errors import RecokitError
from recokit.support.arrays import NO_ROW, Ints, Mask

if TYPE_CHECKING:
    import polars as pl

VIEW = 0  # the code of a bare id, and of any event type that training did not meet


class Catalogue:
    """Gives each id a row: first the items that training met, then those that are only listed or were clicked live.

    Rows are in order of first appearance, so that no result depends on what ids are called.
    """

    def __init__(
        self,
        ids: Iterable[str] = (),
        popularity: Ints | None = None,
        event_types: Sequence[str] = (),
        attributes: "pl.DataFrame | None" = None,
        uses: Sequence[Use] = (),
    ) -> None:
        self.ids = list(ids)
        self.rows = dict(zip(self.ids, range(len(self.ids)), strict=True))
        self.popularity = np.zeros(0, np.int32) if popularity is None else popularity  # [trained items], in sessions
        self.trained = len(self.popularity)
        self.event_types, self.attributes, self.uses = tuple(event_types), attributes, tuple(uses)
        self.event_codes: dict[str | None, int] = {name: code for code, name in enumerate(event_types)}
        listed = [] if attributes is None else [self.add(item) for item in attributes["item_id"].to_list()]
        self.offered: Mask = np.arange(len(self.ids)) < self.trained  # the rows that need no live click to be shown
        self.offered[listed] = True
        self.placed: Mask = np.arange(len(self.ids)) < self.trained  # trained, or like an item that is
        self.described: Described | None = None
        self.lookalikes: Lookalikes | None = None
        if self.trained and attributes is not None and any(use.kind != "unused" for use in uses):
            from recokit.data.attributes.values import described  # a model without a table does not wait for Polars

            self.described = described(attributes, self.ids, uses, self.trained)
            self.lookalikes = Lookalikes(self.described, self.popularity)
            new = np.arange(self.trained, len(self.ids))
            self.placed[new] = self.lookalikes.of(new).nearest[:, 0] != NO_ROW

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def by_popularity(self) -> Ints:
        """The offered rows, those that the most training sessions clicked first."""
        new = self.trained + np.flatnonzero(self.offered[self.trained :])
        return np.append(np.argsort(-self.popularity, kind="stable"), new).astype(np.int32)

    def values(self, column: str) -> NDArray[Any]:
        """An attribute by row, for `Batch.lookup`. It is NaN or None where an item has none."""
        if self.attributes is None or column not in self.attributes:
            raise RecokitError(f"the items have no attribute {column!r}: train with an item table that has it")
        places = {item: place for place, item in enumerate(self.attributes["item_id"])}
        return self.attributes[column].gather([*map(places.get, self.ids)]).to_numpy()  # type: ignore[list-item]

    def add(self, item: str) -> int:
        row = self.rows.setdefault(item, len(self.ids))
        if row == len(self.ids):
            self.ids.append(item)
        return row

    def known(self, items: Iterable[str]) -> set[int]:
        return {self.rows[item] for item in items if item in self.rows}

    def copy(self) -> Self:
        """A catalogue that can grow without this one."""
        twin = copy(self)
        twin.ids, twin.rows = list(self.ids), dict(self.rows)
        return twin

    def with_attributes(self, attributes: "pl.DataFrame | None") -> "Catalogue":
        """Every row keeps its meaning, and the table's new items come after them."""
        return Catalogue(self.ids, self.popularity, self.event_types, attributes, self.uses)
