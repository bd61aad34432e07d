"""Runs a command in a new process, and measures it."""

import os
import subprocess
import sys
from time import perf_counter


def command(*arguments, cwd):
    """`recokit ARGUMENTS` from start to exit: its seconds and its peak memory."""
    started = perf_counter()
    process = subprocess.Popen([sys.executable, "-m", "recokit.cli", *map(str, arguments)], cwd=cwd, stdout=sys.stderr)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return {"seconds": perf_counter() - started, "megabytes": usage.ru_maxrss / 1024}  # Linux counts in kilobytes
