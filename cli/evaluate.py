import json
from typing import Annotated

import typer

from recokit.cli._console import out, print_accuracy
from recokit.cli._log_options import LogReader, with_log_options
from recokit.cli._options import Json, K, Log, Model
from recokit.cli._rule_options import with_rule_options
from recokit.filters import Filters


@with_log_options
@with_rule_options
def evaluate(
    model: Model,
    test: Log,
    k: K = 20,
    replay: Annotated[
        bool, typer.Option("--replay", help="Learn each click once it is predicted, as `stream` and `serve` do.")
    ] = False,
    goal: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Measure the ranking by this goal, on what sessions go on to do.")
    ] = None,
    as_json: Json = False,
    *,
    filters: Filters,
    reader: LogReader,
) -> None:
    """Measure how often a model's answer holds the next click."""
    from recokit import load

    rules, recommender = filters.rules(), load(model)
    sessions = reader.read(test, recommender.reading)
    result = recommender.evaluate(sessions, k, replay=replay, exclude=filters.exclude, rules=rules, goal=goal)
    if as_json:
        print(json.dumps(result))
        return
    print_accuracy({"replay (learning from each click)" if replay else "frozen": result}, k)
    if result["unseen_targets"]:
        out.print(f"{result['unseen_targets']:,} of the next clicks are on items that training never saw; they count.")
