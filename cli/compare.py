import json
import logging
from pathlib import Path
from typing import Annotated

import typer

from recokit.cli._console import print_table
from recokit.cli._log_options import LogReader, with_log_options
from recokit.cli._model_options import Layers, parse_assignments, with_model_options
from recokit.cli._options import Json, K, LogOrDemo

log = logging.getLogger("recokit")

TEST_SHARE = 0.1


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
    baselines: Annotated[bool, typer.Option(help="Add popularity, item-kNN and session-kNN.")] = True,
    seeds: Annotated[int, typer.Option(min=1, help="Trainings of each variant.")] = 3,
    k: K = 20,
    folder: Annotated[Path, typer.Option("--out", help="For report.html and results.json.")] = Path("comparison"),
    as_json: Json = False,
    *,
    layers: Layers,
    reader: LogReader,
) -> None:
    """Train variants of a model and the baselines on one split, with all else equal, and report on them."""
    from recokit import demo_shop
    from recokit.settings.layers import over_defaults, preset_settings
    from recokit.studies import compare, report
    from recokit.training.fitting import hold_out

    changes = {each: each.split() for each in variant or ()}
    for option, equals, values in (each.partition("=") for each in vary or ()):
        changes |= {name: [name] for name in (option + equals + value.strip() for value in values.split(","))}
    variants = {name: over_defaults(*layers, *parse_assignments(each)) for name, each in changes.items()}
    variants = variants or {"model": over_defaults(*layers)}
    if baselines:
        variants |= {name: preset_settings(name) for name in compare.BASELINES}

    folder.mkdir(parents=True, exist_ok=True)
    sessions = reader.read(data) if data else demo_shop()
    train, tested = (sessions, reader.read(test, sessions.reading)) if test else hold_out(sessions, TEST_SHARE)
    result = compare.compare(variants, train, tested, seeds, k)
    # A database URL may hold a password, and reports get passed around.
    title = "Generated demo shop" if data is None else "Database" if "://" in data else "/".join(Path(data).parts[-2:])
    report.write_report(result, folder, title)
    if as_json:
        print(json.dumps(result))
    else:
        print_table(*report.table(result))
    log.info("%s: the report is %s", title, folder / "report.html")
