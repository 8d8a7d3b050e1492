"""The README's and the recipes' commands, in a clean environment outside the checkout."""

import os
import re
import shutil
import subprocess
import sys

import pytest
from support.paths import ROOT


def _from_wheel(pip, folder):
    source = folder / "source"
    subprocess.run(["git", "clone", "--quiet", ROOT, source], check=True)
    subprocess.run(
        [*pip, "wheel", "--quiet", "--no-deps", "--wheel-dir", folder, source], check=True
    )
    return f"{next(folder.glob('*.whl'))}[remote,run]"


def _from_git(pip, folder):
    return f"sdgraph-toolkit[remote,run] @ git+file://localhost{ROOT}"


@pytest.mark.parametrize("requirement", [_from_wheel, _from_git])
def test_every_recipe_runs(tmp_path, requirement):
    """Both ways install the last commit."""
    programs, work = tmp_path / "venv/bin", tmp_path / "work"
    subprocess.run([sys.executable, "-m", "venv", programs.parent], check=True)
    pip = programs / "python", "-m", "pip"
    subprocess.run(
        [*pip, "install", "--quiet", "--no-compile", requirement(pip, tmp_path)], check=True
    )
    environment = os.environ | {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}"}
    environment.pop("PYTHONPATH", None)
    for page in ("README.md", "docs/recipes.md"):
        work.mkdir()
        blocks = re.findall(r"```(\w*)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
        assert len(blocks) > 2
        for language, code in (block for block in blocks if not block[1].startswith("pip ")):
            command = {"shell": ["sh", "-ec"], "py": [programs / "python", "-c"]}[language]
            done = subprocess.run(
                [*command, code], cwd=work, env=environment, capture_output=True, text=True
            )
            assert done.returncode == 0, code + done.stdout[-500:] + done.stderr
        shutil.rmtree(work)
