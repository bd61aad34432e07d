"""What rules know of items: categories, prices and any other attribute, by catalogue row."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary, proxy

import numpy as np
import polars as pl
from numpy.typing import NDArray

from recokit.data.attributes.values import as_numbers
from recokit.data.catalogue import Catalogue
from recokit.data.ids import label
from recokit.data.items import ItemFacts, members_of
from recokit.data.logs.id_columns import as_text
from recokit.data.names import listing, plain, usual
from recokit.errors import RecokitError
from recokit.ranking.caps import NO_VALUE
from recokit.support.arrays import Floats, Ints

_PRICE_NAMES = ("price", "itemprice", "unitprice", "productprice", "saleprice")
_CHOICES_SHOWN = 8


class Facets:
    """Each is worked out on first use and kept. An item table's column goes before the model's of the same name."""

    def __init__(self, catalogue: Catalogue, table: ItemFacts | None) -> None:
        self._catalogue, self._table = proxy(catalogue), table
        frames = (None if table is None else table.attributes, catalogue.attributes)
        self._frames = [frame for frame in frames if frame is not None]
        self._columns: dict[tuple[str, str], _Column] = {}
        self._category_rows: dict[str, tuple[Ints, int]] = {}  # (the rows, the catalogue's length then)

    @classmethod
    def of(cls, catalogue: Catalogue, table: ItemFacts | None) -> "Facets":
        """Shared, so that rules which are made for one request do not read the attributes again."""
        kept = _KEPT.setdefault(catalogue, {})
        facets = kept.get(table is None)
        if facets is None or facets._table is not table:
            facets = kept[table is None] = cls(catalogue, table)
        return facets

    def values(self, attribute: str) -> tuple[Ints, Mapping[str, int]]:
        """([items] a code for each row's value or NO_VALUE, the code of each value's label)"""
        frame, name = self._find(attribute, [plain(attribute)])
        if ("labels", name) not in self._columns:
            self._columns["labels", name] = _Column.of_labels(frame["item_id"], frame[name])
        column = self._columns["labels", name]
        return column.by_row(self._catalogue), column.codes

    def prices(self) -> Floats:
        """[items], NaN where a row has no price."""
        frame, name = self._find("price", _PRICE_NAMES)
        if ("numbers", name) not in self._columns:
            self._columns["numbers", name] = _Column.of_numbers(frame["item_id"], frame[name])
        return self._columns["numbers", name].by_row(self._catalogue)

    def rows_in(self, category: str) -> Ints:
        members, ids = members_of(category, self._categories), self._catalogue.ids
        if category not in self._category_rows:
            self._category_rows[category] = np.fromiter(self._catalogue.known(members), np.int64), len(ids)
        rows, length = self._category_rows[category]
        if added := [row for row in range(length, len(ids)) if ids[row] in members]:
            rows = np.append(rows, added)
        self._category_rows[category] = rows, len(ids)
        return rows

    @cached_property
    def _categories(self) -> Mapping[str, frozenset[str]]:
        if self._table is not None and self._table.categories is not None:
            return self._table.categories
        frame, name = self._find("category", ["category"])
        members: dict[str, frozenset[str]] = {}
        for value, items in frame.group_by(as_text(frame[name])).agg("item_id").drop_nulls().iter_rows():
            members[label(value)] = members.get(label(value), frozenset()).union(items)
        return members

    def _find(self, attribute: str, spellings: Sequence[str]) -> tuple[pl.DataFrame, str]:
        for frame in self._frames:
            found = [name for spelling in spellings for name in frame.columns if plain(name) == spelling]
            if "category" in spellings:
                found += usual(frame.columns, "category")
            if found:
                return frame, found[0]
        known = dict.fromkeys(name for frame in self._frames for name in frame.columns if name != "item_id")
        choices = f"choose from {listing(list(known)[:_CHOICES_SHOWN])}, or " if known else ""
        raise RecokitError(f"the items have no attribute {attribute[:40]!r}: {choices}add a table with it as --items")


_KEPT: WeakKeyDictionary[Catalogue, dict[bool, Facets]] = WeakKeyDictionary()


class _Column:
    """One attribute, in the order of a catalogue that may grow."""

    def __init__(self, ids: pl.Series, values: list[Any], missing: np.generic, codes: Mapping[str, int]) -> None:
        self.codes, self._missing = codes, missing
        self._value: Callable[[str, Any], Any] = dict(zip(ids.to_list(), values, strict=True)).get
        self._by_row = np.empty(0, missing.dtype)

    @classmethod
    def of_labels(cls, ids: pl.Series, values: pl.Series) -> "_Column":
        codes: dict[str, int] = {}
        texts = as_text(values).to_list()
        coded = [NO_VALUE if text is None else codes.setdefault(label(text), len(codes)) for text in texts]
        return cls(ids, coded, np.int32(NO_VALUE), codes)

    @classmethod
    def of_numbers(cls, ids: pl.Series, values: pl.Series) -> "_Column":
        numbers = as_numbers(values)
        if np.isnan(numbers).all():
            raise RecokitError(f"the attribute {values.name!r} holds no numbers: write prices such as 12.50")
        return cls(ids, numbers.tolist(), np.float64(np.nan), {})

    def by_row(self, catalogue: Catalogue) -> NDArray[Any]:
        if added := [self._value(item, self._missing) for item in catalogue.ids[len(self._by_row) :]]:
            self._by_row = np.append(self._by_row, np.array(added, self._by_row.dtype))
        return self._by_row
