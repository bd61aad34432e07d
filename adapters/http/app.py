"""The HTTP application: its routes and their description."""

import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Annotated

from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError

from recokit.adapters.engine import Engine
from recokit.adapters.http import messages
from recokit.adapters.http.guard import Guard
from recokit.adapters.http.posts import Posts, refusal, taking
from recokit.adapters.http.service import Service
from recokit.adapters.state.store import DEFAULT_GROUP, DEFAULT_STATE, State
from recokit.errors import RecokitError
from recokit.filters import Filters
from recokit.recommender import Recommender


def create_app(
    model: Recommender | str | Path,
    *,
    filters: Filters | None = None,
    state: str | None = None,
    group: str = DEFAULT_GROUP,
    token: str | None = None,
    learn: bool = True,
    goal: str | None = None,
) -> FastAPI:
    """An ASGI application. A model given as a folder is swapped when the folder changes.

    >>> serve(create_app("model", filters=Filters(max_per={"brand": 2})))

    `state` is a database URL. The default is a SQLite file in the current folder, which the first event creates.
    """
    sessions = State(DEFAULT_STATE, group, defer=True) if state is None else _open_state(state, group)
    engine = Engine(model, filters=filters, learn=learn, goal=goal)
    engine.live.health.ready = True
    service = Service(engine, sessions)

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        with engine.running(sessions):
            yield

    app = FastAPI(
        title="recokit",
        version=version("recokit"),
        lifespan=lifespan,
        docs_url=None,  # these two pages load their scripts from the internet
        redoc_url=None,
        telemetry={"tracing": False, "metrics": False, "logs": False},  # or each request looks for OpenTelemetry
    )
    app.state.has_token = bool(token)
    app.post("/recommend", response_model=messages.Recommendations)(service.recommend)
    app.post("/rank", response_model=messages.Ranking)(service.rank)
    app.post("/events", name="events", description=service.events.__doc__)(_events_signature)
    app.post("/erase", status_code=204)(service.erase)
    app.get("/similar", response_model=messages.Ranking)(service.similar)
    app.get("/health")(service.health)
    app.get("/metrics")(service.show_metrics)
    for error in (RequestValidationError, RecokitError):
        app.exception_handler(error)(_refuse)
    posts = {
        "/recommend": taking(messages.RecommendRequest, service.recommend),
        "/rank": taking(messages.RankRequest, service.rank),
        "/events": service.events,
        "/erase": taking(messages.EraseRequest, service.erase),
    }
    app.add_middleware(Posts, posts=posts)
    app.add_middleware(Guard, token=token, metrics=engine.metrics)
    return app


def _events_signature(
    events: list[messages.Event], options: Annotated[messages.EventOptions, Query()]
) -> list[messages.EventAnswer | None]:
    """Only for OpenAPI: the engine reads events itself, as it reads the stream's."""
    raise NotImplementedError


def _open_state(url: str, group: str) -> State:
    state = State(url, group)
    if (groups := state.groups()) and group not in groups:
        problem = f"the state holds the sessions of {', '.join(groups)}, not of {group}"
        if group == DEFAULT_GROUP:
            raise RecokitError(f"{problem}: give --group")
        logging.getLogger("recokit").warning("Starting a new group: %s", problem)
    return state


async def _refuse(_: Request, error: Exception) -> Response:
    return refusal(error)
