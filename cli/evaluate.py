import json
from typing import Annotated

import typer

from recokit.cli._console import out, print_accuracy
from recokit.cli._log_options import LogReader, with_log_options
from recokit.cli._options import Json, Ks, Last, Log, Model, Replay, parse_ks
from recokit.cli._rule_options import with_rule_options
from recokit.filters import Filters


@with_log_options
@with_rule_options
def evaluate(
    model: Model,
    test: Log,
    k: Ks = None,
    replay: Replay = False,
    goal: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Measure the ranking by this goal, on what sessions go on to do.")
    ] = None,
    last: Last = False,
    baseline: Annotated[
        bool | None, typer.Option(help="Also measure the strongest simple baseline. Default: yes, but not in --json.")
    ] = None,
    as_json: Json = False,
    *,
    filters: Filters,
    reader: LogReader,
) -> None:
    """Measure how often a model's answer holds the next click."""
    from recokit import load

    ks, table, recommender = parse_ks(k) or 20, filters.table(), load(model)
    if table is not None:
        table.check(recommender)
        recommender.update_items(table)
    result = recommender.evaluate(
        reader.read(test, recommender.reading),
        ks,
        replay=replay,
        exclude=filters.exclude,
        rules=filters.rules_from(table),
        goal=goal,
        last=last,
        baseline=not as_json if baseline is None else baseline,
    )
    if as_json:
        print(json.dumps(result))
        return
    rows = {"model, replay (learning from each click)" if replay else "model, frozen": result}
    if "without_goal" in result:
        rows["model, ranking by the next click"] = result["without_goal"]
    if "baseline" in result:
        rows[f"baseline {result['baseline']['name']}"] = result["baseline"]
    print_accuracy(rows)
    if result["unseen_targets"]:
        out.print(f"{result['unseen_targets']:,} of the targets are items that the model does not know; they count.")
