"""Concurrent requests, gathered into one call of the model."""

import asyncio
from collections import defaultdict
from typing import NamedTuple

from recokit.adapters.running.reload import Live
from recokit.ranking.rules import Rules


class Options(NamedTuple):
    """What requests must share to be in one batch."""

    k: int
    exclude: str | tuple[str, ...]
    rules: Rules | None


Result = tuple[list[tuple[str, float]], str]  # (recommendations, the model's version)


class Batcher:
    """No request waits for company: a batch is whatever arrived while the last one was being computed.

    The model runs on the event loop itself. It holds the GIL for most of a call, so a thread would only add hand-offs.
    """

    def __init__(self, live: Live) -> None:
        self._live = live
        self._waiting: defaultdict[Options, list[tuple[list[str], asyncio.Future[Result]]]] = defaultdict(list)

    def recommend(self, session: list[str], options: Options) -> asyncio.Future[Result]:
        loop = asyncio.get_running_loop()
        if not self._waiting:
            loop.call_soon(self._run)
        future = loop.create_future()
        self._waiting[options].append((session, future))
        return future

    def _run(self) -> None:
        model = self._live.model
        while self._waiting:
            (k, exclude, rules), requests = self._waiting.popitem()
            requests = [(session, future) for session, future in requests if not future.cancelled()]
            try:
                results = model.recommend_batch([session for session, _ in requests], k, exclude=exclude, rules=rules)
            except Exception as error:  # raised here, it would leave the requests waiting for ever
                for _, future in requests:
                    future.set_exception(error)
            else:
                for (_, future), result in zip(requests, results, strict=True):
                    future.set_result((result, model.version))
