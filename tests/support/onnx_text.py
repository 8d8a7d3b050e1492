"""Small ONNX models, written in ONNX's own text syntax."""

import numpy as np
import onnx
from onnx import numpy_helper

import sdgraph
from support.translation import on_onnxruntime


def model_of(signature, body, opset=18, functions="", stored="", imports=""):
    """`stored` lists initializers, and `imports` the opsets of other domains."""
    imports = ", ".join(filter(None, [f'"": {opset}', imports]))
    return onnx.parser.parse_model(
        f"<ir_version: 10, opset_import: [{imports}]> "
        f"main {signature} {stored and f'<{stored}>'} {{ {body} }} {functions}"
    )


def opened(model, folder):
    onnx.save(model, folder / "source.onnx")
    return sdgraph.open(folder / "source.onnx")


def at_opset(model, opset, folder):
    """The model at another opset, once it has passed onnx.checker."""
    graph = sdgraph.translate(opened(model, folder), "onnx", opset=opset)
    assert graph.opsets[""] == opset
    (path,) = sdgraph.save(graph, folder / "moved.onnx")
    onnx.checker.check_model(path, full_check=True)
    return onnx.load(path)


def run_at_opset(model, opset, folder, **feeds):
    return on_onnxruntime(at_opset(model, opset, folder), feeds)


def with_weights(signature, body, opset=18, **shapes):
    """A shape gives seeded floats, and an array itself."""
    model, random = model_of(signature, body, opset), np.random.default_rng(0)
    for name, given in shapes.items():
        array = random.uniform(0.1, 1, given).astype("f4") if isinstance(given, tuple) else given
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
    return model
