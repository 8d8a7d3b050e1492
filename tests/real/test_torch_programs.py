"""torch.export programs, against torch: what we write back, what we translate, and published models."""

import warnings

import numpy as np
import pytest
import torch
from support.program_files import PROGRAM, expected_of, feeds_of
from support.torch_programs import BOUND, PUBLISHED, error_of, export
from support.weight_cases import every_case
from torch import nn
from torch.utils._pytree import tree_leaves

import sdgraph


@pytest.fixture(autouse=True)
def without_gradients():
    with torch.no_grad():
        yield


class Small(nn.Module):
    """What tests/data has: an open dim, tied weights, a write through a view, a branch and state."""

    def __init__(self):
        super().__init__()
        self.first, self.tied = nn.Linear(3, 3), nn.Linear(3, 3, bias=False)
        self.first.weight = self.tied.weight = nn.Parameter(torch.arange(9.0).reshape(3, 3) / 8)
        self.first.bias = nn.Parameter(torch.ones(3))
        self.register_buffer("calls", torch.zeros(()), persistent=False)

    def forward(self, x):
        y = self.first(x)
        y[:, 1:].mul_(2)
        self.calls.add_(1)
        z = torch.cond(x.sum() > 0, lambda v: self.tied(v), lambda v: -v, (y,))
        return y, (z + self.calls).reshape(x.shape[0] * 3)


def loaded(path):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch.export.load(path).module()


def module_of(forward, **tensors):
    module = type("Module", (nn.Module,), {"forward": forward})()
    for name, tensor in tensors.items():
        module.register_buffer(name, tensor)
    return module


def through_fb(path, folder):
    sdgraph.convert(path, folder / "stored.fb")
    return sdgraph.convert(folder / "stored.fb", folder / "back.pt2")[0]


def test_the_file_of_the_tests_is_that_module():
    x = torch.randn(4, 3)
    torch.testing.assert_close(loaded(PROGRAM)(x), Small()(x))


@every_case("export")
def test_torch_runs_what_comes_back(case, tmp_path):
    module = loaded(through_fb(case / "model.pt2", tmp_path))
    feeds = feeds_of(case)
    inputs = [torch.from_numpy(feeds[name]) for name in sdgraph.open(case / "model.pt2").inputs]
    for found, (expected, bound) in zip(
        tree_leaves(module(*inputs)), expected_of(case), strict=True
    ):
        np.testing.assert_allclose(found.detach(), expected, rtol=0, atol=bound)


def test_torch_runs_an_edited_program(tmp_path):
    graph, x, module = sdgraph.open(PROGRAM), torch.randn(4, 3), Small()
    scaled = sdgraph.Node("scaled", "mul.Tensor", [graph.outputs[0], "my scale"], ["y/scaled"])
    added = {"first.bias": np.full(3, 5, "float32"), "my scale": np.float32([1, 2, 3])}
    edited = graph.replace(
        nodes=[*graph.nodes, scaled], tensors={**graph.tensors, **added}, outputs=["y/scaled"]
    )
    sdgraph.save(sdgraph.infer(edited), tmp_path / "m.pt2")
    module.first.bias.data.fill_(5)
    torch.testing.assert_close(loaded(tmp_path / "m.pt2")(x), module(x)[0] * torch.arange(1, 4))


def test_torch_runs_a_part_and_a_graph_that_was_built(tmp_path):
    x = torch.randn(4, 3)
    sdgraph.convert(PROGRAM, tmp_path / "part.pt2", outputs=["linear"])
    torch.testing.assert_close(loaded(tmp_path / "part.pt2")(x), Small()(x)[0])
    graph = sdgraph.Graph(
        nodes=[
            sdgraph.Node("a", "linear", ["x", "w"], ["a"]),
            sdgraph.Node("b", "sum.dim_IntList", ["a"], ["b"], {"dim": [1], "dtype": "float64"}),
        ],
        tensors={"w": np.eye(3, dtype="float32")},
        inputs=["x"],
        outputs=["b"],
        values={"x": sdgraph.Value("float32", [4, 3])},
        dialect="aten",
    )
    sdgraph.save(sdgraph.infer(graph), tmp_path / "built.pt2")
    torch.testing.assert_close(loaded(tmp_path / "built.pt2")(x), x.sum(1, dtype=torch.float64))


