from pathlib import Path
from typing import Annotated

import typer

from recokit.cli._console import out, print_table
from recokit.cli._log_options import LogReader, with_log_options
from recokit.cli._model_options import Layers, with_model_options
from recokit.cli._options import Items, ItemsTable, Log


@with_log_options
@with_model_options
def tune(
    data: Log,
    minutes: Annotated[float, typer.Option(min=0.001, help="No trial starts after this long.")] = 30,
    trials: Annotated[int | None, typer.Option(min=1, help="Or after this many.")] = None,
    config: Annotated[Path, typer.Option("--out", help="Where the best settings go.")] = Path("tuned.toml"),
    items: Items = None,
    items_table: ItemsTable = None,
    *,
    layers: Layers,
    reader: LogReader,
) -> None:
    """Search the options that you did not set, on the log's newest sessions. Run it again to go on."""
    from recokit import Recommender, read_items
    from recokit.settings.layers import over_defaults
    from recokit.studies import tune

    settings = over_defaults(*layers)
    before, table = Recommender(**settings).settings, read_items(items, table=items_table) if items else None
    best = tune.tune(settings, reader.read(data), config, minutes, trials, table)
    changes = [
        (f"{section}.{name}", f"{before[section][name]:.4g}", f"{value:.4g}")
        for section, options in best.items()
        if section != "seed"
        for name, value in options.items()
        if value != before[section][name]
    ]
    if changes:
        print_table(["option", "was", "best"], changes)
    out.print(
        f"{'' if changes else 'No trial beat the starting settings. '}Wrote {config}, for `recokit train --config`."
    )
