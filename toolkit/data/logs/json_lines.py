"""JSON Lines: one event a line, or one session a line with its events in a list."""

import json
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, TextIO

import polars as pl

from recokit.data.logs.delimited import blocks
from recokit.data.logs.tables import LINE, EmptyTableError, Table
from recokit.errors import RecokitError

# Numbers stay as they were written, so that a long id keeps every digit. NaN is a missing value.
_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=lambda _: None)


def json_table(name: str, text: TextIO, lines_searched: int | None) -> Table:
    top = list(islice(text, lines_searched))
    start = "".join(top)
    if not start.strip():
        raise EmptyTableError(name)
    records = [_record(line) for line in top]
    columns = list(dict.fromkeys(column for record in records for column in record))
    if start.lstrip().startswith("[") or not columns:
        raise RecokitError(f"{name} is not JSON Lines: write one object a line (`jq -c '.[]'` converts an array)")
    nested = {column for record in records for column, value in record.items() if isinstance(value, list)}
    nested |= {column for column in columns if "." in column}
    return Table(name, columns, partial(_batches, start, text, nested), unit="line")


def _batches(start: str, text: TextIO, nested: set[str], wanted: dict[str, str]) -> Iterator[pl.DataFrame]:
    first = 1
    for block in blocks(start, text):
        lines = block.count("\n") + (not block.endswith("\n"))
        batch = _flat(block, wanted) if nested.isdisjoint(wanted.values()) else None
        if batch is not None and len(batch) == lines:
            yield batch.with_row_index(LINE, first)
        else:
            numbered = enumerate(block.split("\n"), first)
            rows = [(number, *row) for number, line in numbered if line.strip() for row in _rows(line, wanted)]
            yield pl.DataFrame(rows, schema={LINE: pl.UInt32} | dict.fromkeys(wanted, pl.String), orient="row")
        first += lines


def _flat(block: str, wanted: dict[str, str]) -> pl.DataFrame | None:
    """The fast way, which one broken line rules out."""
    try:
        return pl.read_ndjson(block.encode(), schema=dict.fromkeys(wanted.values(), pl.String)).select(
            pl.nth(list(dict.fromkeys(wanted.values())).index(column)).alias(role) for role, column in wanted.items()
        )
    except pl.exceptions.PolarsError:
        return None


def _record(line: str) -> dict[str, Any]:
    try:
        value = _DECODER.decode(line.rstrip().removesuffix(","))
    except (ValueError, RecursionError):
        return {}
    return _leaves(value) if isinstance(value, dict) else {}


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


def _rows(line: str, wanted: dict[str, str]) -> list[tuple[str | None, ...]]:
    record = _record(line)
    values = [record.get(column) for column in wanted.values()]
    items = record.get(wanted["item"])
    if not isinstance(items, list):
        return [tuple(map(_text, values))]
    columns = [value if isinstance(value, list) else [value] * len(items) for value in values]
    if any(len(column) != len(items) for column in columns):
        return [(None,) * len(values)]
    return [tuple(map(_text, row)) for row in zip(*columns, strict=True)]


def _text(value: Any) -> str | None:
    if isinstance(value, list):
        return "/".join(map(str, value))
    return value if value is None or isinstance(value, str) else json.dumps(value)
