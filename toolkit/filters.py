"""What to keep out of answers, as the command line, the stream and the server are told it."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from recokit.errors import RecokitError

if TYPE_CHECKING:  # so that `recokit --help` does not wait for NumPy and Polars
    from recokit.data.items import ItemTable
    from recokit.ranking.rules import Rules

SEEN_CLICKS = 1000  # exclude="seen" looks this far back


@dataclass(frozen=True)
class Filters:
    exclude: Literal["current", "seen"] | tuple[()] = ()
    block: tuple[str, ...] = ()
    allow: tuple[str, ...] | None = None
    categories: tuple[str, ...] = ()
    items: str | None = None  # the item table: a file or a database URL
    items_table: str | None = None

    def table(self) -> "ItemTable | None":
        """The item table, read afresh."""
        from recokit.data.items import read_items

        return None if self.items is None else read_items(self.items, table=self.items_table)

    def rules_from(self, table: "ItemTable | None") -> "Rules | None":
        from recokit.ranking.rules import Rules

        if table is not None:
            return table.rules(self.categories, self.block, self.allow)
        if self.categories:
            raise RecokitError("a category needs an item table that lists categories: add --items")
        return Rules(self.block, self.allow) if self.block or self.allow is not None else None

    def rules(self) -> "Rules | None":
        return self.rules_from(self.table())
