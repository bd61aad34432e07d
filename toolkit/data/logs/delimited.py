"""CSV and its relatives. Polars parses each block of lines, and the csv module takes over where it is irregular."""

import csv
import io
import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain
from typing import TextIO

import polars as pl

from recokit.data.logs.lines import blocks, first_lines, rest_of_line
from recokit.data.logs.tables import FIRST_ROWS, LINE, OTHER, OVERLONG, Batches, EmptyTableError, Table
from recokit.data.names import recognised
from recokit.errors import RecokitError

log = logging.getLogger("recokit")

_USUAL_SEPARATORS = (",", ";", "\t", "|")
_RARE_SEPARATORS = ("::", " ")  # these also occur within values, so they count only where no other separator fits
_ONE_CHARACTER = "\x1f"  # stands in for "::", which no parser takes
_LINES_SEARCHED = 100  # for the header


@dataclass(frozen=True)
class Header:
    """What is known of a file's columns before it is opened."""

    names: Sequence[str] | None = None  # of a file that has no header
    usual_names: Sequence[str] | None = None  # the same, but only if the file turns out to have none
    flagged: Sequence[str] = ()  # some names, which help to find the header


def delimited_table(name: str, text: TextIO, known: Header) -> Table:
    top = first_lines(text, FIRST_ROWS)
    rows, rare = _parsed(top, _USUAL_SEPARATORS), _parsed(top, _RARE_SEPARATORS)
    if not rows:
        raise EmptyTableError(name)
    if "\0" in top[0]:
        raise RecokitError(f"{name} is not UTF-8 text: give --encoding (such as utf-16), or export it as CSV")
    column_names = known.names

    def likeness(row: tuple[int, str, list[str]]) -> tuple[int, int]:
        return recognised(row[2], known.flagged), len(row[2])

    best = max(rows, key=likeness)
    if likeness(best)[0] < 2 and rare and likeness(max(rare, key=likeness))[0] >= 2:
        best = max(rare, key=likeness)
    if column_names is None and likeness(best)[0] < 2:
        column_names = known.usual_names
    if column_names is None:
        skipped, separator, header = best
    else:
        header = [column.strip() for column in column_names]
        fitting = [row for row in rows + rare if len(row[2]) == len(header)]
        if not fitting:
            raise RecokitError(
                f"{name} does not have {len(header)} columns with any usual separator: name each in --column-names"
            )
        number, separator, first = fitting[0]
        skipped = number if recognised(first) >= 2 else 0
    if (title := rows[0][0]) < skipped:
        log.info(f"{name}: the header is on line {skipped}, and the text from line {title} up to it is not read")
    # Two columns of one name stay two, so that the choice between them is reported.
    columns = [f"{column} ({at + 1})" if column in header[:at] else column for at, column in enumerate(header)]

    def body(rest: TextIO, is_sample: bool) -> Batches:
        return lambda wanted: _Body(name, rest, start, skipped + 1, separator, columns, is_sample).batches(wanted)

    start = "".join(top[skipped:])
    return Table(name, columns, body(text, False), body(io.StringIO(), True), unit="line", delimited=True)


def _parsed(lines: list[str], separators: Sequence[str]) -> list[tuple[int, str, list[str]]]:
    """(line number, separator, fields) for each way to read the lines that may be the header."""
    return [
        (number, separator, fields)
        for number, line in enumerate(lines[:_LINES_SEARCHED], 1)
        for separator in separators
        if any(fields := _fields(*_with_one_character(line.strip(" \n") + "\n", separator)))
    ]


def _with_one_character(text: str, separator: str) -> tuple[str, str]:
    return (text, separator) if len(separator) == 1 else (text.replace(separator, _ONE_CHARACTER), _ONE_CHARACTER)


def _fields(line: str, separator: str) -> list[str]:
    cut = line[: csv.field_size_limit()]
    return [field.strip() for field in next(csv.reader([cut], delimiter=separator, skipinitialspace=True), [])]


