"""JSON in and JSON out, for the POST endpoints. FastAPI describes them, but its handling costs as much as an answer."""

from collections.abc import Awaitable, Callable, Mapping
from typing import TypeVar

import msgspec
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from recokit.errors import RecokitError

MAX_BODY_BYTES = 256 * 1024
MAX_DETAIL = 300  # characters; an error may quote the client's text
REFUSALS = (HTTPException, RecokitError, RequestValidationError, ValidationError)

Body = TypeVar("Body", bound=BaseModel)
Post = Callable[[bytes, bytes], Awaitable[Response]]  # (the body, the query string)


def taking(request: type[Body], endpoint: Callable[[Body], Awaitable[Response]]) -> Post:
    return lambda body, _: endpoint(request.model_validate_json(body))


class Posts:
    """ASGI middleware that answers these paths itself."""

    def __init__(self, app: ASGIApp, posts: Mapping[str, Post]) -> None:
        self._app, self._posts = app, posts

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        post = scope.get("method") == "POST" and self._posts.get(scope["path"].removeprefix(scope.get("root_path", "")))
        if not post:
            return await self._app(scope, receive, send)
        try:
            response = await post(await _body(receive), scope["query_string"])
        except REFUSALS as error:
            response = refusal(error)
        return await response(scope, receive, send)


async def _body(receive: Receive) -> bytes:
    body = bytearray()
    while True:
        message = await receive()
        if message["type"] == "http.disconnect":
            raise HTTPException(400, "the client hung up")
        body += message.get("body", b"")
        if len(body) > MAX_BODY_BYTES:
            raise HTTPException(413, f"the body is larger than {MAX_BODY_BYTES:,} bytes")
        if not message.get("more_body"):
            return bytes(body)


def refusal(error: Exception) -> Response:
    """FastAPI's own answer repeats the input, which may be huge, or text that cannot be encoded."""
    headers = None
    if isinstance(error, HTTPException):
        status, detail, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError | ValidationError):
        last = error.errors()[-1]  # of a union's members, the most general
        place = ".".join(str(step)[:40] for step in last["loc"] if step not in ("value", "object", "list"))
        status, detail = 422, f"{place or 'body'}: {last['msg']}"
    else:
        status, detail = 400, str(error)
    return json_response({"detail": detail[:MAX_DETAIL].encode(errors="replace").decode()}, status, headers)


def json_response(body: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(msgspec.json.encode(body), status, headers, "application/json")
