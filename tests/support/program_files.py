"""torch.export archives: a small one that torch wrote, changed copies, and the corpus's values."""

import json
import zipfile

import numpy as np

from support.paths import ROOT

# tests/real has its module.
PROGRAM = ROOT / "tests/data/version2/pt2/m.pt2"
GRAPH = "m/models/model.json"


def members_of(path):
    with zipfile.ZipFile(path) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def write_archive(path, members, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path, "w", compression) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return path


def changed_program(path, change, member=GRAPH):
    """Write the small program, after `change` has edited one member's JSON in place."""
    members = members_of(PROGRAM)
    change(parsed := json.loads(members[member]))
    return write_archive(path, members | {member: json.dumps(parsed)})


def feeds_of(case):
    with np.load(case / "io.npz") as arrays:
        return {key.removeprefix("in/"): arrays[key] for key in arrays if key.startswith("in/")}


def expected_of(case):
    """Each output, with the largest error that it may have."""
    bounds = json.loads((case / "case.json").read_text())["bound"]
    with np.load(case / "io.npz") as arrays:
        return [(arrays[f"out/{n}"], bounds[str(n)]) for n in range(len(bounds))]
