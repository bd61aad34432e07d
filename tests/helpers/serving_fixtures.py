"""Fixtures for the tests of `stream` and `serve`."""

import time
from types import SimpleNamespace

import pytest
from postgres_server import PostgresServer
from serving import Process, small_model

import recokit


@pytest.fixture
def spawn(tmp_path):
    """Runs `recokit ARGUMENTS` in the test's folder, until the test ends at the latest."""
    processes = []

    def start(*arguments, program=("-m", "recokit.cli"), **options):
        processes.append(Process([*program, *arguments], tmp_path / f"{len(processes)}.log", **options))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        print(process.log)


@pytest.fixture
def knn(tmp_path):
    """A small model, saved as `model` in the test's folder."""
    small_model().save(tmp_path / "model")
    return recokit.load(tmp_path / "model")


@pytest.fixture
def wall_clock(monkeypatch):
    """`advance(seconds)` moves time.time() on."""

    def advance(seconds):
        before = time.time
        monkeypatch.setattr(time, "time", lambda: before() + seconds)

    return SimpleNamespace(advance=advance)


@pytest.fixture(scope="session")
def postgres():
    server = PostgresServer()
    yield server
    server.close()


@pytest.fixture(params=["sqlite", "postgres"])
def state_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path / 'state.db'}"
    return request.getfixturevalue("postgres").new_database()
