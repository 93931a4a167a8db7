"""What the benchmarks share. Each prints ratios measured in one run, from an empty store."""

import os
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

Result = TypeVar("Result")

_HOME = tempfile.TemporaryDirectory(prefix="verascope-benchmark-")
os.environ["VERASCOPE_HOME"] = _HOME.name
sys.path.append(str(Path(__file__).parents[1] / "tests"))


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    started = time.perf_counter()
    result = work()
    return time.perf_counter() - started, result


def peak_megabytes() -> float:
    """Of this process alone; getrusage would count the parent's memory at the fork."""
    status = Path("/proc/self/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) / 1024
