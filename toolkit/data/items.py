"""The item table: what each product is like, and which may be recommended."""

import logging
from collections import defaultdict
from collections.abc import Container, Mapping
from dataclasses import dataclass, field
from typing import Any

import polars as pl

from recokit.data.ids import MISSING, label
from recokit.data.logs.descriptions import typed, values_of
from recokit.data.logs.id_columns import as_text, cleaned
from recokit.data.logs.lists import one_item_a_row
from recokit.data.logs.sources import Source
from recokit.data.logs.tables import LINE, OVERLONG, Table
from recokit.data.names import all_usual, listing, named, plain, usual
from recokit.errors import RecokitError

log = logging.getLogger("recokit")

# The answer in each kind of column that rules an item out.
_RULED_OUT_BY = {"blocked": True, "sold_out": True, "available": False, "stock": False, "allowed": False}
_FEW_BLOCKED = 10  # so short a block list may well hold only items that the model has yet to meet
_ATTRIBUTE = "attribute: "
_YES = "true|t|yes|y|x|on"
_NO = "false|f|no|n|off"
_WORDS_FOR_STOCK = {True: "in[ _-]?stock|available", False: "out[ _-]?of[ _-]?stock|sold[ _-]?out|unavailable"}
_NUMBER = r"\d[\d\s,.']*(?:e[+-]?\d+)?"


@dataclass(frozen=True)
class ItemFacts:
    """A table of stock or attributes lists the catalogue, and no other item qualifies. A block list only blocks."""

    blocked: frozenset[str]  # blocked, unavailable or not allowed, by any of its rows
    allowed: frozenset[str] | None  # None for a block list
    categories: Mapping[str, frozenset[str]] | None  # the items of each; None without such a column
    # `item_id` and each column that is no rule, as text or numbers. Of an item's several rows, the first value counts.
    attributes: pl.DataFrame | None = field(default=None, compare=False)

    def check(self, model: Container[str]) -> None:
        """Raises if the table is about other ids than the model's, so that its rules would silently do nothing."""
        ids = self.blocked | (self.allowed or frozenset())
        if not ids or any(item in model for item in ids):
            return
        problem = (
            f"none of the item table's {len(ids):,} ids, such as {min(ids)[:40]!r}, is an item of the model: "
            "put the ids that the log uses in a column named item_id"
        )
        if self.allowed is not None or len(ids) > _FEW_BLOCKED:
            raise RecokitError(problem)
        log.warning(problem)

    def members(self, category: str) -> frozenset[str]:
        return members_of(category, self.categories or {})


def members_of(category: str, categories: Mapping[str, frozenset[str]]) -> frozenset[str]:
    if category not in categories:
        examples = listing(sorted(categories)[:5])
        raise RecokitError(f"the items have no category {category[:40]!r}: give one such as {examples}")
    return categories[category]


def read_facts(source: Any, table: str | None, query: str | None, encoding: str) -> ItemFacts:
    parts: list[pl.DataFrame] = []
    # A JSON export may have the key `blocked` only on the few lines where it is true.
    Source(source, encoding, table, query, json_lines_searched=None).read(lambda each: parts.append(_verdicts(each)))
    if not parts:
        raise RecokitError("the item table has no rows: export it again")
    rows = pl.concat(parts, how="diagonal")
    # A table that rules out all that it lists is a block list, whatever else it says of those items.
    is_catalogue = rows["of_catalogue"].any() and not rows["ruled_out"].all()
    allowed = rows.filter("allowed") if "allowed" in rows else rows if is_catalogue else None
    return ItemFacts(
        blocked=frozenset(rows.filter("ruled_out")["item"]),
        allowed=None if allowed is None else frozenset(allowed["item"]),
        categories=_by_category(rows) if "categories" in rows else None,
        attributes=_attributes(rows) if is_catalogue else None,
    )


