"""Clients that send too much, too slowly or too often, against a server in this process."""

import asyncio
import json
import socket
import threading
from contextlib import ExitStack

import pytest
import uvicorn
from serving import small_model, wait_for, web

from recokit.adapters.http import batcher, connection, create_app
from recokit.adapters.http.server import configured


class Server:
    """Its model waits for `go`, and `asked` keeps each session that reached it."""

    def __init__(self, stack, monkeypatch):
        model = small_model()
        app, self.asked, self.go = create_app(model, state="sqlite://"), [], threading.Event()
        self.go.set()
        for name in ("recommend_batch", "similar_items"):
            monkeypatch.setattr(type(model), name, self._held(getattr(type(model), name)))
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        self._stack, self._address = stack, listener.getsockname()
        self.url, self.uvicorn = f"http://127.0.0.1:{self._address[1]}", uvicorn.Server(configured(app))
        thread = threading.Thread(target=self.uvicorn.run, args=([listener],))
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, self.uvicorn, "should_exit", True)
        stack.callback(self.go.set)
        wait_for(lambda: self.uvicorn.started)

    def _held(self, method):
        def held(model, first, *arguments, **options):
            self.asked.append(first)
            self.go.wait()
            return method(model, first, *arguments, **options)

        return held

    def send(self, data):
        client = self._stack.enter_context(socket.create_connection(self._address, timeout=60))
        client.sendall(data)
        return client

    def wait_for_requests(self, count):
        wait_for(lambda: len(self.uvicorn.server_state.tasks) == count)


@pytest.fixture
def server(monkeypatch, caplog):
    with ExitStack() as stack:
        yield Server(stack, monkeypatch)
    assert not caplog.get_records("call")


def post(body, path="/recommend"):
    text = json.dumps(body)
    return f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(text)}\r\n\r\n{text}".encode()


def status(client):
    """Reads one whole response."""
    with client.makefile("rb") as response:
        head = b"".join(iter(response.readline, b"\r\n"))
        response.read(int(head.partition(b"content-length: ")[2].split()[0]))
    return int(head.split()[1])


def is_closed(client):
    try:
        return client.recv(1) == b""
    except ConnectionError:
        return True


CHUNKED = b"POST /recommend HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: chunked\r\n\r\n"


@pytest.mark.parametrize(
    ("start", "filler"),
    [
        (b"GET /", b"a"),
        (b"GET /health HTTP/1.1\r\nCookie: ", b"a"),
        (b"GET /health HTTP/1.1\r\n", b"a: b\r\n"),
        (CHUNKED + b"0\r\n", b"a: b\r\n"),
    ],
    ids=["address", "one header", "many headers", "trailers"],
)
def test_headers_have_a_limit(server, start, filler):
    client = server.send(start + filler * (connection.MAX_HEAD_BYTES // len(filler) + 1))
    assert status(client) == 431
    assert is_closed(client)


def test_the_limit_is_for_each_request_and_spares_bodies(server):
    client = server.send(b"")
    for _ in range(3):
        client.sendall(post({"items": ["i" * 200] * 500}).replace(b"Host:", b"Cookie: %b\r\nHost:" % (b"a" * 50_000)))
        assert status(client) == 200


@pytest.mark.parametrize("sent", [b"", b"POST /recommend HT", post({"items": []})[:-3]], ids=["none", "head", "body"])
def test_a_request_that_is_never_finished_is_closed(server, monkeypatch, sent):
    monkeypatch.setattr(connection, "SEND_SECONDS", 0.1)
    assert is_closed(server.send(sent))


def test_a_connection_that_was_used_is_kept_longer_and_then_closed(server, monkeypatch):
    assert connection.IDLE_SECONDS == server.uvicorn.config.timeout_keep_alive > 60
    used = server.send(post({"items": []}))
    assert status(used) == 200
    with monkeypatch.context() as patch:
        patch.setattr(connection, "SEND_SECONDS", 0.1)
        assert is_closed(server.send(b""))
    monkeypatch.setattr(connection, "IDLE_SECONDS", 1)
    used.sendall(post({"items": []}))
    assert status(used) == 200
    assert is_closed(used)


def test_a_hang_up_in_the_body_is_quiet(server):
    client = server.send(post({"items": []})[:-3])
    server.wait_for_requests(1)
    client.close()
    server.wait_for_requests(0)


def test_abandoned_requests_never_reach_the_model(server):
    server.go.clear()
    first = server.send(post({"items": ["i1"]}))
    wait_for(lambda: server.asked)
    leaving = [server.send(post({"items": ["i2"]})) for _ in range(10)]
    server.wait_for_requests(11)
    for client in leaving:
        client.close()
    server.wait_for_requests(1)
    last = server.send(post({"items": ["i3"]}))
    server.go.set()
    assert status(first) == status(last) == 200
    assert server.asked == [[["i1"]], [["i3"]]]


def test_past_a_full_queue_the_answer_is_503_at_once_and_health_still_answers(server, monkeypatch):
    monkeypatch.setattr(batcher, "MAX_WAITING", 50)
    server.go.clear()
    accepted = [server.send(b"GET /similar?item_id=i1 HTTP/1.1\r\nHost: localhost\r\n\r\n")]
    wait_for(lambda: server.asked)
    accepted += [server.send(post({"items": ["i1"], "k": 500})) for _ in range(2)]
    server.wait_for_requests(3)
    refused = web.post(f"{server.url}/recommend", json={"items": []})
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert web.get(f"{server.url}/health").status_code == 200
    server.go.set()
    assert [status(client) for client in accepted] == [200] * 3
    assert web.post(f"{server.url}/recommend", json={"items": []}).status_code == 200


def test_requests_sent_ahead_have_a_limit(server):
    server.go.clear()
    assert is_closed(server.send(post({"items": []}) * 3 * connection.MAX_PIPELINED))


def test_a_failed_batch_fails_only_its_own_requests():
    async def ask():
        queue = batcher.Batcher("test")
        asked = [queue.call(lambda: 1 / 0, 1), queue.submit(sorted, "a"), queue.submit(sorted, "b")]
        return await asyncio.gather(*asked, return_exceptions=True)

    failed, *others = asyncio.run(ask())
    assert isinstance(failed, ZeroDivisionError)
    assert others == ["a", "b"]
