"""Damage files at random, under a cap on memory and time. Usage: mutate.py COUNT [FORMAT...]"""

import resource
import shutil
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path
from random import Random

from support.mutation import damaged, exercise, laid_out
from support.specimens import MAKERS, specimens

MEMORY_BYTES = 1 << 30
SECONDS = 2


class TooSlow(BaseException):
    pass


def stop(*_):
    raise TooSlow


def findings(kind, count, folder):
    sound, found, passed, slowest = specimens(kind, folder), 0, 0, 0.0
    for seed in range(count):
        path = laid_out(damaged(sound, Random(seed)), folder / "case")
        start = time.perf_counter()
        signal.alarm(SECONDS)
        try:
            passed += not exercise(path)
        except (Exception, TooSlow):
            found += 1
            kept = shutil.copytree(path.parent, f"build/findings/{kind}-{seed}", dirs_exist_ok=True)
            print(f"{kept}\n{traceback.format_exc(-2)}", flush=True)
        signal.alarm(0)
        slowest = max(slowest, time.perf_counter() - start)
    print(
        f"{kind}: {count:,} files, {passed:,} still sound, {found} findings, slowest {slowest:.2f} s",
        flush=True,
    )
    return found


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.signal(signal.SIGALRM, stop)
    with tempfile.TemporaryDirectory() as name:
        total = sum(findings(kind, int(sys.argv[1]), Path(name)) for kind in sys.argv[2:] or MAKERS)
    sys.exit(1 if total else 0)
