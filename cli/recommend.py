import json
import logging
import re
from collections.abc import Iterator
from itertools import islice
from typing import TYPE_CHECKING, Annotated, Any

import typer

from recokit.cli._console import print_table
from recokit.cli._log_options import LogReader, with_log_options
from recokit.cli._options import Json, K, Model
from recokit.cli._rule_options import Goal, with_rule_options
from recokit.errors import RecokitError
from recokit.filters import Filters

if TYPE_CHECKING:
    from recokit.data.sessions import Sessions
    from recokit.recommender import Recommender

log = logging.getLogger("recokit")

BATCH = 4096  # sessions
_CLICKS = (
    "The session's clicks, oldest first: each an id, or JSON such as "
    '{"item_id": "sku-7", "event_type": "cart", "timestamp": 1700000000}.'
)


@with_log_options
@with_rule_options
def recommend(
    model: Model,
    items: Annotated[list[str] | None, typer.Argument(help=_CLICKS)] = None,
    k: K = 20,
    goal: Goal = None,
    explain: Annotated[bool, typer.Option("--explain", help="Say what put each item there.")] = False,
    as_json: Json = False,
    source: Annotated[str | None, typer.Option("--input", help="Answer each session of this log instead.")] = None,
    output: Annotated[str | None, typer.Option(help="Where to: a .csv, .parquet, .jsonl or database URL.")] = None,
    output_table: Annotated[str | None, typer.Option(help="The table to fill. Default: recommendations.")] = None,
    *,
    filters: Filters,
    reader: LogReader,
) -> None:
    """Say what one session, or each session of a log, will click next."""
    from recokit import load

    whole_log = any(flag is not None for flag in (source, output, output_table))
    if whole_log and (not source or not output or items or explain or as_json):
        raise RecokitError("give either item ids, or --input and --output with no ids, --explain or --json")
    clicks, table, recommender = list(map(_click, items or [])), filters.table(), load(model)
    if table is not None:
        table.check(recommender)
        recommender.update_items(table)
    options = {"k": k, "exclude": filters.exclude, "rules": filters.rules_from(table), "goal": goal}
    if source and output:
        from recokit.data.logs import write_recommendations  # with Polars, which one answer need not wait for

        sessions = reader.read(source, recommender.reading)
        _warn_of_unknown(recommender, sessions.item_ids)
        rows = write_recommendations(_answers(recommender, sessions, options), output, output_table)
        log.info("Wrote %s recommendations for %s sessions", f"{rows:,}", f"{len(sessions):,}")
        return
    found = (recommender.explain if explain else recommender.recommend)(clicks, **options)  # type: ignore[arg-type]
    _warn_of_unknown(recommender, [click if isinstance(click, str) else click["item_id"] for click in clicks])
    _show(found, explain, as_json)


def _click(argument: str) -> Any:
    if not re.match(r'{\s*"', argument):  # a brace alone may begin an id, as in a GUID
        return argument
    try:
        return json.loads(argument)
    except (ValueError, RecursionError) as error:
        raise RecokitError(f"cannot read the event {argument[:80]!r} ({error}): write it as JSON") from None


def _warn_of_unknown(model: "Recommender", items: list[str]) -> None:
    if unknown := [item for item in items if item not in model]:
        more = f" and {len(unknown) - 5:,} more of the {len(items):,} items" if len(unknown) > 5 else ""
        log.warning("The model does not know %s%s", ", ".join(map(repr, unknown[:5])), more)


def _answers(model: "Recommender", sessions: "Sessions", options: dict[str, Any]) -> Iterator[Any]:
    from recokit.support.progress import track

    plain = sessions.times is None and sessions.events is None
    lists = iter(sessions) if plain else map(sessions.clicks, range(len(sessions)))
    for first in track(starts := range(0, len(sessions), BATCH), "Recommending", len(starts)):
        yield sessions.session_ids[first : first + BATCH], model.recommend_batch(islice(lists, BATCH), **options)


def _show(found: list[Any], explain: bool, as_json: bool) -> None:
    rows = [{"item_id": item, "score": score} for item, score, *_ in found]
    for row, (*_, reasons) in zip(rows, found if explain else (), strict=False):
        row["reasons"] = [{"reason": text, "weight": weight} for text, weight in reasons]
    if as_json:
        print(json.dumps(rows))
        return
    for row in rows:
        row["score"] = f"{row['score']:.4f}"
        if explain:
            row["reasons"] = ", ".join("{reason} ({weight:+.1f})".format(**each) for each in row["reasons"][:3])
    print_table(["item", "score", *["why (in log-odds)"] * explain], [list(row.values()) for row in rows])
