import os
import shutil
import subprocess
import sys
import zipfile

from support.paths import ROOT, TINY


def test_the_wheel_holds_everything_and_works_outside_the_checkout(tmp_path):
    source = tmp_path / "source"
    for name in ("sdgraph", "cli", "fbs"):
        shutil.copytree(ROOT / name, source / name, ignore=shutil.ignore_patterns("__pycache__"))
    wanted = {str(path.relative_to(source)) for path in source.rglob("*") if path.is_file()}
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, source)
    build = "from setuptools import build_meta; build_meta.build_wheel('..')"
    subprocess.run([sys.executable, "-c", build], cwd=source, check=True, capture_output=True)

    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        shipped = {name for name in wheel.namelist() if ".dist-info/" not in name}
        wheel.extractall(tmp_path / "site")
    places = {"sdgraph": "sdgraph", "cli": "sdgraph_cli", "fbs": "sdgraph/fbs"}
    assert shipped == {
        f"{places[top]}/{rest}" for top, _, rest in (n.partition("/") for n in wanted)
    }

    code = f"import sdgraph; sdgraph.convert({str(TINY)!r}, 'm.fb'); print(sdgraph.__file__)"
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    printed = subprocess.check_output(
        [sys.executable, "-c", code], cwd=tmp_path, env=environment, text=True
    )
    assert printed.startswith(str(tmp_path / "site"))
