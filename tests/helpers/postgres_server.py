"""A throwaway PostgreSQL server, run from the installed binaries."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class PostgresServer:
    password = "s3cret-of-the-tests"

    def __init__(self):
        found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
        if found is None:
            stop = pytest.fail if os.environ.get("RECOKIT_REQUIRE_POSTGRES") else pytest.skip
            stop("PostgreSQL is not installed: no pg_ctl on PATH or in /usr/lib/postgresql")
        self._pg_ctl, self._port = found, free_port()
        self._user = "postgres" if os.geteuid() == 0 else None  # it refuses to run as root
        self._folder = Path(tempfile.mkdtemp(prefix="recokit-postgres-"))
        if self._user:
            shutil.chown(self._folder, self._user)
        self._control("initdb", "-o", "--username=recokit --auth=trust --no-sync --encoding=UTF8 --locale=C")
        self.start()

    def start(self):
        options = f"-h 127.0.0.1 -p {self._port} -k {self._folder} -c fsync=off"
        self._control("start", "--wait", "-l", self._folder / "log", "-o", options)

    def stop(self):
        self._control("stop", "--wait", "--mode=fast")

    def new_database(self):
        server, name = f"postgresql://recokit:{self.password}@127.0.0.1:{self._port}", f"t{uuid.uuid4().hex}"
        with psycopg.connect(f"{server}/postgres", autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        return f"{server}/{name}"

    def close(self):
        self._control("stop", "--wait", "--mode=immediate")
        shutil.rmtree(self._folder)

    def _control(self, *arguments):
        command = [self._pg_ctl, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, stdout=subprocess.DEVNULL)
