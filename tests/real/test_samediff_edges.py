"""Awkward values and shapes in the real SameDiff, and the loops that its own builders write."""

import numpy as np
import pytest
from support.samediff_edges import CASES, require_results
from support.translation import on_onnxruntime, quietly

import sdgraph

FEEDS = {"x": np.float32([1, 2]), "n": np.array(3, np.float32)}
_COUNT = "2 i 0 v x less i n add i #1"


@pytest.mark.parametrize("name", CASES)
def test_java_gives_onnxs_numbers(judge, name):
    graph, feeds, expected = CASES[name]
    require_results(judge.run(sdgraph.translate(graph, "samediff"), feeds), expected)


def as_onnx(judge, program, folder):
    """The result of our translation, of the whole file that Java builds from the program."""
    path = judge.build(folder / "java.fb", program, FEEDS)
    assert sdgraph.check(path) == []
    (model,) = quietly(sdgraph.convert, path, folder / "m.onnx")
    return on_onnxruntime(model, FEEDS)["y"].tolist()


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (f"while {_COUNT} mul v #2", [8, 16]),
        ("while 2 i 0 v x less i #0 add i 1 mul v 2", [1, 2]),
        (f"while {_COUNT} if less i 1 neg v add v v", [-4, -8]),
        (f"while {_COUNT} while 2 j mul i #0 w neg v less j #2 add j #1 add w w", [-64, -128]),
        ("if less 1 n while 2 i 0 v neg x less i #2 add i #1 add v v x", [-4, -8]),
        ("if less 1 n if less n 2 x neg x mul x x", [-1, -2]),
    ],
)
def test_control_flow_from_java_keeps_its_numbers(judge, tmp_path, program, expected):
    assert as_onnx(judge, program, tmp_path) == expected
    assert judge.run(tmp_path / "java.fb", FEEDS, ["y"])["y"].tolist() == expected


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        (f"while {_COUNT} add v x", [4, 8]),
        (f"while {_COUNT} x", [1, 2]),
        (f"while {_COUNT} while 2 j 0 w v less j i add j #1 add w w", [8, 16]),
        (f"while {_COUNT} add v while 2 j 0 w 1 less j i add j #1 add w w", [8, 9]),
        (f"if less 1 n while {_COUNT} mul v 2 neg x", [8, 16]),
        (f"if less n 1 while {_COUNT} mul v 2 neg x", [-1, -2]),
    ],
)
def test_loops_that_read_from_outside_mean_what_they_say(judge, tmp_path, program, expected):
    """Java builds these, but does not run most of them from a file."""
    assert as_onnx(judge, program, tmp_path) == expected


@pytest.mark.parametrize("program", ["if less 1 n 5 7", "if less 1 n 5 sum x"])
def test_a_branch_that_does_not_wait_for_its_condition_is_refused(judge, tmp_path, program):
    with pytest.raises(sdgraph.UnsupportedError, match="both of its inputs can arrive"):
        as_onnx(judge, program, tmp_path)
