"""Running an ONNX graph, with its weights handed over from where they are."""

import warnings
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnsupportedError
from sdgraph.core.graph import content_of, graph_from
from sdgraph.core.node_table import RecordTable
from sdgraph.core.order import values_read
from sdgraph.core.payload import Array
from sdgraph.frameworks.onnx.bare_model import BareModel
from sdgraph.frameworks.onnx.constants import is_constant
from sdgraph.frameworks.onnx.opsets import at_opset
from sdgraph.ops.onnx_types import type_code
from sdgraph.ops.refs import checked_array

_LARGE = 1024
_NEW_SOFTMAX = 13


def run(content: Content, feeds: dict[str, Array]) -> dict[str, Array]:
    # As initializers, the payloads of Constants can be handed over too.
    nodes = [
        n
        for n in content.nodes.records()
        if not (is_constant(n) and n.outputs[0] in content.tensors)
    ]
    tensors = {name: tensor for name, tensor in content.tensors.items() if name not in feeds}
    weights = {
        name: np.require(checked_array(tensor), requirements=["C", "A"])
        for name, tensor in tensors.items()
        if tensor.nbytes >= _LARGE and tensor.element.bits >= 8 and name not in content.outputs
    }
    content = content.changed(
        nodes=RecordTable(nodes),
        tensors=tensors,
        value_residues={k: v for k, v in content.value_residues.items() if k not in weights},
    )
    feeds = {name: array for name, array in feeds.items() if name in content.inputs}
    name, runner = (
        ("onnxruntime", _on_onnxruntime)
        if find_spec("onnxruntime")
        else ("onnx.reference", _on_reference)
    )
    try:
        results = runner(content, weights, feeds)
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise UnsupportedError(
            f"{name} could not run it: {' '.join(str(error).split())[:600]}"
        ) from None
    return dict(zip(content.outputs, results, strict=True))


def _on_onnxruntime(
    content: Content, weights: dict[str, Array], feeds: dict[str, Array]
) -> list[Any]:
    runtime = import_module("onnxruntime")
    # It refuses a weight that no node reads.
    read = {name for node in content.nodes.records() for name in values_read(node)}
    weights = {name: array for name, array in weights.items() if name in read}
    tensors = {
        name: t for name, t in content.tensors.items() if name in read or name in content.outputs
    }
    model = BareModel.of(
        content.changed(tensors=tensors), {f"tensor {name!r}" for name in weights}
    ).data
    values = [
        runtime.OrtValue.ortvalue_from_numpy_with_onnx_type(
            a.view(f"u{a.itemsize}"), type_code(tensors[name].element)
        )
        if not tensors[name].element.in_numpy
        else runtime.OrtValue.ortvalue_from_numpy(a)
        for name, a in weights.items()
    ]
    options = runtime.SessionOptions()
    options.log_severity_level = 4
    options.add_external_initializers(list(weights), values)
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return list(session.run(list(content.outputs), feeds))


def _on_reference(
    content: Content, weights: dict[str, Array], feeds: dict[str, Array]
) -> list[Any]:
    from onnx.reference import ReferenceEvaluator

    fed = content.changed(
        tensors={name: tensor for name, tensor in content.tensors.items() if name not in weights},
        declared={**content.declared, **{name: content.type_of(name) for name in weights}},
        inputs=(*content.inputs, *(name for name in weights if name not in content.inputs)),
    )
    if 0 < content.opsets.get("", 0) < _NEW_SOFTMAX:
        # It computes the Softmax of every opset as the newest defines it.
        graphs = [content, *(content_of(graph) for _, graph in graph_from(content).subgraphs())]
        if any(
            op in ("Softmax", "LogSoftmax", "Hardmax") for g in graphs for op in g.nodes.op_counts()
        ):
            fed = at_opset(fed, _NEW_SOFTMAX)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        results = ReferenceEvaluator(BareModel.of(fed, set()).data).run(None, weights | feeds)
    return [np.asarray(r) if isinstance(r, np.generic) else r for r in results]
