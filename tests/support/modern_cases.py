"""The corpus of small networks as torch exports them today, each with torch's results and a bound."""

import json

import numpy as np


def feeds_of(case):
    with np.load(case / "io.npz") as arrays:
        return {key[3:]: arrays[key] for key in arrays if key.startswith("in/")}


def require_within_bounds(case, found, factor=1):
    """`found` has the outputs by name. The bounds are widened by `factor`."""
    bounds = json.loads((case / "case.json").read_text())["bound"]
    with np.load(case / "io.npz") as arrays:
        for name, bound in bounds.items():
            assert found[name].shape == arrays[f"out/{name}"].shape
            np.testing.assert_allclose(found[name], arrays[f"out/{name}"], 0, factor * bound)
