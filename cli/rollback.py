from typing import Annotated

import typer

from recokit.cli._console import out
from recokit.cli._options import Model


def rollback(
    model: Model, undo: Annotated[bool, typer.Option("--undo", help="Take back the last rollback.")] = False
) -> None:
    """Go back to the model before this one. Running it again goes further back; five versions are kept."""
    from recokit.storage import versions

    out.print(f"{model} now serves version {versions.undo_rollback(model) if undo else versions.rollback(model)}")
