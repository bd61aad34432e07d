"""The HTTP application: its routes and errors, and the server that runs it."""

import logging
import socket
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

import uvicorn
from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError

from recokit.adapters.http.guard import Guard, is_loopback
from recokit.adapters.http.messages import Recommendations, RecommendRequest
from recokit.adapters.http.service import Service, json_response
from recokit.adapters.running.reload import Live
from recokit.adapters.state.store import DEFAULT_GROUP, State
from recokit.errors import RecokitError
from recokit.filters import Filters
from recokit.recommender import Recommender

log = logging.getLogger("recokit")


class _RecommendRoute(APIRoute):
    """Validates the body's bytes in one step. FastAPI's general handler is a good deal slower."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        async def handle(request: Request) -> Response:
            try:
                body = RecommendRequest.model_validate_json(await request.body())
            except ValidationError as error:
                raise RequestValidationError(error.errors()) from None
            response: Response = await self.endpoint(body)
            return response

        return handle


def create_app(
    model: Recommender | str | Path,
    *,
    filters: Filters | None = None,
    state: str | None = None,
    group: str = DEFAULT_GROUP,
    token: str | None = None,
) -> FastAPI:
    """An ASGI application. A model given as a folder is swapped when the folder changes.

    >>> serve(create_app("model", filters=Filters(exclude="current")))
    """
    sessions = None if state is None else _open_state(state, group)
    live = Live(model, filters or Filters())
    live.health.ready = True
    service = Service(live, sessions)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with live.refreshing():
            yield

    app = FastAPI(title="recokit", version=version("recokit"), lifespan=lifespan, redoc_url=None)
    app.state.has_token = bool(token)
    app.router.add_api_route(
        "/recommend",
        service.recommend,
        methods=["POST"],
        response_model=Recommendations,
        route_class_override=_RecommendRoute,
    )
    app.get("/similar", response_model=Recommendations)(service.similar)
    app.get("/health")(service.health)
    app.get("/metrics")(service.show_metrics)
    app.exception_handler(RequestValidationError)(_invalid)
    app.exception_handler(RecokitError)(_refused)
    app.add_middleware(Guard, token=token, metrics=service.metrics)
    return app


def serve(app: FastAPI, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Run until SIGTERM or Ctrl-C. Port 0 takes any free one."""
    require_token(host, app.state.has_token)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise RecokitError(
            f"cannot listen on {host}:{port} ({error.strerror}): give another --host or --port"
        ) from None
    config = uvicorn.Config(
        app, log_level="warning", access_log=False, proxy_headers=False, timeout_graceful_shutdown=10
    )
    with listener:
        log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])
        uvicorn.Server(config).run([listener])


def require_token(host: str, has_token: bool) -> None:
    if not (has_token or is_loopback(host)):
        raise RecokitError(f"serving on {host!r} needs a token: set RECOKIT_TOKEN or give --token-file")


def _open_state(url: str, group: str) -> State:
    state = State(url, group, create=False)
    if (groups := state.groups()) and group not in groups:
        raise RecokitError(f"the state holds the sessions of {', '.join(groups)}, not of {group}: give --group")
    return state


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    # FastAPI's own answer repeats the input, which may be huge, or text that cannot be encoded.
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"])) or "body"
    return json_response({"detail": f"{place}: {first['msg']}"[:300].encode(errors="replace").decode()}, 422)


async def _refused(_: Request, error: RecokitError) -> Response:
    return json_response({"detail": str(error)[:300]}, 400)
