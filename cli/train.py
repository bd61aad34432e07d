import logging
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recokit.cli._console import out, print_accuracy, print_table
from recokit.cli._log_options import LogReader, with_log_options
from recokit.cli._model_options import Layers, with_model_options
from recokit.cli._options import Items, ItemsTable, LogOrDemo
from recokit.errors import RecokitError

if TYPE_CHECKING:
    from recokit.data.sessions import Sessions
    from recokit.recommender import Event, Recommender

log = logging.getLogger("recokit")


@with_log_options
@with_model_options
def train(
    data: LogOrDemo = None,
    folder: Annotated[
        Path | None, typer.Option("--out", help="The model folder. Default: model, demo-model or the one in --from.")
    ] = None,
    test: Annotated[str | None, typer.Option(help="A later log to evaluate the finished model on.")] = None,
    items: Items = None,
    items_table: ItemsTable = None,
    goal: Annotated[
        list[str] | None, typer.Option(metavar="TYPE", help="Also learn to rank by this event type, such as purchase.")
    ] = None,
    start: Annotated[Path | None, typer.Option("--from", help="Go on from this model, with its settings.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on after an interrupted run's last epoch.")] = False,
    force: Annotated[bool, typer.Option("--force", help="Replace the folder's model even with a worse one.")] = False,
    *,
    layers: Layers,
    reader: LogReader,
) -> None:
    """Train a model and save it."""
    from recokit import Recommender, demo_items, demo_shop, load, read_items
    from recokit.evaluation.scoring import require_examples
    from recokit.settings.layers import over_defaults
    from recokit.storage import versions
    from recokit.support.cluster import is_chief
    from recokit.training.gate import shortfall

    if start and (layers or resume or goal or data is None):
        raise RecokitError(
            "--from takes a log and keeps the model's settings: drop --resume, --goal and the model's flags"
        )
    folder = folder or start or Path("demo-model" if data is None else "model")
    versions.check_writable(folder)
    model = load(start) if start else Recommender(**over_defaults(*layers))
    if data is None:
        log.info("No log was given, so this is a generated demo shop. Its accuracy says nothing about real data.")
    sessions = demo_shop() if data is None else reader.read(data, model.reading if start else None)
    table = read_items(items, table=items_table) if items else None
    if data is None:
        table, goal = (
            table or read_items(demo_items()),
            goal or (["purchase"] if model.settings["reranker"]["name"] == "listwise" else None),
        )
    tested = require_examples(reader.read(test, sessions.reading)) if test else None

    if start:
        model = model.warm_start(sessions, items=table, force=force)
    else:
        try:
            model.fit(sessions, items=table, goal=goal, checkpoints=folder, resume=resume)
        except KeyboardInterrupt:
            if (folder / versions.CHECKPOINT).exists():
                log.warning("Stopped. To go on after the last finished epoch, run the same command with --resume")
            raise
    if not is_chief():
        return
    if not force and versions.holds_model(folder) and not (start and start.samefile(folder)):
        _check_against_current(model, folder)
    model.save(folder)
    (folder / versions.CHECKPOINT).unlink(missing_ok=True)
    _show(model, tested)
    if warning := shortfall(model.report):
        out.print(f"\n{warning}", style="yellow")
    out.print(f"\nSaved to {folder} after {model.report['seconds']:.0f} s of training.")
    session = next(iter(sessions.split(1)[1]))[:2]
    if data is None:
        _show_demo(model, session)
    out.print(f"\nTry next: {shlex.join(['recokit', 'recommend', str(folder), '--explain', '--', *session])}")


def _check_against_current(model: "Recommender", folder: Path) -> None:
    from recokit import load

    try:
        current = load(folder)
    except RecokitError as error:  # and a retrain is the cure for that
        log.warning("The model in %s does not load, so the new one is not compared with it: %s", folder, error)
        return
    model.check_against(current)


def _show(model: "Recommender", tested: "Sessions | None") -> None:
    validation = dict(model.report.get("validation", {}))
    examples = validation.pop("examples", 0)
    rows = {f"validation, {name}": {"examples": examples, **figures} for name, figures in validation.items()}
    if tested:
        rows["test, model"] = result = model.evaluate(tested, baseline=True)
        rows[f"test, baseline {result['baseline']['name']}"] = result["baseline"]
    if rows:
        print_accuracy(rows)


def _show_demo(model: "Recommender", session: list[str]) -> None:
    pages = {
        f"A visitor of the generated shop who clicked {' and then '.join(session)}": model.recommend(session, k=5),
        "One on the pink tent, a new product with no click yet,": model.recommend(["pink tent"], 3, exclude="current"),
    }
    if "purchase" in model.goals:
        cart: list[Event] = ["red tent", {"item_id": "red tent", "event_type": "cart"}]
        pages["One with the red tent in the cart"] = model.recommend(cart, 3, goal="purchase", exclude="seen")
    for visitor, answer in pages.items():
        out.print(f"\n{visitor} is shown:")
        print_table(["item", "score"], [(item, f"{score:.3f}") for item, score in answer])
