"""The item table as users meet it: what it says, and the rules that follow."""

from collections.abc import Iterable, Sequence
from typing import Any

from recokit.data.items import ItemFacts, read_facts
from recokit.data.sessions import ItemId
from recokit.ranking.rules import Rules


class ItemTable(ItemFacts):
    """What `read_items` gives.

    >>> rules = read_items("items.csv").rules(categories=["shoes"])
    >>> model.recommend(["sku-1"], rules=rules)
    """

    def rules(
        self,
        categories: Sequence[str] = (),
        block: Iterable[ItemId] = (),
        allow: Iterable[ItemId] | None = None,
        **more: Any,
    ) -> Rules:
        """The table's rules, narrowed by any that `Rules` takes. Nothing here widens them."""
        return Rules(block, allow, categories=categories, table=self, **more)


def read_items(
    source: Any, *, table: str | None = None, query: str | None = None, encoding: str = "utf-8"
) -> ItemTable:
    """Read an item table from a file, database or data frame. Whatever is unclear is an error, never a yes."""
    return source if isinstance(source, ItemTable) else ItemTable(**vars(read_facts(source, table, query, encoding)))
