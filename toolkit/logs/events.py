"""A log's usable rows as compact arrays, in file order. Every other row is counted and reported."""

import logging
from bisect import bisect_right
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from recokit.arrays import Ints, Mask
from recokit.errors import RecokitError
from recokit.logs.columns import log_columns
from recokit.logs.ids import Numbering
from recokit.logs.sources import Source
from recokit.logs.tables import LINE, OVERLONG, Table
from recokit.logs.times import SECOND, both_readings, format_hint, joined

log = logging.getLogger("recokit")

_TEXT_ROLES = ("item", "session", "visitor", "event", "category")
_MONTH_FIRST = "time, month first"


@dataclass(frozen=True)
class Events:
    # One row an event. `time` is in nanoseconds, `position` is a number, and the rest index `texts`, or are -1.
    rows: pl.DataFrame
    texts: dict[str, pl.Series]
    unusable: int


def read_events(source: Source, flags: Mapping[str, str | None], time_format: str | None) -> Events:
    collector = _Collector(flags, time_format)
    source.read(collector.add)
    return collector.finish()


@dataclass
class _Collector:
    flags: Mapping[str, str | None]
    time_format: str | None
    columns: dict[str, str] = field(default_factory=dict)  # those of the first table
    tables: list[Table] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)  # the first row of each table
    batches: list[pl.DataFrame] = field(default_factory=list)
    count: int = 0
    numberings: dict[str, Numbering] = field(default_factory=dict)
    first_time: str = ""  # as it was written, for messages
    unreadable: dict[str, tuple[int, str]] = field(default_factory=dict)  # role: (how many values, the first)

    def add(self, table: Table) -> None:
        columns = log_columns(table, self.flags)
        if not self.tables:
            self.columns = columns
            self.numberings = {role: Numbering() for role in _TEXT_ROLES if role in columns}
            log.info(f"{table.name}: {_described(columns)}")
        elif _needed(columns) != _needed(self.columns):
            raise RecokitError(
                f"{table.name} has {_described(columns)}, but {self.tables[0].name} has {_described(self.columns)}: "
                "read only files of one kind, or leave a column unused with a flag such as --time-column none"
            )
        self.tables.append(table)
        self.starts.append(self.count)
        # A time that can be read proves that a surplus separator moved no column before it.
        places = {role: table.columns.index(column) for role, column in columns.items() if role != "category"}
        anchored = max(places, key=places.__getitem__) == "time"
        # Numbering the ids takes as long as all the rest, so it runs one batch behind on a thread of its own.
        with ThreadPoolExecutor(1) as thread:
            numbered: Future[None] = thread.submit(lambda: None)
            for batch in table.batches(columns):
                numbered.result()
                numbered = thread.submit(self._number, batch)
                self.batches.append(self._order_keys(batch.drop(OVERLONG, strict=False) if anchored else batch))
                self.count += len(batch)
            numbered.result()

    def _number(self, batch: pl.DataFrame) -> None:
        for role, numbering in self.numberings.items():
            numbering.add(batch[role])

    def _order_keys(self, batch: pl.DataFrame) -> pl.DataFrame:
        columns = [batch[name] for name in (LINE, OVERLONG) if name in batch]
        if "time" in batch:
            written = joined([column for column in batch if column.name.startswith("time")])
            self.first_time = self.first_time or str(written.drop_nulls().first() or "")
            times, month_first = both_readings(written, self.time_format)
            times = times.alias("time")
            columns += [times, month_first.alias(_MONTH_FIRST)]
            self._note_unreadable(written, times.fill_null(month_first))
        if "position" in batch:
            written = batch["position"]
            positions = written.cast(pl.Int64 if written.dtype == pl.String else pl.Float64, strict=False)
            if positions.null_count() > written.null_count():
                # Only whole numbers, since 1.200 may be one and a fifth or twelve hundred.
                digits = written.cast(pl.String).str.normalize("NFKC").str.strip_chars()
                positions = digits.str.replace(r"\.00?$", "").cast(pl.Int64, strict=False)
            columns.append(positions.cast(pl.Float64).fill_nan(None))
            self._note_unreadable(written, positions)
        return pl.DataFrame(columns)

    def _note_unreadable(self, written: pl.Series, read: pl.Series) -> None:
        if read.null_count() > written.null_count():
            values = written.filter(read.is_null()).drop_nulls()
            count, first = self.unreadable.get(read.name, (0, str(values[0])[:40]))
            self.unreadable[read.name] = (count + len(values), first)

    def _place(self, rows: pl.DataFrame, row: int) -> str:
        return self.tables[bisect_right(self.starts, row) - 1].place(rows[LINE][row])

    def finish(self) -> Events:
        if not self.count:
            raise RecokitError(f"{self.tables[0].name if self.tables else 'the log'} has no rows: export it again")
        rows = pl.concat(self.batches, how="diagonal", rechunk=False)
        self.batches.clear()
        texts, delimited = {}, any(table.delimited for table in self.tables)
        for role in list(self.numberings):
            codes, texts[role] = self.numberings.pop(role).finish(delimited)
            rows = rows.with_columns(pl.Series(role, codes))
        if "time" in rows:
            rows = rows.with_columns(time=self._settled_times(rows)).drop(_MONTH_FIRST)
        faults = self._faults(rows)
        unusable = np.logical_or.reduce(list(faults.values()))
        if count := int(unusable.sum()):
            first = int(unusable.argmax())
            where = f"{self._place(rows, first)} {next(fault for fault, found in faults.items() if found[first])}"
            if count == len(rows):
                raise RecokitError(f"no row can be used: {where}; check the choice of columns")
            log.warning(f"left out {count:,} of {len(rows):,} rows that cannot be used; the first: {where}")
            rows = rows.filter(~unusable)
        return Events(rows.drop(LINE, OVERLONG, strict=False), texts, count)

    def _faults(self, rows: pl.DataFrame) -> dict[str, Mask]:
        faults = {}
        if OVERLONG in rows:
            faults["has more fields than the header"] = rows[OVERLONG].fill_null(False).to_numpy()
        for role in ("item", "session" if "session" in rows else "visitor"):
            codes: Ints = rows[role].to_numpy()
            faults[f"is malformed or has no {role} id"] = codes < 0
        if order := next((role for role in ("time", "position") if role in rows), None):
            missing = rows[order].is_null().to_numpy()
            faults[f"has no readable {order}"] = missing
            count, value = self.unreadable.get(order, (0, ""))
            if count > len(rows) / 2:
                fix = "give --time-format, such as '%d/%m/%y %H:%M', or" if order == "time" else "give"
                raise RecokitError(
                    f"{self._place(rows, int(missing.argmax()))}: cannot read the {order} {value!r}, nor most "
                    f"others; {fix} another --{order}-column (or none)"
                )
        return faults

    def _settled_times(self, rows: pl.DataFrame) -> pl.Series:
        """What only the whole log can tell: the order of day and month, and what small numbers mean."""
        times = self._day_or_month_first(rows["time"], rows[_MONTH_FIRST])
        if self.time_format is not None or not times.count():
            return times
        if times.is_between(30_000 * SECOND, 60_000 * SECOND).sum() > 0.99 * times.count():
            raise RecokitError(
                f"{self.tables[0].name}: a time such as {self.first_time} could be a spreadsheet's date or a count "
                "of seconds; give --time-format spreadsheet or --time-format epoch"
            )
        # Among real dates, a 0 or a 1970-01-01 stands for a time that nobody recorded.
        early = times < 10**8 * SECOND
        if early.any() and (times > 5 * 10**8 * SECOND).sum() >= times.count() / 2:
            return times.set(early.fill_null(False), None)
        return times

    def _day_or_month_first(self, day_first: pl.Series, month_first: pl.Series) -> pl.Series:
        only_day_first = (day_first.is_not_null() & month_first.is_null()).any()
        only_month_first = (month_first.is_not_null() & day_first.is_null()).any()
        if only_day_first != only_month_first:
            return day_first if only_day_first else month_first
        if day_first.equals(month_first):
            return day_first
        hints = [format_hint(self.first_time, month_first=choice) or "%d/%m/%Y" for choice in (False, True)]
        raise RecokitError(
            f"{self.tables[0].name}: a date such as {self.first_time!r} could be day-first or month-first; "
            f"give --time-format {hints[0]!r} or --time-format {hints[1]!r}"
        )


def _needed(columns: dict[str, str]) -> set[str]:
    return {role.split()[0] for role in columns}


def _described(columns: dict[str, str]) -> str:
    named: dict[str, list[str]] = {}
    for role, column in columns.items():
        named.setdefault(role.split()[0], []).append(repr(column))
    return ", ".join(f"{role} = {' + '.join(names)}" for role, names in named.items())
