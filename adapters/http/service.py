"""What each HTTP endpoint answers."""

import asyncio
from functools import lru_cache
from typing import Annotated

import msgspec
from fastapi import HTTPException, Query, Request, Response

from recokit.adapters.http.batcher import Batcher, Options
from recokit.adapters.http.messages import Narrowing, RecommendRequest, SimilarRequest
from recokit.adapters.records.messages import Scored
from recokit.adapters.running.metrics import Metrics
from recokit.adapters.running.reload import Live, Stock
from recokit.adapters.state.database import DATABASE_ERRORS, describe
from recokit.adapters.state.store import State
from recokit.ranking.rules import Rules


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
        return json_response(report if request.scope["trusted"] else {"status": report["status"]}, code)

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
            items = [click.item_id for click in state.session(session)]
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


def _answer(result: list[tuple[str, float]], model: str) -> Response:
    return json_response({"recommendations": [Scored(item, score) for item, score in result], "model": model})


def json_response(body: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")
