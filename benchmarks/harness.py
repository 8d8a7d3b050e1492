"""Timing two things side by side, and printing the table."""

import gc
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

Work = Callable[[], object]

ROOT = Path(__file__).resolve().parent.parent
COMMAND = str(Path(sys.executable).with_name("sdgraph"))
# It has the real frameworks, and sdgraph too.
REAL_PYTHON = ROOT / ".tools/real/bin/python"
REPEATS = 10


def median_times(*works: Work, rounds: int = 9, before: Work = lambda: None) -> list[float]:
    """Seconds for each. They take turns, so that a busy moment hits all alike; round 0 warms up."""
    times: list[list[float]] = [[] for _ in works]
    for _ in range(rounds + 1):
        for work, seconds in zip(works, times, strict=True):
            before()
            gc.collect()
            start = time.perf_counter()
            work()
            seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds[1:]) for seconds in times]


def repeated(work: Work) -> None:
    """Do the work several times in a row, so that most find the processor's caches warm."""
    for _ in range(REPEATS):
        work()


def run(*command: object) -> str:
    return subprocess.run(
        list(map(str, command)), check=True, capture_output=True, text=True
    ).stdout


def peak_memory(code: str, *arguments: object, python: object = sys.executable) -> int:
    """The peak resident bytes of a fresh Python that runs `code`. Linux only."""
    report = "print(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"
    script = f"import atexit, sys\natexit.register(lambda: {report})\n{code}"
    return int(run(python, "-c", script, *arguments).split()[-1]) * 1024


def command_memory(*arguments: object) -> int:
    return peak_memory("from sdgraph_cli.__main__ import start; start()", *arguments)


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1000:.3g} ms"


def mebibytes(size: float) -> str:
    return f"{size / 2**20:.1f} MiB" if size < 10 * 2**20 else f"{size / 2**20:,.0f} MiB"


@dataclass
class Table:
    """Prints a row of Markdown for each result, as it comes."""

    missed: int = 0

    def start(self, title: str) -> None:
        print(
            f"\n### {title}\n\n| Work | sdgraph | Beside | Result | Target |\n|---|---|---|---|---|"
        )

    def row(
        self, work: str, ours: str, peer: str, result: str, target: str = "", met: bool = True
    ) -> None:
        self.missed += not met
        print(
            f"| {work} | {ours} | {peer} | {result} | {target}{'' if met else ', **missed**'} |",
            flush=True,
        )

    def faster(self, work: str, ours: float, peer: str, theirs: float, at_least: float = 1) -> None:
        ratio = theirs / ours
        result = f"{_times(ratio)} as fast" if ratio >= 1 else f"**{_times(1 / ratio)} slower**"
        target = f"at least {at_least:g}x" if at_least else ""
        self.row(
            work, duration(ours), f"{peer}: {duration(theirs)}", result, target, ratio >= at_least
        )

    def within(
        self,
        work: str,
        ours: float,
        base: str,
        theirs: float,
        at_most: float,
        show: Callable[[float], str] = duration,
    ) -> None:
        ratio = ours / theirs
        self.row(
            work,
            show(ours),
            f"{base}: {show(theirs)}",
            f"{_times(ratio)} of that",
            f"at most {at_most:g}x",
            ratio <= at_most,
        )

    def floor(self, work: str, ours: float, bare: str, least: float) -> None:
        """Add a row beside the bare system call or copy, which no library can beat."""
        beside = f"floor, {bare}: {duration(least)}"
        self.row(work, duration(ours), beside, f"{_times(ours / least)} of that")

    def memory(self, work: str, ours: int, limit: int, peer: str = "") -> None:
        self.row(work, mebibytes(ours), peer, "", f"under {mebibytes(limit)}", ours < limit)


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}x" if ratio >= 100 else f"{ratio:.3g}x"
