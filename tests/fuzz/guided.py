"""Fuzz each parser with atheris. Usage: guided.py SECONDS [FORMAT...]. Findings go to build/findings."""

import importlib
import pkgutil
import subprocess
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["sdgraph"]):
    import sdgraph

    for module in pkgutil.walk_packages(sdgraph.__path__, "sdgraph."):
        if ".generated" not in module.name:
            importlib.import_module(module.name)

from support.mutation import exercise, laid_out, resealed
from support.specimens import MAKERS, specimens


def fuzz(kind, seconds, folder):
    """An input is a byte that picks one file of one specimen, and then that file."""
    places = [(files, name) for files in specimens(kind, folder) for name in files]
    (folder / "corpus").mkdir()
    for number, (files, name) in enumerate(places):
        (folder / f"corpus/{number}").write_bytes(bytes([number]) + files[name])

    def try_one(data):
        files, name = places[data[0] % len(places) if data else 0]
        exercise(laid_out(files | {name: resealed(data[1:])}, folder / "case"))

    Path("build/findings").mkdir(parents=True, exist_ok=True)
    flags = [f"-max_total_time={seconds}", "-timeout=10", "-verbosity=0"]
    # atheris itself grows with each run, so this is wider than the cap of `make mutate`.
    flags += ["-rss_limit_mb=6144"]
    flags += ["-print_final_stats=1", f"-artifact_prefix=build/findings/{kind}-"]
    atheris.Setup([sys.argv[0], *flags, str(folder / "corpus")], try_one)
    atheris.Fuzz()


if __name__ == "__main__":
    seconds, *kinds = sys.argv[1:]
    if kinds[:1] == ["--in"]:
        fuzz(kinds[2], seconds, Path(kinds[1]))
    # Fuzzing ends its process, so each format gets one.
    failed = []
    for kind in kinds or MAKERS:
        with tempfile.TemporaryDirectory() as name:
            print(kind, flush=True)
            if subprocess.run([sys.executable, __file__, seconds, "--in", name, kind]).returncode:
                failed.append(kind)
    sys.exit(f"findings in {', '.join(failed)}" if failed else 0)
