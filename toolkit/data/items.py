"""The item table: what is blocked, allowed, in stock, and in which category."""

import logging
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import polars as pl

from recokit.data.logs.columns import candidates, listing, named, plain
from recokit.data.logs.ids import as_text, cleaned, label
from recokit.data.logs.sources import Source
from recokit.data.logs.tables import LINE, OVERLONG, Table
from recokit.data.sessions import ItemId, as_ids
from recokit.errors import RecokitError
from recokit.ranking.rules import Rules

log = logging.getLogger("recokit")

# The answer in each kind of column that rules an item out. An empty cell is a no.
_RULED_OUT_BY = {"blocked": True, "sold_out": True, "available": False, "stock": False, "allowed": False}
_YES = "true|t|yes|y|x|on"
_NO = "false|f|no|n|off|"
_WORDS_FOR_STOCK = {True: "in[ _-]?stock|available", False: "out[ _-]?of[ _-]?stock|sold[ _-]?out|unavailable"}
_NUMBER = r"\d[\d\s,.']*(?:e[+-]?\d+)?"


@dataclass(frozen=True)
class ItemTable:
    """An item that the table does not list qualifies, unless there is an `allowed` column or a category is asked for.

    >>> rules = read_items("items.csv").rules(categories=["shoes"])
    >>> model.recommend(["sku-1"], rules=rules)
    """

    blocked: frozenset[str]  # blocked, unavailable or not allowed, by any of its rows
    allowed: frozenset[str] | None  # None without such a column
    categories: Mapping[str, frozenset[str]] | None  # the items of each, likewise

    def rules(
        self, categories: Sequence[str] = (), block: Iterable[ItemId] = (), allow: Iterable[ItemId] | None = None
    ) -> Rules:
        """The table's rules, narrowed to any of `categories` and by two more lists. Nothing here widens them."""
        limits = [] if self.allowed is None else [self.allowed]
        if allow is not None:
            limits.append(frozenset(as_ids(allow, "allow")))
        if categories:
            limits.append(self._items_in([categories] if isinstance(categories, str) else categories))
        return Rules(self.blocked.union(as_ids(block, "block")), frozenset.intersection(*limits) if limits else None)

    def _items_in(self, categories: Sequence[str]) -> frozenset[str]:
        if self.categories is None:
            raise RecokitError("the item table has no categories to filter by: add a column named category")
        labels = [label(str(category)) for category in categories]
        if unknown := [each for each in labels if each not in self.categories]:
            log.warning(f"the item table has no item in the category {listing(unknown)}")
        return frozenset(item for each in labels for item in self.categories.get(each, ()))


def read_items(
    source: Any, *, table: str | None = None, query: str | None = None, encoding: str = "utf-8"
) -> ItemTable:
    """Read an item table from a file, database or data frame. Whatever is unclear is an error, never a yes."""
    parts: list[pl.DataFrame] = []
    # A JSON export may have the key `blocked` only on the few lines where it is true.
    Source(source, encoding, table, query, json_lines_searched=None).read(lambda each: parts.append(_verdicts(each)))
    if not parts:
        raise RecokitError("the item table has no rows: export it again")
    rows = pl.concat(parts, how="diagonal")
    return ItemTable(
        blocked=frozenset(rows.filter("ruled_out")["item"]),
        allowed=frozenset(rows.filter("allowed")["item"]) if "allowed" in rows else None,
        categories=_by_category(rows) if "categories" in rows else None,
    )


def _verdicts(table: Table) -> pl.DataFrame:
    """The columns `item` and `ruled_out`, and `allowed` and `categories` if the table has them."""
    # Every column of a kind applies: with both `blocked` and `banned`, either one rules an item out.
    rules = [(kind, column) for kind in (*_RULED_OUT_BY, "category") for column in candidates(table, kind)]
    item = _item_column(table)
    if not rules:
        raise RecokitError(
            f"{table.name} has no rule among its columns {listing(table.columns)}: "
            "name one category, available, stock, blocked or allowed"
        )
    log.debug(f"{table.name}: items in {item!r}, rules in {listing(column for _, column in rules)}")
    wanted = {"item": item} | {f"rule {place}": column for place, (_, column) in enumerate(rules)}
    batches = [
        batch.with_columns(as_text(batch["item"]), pl.col(list(wanted)[1:]).cast(pl.String))
        for batch in table.batches(wanted)
    ]
    if not sum(map(len, batches)):
        raise RecokitError(f"{table.name} has no rows: export it again")
    rows = pl.concat(batches, how="diagonal")
    verdicts = pl.DataFrame({"item": cleaned(rows["item"], "item", table.delimited), "ruled_out": False})
    broken = verdicts["item"].is_null() | (rows[OVERLONG].fill_null(False) if OVERLONG in rows else False)
    if broken.any():
        raise RecokitError(f"{table.place(rows[LINE].filter(broken)[0])} is malformed or has no item id: mend it")

    categories = []
    for place, (kind, column) in enumerate(rules):
        values = rows[f"rule {place}"]
        if kind == "category":
            categories.append(cleaned(values, "category", table.delimited))
            continue
        answers = _yes_or_no(values, kind)
        if answers.has_nulls():
            row = answers.is_null().arg_true()[0]
            raise RecokitError(
                f"{table.place(rows[LINE][row])}: cannot read {values[row][:40]!r} in the column {column!r}; "
                "write true, false or a number"
            )
        verdicts = verdicts.with_columns(pl.col("ruled_out") | (answers == _RULED_OUT_BY[kind]))
        if kind == "allowed":
            verdicts = verdicts.with_columns(allowed=answers)
    return verdicts.with_columns(categories=pl.concat_list(categories)) if categories else verdicts


def _item_column(table: Table) -> str:
    found = candidates(table, "item")
    # Beside `id`, a column such as `product` may hold names, and rules on those would match nothing.
    if not any(plain(column).endswith("id") for column in found):
        found += named(table, "id")
    if len(found) > 1:
        found = named(table, "item_id") or found
    if len(found) != 1:
        problem = f"several item columns, {listing(found)}" if found else f"no item column in {listing(table.columns)}"
        raise RecokitError(f"{table.name} has {problem}: name the one that the model knows item_id")
    return found[0]


def _yes_or_no(values: pl.Series, kind: str) -> pl.Series:
    """Null where a value is neither. A count is a yes when it is above zero."""
    text = pl.first().fill_null("").str.normalize("NFKC").str.strip_chars().str.to_lowercase()
    yes, no = _YES, _NO
    if kind in ("available", "stock"):
        yes, no = f"{yes}|{_WORDS_FOR_STOCK[True]}", f"{no}|{_WORDS_FOR_STOCK[False]}|-{_NUMBER}"
    elif kind in ("blocked", "allowed"):
        yes = f"{yes}|{kind}"
    answer = (
        pl.when(text.str.contains(f"^(?:{yes})$"))
        .then(True)
        .when(text.str.contains(f"^(?:{no})$"))
        .then(False)
        .when(text.str.contains(f"^{_NUMBER}$"))
        .then(text.str.contains("^[^e]*[1-9]"))
    )
    return values.to_frame().select(answer).to_series()


def _by_category(rows: pl.DataFrame) -> dict[str, frozenset[str]]:
    pairs = rows.select("categories", "item").explode("categories").drop_nulls()
    members: dict[str, set[str]] = defaultdict(set)
    for category, items in pairs.group_by("categories").agg("item").iter_rows():
        members[label(category)].update(items)
    return {category: frozenset(items) for category, items in members.items()}
