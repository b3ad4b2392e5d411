"""What the benchmarks share: the real logs, a stopwatch for whole processes, and tables in Markdown."""

import atexit
import contextlib
import functools
import os
import shutil
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

HERE = Path(__file__).parent
DATA = Path(os.environ.get("FAILCAST_DATA", HERE.parent.parent / "shared" / "data"))
FAILCAST = (sys.executable, "-m", "failcast")
RELEASE = "98b1f9b"


@functools.cache
def released() -> tuple[str, ...]:
    """The command of version 0.1.0, out of git, on the same libraries as today's."""
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=HERE.parent)
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder], check=True)
    return ("env", f"PYTHONPATH={folder}/src", *FAILCAST)


@dataclass(frozen=True)
class Cost:
    seconds: float
    megabytes: float
    """The peak resident memory of the process, with any that it started, such as Spark's Java."""
    cpu_seconds: float


def measure(*command: object) -> Cost:
    began, over, totals = time.perf_counter(), threading.Event(), []
    process = psutil.Popen([str(word) for word in command], stdout=subprocess.DEVNULL)

    def watch() -> None:
        while not over.wait(1):
            with contextlib.suppress(psutil.Error):
                totals.append(sum(each.memory_info().rss for each in (process, *process.children(recursive=True))))

    threading.Thread(target=watch, daemon=True).start()
    _, status, usage = os.wait4(process.pid, 0)
    over.set()
    if status:
        raise SystemExit(f"failed: {command}")
    peak = max([usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024), *totals])
    return Cost(time.perf_counter() - began, peak / 2**20, usage.ru_utime + usage.ru_stime)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |")
    print(flush=True)
