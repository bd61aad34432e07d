"""The rules for answers, as the command line, the stream and the server are told them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:  # so that `recokit --help` does not wait for NumPy and Polars
    from recokit.ranking.item_table import ItemTable
    from recokit.ranking.rules import Boost, Rules

Mode = Literal["none", "current", "seen"]

SEEN_CLICKS = 1000  # exclude="seen" looks this far back


@dataclass(frozen=True)
class Filters:
    """What `Rules` takes, with the place of an item table that can be read again when it changes.

    >>> Filters(exclude="seen", items="items.csv", max_per={"brand": 2})
    """

    exclude: Mode | None = None  # None leaves it to the interface
    block: tuple[str, ...] = ()
    allow: tuple[str, ...] | None = None
    categories: tuple[str, ...] = ()
    items: str | None = None  # the item table: a file or a database URL
    items_table: str | None = None
    min_price: float | None = None
    max_price: float | None = None
    max_per: Mapping[str, int] = field(default_factory=dict, hash=False)
    boost: "Boost" = field(default_factory=dict, hash=False)

    @property
    def live_exclude(self) -> Mode:
        """A page has no use for the product that it shows, though the benchmarks count it."""
        return self.exclude or "current"

    def table(self) -> "ItemTable | None":
        """The item table, read afresh."""
        if self.items is None:
            return None
        from recokit.ranking.item_table import read_items  # Polars is slow to import

        return read_items(self.items, table=self.items_table)

    def rules_from(self, table: "ItemTable | None") -> "Rules | None":
        from recokit.ranking.rules import Rules

        if table is None and self == Filters(self.exclude):
            return None
        names = ("block", "allow", "categories", "min_price", "max_price", "max_per", "boost")
        options: dict[str, Any] = {name: getattr(self, name) for name in names}
        return Rules(**options) if table is None else table.rules(**options)

    def rules(self) -> "Rules | None":
        return self.rules_from(self.table())
