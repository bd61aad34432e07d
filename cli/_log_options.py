"""The flags that say how to read a log, written once for every command that reads one."""

from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recokit.cli._options import flag_group

if TYPE_CHECKING:
    from recokit.data.sessions import Reading, Sessions


def _flag(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False, rich_help_panel="Reading the log")


def _column(role: str, text: str) -> Any:
    return _flag(f"--{role}-column", "NAME", text)


@dataclass(frozen=True)
class LogReader:
    """Each field is one flag, and the argument of `read_log` that has its name."""

    session: Annotated[str | None, _column("session", "Session ids. Columns with usual names need no flag.")] = None
    visitor: Annotated[str | None, _column("visitor", "Visitor ids, to be cut into sessions at pauses.")] = None
    item: Annotated[str | None, _column("item", "Item ids; 'history,next' joins columns.")] = None
    time: Annotated[str | None, _column("time", "Times of the clicks; 'date,time' joins columns.")] = None
    position: Annotated[str | None, _column("position", "Numbers that order the clicks of a session.")] = None
    event: Annotated[str | None, _column("event", "Event types, such as view or purchase.")] = None
    category: Annotated[str | None, _column("category", "Item categories. For any column, 'none' uses none.")] = None
    event_types: Annotated[
        list[str] | None, _flag("--event-type", "TYPE", "Keep events of this type; repeat for more. Default: all.")
    ] = None
    idle_minutes: Annotated[
        float | None, _flag("--idle-minutes", "N", "The pause that ends a session. Default: 30 for a visitor.")
    ] = None
    time_format: Annotated[
        str | None, _flag("--time-format", "FORMAT", "How times are written, such as '%d/%m/%Y %H:%M'.")
    ] = None
    item_separator: Annotated[
        str | None, _flag("--item-separator", "CHARACTER", "Between the items that one cell lists, or 'none'.")
    ] = None
    keep_ids: Annotated[
        list[str] | None, _flag("--keep-id", "ID", "A real id that looks like a missing value, such as NA.")
    ] = None
    missing_ids: Annotated[
        list[str] | None, _flag("--missing-id", "ID", "Another way in which the log says that there is no id.")
    ] = None
    column_names: Annotated[
        str | None, _flag("--column-names", "A,B,C", "The columns of a file that has no header row.")
    ] = None
    encoding: Annotated[str | None, _flag("--encoding", "NAME", "Such as cp1252 or utf-16. Default: utf-8.")] = None
    table: Annotated[str | None, _flag("--table", "NAME", "The table to read, given a database URL.")] = None
    query: Annotated[str | None, _flag("--query", "SQL", "The query to run, given a database URL.")] = None

    def options(self) -> dict[str, Any]:
        """The flags that were given."""
        return {name: value for name, value in asdict(self).items() if value is not None}

    def read(self, source: str, reading: "Reading | None" = None) -> "Sessions":
        """`reading` is what a trained model remembers. A flag overrides it."""
        from recokit.data.logs import read_sessions

        return read_sessions(source, reading=reading, **self.options())


with_log_options = flag_group("reader", LogReader)
