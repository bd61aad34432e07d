"""A bounded queue of requests, worked off in batches beside the event loop."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple, TypeVar

from starlette.exceptions import HTTPException

Entry = TypeVar("Entry")
Result = TypeVar("Result")
Work = Callable[[list[Any]], Sequence[Any]]

# In ordinary requests; a larger one weighs as several. A full queue is a second or two of work for one core.
MAX_WAITING = 2500


class _Job(NamedTuple):
    entry: Any
    weight: int
    future: asyncio.Future[Any]


class Batcher:
    """No request waits for company: a batch is whatever arrived while the last one was being computed.

    It is computed on a thread, so that the event loop can go on refusing requests and answering health checks.
    """

    def __init__(self, name: str, max_batch: int = 128) -> None:
        self._max_batch = max_batch
        self._thread = ThreadPoolExecutor(1, f"recokit-{name}")
        self._waiting: defaultdict[Work, deque[_Job]] = defaultdict(deque)
        self._weight = 0
        self._runner: asyncio.Task[None] | None = None

    def submit(
        self, work: Callable[[list[Entry]], Sequence[Result]], entry: Entry, weight: int = 1
    ) -> asyncio.Future[Result]:
        """`work` gives one result for each entry, and equal works share a batch. Cancel the future to withdraw."""
        if self._weight >= MAX_WAITING:
            raise HTTPException(503, "too many requests are waiting: try again shortly", {"Retry-After": "1"})
        future = asyncio.get_running_loop().create_future()
        self._waiting[work].append(_Job(entry, weight, future))
        self._weight += weight
        if self._runner is None or self._runner.done():
            self._runner = asyncio.create_task(self._run())
        return future

    def call(self, function: Callable[[], Result], weight: int) -> asyncio.Future[Result]:
        """Work that shares a batch with no other."""
        return self.submit(lambda _: [function()], None, weight)

    async def _run(self) -> None:
        while self._waiting:
            work = next(iter(self._waiting))
            if jobs := self._take(work):
                await self._compute(work, jobs)

    def _take(self, work: Work) -> list[_Job]:
        queue, jobs, weight = self._waiting.pop(work), [], 0
        while queue and weight < self._max_batch:
            job = queue.popleft()
            self._weight -= job.weight
            if not job.future.cancelled():
                jobs.append(job)
                weight += job.weight
        if queue:  # now last in line, so that one kind of request cannot starve the others
            self._waiting[work] = queue
        return jobs

    async def _compute(self, work: Work, jobs: list[_Job]) -> None:
        entries = [job.entry for job in jobs]
        try:
            results = await asyncio.get_running_loop().run_in_executor(self._thread, work, entries)
        except Exception as error:  # raised here, it would leave the requests waiting for ever
            for job in jobs:
                if not job.future.cancelled():
                    job.future.set_exception(error)
        else:
            for job, result in zip(jobs, results, strict=True):
                if not job.future.cancelled():
                    job.future.set_result(result)