def test_weights_keep_the_strides_that_views_depend_on(tmp_path):
    module = module_of(lambda self, x: x + self.w.t().view(-1), w=torch.randn(2, 3).t())
    back = through_fb(export(module, [x := torch.randn(6)], tmp_path / "m.pt2"), tmp_path)
    torch.testing.assert_close(loaded(back)(x), module(x))


def test_keywords_constants_and_extra_files_come_back(tmp_path):
    module = module_of(lambda self, x, n, *, y: {"sum": x * n + y, "none": None, "n": 7, "x": x})
    x, y = torch.randn(2), torch.randn(2)
    program = torch.export.export(module, (x, 3), {"y": y})
    torch.export.save(program, tmp_path / "m.pt2", extra_files={"labels": "cat"})
    back, extra = through_fb(tmp_path / "m.pt2", tmp_path), {"labels": ""}
    found = torch.export.load(back, extra_files=extra).module()(x, 3, y=y)
    torch.testing.assert_close(found, module(x, 3, y=y))
    assert extra == {"labels": "cat"}
    with pytest.warns(UserWarning, match="its output 1 is None, and was left out"):
        results = sdgraph.run(back, {"x": x.numpy(), "y": y.numpy()})
    assert [a.tolist() for a in results.values()] == [found["sum"].tolist(), 7, x.tolist()]


@pytest.mark.parametrize("decomposes", [False, True])
def test_state_and_written_inputs_become_outputs(tmp_path, decomposes):
    def forward(self, x, cache):
        cache[0] = x
        return self.total.add_(x) * 2

    module, x, cache = module_of(forward, total=torch.ones(2)), torch.randn(2), torch.zeros(3, 2)
    path = export(module, [x, cache], tmp_path / "m.pt2", decomposes=decomposes)
    with pytest.warns(UserWarning, match="adds '/next'"):
        graph = sdgraph.translate(through_fb(path, tmp_path), "onnx")
    feeds = {"x": x.numpy(), "cache": np.zeros((3, 2), "float32")}
    for _ in range(2):
        results = sdgraph.run(graph, feeds)
        feeds |= {name: results[f"{name}/next"] for name in ("total", "cache")}
        np.testing.assert_allclose(results[graph.outputs[0]], module(x, cache))
        np.testing.assert_array_equal(results["cache/next"], cache)


def test_state_that_overlaps_another_buffer_is_refused(tmp_path):
    whole = torch.zeros(4)
    module = module_of(
        lambda self, x: self.part.add_(x).sum() + self.whole, part=whole[:2], whole=whole
    )
    path = export(module, [torch.ones(2)], tmp_path / "m.pt2")
    for ending in ("onnx", "pt2"):
        with pytest.raises(sdgraph.UnsupportedError, match=r"cannot translate|share their memory"):
            sdgraph.convert(path, tmp_path / f"out.{ending}")


@pytest.mark.filterwarnings("ignore:.*only checks the run")
def test_sizes_that_depend_on_data_and_complex_rotations(tmp_path):
    def forward(self, x):
        turned = torch.view_as_complex(x.reshape(-1, 2, 2)) * self.turns[None]
        kept = x[x[:, 0] > 0]
        with torch.autocast("cpu", enabled=False):
            return torch.view_as_real(turned).flatten(1), kept + kept.shape[0], turned.abs()

    module = module_of(forward, turns=torch.polar(torch.ones(2), torch.randn(2)))
    path = export(module, [torch.randn(9, 4)], tmp_path / "m.pt2", [0])
    assert error_of(path, module, [torch.randn(30, 4)]) < BOUND


@pytest.mark.parametrize("name", PUBLISHED)
def test_published_models_equal_torch(name, tmp_path):
    torch.manual_seed(0)
    module, inputs, open_axes = PUBLISHED[name]()
    path = export(module.eval(), inputs(2), tmp_path / "m.pt2", open_axes)
    sdgraph.convert(path, tmp_path / "m.onnx")
    error = error_of(tmp_path / "m.onnx", module, inputs(3))
    assert error < BOUND
