"""What each HTTP endpoint answers."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Annotated
from urllib.parse import parse_qsl

import msgspec
from fastapi import HTTPException, Query, Request, Response

from recokit.adapters.engine import Engine
from recokit.adapters.http import questions
from recokit.adapters.http.batcher import Batcher
from recokit.adapters.http.messages import (
    MAX_ITEMS,
    EraseRequest,
    EventOptions,
    RankRequest,
    RecommendRequest,
    SessionRequest,
    SimilarRequest,
)
from recokit.adapters.http.posts import json_response
from recokit.adapters.state.database import DATABASE_ERRORS, describe
from recokit.adapters.state.store import State
from recokit.data.sessions import Click, as_clicks
from recokit.errors import RecokitError
from recokit.filters import Mode

USUAL_K = 20  # a request weighs 1 in its queue for each this many items
UNBATCHED = 5  # and this much more if it shares no batch
MODEL_BATCH = 32  # a larger one is no cheaper for each request, and holds its answers back for longer
PROBE_SECONDS = 0.5
_STRICTNESS: tuple[Mode, ...] = ("none", "current", "seen")
_decode_list = msgspec.json.Decoder(Annotated[list[msgspec.Raw], msgspec.Meta(max_length=MAX_ITEMS)]).decode


class Service:
    """The endpoints. Their docstrings are their descriptions in OpenAPI."""

    def __init__(self, engine: Engine, state: State) -> None:
        self._engine, self._live, self._state = engine, engine.live, state
        # Apart, so that a slow database holds up only the requests that need it.
        self._model, self._reads, self._writes = Batcher("model", MODEL_BATCH), Batcher("reads"), Batcher("writes")

    async def recommend(self, body: RecommendRequest) -> Response:
        """What to show next, for a list of clicks or for a stored session."""
        own = questions.own_rules(body)
        if isinstance(body.exclude, list):
            own["block"] = own.get("block", []) + body.exclude
        goal = body.goal or self._live.goal
        question = questions.Recommend(self._engine, body.k, self._mode(body), goal, msgspec.json.encode(own))
        weight = _weight(body.k) + (UNBATCHED if own else 0)
        return json_response(await self._model.submit(question, await self._session(body), weight))

    async def rank(self, body: RankRequest) -> Response:
        """Every one of the candidates, best first. The rules that leave items out do not apply."""
        work = partial(questions.rank, self._engine, await self._session(body), body)
        return json_response(await self._model.call(work, _weight(len(body.candidates)) + UNBATCHED))

    async def similar(self, query: Annotated[SimilarRequest, Query()]) -> Response:
        """The items most like this one."""
        work = partial(questions.similar, self._engine, query)
        return json_response(await self._model.call(work, _weight(query.k) + UNBATCHED))

    async def events(self, body: bytes, query: bytes) -> Response:
        """Stores the events, learns from them and answers each. If one is bad, none is stored."""
        options = EventOptions.model_validate(dict(parse_qsl(query.decode("latin-1"))))
        try:
            records = list(map(bytes, _decode_list(body)))
        except (msgspec.DecodeError, RecursionError) as error:
            raise HTTPException(422, f"body: give a JSON list of at most {MAX_ITEMS:,} events ({error})") from None
        work = questions.Store(self._engine, self._state, options.k, options.goal)
        with self._database():
            answers = await self._writes.submit(work, records, _weight(len(records) * max(options.k, USUAL_K)))
        if isinstance(answers, RecokitError):
            raise HTTPException(422, str(answers))
        return Response(b"[%b]" % b",".join(answers), media_type="application/json")

    async def erase(self, body: EraseRequest) -> Response:
        """Removes all that is stored of a session."""
        with self._database():
            await self._writes.call(partial(self._engine.erase, self._state, body.session_id), UNBATCHED)
        return Response(status_code=204)

    async def health(self, request: Request) -> Response:
        """200 while recommendations are being served. Without the token it gives only the status."""
        if "state" in self._live.health.problems:  # it may be back, though nobody has asked since
            with suppress(HTTPException, TimeoutError), self._database():
                await asyncio.wait_for(self._reads.submit(self._read, ""), PROBE_SECONDS)
        code, report = self._live.health.report(self._live.model.version)
        return json_response(report if request.scope["trusted"] else {"status": report["status"]}, code)

    async def show_metrics(self) -> Response:
        """Metrics in Prometheus's format."""
        body, content_type = self._engine.metrics.page()
        return Response(body, media_type=content_type)

    def _mode(self, body: RecommendRequest) -> Mode:
        """A request may lift the default, but not what the server was told."""
        filters = self._live.filters
        if not isinstance(body.exclude, str):
            return filters.live_exclude
        return max(body.exclude, filters.exclude or "none", key=_STRICTNESS.index)

    async def _session(self, body: SessionRequest) -> questions.Session:
        if body.session_id is not None:
            with self._database():
                return await self._reads.submit(self._read, body.session_id)
        items = body.items or []
        if all(type(item) is str for item in items):
            return items  # type: ignore[return-value]
        # Read here, so that a bad time fails this request and not its whole batch.
        entries = [item if isinstance(item, str) else dict(item) for item in items]
        return as_clicks(entries, "items", self._live.model.reading, known=self._live.model)

    def _read(self, sessions: list[str]) -> list[list[Click]]:
        return [self._state.session(session) for session in sessions]

    @contextmanager
    def _database(self) -> Iterator[None]:
        try:
            yield
        except DATABASE_ERRORS as error:
            self._live.health.warn("state", describe(error))
            raise HTTPException(503, "the state database is unavailable: try again, or send items") from None
        self._live.health.clear("state")


def _weight(items: int) -> int:
    return max(1, items // USUAL_K)
