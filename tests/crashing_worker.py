"""`python crashing_worker.py STEP ARGUMENTS` runs recokit, and gets SIGKILL at that step of its second batch."""

import os
import signal
import sys

from recokit.adapters.engine import Engine
from recokit.adapters.kafka_writer import TopicWriter
from recokit.adapters.state import State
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
    die_after(*STEPS[sys.argv.pop(1)])
    main()
