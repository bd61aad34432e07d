from recokit.cli._console import out
from recokit.cli._options import Model


def rollback(model: Model) -> None:
    """Go back to the model that was saved before this one. Running it again undoes that."""
    from recokit.storage import versions

    out.print(f"{model} now serves version {versions.rollback(model)}")
