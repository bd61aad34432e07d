from pathlib import Path
from typing import Annotated

import typer

from recokit.cli._console import out
from recokit.cli._options import Model


def export(
    model: Model,
    folder: Annotated[Path, typer.Option("--out", help="A new folder for the SavedModel.")] = Path("saved-model"),
) -> None:
    """Write the network and an exact index as a TensorFlow SavedModel, without the reranker."""
    from recokit import load

    load(model).export(folder)
    out.print(f"Wrote {folder}. The reranker is not included, so it is about as accurate as `--reranker none`.")
