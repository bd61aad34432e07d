"""A log's usable rows as compact arrays, in file order. Every other row is counted and reported."""

import logging
from bisect import bisect_right
from collections import Counter
from collections.abc import Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field, replace

import numpy as np
import polars as pl

from recokit.data.ids import DECIMAL
from recokit.data.logs.columns import Layout
from recokit.data.logs.descriptions import Descriptions, values_of, written
from recokit.data.logs.doubtful_times import is_month_first, refuse_spreadsheet_days, without_impossible
from recokit.data.logs.id_columns import without_guards
from recokit.data.logs.lists import one_item_a_row
from recokit.data.logs.numbering import Numbering, without
from recokit.data.logs.owners import refuse_shared_zero, with_one_owner
from recokit.data.logs.positions import DOUBTFUL_NAMES, counts_clicks, read_positions
from recokit.data.logs.sources import Source
from recokit.data.logs.tables import LINE, OTHER, OVERLONG, Table
from recokit.data.logs.time_columns import both_readings, joined
from recokit.data.names import UNUSED, listing, plain
from recokit.data.reading import Reading
from recokit.errors import RecokitError
from recokit.support.arrays import Mask

log = logging.getLogger("recokit")

_TEXT_ROLES = ("item", "session", "visitor", "event")
_MONTH_FIRST = "time, month first"


@dataclass(frozen=True)
class Events:
    # One row an event. `time` is in nanoseconds, `position` is a number, and the rest index `texts`, or are -1.
    # They have a `session` or a `visitor`, and the log's other columns as text if those were asked for.
    rows: pl.DataFrame
    texts: dict[str, pl.Series]
    unusable: int
    placeholders: dict[str, int]  # how often each one stood for an item, a session or a visitor
    attributes: pl.DataFrame | None  # beside the texts of the items
    reading: Reading  # with what these rows have shown


def read_events(source: Source, flags: Mapping[str, str], reading: Reading, keep_others: bool) -> Events:
    """`flags` has the columns that the user named, and the time format if they named it."""
    collector = _Collector(flags, reading, keep_others)
    source.read(collector.add)
    return collector.finish()


