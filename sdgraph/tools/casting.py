"""Casting a model's floating-point weights, and an ONNX graph's arithmetic with them."""

from collections.abc import Collection, Iterable

from sdgraph.core.casting import BFLOAT16, FLOAT16, FLOAT32, FLOATS, CastTensor
from sdgraph.core.content import Content
from sdgraph.core.editor import replace_tensors
from sdgraph.core.elements import Element, element_of
from sdgraph.core.errors import Error, UnsupportedError, naming, some_of, warn
from sdgraph.core.graph import Graph, content_of, graph_from, origin_of
from sdgraph.core.patterns import checked_patterns, matching
from sdgraph.encodings.blocks.encoding import blocks_of
from sdgraph.frameworks.dialect import HUB
from sdgraph.tools.opening import Model, as_graph


def cast(graph: Model, dtype: object, only: str | Iterable[str] | None = None) -> Graph:
    """Return the graph with its floating-point tensors in float16, bfloat16 or float32.

    `only` has patterns of the tensors' names. An ONNX graph keeps the types of its inputs and
    outputs, and keeps in float32 what would overflow. A finite weight that would become infinite is
    an Error. The weights are read once to find that out, and are rounded only when they are used.
    """
    element, graph = checked_dtype(dtype), as_graph(graph)
    origin, content = origin_of(graph), content_of(graph)
    with naming(origin.path if origin else "the graph"):
        names = None
        if only is not None:
            names = matching("only", checked_patterns("only", only), content.tensors)
        result = with_dtype(content, element, names)
        for name, tensor in result.tensors.items() if not len(result.nodes) else ():
            if isinstance(tensor, CastTensor):
                with naming(f"tensor {name!r}"):
                    tensor.require_finite()
    return graph_from(result, origin)


def checked_dtype(dtype: object) -> Element:
    """Return the element type of a caller's dtype, or raise Error if nothing is cast to it."""
    try:
        element = None if dtype is None else element_of(dtype)
    except Error:
        element = None
    if element is None or element not in (FLOAT16, BFLOAT16, FLOAT32):
        raise Error(f"cannot cast to {dtype!r}; give float16, bfloat16 or float32")
    return element


def with_dtype(
    content: Content, element: Element, only: Collection[str] | None, computes: bool = True
) -> Content:
    """Cast the tensors of `only`, or all. Without `computes`, a graph's arithmetic stays as it is."""
    if len(content.nodes):
        if content.dialect != HUB:
            raise UnsupportedError(
                f"--cast takes ONNX graphs and weights alone, and this graph is "
                f"{content.dialect or 'of no dialect'}; write ONNX, or a format of weights alone"
            )
        from sdgraph.frameworks.onnx.editing.precision import with_precision

        return with_precision(content, element, only, computes)
    tensors, scaled = dict(content.tensors), []
    for name, tensor in content.tensors.items():
        if only is not None and name not in only:
            continue
        if tensor.element in FLOATS and (tensor.element is not element or blocks_of(tensor)):
            tensors[name] = CastTensor(tensor, element)
        elif tensor.element not in FLOATS and "float" in tensor.element.name:
            scaled.append(name)
    if scaled:
        warn(f"{some_of(scaled)} was not cast: floats of 8 bits or fewer are quantised weights")
    return replace_tensors(content, tensors)