def _verdicts(table: Table) -> pl.DataFrame:
    """`item`, `ruled_out`, `of_catalogue`, and `allowed`, `categories` and the attributes if the table has them."""
    # Every column of a kind applies: with both `blocked` and `banned`, either one rules an item out.
    rules = {column: kind for kind in _RULED_OUT_BY for column in usual(table.columns, kind)}
    item = _item_column(table)
    others = [column for column in table.columns if column not in (item, *rules) and plain(column)]
    if not rules and not others:
        raise RecokitError(
            f"{table.name} has only ids: add a column such as category, price, available, stock, blocked or allowed"
        )
    log.debug(f"{table.name}: items in {item!r}, rules in {listing(rules)}")
    rows = _rows(table, item, [*rules, *others])
    verdicts = rows.select("item", *(_ATTRIBUTE + column for column in others), ruled_out=False)
    for column, kind in rules.items():
        answers = _answers(table, rows, column, kind)
        # Beside "in stock", an empty count means that nobody counts. Any other empty cell is a no.
        answers = answers.fill_null(kind == "stock" and not {"available", "sold_out"}.isdisjoint(rules.values()))
        verdicts = verdicts.with_columns(pl.col("ruled_out") | (answers == _RULED_OUT_BY[kind]))
        if kind == "allowed":
            verdicts = verdicts.with_columns(allowed=answers)
    if categories := [rows[_ATTRIBUTE + column] for column in usual(table.columns, "category")]:
        verdicts = verdicts.with_columns(categories=pl.concat_list(cleaned(each, "category") for each in categories))
    # Beside `blocked` alone, a column such as `reason` does not make a catalogue.
    describes = not rules or all_usual(table.columns, "category") or all_usual(table.columns, "description")
    return verdicts.with_columns(of_catalogue=bool(describes or {"available", "stock"} & set(rules.values())))


def _rows(table: Table, item: str, columns: list[str]) -> pl.DataFrame:
    wanted = {_ATTRIBUTE + column: column for column in columns}
    batches = [
        batch.with_columns(as_text(batch["item"]), *(values_of(batch[key], table.delimited) for key in wanted))
        for batch in map(one_item_a_row, table.batches({"item": item} | wanted))
    ]
    if not sum(map(len, batches)):
        raise RecokitError(f"{table.name} has no rows: export it again")
    rows = pl.concat(batches, how="diagonal")
    rows = rows.with_columns(cleaned(rows["item"], "item", table.delimited))
    broken = (rows["item"].fill_null("") == "") | (rows[OVERLONG].fill_null(False) if OVERLONG in rows else False)
    if broken.any():
        raise RecokitError(f"{table.place(rows[LINE].filter(broken)[0])} is malformed or has no item id: mend it")
    return rows


def _answers(table: Table, rows: pl.DataFrame, column: str, kind: str) -> pl.Series:
    """Null where a cell is empty."""
    values = rows[_ATTRIBUTE + column]
    answers = _yes_or_no(values, kind)
    if len(unclear := (answers.is_null() & values.is_not_null()).arg_true()):
        raise RecokitError(
            f"{table.place(rows[LINE][unclear[0]])}: cannot read {values[unclear[0]][:40]!r} in the column "
            f"{column!r}; write true, false or a number"
        )
    return answers


def _attributes(rows: pl.DataFrame) -> pl.DataFrame | None:
    columns = {key: key.removeprefix(_ATTRIBUTE) for key in rows.columns if key.startswith(_ATTRIBUTE)}
    if not columns:
        return None
    items = rows.filter(~pl.col("item").is_in(MISSING)).group_by(pl.col("item").alias("item_id"), maintain_order=True)
    texts = items.agg(
        pl.nth(rows.get_column_index(key)).first(ignore_nulls=True).alias(name) for key, name in columns.items()
    )
    return texts.with_columns(typed(texts[name]) for name in columns.values())


def _item_column(table: Table) -> str:
    found = usual(table.columns, "item")
    # Beside `id`, a column such as `product` may hold names, and rules on those would match nothing.
    if not any(plain(column).endswith("id") for column in found):
        found += named(table.columns, "id")
    if len(found) > 1:
        found = named(table.columns, "item_id") or found
    if len(found) != 1:
        problem = f"several item columns, {listing(found)}" if found else f"no item column in {listing(table.columns)}"
        raise RecokitError(f"{table.name} has {problem}: name the one that the model knows item_id")
    return found[0]


def _yes_or_no(values: pl.Series, kind: str) -> pl.Series:
    """Null where a value is neither. A count is a yes when it is above zero."""
    text = pl.first().str.normalize("NFKC").str.strip_chars().str.to_lowercase()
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
