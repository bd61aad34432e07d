"""Which column is which: by a flag, by the name it had in training, by a usual name, or by what it holds."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import polars as pl

from recokit.data.epochs import DAY, SECOND
from recokit.data.logs.descriptions import follows_item, values_of
from recokit.data.logs.lists import is_bracketed, one_item_a_row, separator_in
from recokit.data.logs.tables import OTHER, Table
from recokit.data.logs.time_columns import both_readings
from recokit.data.names import STANDARD_NAMES, UNUSED, all_usual, listing, named, plain, recognised, spread_over, usual
from recokit.data.reading import Reading
from recokit.errors import RecokitError

OWNERS = ("session", "visitor")
_UNIQUE_ID_LENGTH = 16  # a session id this long is no counter, and no time in seconds
_TOLERATED_GAPS = 0.05
_LIKELY_TIMES = (946_684_800 * SECOND, 2_208_988_800 * SECOND)  # from 2000 to 2040
_READABLE_TIMES = 0.9
_TIME_WORDS = r"time|stamp|date|epoch|when|(?:^|[\W_])(?:ts|t|dt|at|on|ms|utc)$"
_NOT_OF_A_CLICK = r"releas|launch|publish|birth|sign_?up|regist|expir|ship|deliver|modified|^item|^product"


@dataclass
class Layout:
    """The columns of one table of a log. `flags` must fit it, and the columns of `reading` count where they do."""

    table: Table
    flags: Mapping[str, str]
    reading: Reading

    @cached_property
    def roles(self) -> dict[str, list[str]]:
        """The columns of each role that has any. Items and times may be spread over several."""
        roles = {"item": self._items} | self._owners
        roles["time"] = self._times()
        roles["position"] = self._optional("position", is_needed=not roles["time"])
        roles["event"] = self._optional("event", is_needed=True)
        if "session" not in roles and not roles["time"]:
            raise RecokitError(
                f"{self.table.name}: sessions are cut from a visitor's clicks by time; give --time-column one of "
                f"{listing(self.table.columns)}, or --session-column {roles['visitor'][0]!r} for one session a visitor"
            )
        return {role: columns for role, columns in roles.items() if columns}

    @property
    def others(self) -> list[str]:
        """The columns that say nothing of which click came when."""
        used = {column for role, columns in self.roles.items() if role != "visitor" for column in columns}
        return [column for column in self.table.columns if column not in used and plain(column)]

    def is_named(self, role: str) -> bool:
        return self._named(role) is not None

    def item_separator(self) -> str | None:
        if self.reading.item_separator is not None:
            return None if self.reading.item_separator == UNUSED else self.reading.item_separator
        owners = self._sample[self._owner]
        separator = separator_in(self._sample["item"], owners, self.table.name, self._items[0])
        if separator is None and not self.is_named("item") and len(owners) > 1 and owners.is_unique().all():
            for column in self.others:
                if is_bracketed(self._sample[OTHER + column]) or column.endswith(":token_seq"):
                    raise self._unused_history(column, self._items[0])
        return separator

    def attributes(self) -> dict[str, str]:
        """{a column that describes the item and not the click: its name as an attribute}"""
        of_clicks = {
            column
            for role in (*OWNERS, "time", "day", "event", "position", "history")
            for column in self._usual_at_all(role)
        }.union(*self.roles.values())
        category = self._named("category")
        if category == []:
            of_clicks.update(self._usual_at_all("category"))
        # `device.category` is not the item's.
        certain = {
            column
            for column in self._usual_at_all("category") + self._usual_at_all("description")
            if "." not in column or re.search("item|product", plain(column))
        }
        columns = {
            column: column
            for column in self.others
            if column not in of_clicks and plain(column) != "itemid" and not (category and column == "category")
            if column in certain or follows_item(self._sample, self._owner, OTHER + column)
        }
        return columns | dict.fromkeys(category or (), "category")

    @cached_property
    def _sample(self) -> pl.DataFrame:
        """The first rows, as text."""
        wanted = {"item": self._items[0]} | {OTHER + column: column for column in self.table.columns}
        rows = next(map(one_item_a_row, self.table.first_rows(wanted)), pl.DataFrame(schema=list(wanted)))
        return pl.DataFrame([values_of(rows[name]) for name in wanted])

    def _named(self, role: str) -> list[str] | None:
        """The columns that a flag or the reading names for this role. None if they leave the choice open."""
        name = self.flags.get(role)
        if name is None and not (role in OWNERS and any(self.flags.get(each, UNUSED) != UNUSED for each in OWNERS)):
            name = self.reading.columns.get(role)
        if name is None:
            return None
        found = spread_over(self.table.columns, name)
        if len(found) == 1 or (found and role in ("item", "time")):
            return found
        if name.casefold() == UNUSED:
            return []
        if role in self.flags:
            raise RecokitError(
                f"{self.table.name} has no column {name!r}: give --{role}-column one of {listing(self.table.columns)}"
            )
        return None

    @cached_property
    def _free(self) -> list[str]:
        flagged = {column for name in self.flags.values() for column in spread_over(self.table.columns, name)}
        return [column for column in self.table.columns if column not in flagged]

    def _usual_at_all(self, role: str) -> list[str]:
        return all_usual(self.table.columns, role)

    def _only(self, role: str, found: list[str]) -> list[str]:
        if len(found) > 1:
            raise RecokitError(
                f"{self.table.name}: the {role} column could be any of {listing(found)}; name it with --{role}-column"
            )
        return found

    def _missing(self, what: str, fix: str) -> RecokitError:
        headerless = self.table.delimited and recognised(self.table.columns) < 2
        return RecokitError(
            f"{self.table.name} has no {what} column among {listing(self.table.columns)}: name it with {fix}"
            + (", or give --column-names if the file has no header" if headerless else "")
        )

    def _unused_history(self, history: str, item: str) -> RecokitError:
        return RecokitError(
            f"{self.table.name} seems to list earlier items in {history!r}: give --item-column '{history},{item}' "
            f"if each row is a whole session, or --item-column {item!r} if not"
        )

    @property
    def _owner(self) -> str:
        """The sample's column that says whose click a row is."""
        return OTHER + next(iter(self._owners.values()))[0]

    @cached_property
    def _items(self) -> list[str]:
        if (found := self._named("item")) is None:
            found, earlier = self._only("item", usual(self._free, "item")), usual(self._free, "history")
            if found and earlier:
                raise self._unused_history(earlier[0], found[0])
            found = found or self._only("item", earlier)
        if not found:
            raise self._missing("item", "--item-column")
        return found

    @cached_property
    def _owners(self) -> dict[str, list[str]]:
        """The session, the visitor, or both if the session's id may be unique only within its visitor."""
        session, visitor = self._named("session"), self._named("visitor")
        if visitor:
            if session is None and "visitor" not in self.flags and "session" in self.reading.columns:
                session = self._only("session", usual(self._free, "session"))
            return {"session": session, "visitor": visitor} if session else {"visitor": visitor}
        visitors = self._fullest(all_usual(self._free, "visitor")) if visitor is None else []
        visitors = usual(visitors, "visitor")
        if session is None:
            session = usual(self._free, "session")
            # A checkout's session, which most clicks lack, is not the visit.
            if session and visitors and min(map(self._gaps, session)) > max(0.5, self._gaps(visitors[0])):
                session = []
        if not session and not visitors:
            raise self._missing("session or visitor", "--session-column or --visitor-column")
        if not self._only("session", session):
            return {"visitor": self._only("visitor", visitors)}
        visitors = [column for column in visitors if column not in session]
        if visitors and (self._sample[OTHER + session[0]].str.len_chars() < _UNIQUE_ID_LENGTH).any():
            return {"session": session, "visitor": visitors[:1]}
        return {"session": session}

    def _gaps(self, column: str) -> float:
        values = self._sample[OTHER + column]
        return float(values.is_in(self.reading.nobody).fill_null(True).sum()) / max(1, len(values))

    def _fullest(self, columns: list[str]) -> list[str]:
        """A cookie tells visitors apart where the user id of those who have not signed in does not."""
        if len(columns) < 2:
            return columns
        fewest = min(map(self._gaps, columns))
        return [column for column in columns if self._gaps(column) <= fewest + _TOLERATED_GAPS]

    def _optional(self, role: str, *, is_needed: bool) -> list[str]:
        if (found := self._named(role)) is not None:
            return found
        found = usual(self._free, role)
        # `event_type` outranks `event_name`, and either one outranks `page.event_name`.
        found = named(found, STANDARD_NAMES.get(role, role)) or [each for each in found if "." not in each] or found
        return self._only(role, found) if is_needed or len(found) == 1 else []

    def _times(self) -> list[str]:
        if (found := self._named("time")) is not None:
            return found
        found, day = usual(self._free, "time"), usual(self._free, "day")[:1]
        parts = [column for part in ("year", "month", "day") for column in named(self._free, part)]
        date = day or (parts if len(parts) == 3 else [])
        if date and len(found) == 1 and self._sample[OTHER + found[0]].str.contains(r"^\d\d?:\d\d").any():
            return date + found
        if not found and (
            evident := [column for column in self._free if column not in day and self._holds_times(column)]
        ):
            found = evident + day
        return self._finest(found) if len(found) > 1 else found or date

    def _times_in(self, column: str) -> pl.Series:
        by_day, by_month = both_readings(self._sample[OTHER + column], None)
        return max(by_day, by_month, key=pl.Series.count).alias(column)

    def _holds_times(self, column: str) -> bool:
        """Whether a column of any name evidently holds the times of the clicks, and not of their item or visitor."""
        key, name = OTHER + column, column.casefold()
        values = self._sample[key].drop_nulls()
        if len(values) <= len(self._sample) / 2 or column in self._items or plain(column).endswith("id"):
            return False
        if re.search(_NOT_OF_A_CLICK, name):
            return False
        times, is_hinted = self._times_in(column), re.search(_TIME_WORDS, name) is not None
        if times.is_between(*_LIKELY_TIMES).sum() < _READABLE_TIMES * len(values):
            # Such as 14.03.24 10:00. Reading it then stops, and asks for its format.
            return is_hinted and values.str.contains(r"\d[-/. ].*\d:\d\d").all()
        # A barcode can look like an epoch time, but those of one session are years apart.
        steps = self._sample.with_columns(time=times).select(pl.col("time").sort().diff().over(self._owner))["time"]
        if not is_hinted and not steps.is_between(1, DAY - 1).any():
            return False
        for group in ("item", self._owner):
            pairs = self._sample.select(group, key).drop_nulls()
            if pairs[group].is_duplicated().any() and pairs.n_unique() == pairs[group].n_unique():
                return False
        return True

    def _finest(self, columns: list[str]) -> list[str]:
        """Of several columns of times, the one that tells most clicks apart, if no other orders them differently."""
        times = pl.DataFrame([each for each in map(self._times_in, columns) if each.count()])
        if times.width:
            finest = max(times, key=pl.Series.n_unique).name
            if all(each.is_sorted() for each in times.drop_nulls().sort(finest, *times.drop(finest).columns)):
                return [finest]
        return self._only("time", columns)
