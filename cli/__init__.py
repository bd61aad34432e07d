"""The command line. Each public module here is one command: a function of the module's own name."""

import logging
import pkgutil
import sys
from importlib import import_module

import typer

from recokit.cli._console import ConsoleHandler
from recokit.errors import RecokitError

app = typer.Typer(
    help="Train, evaluate and serve session-based recommenders.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for module in pkgutil.iter_modules(__path__):
    if not module.name.startswith("_"):
        app.command()(getattr(import_module(f"{__name__}.{module.name}"), module.name))


def main() -> None:
    log = logging.getLogger("recokit")
    log.setLevel(logging.INFO)
    log.addHandler(ConsoleHandler())
    log.propagate = False
    try:
        app()
    except (RecokitError, OSError) as error:
        sys.exit(f"error: {error}")
