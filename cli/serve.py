import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from recokit.cli._rule_options import with_rule_options
from recokit.errors import RecokitError
from recokit.filters import Filters


@with_rule_options
def serve(
    model: Annotated[Path, typer.Argument(help="A model folder. A newly saved model is picked up while running.")],
    host: Annotated[str, typer.Option(help="Any address but loopback needs a token.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free one.")] = 8000,
    token_file: Annotated[
        Path | None, typer.Option(help="Holds the token that clients must send. Default: the variable RECOKIT_TOKEN.")
    ] = None,
    state: Annotated[
        str | None, typer.Option(metavar="URL", envvar="RECOKIT_STATE", help="A stream's state, to serve its sessions.")
    ] = None,
    group: Annotated[str, typer.Option(metavar="NAME", help="That stream's group.")] = "recokit",
    *,
    filters: Filters,
) -> None:
    """Serve recommendations over HTTP."""
    from recokit.adapters import http

    token = _token(token_file)
    http.require_token(host, bool(token))  # before the model, which takes much longer to load
    # uvicorn finishes the requests in hand, and then raises the signal again.
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
    http.serve(http.create_app(model, filters=filters, state=state, group=group, token=token), host, port)


def _token(file: Path | None) -> str | None:
    token = os.environ.get("RECOKIT_TOKEN") if file is None else file.read_text("utf-8-sig", "replace")
    if token is None:
        return None
    # An empty one is a secret that failed to arrive, not a wish to serve without.
    if not (token.strip() and token.isascii() and token.strip().isprintable()):
        raise RecokitError(f"{file or 'RECOKIT_TOKEN'} holds no usable token: give one line of ASCII text")
    return token.strip()
