"""Runs recokit once for each step of a batch, with SIGKILL at that step of the second batch, and then undisturbed."""

import os
import signal
import sys

import recokit
from recokit.adapters.engine import Engine
from recokit.adapters.kafka.writer import TopicWriter
from recokit.adapters.state.store import State
from recokit.cli import main

# The process dies as the method returns.
STEPS = {
    "claimed": (State, "lock_visits"),
    "sent": (TopicWriter, "_send"),
    "acknowledged": (TopicWriter, "deliver"),
    "written": (State, "write_visits"),
    "committed": (Engine, "process"),
}


def die_after(owner, name):
    method, calls = getattr(owner, name), []

    def dying(*arguments):
        calls.append(method(*arguments))
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return calls[-1]

    setattr(owner, name, dying)


if __name__ == "__main__":
    # Forking after the warm-up spares each run the seconds that it takes.
    recokit.load("model").warm_up()
    for step, method in STEPS.items():
        if not (child := os.fork()):
            die_after(*method)
            main()
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        print("killed after", step, file=sys.stderr)
    main()
