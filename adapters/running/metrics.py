"""Prometheus metrics, and the small server that shows a stream worker's metrics and health."""

import json
import logging
import os
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

from prometheus_client import (
    CONTENT_TYPE_LATEST,
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)
from prometheus_client.multiprocess import MultiProcessCollector

from recokit.adapters.running.reload import Live
from recokit.errors import RecokitError
from recokit.ranking.answers import Answer

log = logging.getLogger("recokit")

SHARED_FOLDER = "PROMETHEUS_MULTIPROC_DIR"  # prometheus_client reads this variable when it is imported
_SECONDS = (0.001, 0.002, 0.004, 0.007, 0.015, 0.025, 0.05, 0.1, 0.25, 1, 5, 30, 300)


class Metrics:
    """Each instance has its own registry, so that several can live in one process."""

    def __init__(self, live: Live) -> None:
        self.live, self.registry = live, CollectorRegistry()
        ProcessCollector(registry=self.registry)
        healthy = self._gauge("healthy", "1 when health is ok, else 0")
        healthy.set_function(lambda: live.health.status == "ok")
        self.clicks = self.counter("clicks", "Clicks answered and stored")
        self.unknown = self.counter("unknown_clicks", "Clicks on items that the model did not know")
        self.skipped = self.counter("skipped_events", "Events of an unwanted type")
        self.dead_letters = self.counter("dead_letters", "Records that could not be read")
        self._latency = self.timer("latency", "From a record's own time until its answer was acknowledged")
        self.lag = self._gauge("lag", "Records that the whole group has yet to read")
        self.learned_share = self._gauge(
            "learned_share", "The share of new sessions that this process puts in the journal"
        )
        self._answers = self.counter("answers", "Answers given", "model")
        self._fallbacks = self.counter("fallbacks", "Answers for a session of which the model knew nothing", "model")
        self._short = self.counter("short_answers", "Answers with fewer items than were asked for", "model")
        followed, hits = "Answers that were followed by another click", "Clicks on an item of the previous answer"
        self._followed, self._hits = self.counter("followed_answers", followed), self.counter("hits", hits)
        self._model_followed = self.counter("model_followed_answers", followed, "model")
        self._model_hits = self.counter("model_hits", hits, "model")

    def count_answers(self, answers: Sequence[Answer], k: int, model: str) -> None:
        self._answers.labels(model).inc(len(answers))
        self._fallbacks.labels(model).inc(sum(answer.fallback for answer in answers))
        self._short.labels(model).inc(sum(len(answer) < k for answer in answers))

    def count_waits(self, record_times: Sequence[float]) -> None:
        now = time.time()
        for written in record_times:
            self._latency.observe(max(now - written, 0.0))

    def count_hits(self, hits: Sequence[bool], model: str) -> None:
        """For some answers of that model, whether each held the next click."""
        self._followed.inc(len(hits))
        self._hits.inc(sum(hits))
        self._model_followed.labels(model).inc(len(hits))
        self._model_hits.labels(model).inc(sum(hits))

    def counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"recokit_{name}", meaning, labels, registry=self.registry)

    def timer(self, name: str, meaning: str) -> Histogram:
        return Histogram(f"recokit_{name}_seconds", meaning, buckets=_SECONDS, registry=self.registry)

    def page(self) -> tuple[bytes, str]:
        """(body, content type)"""
        if SHARED_FOLDER not in os.environ:
            return generate_latest(self.registry), CONTENT_TYPE_LATEST
        # A scrape reaches any one of a server's workers: it gives its own gauges, and the counts of all.
        families = {each.name: each for each in self.registry.collect()}
        shared = MultiProcessCollector(None).collect()  # type: ignore[no-untyped-call]
        families |= {each.name: each for each in shared if each.type != "gauge"}
        return generate_latest(SimpleNamespace(collect=families.values)), CONTENT_TYPE_LATEST

    def _gauge(self, name: str, meaning: str) -> Gauge:
        return Gauge(f"recokit_{name}", meaning, registry=self.registry)


@contextmanager
def serving(metrics: Metrics, host: str, port: int | None) -> Iterator[None]:
    """Serve /metrics and /health, unless `port` is None. Port 0 takes any free one."""
    if port is None:
        yield
        return

    class Pages(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self.reply(200, *metrics.page())
            elif path == "/health":
                code, report = metrics.live.health.report(metrics.live.model.version)
                self.reply(code, json.dumps(report).encode(), "application/json")
            else:
                self.reply(404, b"try /health or /metrics\n", "text/plain")

        def reply(self, code: int, body: bytes, content_type: str) -> None:
            self.send_response(code)
            self.send_header("Content-Type", content_type)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, format: str, *args: object) -> None:
            """Probes would drown the log."""

    try:
        server = ThreadingHTTPServer((host, port), Pages)
    except OSError as error:
        raise RecokitError(f"cannot serve metrics on {host}:{port} ({error}): give another --metrics-port") from None
    with server:
        threading.Thread(target=server.serve_forever, name="recokit-metrics", daemon=True).start()
        log.info("Health and metrics at http://%s:%d/health and /metrics", host, server.server_port)
        try:
            yield
        finally:
            server.shutdown()
