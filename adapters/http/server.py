"""Runs the application: in this process, or in several that share one port."""

import logging
import multiprocessing
import os
import signal
import socket
import sys
import threading
from collections.abc import Callable
from multiprocessing.connection import Connection as Pipe
from multiprocessing.connection import wait
from tempfile import TemporaryDirectory

import uvicorn
from fastapi import FastAPI

from recokit.adapters.http.connection import IDLE_SECONDS, Connection
from recokit.adapters.http.guard import is_loopback
from recokit.adapters.running import metrics
from recokit.errors import RecokitError

log = logging.getLogger("recokit")

STOP_SECONDS = 10  # for the requests in hand


def serve(app: FastAPI, host: str = "127.0.0.1", port: int = 8000) -> None:
    """Run until SIGTERM or Ctrl-C. Port 0 takes any free one."""
    require_token(host, app.state.has_token)
    with _listen(host, port) as listener:
        _announce(host, listener)
        uvicorn.Server(configured(app)).run([listener])


def serve_workers(make_app: Callable[[], FastAPI], host: str, port: int, workers: int) -> None:
    """`serve` in new processes, each of which calls `make_app`. If one ends, all do, for a supervisor to restart."""
    spawning = multiprocessing.get_context("spawn")  # a fork would inherit threads that no longer run
    with _listen(host, port) as listener, TemporaryDirectory(prefix="recokit-metrics-") as folder:
        os.environ[metrics.SHARED_FOLDER] = folder
        pipes = []
        try:
            for _ in range(workers):
                ours, theirs = spawning.Pipe()
                spawning.Process(target=_work, args=(make_app, listener, theirs)).start()
                theirs.close()
                pipes.append(ours)
            problems = [pipe.recv() for pipe in pipes]  # from all, or a slower worker would find its pipe closed
            if problem := next(filter(None, problems), None):
                raise RecokitError(problem)
            _announce(host, listener)
            wait(pipes)
            raise EOFError
        except EOFError:
            raise RecokitError("a worker ended, so the server has stopped: see above") from None
        finally:
            del os.environ[metrics.SHARED_FOLDER]
            for pipe in pipes:
                pipe.close()
            listener.close()
            for process in spawning.active_children():
                process.join()


def require_token(host: str, has_token: bool) -> None:
    if not (has_token or is_loopback(host)):
        raise RecokitError(f"serving on {host!r} needs a token: set RECOKIT_TOKEN or give --token-file")


def _work(make_app: Callable[[], FastAPI], listener: socket.socket, parent: Pipe) -> None:
    """One worker. It stops when its parent closes the pipe, or is killed."""

    def stop_with_parent() -> None:
        wait([parent])
        signal.raise_signal(signal.SIGTERM)

    # uvicorn finishes the requests in hand, and then raises the signal again.
    for each in (signal.SIGTERM, signal.SIGINT):
        signal.signal(each, lambda *_: sys.exit(0))
    threading.Thread(target=stop_with_parent, daemon=True).start()
    try:
        app = make_app()
    except (RecokitError, OSError) as error:
        parent.send(str(error))
        return
    parent.send(None)
    uvicorn.Server(configured(app)).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise RecokitError(
            f"cannot listen on {host}:{port} ({error.strerror}): give another --host or --port"
        ) from None


def _announce(host: str, listener: socket.socket) -> None:
    log.info("Serving on http://%s:%d", f"[{host}]" if ":" in host else host, listener.getsockname()[1])


def configured(app: FastAPI) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        http=Connection,
        ws="none",
        log_config=None,  # or it would replace the logging of the program that calls us
        log_level="error",  # its warnings are of clients' mistakes, one line for each
        access_log=False,
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=int(IDLE_SECONDS),
        timeout_graceful_shutdown=STOP_SECONDS,
    )
