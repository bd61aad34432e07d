import json
import logging
from pathlib import Path
from typing import Annotated, Any

import typer

from recokit.cli._console import out, print_table
from recokit.cli._log_options import LogReader, with_log_options
from recokit.cli._model_options import Layers, parse_assignments, with_model_options
from recokit.cli._options import Items, ItemsTable, Json, Ks, Last, LogOrDemo, Replay, parse_ks
from recokit.filters import Mode

log = logging.getLogger("recokit")


@with_log_options
@with_model_options
def compare(
    data: LogOrDemo = None,
    test: Annotated[str | None, typer.Option(help="A later log. Default: the newest tenth of the data.")] = None,
    vary: Annotated[
        list[str] | None, typer.Option(metavar="OPTION=A,B", help="A variant for each value, such as encoder=gru,narm.")
    ] = None,
    variant: Annotated[
        list[str] | None, typer.Option(metavar="'A=1 B=2'", help="One variant that changes several options.")
    ] = None,
    models: Annotated[
        list[str] | None,
        typer.Option("--model", metavar="FOLDER", help="A saved model. With only these, the one log is the test."),
    ] = None,
    lists: Annotated[
        list[str] | None,
        typer.Option(metavar="FILE", help="What the shop shows today: item_id, rank, recommended_item_id."),
    ] = None,
    baselines: Annotated[bool, typer.Option(help="Add the five simple baselines.")] = True,
    items: Items = None,
    items_table: ItemsTable = None,
    seeds: Annotated[int, typer.Option(min=1, help="Trainings of each variant.")] = 3,
    k: Ks = None,
    exclude: Annotated[
        Mode,
        typer.Option(help="Leave out the item on screen and what was bought, or all that was clicked."),
    ] = "none",
    goal: Annotated[
        str | None, typer.Option(metavar="TYPE", help="Train for this event type, and measure on its later events.")
    ] = None,
    replay: Replay = False,
    last: Last = False,
    folder: Annotated[Path, typer.Option("--out", help="For report.html and results.json.")] = Path("comparison"),
    as_json: Json = False,
    *,
    layers: Layers,
    reader: LogReader,
) -> None:
    """Measure variants of a model, saved models, a shop's own lists and the baselines on one split."""
    from recokit import demo_shop, load, read_items
    from recokit.evaluation.examples import Question
    from recokit.studies import report
    from recokit.studies.compare import comparison
    from recokit.studies.lists import ItemLists

    ks, saved = parse_ks(k) or None, {f"saved {each}": load(each) for each in models or ()}
    trained = _variants(layers, vary or [], variant or [], by_default=not saved)
    entrants = trained | saved | {f"lists {each}": ItemLists.read(each) for each in lists or ()}
    if saved and not trained and not data:
        data, test = test, None
    if (saved or lists or test) and not data:
        raise typer.BadParameter("only a comparison of variants runs on the generated shop", param_hint="DATA")
    table = read_items(items, table=items_table) if items else None
    folder.mkdir(parents=True, exist_ok=True)
    sessions = reader.read(data, None if trained else next(iter(saved.values())).reading) if data else demo_shop()
    tested = reader.read(test, sessions.reading) if test else None
    question = Question(replay, () if exclude == "none" else exclude, goal, last)
    result = comparison(entrants, sessions, tested, question, items=table, baselines=baselines, seeds=seeds, k=ks)
    # A database URL may hold a password, and reports get passed around.
    title = "Generated demo shop" if data is None else "Database" if "://" in data else "/".join(Path(data).parts[-2:])
    report.write_report(result, folder, title)
    if as_json:
        print(json.dumps(result))
    else:
        for header, rows in report.tables(result):
            print_table(header, rows)
            out.print()
        out.print("\n".join(report.verdicts(result)))
    log.info("%s: the report is %s", title, folder / "report.html")


def _variants(layers: Layers, vary: list[str], variant: list[str], by_default: bool) -> dict[str, Any]:
    """The settings of each one to train."""
    from recokit.settings.layers import over_defaults

    changes = {each: each.split() for each in variant}
    for option, equals, values in (each.partition("=") for each in vary):
        changes |= {name: [name] for name in (option + equals + value.strip() for value in values.split(","))}
    if not changes and (layers or by_default):
        changes = {"model": []}
    return {name: over_defaults(*layers, *parse_assignments(each)) for name, each in changes.items()}
