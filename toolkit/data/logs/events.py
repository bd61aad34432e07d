"""A log's usable rows as compact arrays, in file order. Every other row is counted and reported."""

import logging
from bisect import bisect_right
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from recokit.data.logs.columns import choose, item_columns, log_columns
from recokit.data.logs.descriptions import Descriptions
from recokit.data.logs.doubtful_times import settled
from recokit.data.logs.numbering import Numbering
from recokit.data.logs.positions import read_positions
from recokit.data.logs.sources import Source
from recokit.data.logs.tables import LINE, OVERLONG, Table
from recokit.data.times import both_readings, joined
from recokit.errors import RecokitError
from recokit.support.arrays import Mask

log = logging.getLogger("recokit")

_TEXT_ROLES = ("item", "session", "visitor", "event")
_OTHER = "other: "
_MONTH_FIRST = "time, month first"


@dataclass(frozen=True)
class Events:
    # One row an event. `time` is in nanoseconds, `position` is a number, and the rest index `texts`, or are -1.
    rows: pl.DataFrame
    texts: dict[str, pl.Series]
    unusable: int
    attributes: pl.DataFrame | None  # beside the texts of the items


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
    descriptions: Descriptions = field(default_factory=lambda: Descriptions({}, ()))
    first_time: str = ""  # as it was written, for messages
    unreadable: dict[str, tuple[int, str]] = field(default_factory=dict)  # role: (how many values, the first)

    def add(self, table: Table) -> None:
        columns = log_columns(table, self.flags)
        if not self.tables:
            self.columns = columns
            self.numberings = {role: Numbering() for role in _TEXT_ROLES if role in columns}
            others = item_columns(table, columns.values(), self.flags)
            category = self.flags.get("category") and choose(table, "category", self.flags)
            shown = {column: column for column in others if not category or column != "category"}
            self.descriptions = Descriptions(
                {
                    _OTHER + column: name
                    for column, name in (shown | ({category: "category"} if category else {})).items()
                },
                {_OTHER + column for column, certain in others.items() if certain},
            )
            log.info(f"{table.name}: {_described(columns)}")
        elif _needed(columns) != _needed(self.columns):
            raise RecokitError(
                f"{table.name} has {_described(columns)}, but {self.tables[0].name} has {_described(self.columns)}: "
                "read only files of one kind, or leave a column unused with a flag such as --time-column none"
            )
        self.tables.append(table)
        self.starts.append(self.count)
        # A time that can be read proves that a surplus separator moved no column before it.
        places = {role: table.columns.index(column) for role, column in columns.items()}
        anchored = max(places, key=places.__getitem__) == "time"
        others = {_OTHER + column: column for column in table.columns if _OTHER + column in self.descriptions.columns}
        # Each batch is digested on a second thread while the next one is parsed.
        with ThreadPoolExecutor(1) as thread:
            digested: Future[None] = thread.submit(lambda: None)
            for batch in table.batches(columns | others):
                digested.result()
                digested = thread.submit(self._digest, batch.drop(OVERLONG, strict=False) if anchored else batch)
            digested.result()

    def _digest(self, batch: pl.DataFrame) -> None:
        for role, numbering in self.numberings.items():
            numbering.add(batch[role])
        self.descriptions.add(batch, "session" if "session" in batch else "visitor")
        self.batches.append(self._order_keys(batch))
        self.count += len(batch)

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
            columns.append(positions := read_positions(written))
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
        with ThreadPoolExecutor() as threads:
            numbered = {role: threads.submit(each.finish, delimited) for role, each in self.numberings.items()}
        for role, future in numbered.items():
            codes, texts[role] = future.result()
            rows = rows.with_columns(pl.Series(role, codes))
        if "time" in rows:
            if self.time_format is None:
                times = settled(rows["time"], rows[_MONTH_FIRST], self.tables[0].name, self.first_time)
                rows = rows.with_columns(time=times)
            rows = rows.drop(_MONTH_FIRST)
        faults = self._faults(rows)
        unusable = np.logical_or.reduce(list(faults.values()))
        if count := int(unusable.sum()):
            first = int(unusable.argmax())
            where = f"{self._place(rows, first)} {next(fault for fault, found in faults.items() if found[first])}"
            if count == len(rows):
                raise RecokitError(
                    f"no row can be used: {where}; choose other columns, with a flag such as --time-column none"
                )
            log.warning(f"left out {count:,} of {len(rows):,} rows that cannot be used; the first: {where}")
            rows = rows.filter(~unusable)
        return Events(
            rows.drop(LINE, OVERLONG, strict=False).rechunk(),
            texts,
            count,
            self.descriptions.finish(texts["item"], delimited),
        )

    def _faults(self, rows: pl.DataFrame) -> dict[str, Mask]:
        faults = {}
        if OVERLONG in rows:
            faults["has more fields than the header"] = rows[OVERLONG].fill_null(False).to_numpy()
        owner = "session" if "session" in rows else "visitor"
        for role in ("item", owner):
            faults[f"is malformed or has no {role} id"] = rows[role].to_numpy() < 0
        if "time" in rows:
            faults["has no readable time"] = self._lacking(rows, "time", rows["time"].is_null())
        if "position" in rows and ("time" not in rows or "position" in self.unreadable):
            # Beside a time, a position only has ties to break.
            needed = rows.select(owner, "time").is_duplicated() if "time" in rows else True
            faults["has no readable position"] = self._lacking(rows, "position", rows["position"].is_null() & needed)
        return faults

    def _lacking(self, rows: pl.DataFrame, role: str, lacking: pl.Series) -> Mask:
        """A few bad values are bad rows, but many mean that the column is misunderstood."""
        count, value = self.unreadable.get(role, (0, ""))
        if count > len(rows) / 2 and lacking.any():
            fix = "give --time-format, such as '%d/%m/%y %H:%M', or" if role == "time" else "give"
            raise RecokitError(
                f"{self._place(rows, rows[role].is_null().arg_true()[0])}: cannot read the {role} {value!r}, "
                f"nor most others; {fix} another --{role}-column (or none)"
            )
        return lacking.to_numpy()


def _needed(columns: dict[str, str]) -> set[str]:
    return {role.split()[0] for role in columns}


def _described(columns: dict[str, str]) -> str:
    named: dict[str, list[str]] = {}
    for role, column in columns.items():
        named.setdefault(role.split()[0], []).append(repr(column))
    return ", ".join(f"{role} = {' + '.join(names)}" for role, names in named.items())
