"""Results go to standard output and progress to standard error. Ids are printed as text, never as markup."""

import logging
from collections.abc import Iterable, Mapping, Sequence
from shutil import get_terminal_size
from typing import Any

from rich.console import Console
from rich.table import Table

WIDTH = max(110, get_terminal_size((1000, 0)).columns)  # a table folded any narrower cannot be read

out = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, width=WIDTH)
err = Console(markup=False, highlight=False, emoji=False, soft_wrap=True, stderr=True)


class ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        err.print(self.format(record), style="yellow" if record.levelno >= logging.WARNING else None)


def log_to_console() -> None:
    log = logging.getLogger("recokit")
    log.setLevel(logging.INFO)
    log.addHandler(ConsoleHandler())
    log.propagate = False


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False)
    for name in header:
        table.add_column(name, overflow="fold")
    for row in rows:
        table.add_row(*(text if text.isprintable() else repr(text) for text in map(str, row)))
    out.print(table)


def print_accuracy(results: Mapping[str, Mapping[str, Any]]) -> None:
    names = [name for name in next(iter(results.values())) if "@" in name]
    rows = [[label, f"{row['examples']:,}", *(f"{row[name]:.2f}" for name in names)] for label, row in results.items()]
    print_table(["", "examples", *names], rows)
