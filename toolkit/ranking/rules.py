"""Business rules: which items may be recommended, how many of a kind, and which get a push."""

import math
from collections.abc import Iterable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from recokit.data.catalogue import Catalogue
from recokit.data.ids import as_id, label, spellings
from recokit.data.sessions import ItemId
from recokit.errors import RecokitError
from recokit.ranking.caps import Caps
from recokit.support.arrays import Floats, Mask

if TYPE_CHECKING:
    from recokit.data.items import ItemFacts
    from recokit.ranking.facets import Facets

Boost = Mapping[Any, float | Mapping[Any, float]]

MAX_BOOST = 1e6  # and its inverse is the least, so that scores stay finite and above zero


class Rules:
    """An item qualifies when it is not in `block`, and meets `allow`, `categories` and the prices where given.

    >>> model.recommend(["sku-1"], rules=Rules(block=["sku-9"], max_price=50, max_per={"brand": 2}))
    >>> model.recommend(["sku-1"], rules=Rules(boost={"sku-4": 3, "brand": {"acme": 1.5}}))

    `max_per` caps the items that share a value of an attribute; an item without a value is never capped.
    `boost` multiplies the score of an item, or of each item with a value of an attribute.
    The rules of `table` hold too, and its attributes go before the model's.
    An item without a price is outside any price range.
    The rules given as `within` hold as well, and cost nothing more however long their lists are.

    Keep the object between calls: it remembers its answer for each catalogue row.
    """

    def __init__(
        self,
        block: Iterable[ItemId] = (),
        allow: Iterable[ItemId] | None = None,
        *,
        categories: Iterable[str] = (),
        min_price: float | None = None,
        max_price: float | None = None,
        max_per: Mapping[str, int] | None = None,
        boost: Boost | None = None,
        table: "ItemFacts | None" = None,
        within: "Rules | None" = None,
    ) -> None:
        self.block = spellings(block, "block")
        self.allow = None if allow is None else spellings(allow, "allow")
        if table is not None:
            self.block |= table.blocked
            if table.allowed is not None:
                self.allow = table.allowed if self.allow is None else self.allow & table.allowed
        self.categories = [label(as_id(each)) for each in ([categories] if isinstance(categories, str) else categories)]
        self._prices = _checked_prices(min_price, max_price)
        self._max_per = _checked_caps(max_per)
        self._item_boosts, self._value_boosts = _checked_boosts(boost)
        self._within = within
        self._table: ItemFacts | None = within._table if table is None and within else table
        self._members = [*map(self._table.members, self.categories)] if self._table and self._table.categories else []
        self._masks: WeakKeyDictionary[Catalogue, Mask] = WeakKeyDictionary()
        self._factors: WeakKeyDictionary[Catalogue, Floats] = WeakKeyDictionary()

    def permits(self, item: str) -> bool:
        """By the lists and the table's categories. Prices and the model's own categories need `mask`."""
        return (
            self._lists_permit(item)
            and (not self._members or any(item in members for members in self._members))
            and (self._within is None or self._within.permits(item))
        )

    def permits_unknown(self, item: str) -> bool:
        """For a session's own id that the model lacks. No rule on attributes can vouch for it."""
        if self.categories or self._prices or self._max_per:
            return False
        return self._lists_permit(item) and (self._within is None or self._within.permits_unknown(item))

    def mask(self, catalogue: Catalogue) -> Mask:
        """[items], true where the row qualifies. Do not change it."""
        mask = self._masks.get(catalogue)
        if mask is None:
            mask = np.full(len(catalogue), self.allow is None)
            for items, verdict in ((self.allow or (), True), (self.block, False)):
                mask[list(catalogue.known(items))] = verdict
        elif len(mask) < len(catalogue):
            mask = np.append(mask, [self._lists_permit(item) for item in catalogue.ids[len(mask) :]])
        else:
            return mask
        if self.categories:
            members = np.zeros_like(mask)
            for category in self.categories:
                members[self._facets(catalogue).rows_in(category)] = True
            mask &= members
        if self._prices:
            prices, (lowest, highest) = self._facets(catalogue).prices(), self._prices
            mask &= (prices >= lowest) & (prices <= highest)
        if self._within:
            mask &= self._within.mask(catalogue)
        self._masks[catalogue] = mask
        return mask

    def caps(self, catalogue: Catalogue) -> Caps | None:
        if not (max_per := self._all_caps()):
            return None
        codes = np.stack([self._facets(catalogue).values(attribute)[0] for attribute in max_per])
        return Caps(codes, np.array([min(most, len(catalogue)) for most in max_per.values()], np.int64))

    def factors(self, catalogue: Catalogue) -> Floats | None:
        """[items], what each row's score is multiplied by, or None without a boost. Do not change it."""
        outer = self._within.factors(catalogue) if self._within else None
        if not (self._item_boosts or self._value_boosts):
            return outer
        if len(factors := self._factors.get(catalogue, np.ones(0))) == len(catalogue):
            return factors
        factors = np.ones(len(catalogue)) if outer is None else outer.copy()
        for item, factor in self._item_boosts.items():
            factors[list(catalogue.known([as_id(item, catalogue.rows)]))] *= factor
        for attribute, boosts in self._value_boosts.items():
            codes, code_of = self._facets(catalogue).values(attribute)
            by_code = np.ones(len(code_of) + 1)  # NO_VALUE picks the last place
            for value in boosts.keys() & code_of.keys():
                by_code[code_of[value]] = boosts[value]
            factors *= by_code[codes]
        self._factors[catalogue] = factors.clip(1 / MAX_BOOST, MAX_BOOST, out=factors)
        return factors

    def _all_caps(self) -> dict[str, int]:
        outer = self._within._all_caps() if self._within else {}
        return outer | {name: min(most, outer.get(name, most)) for name, most in self._max_per.items()}

    def _facets(self, catalogue: Catalogue) -> "Facets":
        from recokit.ranking.facets import Facets  # it needs Polars, which a plain answer does not wait for

        return Facets.of(catalogue, self._table)

    def _lists_permit(self, item: str) -> bool:
        return item not in self.block and (self.allow is None or item in self.allow)


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and value == value  # NaN is not


