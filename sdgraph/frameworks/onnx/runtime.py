"""Running an ONNX graph on onnxruntime, or else on onnx.reference, without copying its weights."""

import warnings
from importlib import import_module
from importlib.util import find_spec
from itertools import chain
from typing import Any

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnsupportedError
from sdgraph.core.graph import content_of, graph_from
from sdgraph.core.node_table import RecordTable
from sdgraph.core.order import values_read
from sdgraph.core.payload import Array
from sdgraph.core.value import element_in
from sdgraph.frameworks.onnx.bare_model import BareModel
from sdgraph.frameworks.onnx.constants import is_constant
from sdgraph.frameworks.onnx.opsets import at_opset
from sdgraph.ops.onnx_types import type_code
from sdgraph.translation.refs import checked_array

_LARGE = 1024
_NEW_SOFTMAX = 13


def run(content: Content, feeds: dict[str, Array]) -> dict[str, Array]:
    """Run the graph, and return its outputs by name.

    Large weights are fed as inputs, which runtimes read in place; they copy an initializer.
    """
    nodes = [
        n
        for n in content.nodes.records()
        if not (is_constant(n) and n.outputs[0] in content.tensors)
    ]
    read = {*content.outputs, *chain.from_iterable(map(values_read, nodes))}
    tensors = {n: t for n, t in content.tensors.items() if n in read and n not in feeds}
    weights = {
        name: np.require(checked_array(tensor), requirements=["C", "A"])
        for name, tensor in tensors.items()
        if tensor.nbytes >= _LARGE and tensor.element.bits >= 8 and not content.is_output(name)
    }
    feeds = {name: array for name, array in feeds.items() if content.is_input(name)}
    content = content.changed(
        nodes=RecordTable(nodes),
        tensors={name: tensor for name, tensor in tensors.items() if name not in weights},
        declared={**content.declared, **{name: content.type_of(name) for name in weights}},
        inputs=tuple(dict.fromkeys((*content.inputs, *weights))),
        value_residues={k: v for k, v in content.value_residues.items() if k not in weights},
    )
    name, runner = (
        ("onnxruntime", _on_onnxruntime)
        if find_spec("onnxruntime")
        else ("onnx.reference", _on_reference)
    )
    try:
        results = runner(content, weights | feeds)
    except (Error, MemoryError):
        raise
    except Exception as error:
        raise UnsupportedError(
            f"{name} could not run it: {' '.join(str(error).split())[:600]}"
        ) from None
    return dict(zip(content.outputs, results, strict=True))


def _on_onnxruntime(content: Content, feeds: dict[str, Array]) -> list[Any]:
    runtime = import_module("onnxruntime")

    def as_feed(name: str, array: Array) -> object:
        """Wrap an array whose dtype numpy lacks, such as bfloat16, for onnxruntime."""
        element = element_in(content.type_of(name))
        if not isinstance(array, np.ndarray) or not element or element.in_numpy or element.bits < 8:
            return array
        return runtime.OrtValue.ortvalue_from_numpy_with_onnx_type(
            np.require(array, requirements="C").view(f"u{array.itemsize}"), type_code(element)
        )

    options = runtime.SessionOptions()
    options.log_severity_level = 4
    # Otherwise it uses int8 kernels, which saturate on an x86 processor without VNNI.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    model = BareModel.of(content, whole=True).data
    session = runtime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    return list(session.run(list(content.outputs), {n: as_feed(n, a) for n, a in feeds.items()}))


def _on_reference(content: Content, feeds: dict[str, Array]) -> list[Any]:
    from onnx.reference import ReferenceEvaluator

    if 0 < content.opsets.get("", 0) < _NEW_SOFTMAX:
        # It computes the Softmax of every opset as the newest defines it.
        graphs = [content, *(content_of(graph) for _, graph in graph_from(content).subgraphs())]
        if any(
            op in ("Softmax", "LogSoftmax", "Hardmax") for g in graphs for op in g.nodes.op_counts()
        ):
            content = at_opset(content, _NEW_SOFTMAX)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", RuntimeWarning)
        results = ReferenceEvaluator(BareModel.of(content, whole=True).data).run(None, feeds)
    return [np.asarray(r) if isinstance(r, np.generic) else r for r in results]
