"""The item table, read again when it changes."""

from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

from recokit.filters import Filters
from recokit.ranking.item_table import ItemTable
from recokit.ranking.rules import Rules

REREAD_SECONDS = 15.0  # for a table in SQL, which cannot say that it changed
# A table that loses both this share and this many of its items at once is taken for an export that broke off.
_LOST_SHARE, _LOST_ITEMS = 0.25, 10


@dataclass(frozen=True, eq=False)
class Stock:
    table: ItemTable | None
    rules: Rules | None

    @property
    def size(self) -> int:
        return len(self.table.blocked | (self.table.allowed or frozenset())) if self.table else 0

    def has_shrunk_from(self, last: "Stock") -> bool:
        return last.size - self.size >= max(_LOST_ITEMS, _LOST_SHARE * last.size)


class StockSource:
    def __init__(self, filters: Filters) -> None:
        self._filters = filters
        self._read_at: object = None
        self._settling: object = None

    def read(self) -> Stock:
        self._read_at = self._stamp()
        table = self._filters.table()
        return Stock(table, self._filters.rules_from(table))

    def blocking_too(self, last: Stock, held_back: Stock) -> Stock:
        """What a table rules out holds even if that table is not whole."""
        assert last.table and held_back.table
        table = replace(last.table, blocked=last.table.blocked | held_back.table.blocked)
        return Stock(table, self._filters.rules_from(table))

    def has_changed(self) -> bool:
        stamp = self._stamp()
        # Half a file would often parse, and unblock what its other half blocks: wait until it has stopped changing.
        settled, self._settling = stamp == self._settling or not self._file(), stamp
        return settled and stamp != self._read_at

    def _file(self) -> Path | None:
        path = Path(str(self._filters.items))
        return path if path.is_file() else None

    def _stamp(self) -> object:
        """A value that changes when the table should be read again."""
        if self._filters.items is None:
            return None
        if file := self._file():
            status = file.stat()
            return status.st_ctime_ns, status.st_mtime_ns, status.st_size
        return monotonic() // REREAD_SECONDS
