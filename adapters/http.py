"""Recommendations over HTTP."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Callable, Coroutine
from contextlib import asynccontextmanager
from functools import lru_cache
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

import msgspec
import uvicorn
from fastapi import FastAPI, HTTPException, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import ValidationError

from recokit.adapters.batcher import Batcher, Options
from recokit.adapters.database import DATABASE_ERRORS, describe
from recokit.adapters.engine import Scored
from recokit.adapters.http_guard import Guard, is_loopback
from recokit.adapters.http_messages import Narrowing, Recommendations, RecommendRequest, SimilarRequest
from recokit.adapters.live import Live, Stock
from recokit.adapters.metrics import Metrics
from recokit.adapters.state import DEFAULT_GROUP, State
from recokit.errors import RecokitError
from recokit.filters import Filters
from recokit.recommender import Recommender
from recokit.rules import Rules

log = logging.getLogger("recokit")


class Service:
    """The endpoints. Their docstrings are their descriptions in OpenAPI."""

    def __init__(self, live: Live, state: State | None) -> None:
        self.metrics = Metrics(live)
        self._live, self._state, self._batcher = live, state, Batcher(live)
        self._narrowed = lru_cache(64)(self._narrow)  # a Rules object remembers its mask

    async def recommend(self, body: RecommendRequest) -> Response:
        """What to show next, for a list of clicked items or for a session that the stream has stored."""
        session = body.items or [] if body.session_id is None else await self._stored(body.session_id)
        modes = body.exclude, self._live.filters.exclude
        exclude: str | tuple[str, ...] = next((mode for mode in ("seen", "current") if mode in modes), ())
        return _answer(*await self._batcher.recommend(session, Options(body.k, exclude, self._rules(body))))

    async def similar(self, query: Annotated[SimilarRequest, Query()]) -> Response:
        """The items most like this one."""
        model = self._live.model
        if query.item_id not in model:
            raise HTTPException(404, f"the model does not know the item {query.item_id!r}")
        return _answer(model.similar_items(query.item_id, query.k, rules=self._rules(query)), model.version)

    async def health(self, request: Request) -> Response:
        """200 while recommendations are being served. Without the token it gives only the status."""
        if self._state and "state" in self._live.health.problems:
            await asyncio.to_thread(self._read, self._state, "")  # it may be back, though nobody has asked since
        code, report = self._live.health.report(self._live.model.version)
        return _json(report if request.scope["trusted"] else {"status": report["status"]}, code)

    async def show_metrics(self) -> Response:
        """Metrics in Prometheus's format."""
        body, content_type = self.metrics.page()
        return Response(body, media_type=content_type)

    async def _stored(self, session: str) -> list[str]:
        if self._state is None:
            raise HTTPException(400, "this server has no stored sessions: send items, or start it with --state")
        items = await asyncio.to_thread(self._read, self._state, session)
        if items is None:
            raise HTTPException(503, "the state database is unavailable: send items instead")
        return items

    def _read(self, state: State, session: str) -> list[str] | None:
        try:
            items = state.session(session)
        except DATABASE_ERRORS as error:
            self._live.health.warn("state", describe(error))
            return None
        self._live.health.clear("state")
        return items

    def _rules(self, asked: Narrowing) -> Rules | None:
        stock = self._live.stock
        if not (asked.category or asked.block) and asked.allow is None:
            return stock.rules
        allow = None if asked.allow is None else tuple(asked.allow)
        return self._narrowed(stock, tuple(asked.category), tuple(asked.block), allow)

    def _narrow(
        self, stock: Stock, categories: tuple[str, ...], block: tuple[str, ...], allow: tuple[str, ...] | None
    ) -> Rules:
        if categories and stock.table is None:
            raise HTTPException(400, "this server knows no categories: start it with --items")
        asked = stock.table.rules(categories, block, allow) if stock.table and categories else Rules(block, allow)
        own = stock.rules or Rules()
        allowed = [rules.allow for rules in (own, asked) if rules.allow is not None]
        return Rules(own.block | asked.block, frozenset.intersection(*allowed) if allowed else None)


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


def _answer(result: list[tuple[str, float]], model: str) -> Response:
    return _json({"recommendations": [Scored(item, score) for item, score in result], "model": model})


def _json(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")


async def _invalid(_: Request, error: RequestValidationError) -> Response:
    # FastAPI's own answer repeats the input, which may be huge, or text that cannot be encoded.
    first = error.errors()[0]
    place = ".".join(map(str, first["loc"])) or "body"
    return _json({"detail": f"{place}: {first['msg']}"[:300].encode(errors="replace").decode()}, 422)


async def _refused(_: Request, error: RecokitError) -> Response:
    return _json({"detail": str(error)[:300]}, 400)
