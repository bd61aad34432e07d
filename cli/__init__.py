"""The command line. Each public module here is one command: a function of the module's own name."""

import gc
import pkgutil
import sys
from importlib import import_module
from typing import Annotated

import typer

from recokit.cli._console import log_to_console
from recokit.errors import RecokitError

# Python looks for cycles after every 700 new objects. Importing makes hundreds of thousands, and none is garbage.
OBJECTS_BETWEEN_COLLECTIONS = 50_000

app = typer.Typer(
    help="Train, evaluate and serve session-based recommenders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in pkgutil.iter_modules(__path__):
    if not module.name.startswith("_"):
        app.command()(getattr(import_module(f"{__name__}.{module.name}"), module.name))


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"recokit {version('recokit')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    pass


def main() -> None:
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    log_to_console()
    try:
        app()
    except (RecokitError, OSError) as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: this needs {error.name}, which an install for serving alone lacks: install recokit in full")
