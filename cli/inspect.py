import json
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recokit.cli._console import out
from recokit.cli._log_options import LogReader, with_log_options
from recokit.cli._options import Json, Log

if TYPE_CHECKING:
    from recokit.data.attributes.likeness import Use
    from recokit.data.sessions import Sessions
    from recokit.ranking.item_table import ItemTable


@with_log_options
def inspect(
    data: Log,
    items: Annotated[
        str | None, typer.Option(metavar="FILE|URL", help="An item table, to see how training would use its columns.")
    ] = None,
    items_table: Annotated[
        str | None, typer.Option(metavar="NAME", help="The table, if --items is a database.")
    ] = None,
    as_json: Json = False,
    *,
    reader: LogReader,
) -> None:
    """Describe a click log, and what training will make of it."""
    from recokit.data.logs.reading import read_log
    from recokit.data.summary import summarise
    from recokit.ranking.item_table import read_items

    log, table = read_log(data, **reader.options()), read_items(items, table=items_table) if items else None
    summary, uses = summarise(log, table), _uses(log.sessions, table)
    if as_json:
        print(json.dumps(summary | {"attributes": {use.column: use.kind for use in uses}}))
        return
    for name, text in [*_lines(summary).items(), *(("attribute", str(use)) for use in uses)]:
        out.print(f"{name:<17}{text}")


def _uses(sessions: "Sessions", table: "ItemTable | None") -> tuple["Use", ...]:
    if table is None and sessions.attributes is None:
        return ()
    from recokit.data.attributes.uses import measured_uses  # Numba is slow to import
    from recokit.data.attributes.values import overlaid

    attributes = overlaid(table.attributes if table else None, sessions.attributes)
    return () if attributes is None else measured_uses(attributes, sessions)


def _lines(summary: dict[str, Any]) -> dict[str, str]:
    span, bots, idle, table = (summary[key] for key in ("time_span", "likely_bots", "idle_minutes", "item_table"))
    lines = {
        "events": "{events:,}".format(**summary),
        "sessions": "{sessions:,}".format(**summary),
        "items": "{items:,}, of which {items_seen_once:,} were seen once".format(**summary),
        "categories": f"{summary['categories'] or ''}",
        "event types": ", ".join(f"{name!r} {count:,}" for name, count in list(summary["event_types"].items())[:10]),
        "time span": "{first} to {last} ({days:g} days)".format(**span) if span else "no times",
        "a session ends": f"after a pause of {idle:g} minutes" if idle else "only with its id, whatever its pauses",
        "session length": "mean {mean:g}, median {median}, 90% {p90}, 99% {p99}, longest {max:,}".format(
            **summary["session_length"]
        ),
        "repeat rate": "{repeat_rate:.1%} of next clicks return to an item of the session".format(**summary),
        "not read": "{unusable_rows:,} unusable rows, {other_event_types:,} events of other types".format(
            **summary["left_out"]
        ),
        "missing ids": ", ".join(f"{text!r} {count:,}" for text, count in summary["placeholders"].items()),
        "training skips": (
            "{one_click_sessions:,} one-click sessions and {clicks_over_limit:,} clicks before a session's latest "
            "{click_limit:,}"
        ).format(**summary["filters"]),
        "training uses": "{training_examples:,} examples".format(**summary),
        "likely bots": "{sessions:,} sessions with {events:,} events".format(**bots)
        + "".join(", {session_id!r} ({events:,})".format(**bot) for bot in bots["longest"]),
    }
    if table:
        kind = "a block list" if table["listed"] is None else "lists {listed:,} items, {new:,} of them without a click"
        lines["item table"] = (kind + "; rules out {ruled_out:,} of the log's items").format(**table)
    return {name: text for name, text in lines.items() if text}