def _despite_stray_quotes(line: str, separator: str) -> list[str | None]:
    """A name such as `"Best" shoes` spoils its own field, which becomes None, and not the rest of its row."""
    if line.count('"') % 2 or len(line) > csv.field_size_limit():
        return [None]
    return [field if field in line else None for field in _fields(line, separator)]


@dataclass
class _Body:
    """The lines below the header."""

    name: str
    text: TextIO
    start: str  # what the search for the header has already read
    line: int  # the number of the next line
    separator: str
    columns: list[str]
    is_sample: bool  # it may end within a quoted field

    def batches(self, wanted: dict[str, str]) -> Iterator[pl.DataFrame]:
        places = {role: self.columns.index(column) for role, column in wanted.items()}
        # Files that were joined end to end repeat their header, and with it their byte order mark.
        is_header = pl.all_horizontal(
            pl.col(role).eq_missing(column) | pl.col(role).eq_missing(f"\ufeff{column}")
            for role, column in list(wanted.items())[:2]
        )
        written = self.separator
        for text in blocks(self.start, self.text):
            block, self.separator = _with_one_character(text, written)
            batch = self._regular(block, places)
            if batch is None:
                batch = self._irregular(block, places)
            yield (batch if batch[OVERLONG].any() else batch.drop(OVERLONG)).filter(~is_header)

    def _regular(self, block: str, places: dict[str, int]) -> pl.DataFrame | None:
        """None unless each line is one well-formed row."""
        quoted, data, width = '"' in block, block.encode(), len(self.columns)
        if quoted and f'{self.separator} "' in block:
            return None
        if self.separator == " " and ("  " in block or "\n " in f"\n{block}"):  # the columns are aligned
            return None
        try:
            batch = (
                pl.scan_csv(
                    data,
                    has_header=False,
                    separator=self.separator,
                    schema={str(place): pl.String for place in range(width + 1)},
                    truncate_ragged_lines=True,
                    missing_columns="insert",
                    extra_columns="ignore",
                )
                .select(
                    *(pl.col(str(place)).alias(role) for role, place in places.items()),
                    (pl.col(str(width)).str.strip_chars() != "").fill_null(False).alias(OVERLONG),
                )
                .collect()
                .with_row_index(LINE, self.line)
            )
        except (pl.exceptions.PolarsError, OSError):  # Polars takes text that starts with x^ for zlib data
            return None
        if quoted and len(batch) != block.count("\n") + (not block.endswith("\n")):
            return None
        self.line += len(batch)
        if any(batch[role].has_nulls() for role in places if not role.startswith(OTHER)):
            return batch.filter(pl.read_lines(data).to_series().str.contains(f'[^\\s"{self.separator}]'))
        return batch

    def _irregular(self, block: str, places: dict[str, int]) -> pl.DataFrame:
        lines, width = io.StringIO(block).readlines(), len(self.columns)
        # A quoted line break may carry the last row past the end of the block.
        following = iter(partial(rest_of_line, self.text), "")
        reader = csv.reader(chain(lines, following), delimiter=self.separator, skipinitialspace=True, strict=True)
        rows = []
        fields: Sequence[str | None]
        while (done := reader.line_num) < len(lines):
            try:
                fields = next(reader)
            except csv.Error:
                if reader.line_num > done + 1:
                    if self.is_sample:
                        break
                    raise RecokitError(
                        f"{self.name}, line {self.line + done}: a quotation mark is never closed; close or remove it"
                    ) from None
                fields = _despite_stray_quotes(lines[done], self.separator)
            if any(field is None or field.strip() for field in fields):
                values = [(fields[place] or None) if place < len(fields) else None for place in places.values()]
                rows.append((self.line + done, any(field and field.strip() for field in fields[width:]), *values))
        self.line += reader.line_num
        schema = {LINE: pl.UInt32, OVERLONG: pl.Boolean} | dict.fromkeys(places, pl.String)
        return pl.DataFrame(rows, schema=schema, orient="row")
