import os
import signal
import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from recokit.cli._console import log_to_console
from recokit.cli._rule_options import Goal, with_rule_options
from recokit.errors import RecokitError
from recokit.filters import Filters

if TYPE_CHECKING:
    from fastapi import FastAPI


@with_rule_options
def serve(
    model: Annotated[Path, typer.Argument(help="A model folder. A newly saved model is picked up while running.")],
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    token_file: Annotated[
        Path | None, typer.Option(help="Holds the token that clients must send. Default: the variable RECOKIT_TOKEN.")
    ] = None,
    workers: Annotated[int, typer.Option(min=1, help="Processes that share the port, each with its own model.")] = 1,
    learn: Annotated[bool, typer.Option(help="Learn from the state's clicks as they arrive, new items too.")] = True,
    goal: Goal = None,
    state: Annotated[
        str | None,
        typer.Option(
            metavar="URL",
            envvar="RECOKIT_STATE",
            help="SQLite or PostgreSQL. Default: sqlite:///recokit-state.db, which the first event creates.",
        ),
    ] = None,
    group: Annotated[
        str, typer.Option(metavar="NAME", help="Servers and streams of a group share clicks.")
    ] = "recokit",
    *,
    filters: Filters,
) -> None:
    """Serve recommendations over HTTP, and learn from the events that are posted."""
    from recokit.adapters import http

    token = _token(token_file)
    http.require_token(host, bool(token))  # before the model, which takes much longer to load
    # uvicorn finishes the requests in hand, and then raises the signal again.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    make_app = partial(
        http.create_app, model, filters=filters, state=state, group=group, token=token, learn=learn, goal=goal
    )
    if workers == 1:
        http.serve(make_app(), host, port)
    else:
        http.serve_workers(partial(_in_worker, make_app), host, port, workers)


def _in_worker(make_app: Callable[[], "FastAPI"]) -> "FastAPI":
    log_to_console()
    return make_app()


def _token(file: Path | None) -> str | None:
    token = os.environ.get("RECOKIT_TOKEN") if file is None else file.read_text("utf-8-sig", "replace")
    if token is None:
        return None
    # An empty one is a secret that failed to arrive, not a wish to serve without.
    if not (token.strip() and token.isascii() and token.strip().isprintable()):
        raise RecokitError(f"{file or 'RECOKIT_TOKEN'} holds no usable token: give one line of ASCII text")
    return token.strip()
