"""The flags that keep items out of answers."""

from typing import Annotated, Any, Literal

import typer

from recokit.cli._options import flag_group
from recokit.filters import Filters


def _flag(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False, rich_help_panel="Rules")


def _filters(
    exclude: Annotated[
        Literal["current", "seen"] | None,
        _flag("--exclude", "current|seen", "Leave out the item on screen, or all that the session has clicked."),
    ] = None,
    block: Annotated[list[str] | None, _flag("--block", "ID", "Never recommend this item; repeat for more.")] = None,
    allow: Annotated[list[str] | None, _flag("--allow", "ID", "Recommend only these items; repeat for more.")] = None,
    category: Annotated[list[str] | None, _flag("--category", "NAME", "Only this category of the item table.")] = None,
    items: Annotated[
        str | None, _flag("--items", "FILE|URL", "An item table, with category, available or blocked columns.")
    ] = None,
    table: Annotated[str | None, _flag("--items-table", "NAME", "Its name, when --items is a database URL.")] = None,
) -> Filters:
    return Filters(
        exclude or (), tuple(block or ()), tuple(allow) if allow else None, tuple(category or ()), items, table
    )


with_rule_options = flag_group("filters", _filters)