@dataclass
class _Collector:
    flags: Mapping[str, str]
    reading: Reading
    keep_others: bool
    roles: dict[str, list[str]] = field(default_factory=dict)  # those of the first table
    named: set[str] = field(default_factory=set)  # the roles whose column was not guessed
    separator: str | None = None
    tables: list[Table] = field(default_factory=list)
    starts: list[int] = field(default_factory=list)  # the first row of each table
    batches: list[pl.DataFrame] = field(default_factory=list)
    count: int = 0
    numberings: dict[str, Numbering] = field(default_factory=dict)
    descriptions: Descriptions = field(default_factory=lambda: Descriptions({}))
    first_time: str = ""  # as it was written, for messages
    unreadable: dict[str, tuple[int, str]] = field(default_factory=dict)  # role: (how many values, the first)

    def add(self, table: Table) -> None:
        layout = self._next_layout(table) if self.count else self._first_layout(table)
        self.tables.append(table)
        self.starts.append(self.count)
        wanted = {
            f"{role} {place}" if place else role: column
            for role, columns in layout.roles.items()
            for place, column in enumerate(columns)
        }
        # A time that can be read proves that a surplus separator moved no column before it.
        anchored = max(wanted, key=lambda role: table.columns.index(wanted[role])) == "time"
        others = {OTHER + column: column for column in layout.others}
        wanted |= {
            key: column for key, column in others.items() if self.keep_others or key in self.descriptions.columns
        }
        # Each batch is digested on a second thread while the next one is parsed.
        with ThreadPoolExecutor(1) as thread:
            digested: Future[None] = thread.submit(lambda: None)
            for batch in table.batches(wanted):
                digested.result()
                digested = thread.submit(self._digest, batch.drop(OVERLONG, strict=False) if anchored else batch)
            digested.result()

    def _first_layout(self, table: Table) -> Layout:
        layout = Layout(table, self.flags, self.reading)
        self.roles, self.separator = layout.roles, layout.item_separator()
        self.named = set(filter(layout.is_named, self.roles))
        self.numberings = {
            role: Numbering(role == "item" and self.reading.decimal_items) for role in _TEXT_ROLES if role in self.roles
        }
        self.descriptions = Descriptions(layout.attributes())
        log.info(f"{table.name}: {_described(self._sure_roles())}")
        return layout

    def _next_layout(self, table: Table) -> Layout:
        """What the first table has shown holds for the others."""
        columns = {**self.reading.columns, **{role: ",".join(names) for role, names in self.roles.items()}}
        layout = Layout(table, self.flags, replace(self.reading, columns=columns))
        optional = {"visitor"} if "session" in self.roles and "visitor" not in self.named else set()
        if layout.roles.keys() - optional != self.roles.keys() - optional:
            raise RecokitError(
                f"{table.name} has {_described(layout.roles)}, but {self.tables[0].name} has {_described(self.roles)}: "
                "read only files of one kind, or leave a column unused with a flag such as --time-column none"
            )
        return layout

    def _sure_roles(self) -> dict[str, list[str]]:
        """Beside a session, a visitor that nobody named matters only if session ids turn out to be shared."""
        is_unsure = "session" in self.roles and "visitor" not in self.named
        return {role: columns for role, columns in self.roles.items() if not (role == "visitor" and is_unsure)}

    def _digest(self, batch: pl.DataFrame) -> None:
        batch = one_item_a_row(batch, self.separator)
        for role, numbering in self.numberings.items():
            numbering.add(batch.get_column(role, default=pl.repeat(None, len(batch), eager=True).alias(role)))
        self.descriptions.add(batch)
        others = [written(column) for column in batch if self.keep_others and column.name.startswith(OTHER)]
        others = list(map(without_guards, others)) if self.tables[-1].delimited else others
        self.batches.append(self._order_keys(batch).with_columns(others))
        self.count += len(batch)

    def _order_keys(self, batch: pl.DataFrame) -> pl.DataFrame:
        columns = [batch[name] for name in (LINE, OVERLONG) if name in batch]
        if "time" in batch:
            values = joined([batch[name] for name in sorted(batch.columns) if name.startswith("time")])
            times, month_first = both_readings(values, self.reading.time_format)
            if not self.count and not times.count() and "time_format" not in self.flags:
                self.reading = replace(self.reading, time_format=None)  # it was the format of another log
                times, month_first = both_readings(values, None)
            self.first_time = self.first_time or str(values.drop_nulls().first() or "")
            times = times.alias("time")
            columns += [times, month_first.alias(_MONTH_FIRST)]
            self._note_unreadable(values, times.fill_null(month_first))
        if "position" in batch:
            columns.append(positions := read_positions(batch["position"]))
            self._note_unreadable(batch["position"], positions)
        return pl.DataFrame(columns)

    def _note_unreadable(self, cells: pl.Series, read: pl.Series) -> None:
        if read.null_count() > cells.null_count() and len(
            values := values_of(cells.filter(read.is_null())).drop_nulls()
        ):
            count, first = self.unreadable.get(read.name, (0, str(values[0])[:40]))
            self.unreadable[read.name] = (count + len(values), first)

    def _place(self, rows: pl.DataFrame, row: int) -> str:
        return self.tables[bisect_right(self.starts, row) - 1].place(rows[LINE][row])

    def finish(self) -> Events:
        if not self.count:
            raise RecokitError(f"{self.tables[0].name if self.tables else 'the log'} has no rows: export it again")
        rows = pl.concat(self.batches, how="diagonal", rechunk=False)
        self.batches.clear()
        name, delimited = self.tables[0].name, any(table.delimited for table in self.tables)
        rows, texts, placeholders = self._with_codes(rows, delimited)
        roles = self._sure_roles()
        if "session" not in rows:
            refuse_shared_zero(rows["visitor"], texts["visitor"], self.reading, name)
        elif "visitor" in rows:
            rows, texts["session"], is_within = with_one_owner(rows, texts, is_sure="visitor" in roles)
            if is_within:
                roles = self.roles
                log.info(f"a session id counts only within its {listing(roles['visitor'])}")
        columns = {
            role: column for role, column in self.reading.columns.items() if column == UNUSED or role == "category"
        }
        columns |= {role: column for role, column in self.flags.items() if role != "time_format"}
        columns |= {role: ",".join(names) for role, names in roles.items()}
        if "time" in rows:
            rows = self._with_settled_times(rows)
        elif "position" in rows and not self._is_ordered_by_position(rows):
            rows, columns["position"] = rows.drop("position"), UNUSED
        usable = self._usable(rows, placeholders).drop(LINE, OVERLONG, strict=False).rechunk()
        reading = replace(
            self.reading,
            columns=columns,
            item_separator=self.separator or self.reading.item_separator,
            decimal_items=self.reading.decimal_items or texts["item"].str.contains(DECIMAL).any(),
        )
        attributes = self.descriptions.finish(texts["item"], delimited, reading.decimal_items)
        return Events(usable, texts, len(rows) - len(usable), placeholders, attributes, reading)

    def _with_codes(
        self, rows: pl.DataFrame, delimited: bool
    ) -> tuple[pl.DataFrame, dict[str, pl.Series], dict[str, int]]:
        texts, placeholders = {}, Counter[str]()
        with ThreadPoolExecutor() as threads:
            numbered = {role: threads.submit(each.finish, delimited) for role, each in self.numberings.items()}
        for role, future in numbered.items():
            codes, texts[role] = future.result()
            codes, found = without(
                self.reading.nobody if role == "visitor" else self.reading.missing, codes, texts[role]
            )
            if role in ("item", "session" if "session" in numbered else "visitor"):
                placeholders.update(found)
            rows = rows.with_columns(pl.Series(role, codes))
        del placeholders[""]
        return rows, texts, dict(placeholders.most_common())

    def _with_settled_times(self, rows: pl.DataFrame) -> pl.DataFrame:
        name, example = self.tables[0].name, self.first_time
        month_first = is_month_first(rows["time"], rows[_MONTH_FIRST], self.reading.month_first, name, example)
        self.reading = replace(self.reading, month_first=month_first)
        times = rows[_MONTH_FIRST if month_first else "time"]
        if self.reading.time_format is None:
            refuse_spreadsheet_days(times, name, example)
        return rows.with_columns(time=without_impossible(times)).drop(_MONTH_FIRST)

    def _is_ordered_by_position(self, rows: pl.DataFrame) -> bool:
        (column,) = self.roles["position"]
        if "position" in self.named or "position" in self.unreadable or plain(column) not in DOUBTFUL_NAMES:
            return True
        return counts_clicks(rows.filter(pl.col("session") >= 0), "session", self.tables[0].name, column)

    def _usable(self, rows: pl.DataFrame, placeholders: dict[str, int]) -> pl.DataFrame:
        faults = self._faults(rows)
        unusable = np.logical_or.reduce(list(faults.values()))
        if not (count := int(unusable.sum())):
            return rows
        first = int(unusable.argmax())
        where = f"{self._place(rows, first)} {next(fault for fault, found in faults.items() if found[first])}"
        if placeholders:
            counts = ", ".join(f"{text!r} ({times:,})" for text, times in placeholders.items())
            where += f"; taken for missing ids, unless --keep-id names them: {counts}"
        if count == len(rows):
            raise RecokitError(
                f"no row can be used: {where}; with a flag such as --session-column or --time-column none, "
                f"choose other columns among {listing(self.tables[0].columns)}"
            )
        log.warning(f"left out {count:,} of {len(rows):,} rows that cannot be used; the first: {where}")
        return rows.filter(~unusable)

    def _faults(self, rows: pl.DataFrame) -> dict[str, Mask]:
        faults = {}
        if OVERLONG in rows:
            faults["has more fields than the header"] = rows[OVERLONG].fill_null(False).to_numpy()
        owner = "session" if "session" in rows else "visitor"
        for role in ("item", owner):
            faults[f"is malformed or has no {role} id"] = rows[role].to_numpy() < 0
        if "time" in rows:
            faults["has no readable time, or one that cannot be true"] = self._lacking(
                rows, "time", rows["time"].is_null()
            )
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


def _described(roles: dict[str, list[str]]) -> str:
    return ", ".join(f"{role} = {' + '.join(map(repr, columns))}" for role, columns in roles.items())
