"""Clocks and tables shared by the benchmarks."""

import ctypes
import os
import re
import subprocess
import sys
import time
from pathlib import Path

SHARED = Path(__file__).resolve().parents[2] / "shared"
DATA = SHARED / "data"


def best_time(function, repeats=3):
    """The shortest wall time of several calls, in seconds, after one call to warm up."""
    function()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        function()
        times.append(time.perf_counter() - start)
    return min(times)


def time_and_memory(function, enough=0.2):
    """The shortest wall time of calls that fill `enough` seconds, and the peak MB that the first adds (Linux)."""

    def status(key):
        return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) * 1024 / 1e6

    def once():
        start = time.perf_counter()
        function()
        return time.perf_counter() - start

    ctypes.CDLL(None).malloc_trim(0)  # memory that was freed but kept would hide the call's own
    Path("/proc/self/clear_refs").write_text("5")  # restarts the peak
    before, times = status("VmRSS"), [once()]
    peak = max(status("VmHWM") - before, 0.0)
    while sum(times) < enough:
        times.append(once())
    return min(times), peak


# A child's peak memory starts at its parent's, so a small process in between does the starting.
_LAUNCHER = """
import resource, subprocess, sys, time
start = time.perf_counter()
status = subprocess.call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024 / 1e9)
sys.exit(status)
"""


def run_command(*command, env=None):
    """The wall time in seconds and the peak memory in GB of a whole command (Linux)."""
    words = [sys.executable, "-S", "-c", _LAUNCHER, *map(str, command)]
    seconds, peak = subprocess.check_output(words, env=os.environ | (env or {})).split()
    return float(seconds), float(peak)


def print_table(header, rows):
    """Print a Markdown table, with three significant digits for floats."""
    for row in [header, ["---"] * len(header), *rows]:
        print("|", " | ".join(f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in row), "|")
    print(flush=True)
