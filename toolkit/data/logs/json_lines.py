"""JSON Lines: one event a line, or one session a line with its events in a list."""

import io
import json
import re
from collections.abc import Iterator
from functools import partial
from typing import Any, TextIO

import polars as pl

from recokit.data.logs.lines import blocks, first_lines
from recokit.data.logs.tables import LINE, EmptyTableError, Table
from recokit.errors import RecokitError

# Numbers stay as they were written, so that a long id keeps every digit. NaN is a missing value.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)
_ID_ROLES = ("item", "session", "visitor")


def json_table(name: str, text: TextIO, lines_searched: int | None) -> Table:
    top = first_lines(text, lines_searched)
    start = "".join(top)
    if not start.strip():
        raise EmptyTableError(name)
    records = [_record(line) for line in top]
    columns = list(dict.fromkeys(column for record in records for column in record))
    if start.lstrip().startswith("[") or not columns:
        raise RecokitError(f"{name} is not JSON Lines: write one object a line (`jq -c '.[]'` converts an array)")
    nested = {column for record in records for column, value in record.items() if isinstance(value, list)}
    nested |= {column for column in columns if "." in column}
    batches, first_rows = (partial(_batches, start, rest, nested) for rest in (text, io.StringIO()))
    return Table(name, columns, batches, first_rows, unit="line")


def _batches(start: str, text: TextIO, nested: set[str], wanted: dict[str, str]) -> Iterator[pl.DataFrame]:
    first = 1
    for block in blocks(start, text):
        lines = block.count("\n") + (not block.endswith("\n"))
        batch = _flat(block, wanted) if nested.isdisjoint(wanted.values()) else None
        if batch is not None and len(batch) == lines:
            yield batch.with_row_index(LINE, first)
        else:
            records = {number: _record(line) for number, line in enumerate(block.split("\n"), first) if line.strip()}
            values = {role: _column([each.get(column) for each in records.values()]) for role, column in wanted.items()}
            yield pl.DataFrame({LINE: pl.Series(list(records), dtype=pl.UInt32)} | values)
        first += lines


def _flat(block: str, wanted: dict[str, str]) -> pl.DataFrame | None:
    """The fast way, which one broken line rules out. So does an id that is a list, or a number such as 7.10."""
    ids = [re.escape(json.dumps(column, ensure_ascii=False)) for role, column in wanted.items() if role in _ID_ROLES]
    if any(re.search(key + r"\s*:\s*(?:-?\d+[.eE]|[\[{])", block) for key in ids):
        return None
    try:
        return pl.read_ndjson(block.encode(), schema=dict.fromkeys(wanted.values(), pl.String)).select(
            pl.nth(list(dict.fromkeys(wanted.values())).index(column)).alias(role) for role, column in wanted.items()
        )
    except pl.exceptions.PolarsError:
        return None


def _record(line: str) -> dict[str, Any]:
    try:
        value = _DECODER.decode(line.rstrip().removesuffix(","))
        return _leaves(value) if isinstance(value, dict) else {}
    except (ValueError, RecursionError):
        return {}


def _leaves(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """{"a": {"b": 1}, "c": [{"d": 2}, {"d": 3}]} -> {"a.b": 1, "c.d": [2, 3]}"""
    leaves: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            leaves |= _leaves(value, f"{prefix}{key}.")
        elif isinstance(value, list) and all(isinstance(each, dict) for each in value):
            parts = [_leaves(each, f"{prefix}{key}.") for each in value]
            for column in dict.fromkeys(column for part in parts for column in part):
                leaves[column] = [part.get(column) for part in parts]
        else:
            leaves[prefix + key] = value
    return leaves


def _column(values: list[Any]) -> pl.Series:
    if list not in set(map(type, values)):
        return pl.Series(list(map(_text, values)), dtype=pl.String)
    lists = [list(map(_text, each)) if isinstance(each, list) else [_text(each)] for each in values]
    # From flat values, because Polars would make a Series of each list.
    flat = pl.DataFrame(
        {
            "row": [row for row, each in enumerate(lists) for _ in each],
            "value": pl.Series([value for each in lists for value in each], dtype=pl.String),
        }
    )
    return flat.group_by("row", maintain_order=True).agg("value")["value"]


def _text(value: Any) -> str | None:
    if isinstance(value, str):
        return value if value.isascii() else value.encode(errors="replace").decode()  # half of an emoji is valid JSON
    if isinstance(value, list) and all(isinstance(each, str) for each in value):
        return _text("/".join(value))
    return json.dumps(value) if isinstance(value, bool) else None
