"""`python stored_answers.py MODEL`: a `recokit serve` process gives the answers that are stored beside the model."""

import json
import math
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import Request, urlopen

folder = Path(sys.argv[1])
with socket.create_server(("127.0.0.1", 0)) as probe:
    port = probe.getsockname()[1]
server = subprocess.Popen(["recokit", "serve", folder, "--port", str(port), "--exclude", "none"])


def answer(session, goal=None):
    body = json.dumps({"items": session, "k": 3, "goal": goal}).encode()
    request = Request(f"http://127.0.0.1:{port}/recommend", body, {"Content-Type": "application/json"})
    with urlopen(request, timeout=300) as reply:
        return {each["item_id"]: each["score"] for each in json.load(reply)["recommendations"]}


def wait_for_the_server():
    while server.poll() is None:
        with suppress(ConnectionRefusedError), socket.create_connection(("127.0.0.1", port)):
            return
        time.sleep(0.2)


try:
    wait_for_the_server()
    for session, expected, *goal in json.loads((folder / "answers.json").read_text()):
        found = answer(session, *goal)
        assert all(math.isclose(found[item], score, abs_tol=1e-3) for item, score in expected), (found, expected)
finally:
    server.terminate()
    server.wait()
