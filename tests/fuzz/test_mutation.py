"""A seeded sample of what `make mutate` does."""

from random import Random

import pytest
from support.mutation import (
    damaged,
    exercise,
    exercise_meaning,
    laid_out,
    miswired,
    mutated,
    resealed,
)
from support.specimens import MAKERS, specimens
from support.translation import quietly

import sdgraph
from sdgraph.frameworks.registry import DIALECTS


@pytest.mark.parametrize("kind", MAKERS)
def test_damage_gives_success_or_our_error(tmp_path, kind):
    sound = specimens(kind, tmp_path)
    for files in sound:
        exercise(laid_out(files, tmp_path / "case"))
        assert (tmp_path / "case/out.fb").exists()
    # A SavedModel has ten times the nodes of the others.
    seeds = range(30 if kind == "savedmodel" else 100)
    found = [exercise(laid_out(damaged(sound, Random(seed)), tmp_path / "case")) for seed in seeds]
    assert sum(map(bool, found)) > len(seeds) / 5


@pytest.mark.parametrize("kind", ["fb", "samediff"])
def test_the_cpp_verifier_accepts_what_ours_does(tmp_path, cpp_verifier, kind):
    sound, accepted = specimens(kind, tmp_path), []
    for seed in range(800):
        random, path = Random(seed), tmp_path / f"{seed}.fb"
        path.write_bytes(resealed(mutated(random.choice(sound)["m.fb"], random)))
        if not sdgraph.check(path, format="fb"):
            accepted.append(path)
    assert len(accepted) > 30
    assert [
        path for path, ok in zip(accepted, cpp_verifier(*accepted), strict=True) if not ok
    ] == []


@pytest.mark.parametrize("kind", ["tensorflow", "mxnet", "nnvm", "smaug"])
def test_a_miswired_graph_gives_success_or_our_error(kind, tmp_path):
    graph = quietly(sdgraph.open, laid_out(specimens(kind, tmp_path)[0], tmp_path / "case"))
    graph = graph.replace(outputs=["y:0"]) if kind == "tensorflow" else graph
    ops, random = sorted(DIALECTS[kind].to_onnx().ops), Random(0)
    written = [bool(exercise_meaning(miswired(graph, ops, random), tmp_path)) for _ in range(100)]
    assert any(written) and not all(written)
