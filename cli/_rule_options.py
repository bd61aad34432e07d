"""The flags that keep items out of answers, vary them and boost them."""

from typing import Annotated, Any

import typer

from recokit.cli._options import flag_group
from recokit.errors import RecokitError
from recokit.filters import Filters, Mode

_EXCLUDE = (
    "Leave out the item on screen and what was bought, or all that the session has clicked. "
    "Default: current for stream and serve, and else none."
)

Goal = Annotated[
    str | None, typer.Option(metavar="TYPE", help="Aim at an event type that the model was trained for: train --goal.")
]


def _flag(name: str, metavar: str, text: str) -> Any:
    return typer.Option(name, metavar=metavar, help=text, show_default=False, rich_help_panel="Rules")


def _filters(
    exclude: Annotated[Mode | None, _flag("--exclude", "none|current|seen", _EXCLUDE)] = None,
    block: Annotated[list[str] | None, _flag("--block", "ID", "Never recommend this item; repeat for more.")] = None,
    allow: Annotated[list[str] | None, _flag("--allow", "ID", "Recommend only these items; repeat for more.")] = None,
    category: Annotated[list[str] | None, _flag("--category", "NAME", "Only this category; repeat for more.")] = None,
    min_price: Annotated[float | None, _flag("--min-price", "N", "Only items that cost at least this.")] = None,
    max_price: Annotated[float | None, _flag("--max-price", "N", "Only items that cost at most this.")] = None,
    max_per: Annotated[
        list[str] | None, _flag("--max-per", "ATTRIBUTE=N", "At most N items of each value, such as brand=2.")
    ] = None,
    boost: Annotated[
        list[str] | None,
        _flag("--boost", "[ATTRIBUTE=]VALUE=FACTOR", "Multiply scores, such as sku-4=3 or brand=acme=1.5."),
    ] = None,
    items: Annotated[
        str | None, _flag("--items", "FILE|URL", "An item table: stock, blocked items, new products and attributes.")
    ] = None,
    table: Annotated[str | None, _flag("--items-table", "NAME", "Its name, when --items is a database URL.")] = None,
) -> Filters:
    return Filters(
        exclude=exclude,
        block=tuple(block or ()),
        allow=tuple(allow) if allow else None,
        categories=tuple(category or ()),
        items=items,
        items_table=table,
        min_price=min_price,
        max_price=max_price,
        max_per=dict(_name_and_number(each, int, "--max-per brand=2") for each in max_per or ()),
        boost=_boosts(boost or []),
    )


def _boosts(flags: list[str]) -> dict[str, dict[str, float]]:
    boosts: dict[str, dict[str, float]] = {}
    for flag in flags:
        target, factor = _name_and_number(flag, float, "--boost sku-4=3 or --boost brand=acme=1.5")
        attribute, value = target.split("=", 1) if "=" in target else ("item_id", target)
        boosts.setdefault(attribute, {})[value] = factor
    return boosts


def _name_and_number(flag: str, kind: type, example: str) -> tuple[str, Any]:
    name, _, number = flag.rpartition("=")
    try:
        if name:
            return name, kind(number)
    except ValueError:
        pass
    raise RecokitError(f"cannot read {flag!r}: write it like {example}")


with_rule_options = flag_group("filters", _filters)
