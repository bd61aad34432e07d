"""Runs work in a new process, and measures it."""

import re
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from time import perf_counter, sleep


def peak_megabytes(process="self"):
    """Not from getrusage, by which a child's peak starts at that of its parent."""
    found = re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) / 1024 if found else 0.0  # an exited process has none


def in_new_process(function, *arguments):
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def command(*arguments, cwd, python=sys.executable):
    """`recokit ARGUMENTS` from start to exit: its seconds and its peak memory."""
    started, megabytes = perf_counter(), 0.0
    line = [python, "-m", "recokit.cli", *map(str, arguments)]
    with subprocess.Popen(line, cwd=cwd, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            megabytes = max(megabytes, peak_megabytes(process.pid))
            sleep(0.02)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, line)
    return {"seconds": perf_counter() - started, "megabytes": megabytes}
