import json
from typing import Any

from recokit.cli._console import out
from recokit.cli._log_options import LogReader, with_log_options
from recokit.cli._options import Json, Log


@with_log_options
def inspect(
    data: Log,
    as_json: Json = False,
    *,
    reader: LogReader,
) -> None:
    """Describe a click log, and what training will leave out of it."""
    from recokit.data.logs.reading import read_log
    from recokit.data.logs.summary import summarise

    summary = summarise(read_log(data, **reader.options()))
    if as_json:
        print(json.dumps(summary))
        return
    for name, text in _lines(summary).items():
        out.print(f"{name:<17}{text}")


def _lines(summary: dict[str, Any]) -> dict[str, str]:
    span, bots = summary["time_span"], summary["likely_bots"]
    lines = {
        "events": "{events:,}".format(**summary),
        "sessions": "{sessions:,}".format(**summary),
        "items": "{items:,}, of which {items_seen_once:,} were seen once".format(**summary),
        "categories": f"{summary['categories'] or ''}",
        "event types": ", ".join(f"{name!r} {count:,}" for name, count in list(summary["event_types"].items())[:10]),
        "time span": "{first} to {last} ({days:g} days)".format(**span) if span else "no times",
        "session length": "mean {mean:g}, median {median}, 90% {p90}, 99% {p99}, longest {max:,}".format(
            **summary["session_length"]
        ),
        "repeat rate": "{repeat_rate:.1%} of next clicks return to an item of the session".format(**summary),
        "not read": "{unusable_rows:,} unusable rows, {other_event_types:,} events of other types".format(
            **summary["left_out"]
        ),
        "training skips": (
            "{one_click_sessions:,} one-click sessions and {clicks_over_limit:,} clicks before a session's latest "
            "{click_limit:,}"
        ).format(**summary["filters"]),
        "training uses": "{training_examples:,} examples".format(**summary),
        "likely bots": "{sessions:,} sessions with {events:,} events".format(**bots)
        + "".join(", {session_id!r} ({events:,})".format(**bot) for bot in bots["longest"]),
    }
    return {name: text for name, text in lines.items() if text}