def _checked_prices(lowest: float | None, highest: float | None) -> tuple[float, float] | None:
    if lowest is None and highest is None:
        return None
    lowest, highest = -math.inf if lowest is None else lowest, math.inf if highest is None else highest
    if not (_is_number(lowest) and _is_number(highest) and lowest <= highest):
        raise RecokitError(f"{lowest!r} to {highest!r} is no price range: give numbers, the lower one as min_price")
    return lowest, highest


def _checked_caps(max_per: Mapping[str, int] | None) -> dict[str, int]:
    for attribute, most in _entries(max_per, 'max_per must be a mapping, such as {"brand": 2}'):
        if not (isinstance(attribute, str) and _is_number(most) and most >= 1 and most % 1 == 0):
            raise RecokitError(f"max_per cannot be {most!r} for {attribute!r}: give a whole number, 1 or more")
    return dict(max_per or {})


def _checked_boosts(boost: Boost | None) -> tuple[dict[str, float], dict[str, dict[str, float]]]:
    """(the factor of each item, of each value of each attribute)"""
    items: dict[str, float] = {}
    values: dict[str, dict[str, float]] = {}
    for key, given in _entries(boost, 'boost must be a mapping, such as {"sku-1": 2, "brand": {"acme": 1.5}}'):
        if isinstance(given, Mapping) and key != "item_id":
            values[str(key)] = {label(as_id(value)): _checked_factor(factor) for value, factor in given.items()}
        else:
            for item, factor in given.items() if isinstance(given, Mapping) else [(key, given)]:
                items[item if isinstance(item, str) else as_id(item)] = _checked_factor(factor)
    return items, values


def _checked_factor(factor: Any) -> float:
    if not (_is_number(factor) and 1 / MAX_BOOST <= factor <= MAX_BOOST):
        raise RecokitError(
            f"a boost cannot be {factor!r}: give a factor from {1 / MAX_BOOST:f} to {MAX_BOOST:,.0f}, such as 1.5"
        )
    return float(factor)


def _entries(mapping: Mapping[Any, Any] | None, complaint: str) -> Iterable[tuple[Any, Any]]:
    if mapping is not None and not isinstance(mapping, Mapping):
        raise RecokitError(complaint)
    return (mapping or {}).items()
