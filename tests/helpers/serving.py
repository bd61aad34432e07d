"""Helpers for the tests of `stream` and `serve`."""

import os
import random
import re
import signal
import subprocess
import sys
import time

import httpx

import recokit

ITEMS = [f"i{number}" for number in range(60)]
NOON = 1_700_000_000
web = httpx.Client(timeout=30, trust_env=False)  # shared, because making one takes far longer than a request


def small_model(seed=0):
    """Real and sensitive to order, but quick to load: it needs no TensorFlow."""
    chance = random.Random(seed)
    sessions = []
    for _ in range(400):
        start = chance.randrange(len(ITEMS))
        sessions.append([ITEMS[(start + step * chance.randint(1, 3)) % len(ITEMS)] for step in range(5)])
    return recokit.Recommender.baseline("session-knn").fit(recokit.Sessions.from_lists(sessions))


def random_clicks(count, sessions=20, items=ITEMS):
    """(session, item) pairs."""
    chance = random.Random(count)
    return [(f"s{chance.randrange(sessions)}", chance.choice(items)) for _ in range(count)]


def as_event(item, after=None, event_type=None):
    event = {"item_id": item, "timestamp": None if after is None else NOON + after, "event_type": event_type}
    return {name: value for name, value in event.items() if value is not None}


def offline(model, clicks, k=5, learn=False, **options):
    """What the Python interface answers to each click: (session, item, seconds after noon if any, type if any)."""
    sessions, prefixes = {}, []
    for session, item, *more in clicks:
        sessions[session] = [*sessions.get(session, []), as_event(item, *more)]
        prefixes.append(sessions[session])
    visits = [list(sessions).index(session) for session, *_ in clicks] if learn else None
    return model.recommend_batch(prefixes, k, learn=visits, **options)


def pairs(answer):
    return [(each["item_id"], each["score"]) for each in answer["recommendations"]]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return result


class Process:
    """A running command that logs the address it listens on."""

    def __init__(self, command, log, **options):
        self._log = log
        with log.open("wb") as stderr:
            self.popen = subprocess.Popen(
                [sys.executable, *map(str, command)], stderr=stderr, cwd=log.parent, process_group=0, **options
            )

    @property
    def log(self):
        return self._log.read_text()

    @property
    def url(self):
        self.wait_for(lambda: re.search(r"http://[\d.]+:\d+", self.log))
        return re.search(r"http://[\d.]+:\d+", self.log)[0]

    def wait_for(self, condition):
        wait_for(lambda: condition() or self.popen.poll() is not None)
        assert condition(), self.log

    def health(self):
        return web.get(f"{self.url}/health").json()

    def metric(self, name):
        return float(re.search(rf"^recokit_{name} (.*)", web.get(f"{self.url}/metrics").text, re.M)[1])

    def exit_code(self):
        return self.popen.wait(90)

    def kill(self):
        """With any process that it has forked."""
        if self.popen.poll() is None:
            os.killpg(self.popen.pid, signal.SIGKILL)
        self.popen.wait()

    def stop(self):
        self.popen.send_signal(signal.SIGTERM)
        assert self.exit_code() == 0, self.log
