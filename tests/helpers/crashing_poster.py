"""Posts events.jsonl ten at a time, with SIGKILL at each step of a post in turn. What got no answer is sent again."""

import os
import signal
import sys
from pathlib import Path

from crashing_worker import die_after

from recokit.adapters.engine import Engine
from recokit.adapters.state.journal import Journal
from recokit.adapters.state.store import State

STEPS = [(State, "lock_visits"), (State, "write_visits"), (Journal, "append"), (Engine, "post")]


def post_the_rest():
    engine, state = Engine("model", k=5), State(sys.argv[1])
    events, answers = Path("events.jsonl").read_bytes().splitlines(), Path("answers.jsonl")
    with answers.open("ab", buffering=0) as file:
        for start in range(len(answers.read_bytes().splitlines()), len(events), 10):
            file.write(b"".join(answer + b"\n" for answer in engine.post(state, events[start : start + 10])))


if __name__ == "__main__":
    for step in STEPS:
        if not (child := os.fork()):
            die_after(*step)
            post_the_rest()
            sys.exit("it was not killed")
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
    post_the_rest()
