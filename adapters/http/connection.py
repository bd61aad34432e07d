"""One client's connection: how much it may send outside a body, how long it may take, and what a hang-up undoes."""

import asyncio
from collections import deque
from time import monotonic
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol, RequestResponseCycle

MAX_HEAD_BYTES = 64 * 1024
MAX_PIPELINED = 256  # requests sent ahead of their answers
SEND_SECONDS = 15.0  # for a whole request, from its first byte or from connecting
IDLE_SECONDS = 75.0  # longer than a load balancer's usual 60, or it would reuse a connection just as we close it

_PIECE_BYTES = 4096  # parsed between two checks of the limits
_CHECK_SECONDS = 1.0


class Connection(HttpToolsProtocol):
    """uvicorn's fast parser buffers headers without limit, and times only the pause after a response."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._application, self.app = self.app, self._run_until_hang_up
        self._unanswered: deque[RequestResponseCycle] = deque()
        self._running: asyncio.Task[Any] | None = None
        self._head_bytes = 0
        self._expect_request()
        self._watch()

    def data_received(self, data: bytes | memoryview) -> None:
        for start in range(0, len(data), _PIECE_BYTES):
            piece = data[start : start + _PIECE_BYTES]
            self._head_bytes += len(piece)  # until `on_body` says otherwise, so trailers count too
            super().data_received(piece)
            if self.transport.is_closing():
                return
            if self._head_bytes > MAX_HEAD_BYTES:
                self._refuse_head()
                return
            if len(self._unanswered) > MAX_PIPELINED:
                self.transport.abort()
                return

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._expect_request()

    def on_headers_complete(self) -> None:
        super().on_headers_complete()
        self._unanswered.append(self.cycle)

    def on_body(self, body: bytes) -> None:
        self._head_bytes -= len(body)
        super().on_body(body)

    def on_message_complete(self) -> None:
        super().on_message_complete()
        self._head_bytes, self._expires = 0, monotonic() + IDLE_SECONDS

    def on_response_complete(self) -> None:
        self._unanswered.popleft()
        self._running = None
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        super().connection_lost(exc)
        self._timer.cancel()
        for cycle in self._unanswered:  # uvicorn tells only the last one
            cycle.disconnected = True
        if self._running:
            self._running.cancel()

    async def _run_until_hang_up(self, scope: Any, receive: Any, send: Any) -> None:
        """Cancelling the request's task also withdraws it from the queue that it waits in."""
        self._running = asyncio.current_task()
        try:
            await self._application(scope, receive, send)
        except asyncio.CancelledError:
            if not self.transport.is_closing():
                raise

    def _expect_request(self) -> None:
        self._expires = monotonic() + SEND_SECONDS

    def _watch(self) -> None:
        self._timer = self.loop.call_later(_CHECK_SECONDS, self._watch)
        if monotonic() > self._expires:
            self.transport.abort()  # `close` would wait for a client that does not read

    def _refuse_head(self) -> None:
        body = b'{"detail":"the headers are larger than %d bytes"}' % MAX_HEAD_BYTES
        self.transport.write(
            b"HTTP/1.1 431 Request Header Fields Too Large\r\nconnection: close\r\n"
            b"content-type: application/json\r\ncontent-length: %d\r\n\r\n%b" % (len(body), body)
        )
        self.transport.close()
