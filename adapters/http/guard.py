"""What every HTTP request passes first: who may ask."""

import hmac
import ipaddress
import time
from functools import cache, lru_cache
from urllib.parse import urlsplit

from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from recokit.adapters.running.metrics import Metrics

_NO_TOKEN = JSONResponse({"detail": "send the header Authorization: Bearer TOKEN"}, 401, {"WWW-Authenticate": "Bearer"})
_OTHER_HOST = JSONResponse({"detail": "without a token this server answers only to localhost"}, 403)


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


class Guard:
    """ASGI middleware. It also counts and times the requests, the refused ones too."""

    def __init__(self, app: ASGIApp, token: str | None, metrics: Metrics) -> None:
        self._app, self._token = app, token
        self._requests = cache(metrics.counter("requests", "HTTP requests", "status").labels)
        self._latency = metrics.timer("request", "From a request's arrival until its response began")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started = time.perf_counter()

        async def counting(message: Message) -> None:
            if message["type"] == "http.response.start":
                self._requests(message["status"]).inc()
                self._latency.observe(time.perf_counter() - started)
            await send(message)

        headers = dict(scope["headers"])
        refusal = self._refusal(headers)
        scope["trusted"] = refusal is None
        if refusal and scope["path"] != "/health":  # a load balancer's probe has no token
            return await refusal(scope, receive, counting)
        return await self._app(scope, receive, counting)

    def _refusal(self, headers: dict[bytes, bytes]) -> JSONResponse | None:
        if self._token:
            scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
            return (
                None if scheme.lower() == b"bearer" and hmac.compare_digest(given, self._token.encode()) else _NO_TOKEN
            )
        # Through a browser on this machine, a web page could post clicks, or point a name of its own at 127.0.0.1
        # and read visitors' answers.
        host, origin = headers.get(b"host", b"localhost"), headers.get(b"origin", b"//localhost")
        return None if _names_loopback(b"//" + host) and _names_loopback(origin) else _OTHER_HOST


@lru_cache(16)
def _names_loopback(url: bytes) -> bool:
    try:
        return is_loopback(urlsplit(url.decode()).hostname or "")
    except ValueError:
        return False
