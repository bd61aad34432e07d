"""Runs recokit once for each step of a batch, with SIGKILL at that step of the second batch, and then undisturbed."""

import os
import signal
import sys

from recokit.adapters.engine import BATCH_RECORDS, Engine
from recokit.adapters.kafka.writer import TopicWriter
from recokit.adapters.state.journal import Journal
from recokit.adapters.state.store import State
from recokit.cli import main

# The process dies as the method returns.
STEPS = {
    "claimed": (State, "lock_visits"),
    "sent": (TopicWriter, "deliver"),
    "written": (State, "write_visits"),
    "acknowledged": (TopicWriter, "_confirm"),
    "journaled": (Journal, "append"),
    "committed": (Engine, "process"),
}
CLICKS = (len(STEPS) + 2) * BATCH_RECORDS  # enough for every run to reach its second batch


def die_after(owner, name):
    method, calls = getattr(owner, name), []

    def dying(*arguments):
        calls.append(method(*arguments))
        if len(calls) == 2:
            os.kill(os.getpid(), signal.SIGKILL)
        return calls[-1]

    setattr(owner, name, dying)


if __name__ == "__main__":
    for step, method in STEPS.items():
        if not (child := os.fork()):
            die_after(*method)
            main()
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == -signal.SIGKILL
        print("killed after", step, file=sys.stderr)
    main()
