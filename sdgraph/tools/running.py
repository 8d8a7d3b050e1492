"""Running a graph, through its translation to ONNX."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, naming, some_of
from sdgraph.core.graph import Graph, content_of, origin_of, require_graph
from sdgraph.core.payload import Array
from sdgraph.core.tensors import as_tensor
from sdgraph.core.value import Value, element_in, refined
from sdgraph.frameworks.table import module_of
from sdgraph.tools.inferring import value_named, with_input_types
from sdgraph.tools.translating import HUB, translated


def run(graph: Graph, feeds: Mapping[str, Any] | None = None) -> dict[str, Array]:
    """The outputs, by name: from onnxruntime if it is installed, and else from onnx.reference.

    An input that has a stored value, as SMAUG's have, need not be fed.
    """
    origin = origin_of(require_graph(graph))
    with naming(origin.path if origin else "the graph"):
        if origin:
            origin.require_sound()
        content = content_of(graph)
        arrays = _arrays(content, {} if feeds is None else feeds)
        if content.dialect != HUB:
            shapes = {name: array.shape for name, array in arrays.items()}
            content = translated(
                with_input_types(content, shapes, {n: a.dtype for n, a in arrays.items()}), HUB
            )
        if missing := [
            name for name in content.inputs if name not in arrays and name not in content.tensors
        ]:
            raise Error(f"input {some_of(missing)} needs a value")
        results: dict[str, Array] = module_of(HUB, "runtime").run(content, arrays)
        return results


def _arrays(content: Content, feeds: Mapping[str, Any]) -> dict[str, Array]:
    if not isinstance(feeds, Mapping):
        raise Error(
            f"feeds must map the names of inputs to arrays, not be a {type(feeds).__name__}"
        )
    given = {name: content.tensors[name] for name in content.inputs if name in content.tensors}
    for spelled, value in feeds.items():
        name = value_named(content, spelled, content.inputs)
        if name not in content.inputs:
            raise Error(
                f"no input is named {spelled!r}; there is {some_of(list(content.inputs), 8) or 'none'}"
            )
        declared = content.type_of(name)
        with naming(f"input {name!r}"):
            tensor = as_tensor(value)
            # Python's own numbers have no dtype to hold against the model's.
            if isinstance(value, list | tuple | int | float) and declared.dtype is not None:
                if not np.can_cast(tensor.element.dtype, declared.dtype, "same_kind"):
                    raise Error(f"is given {tensor.element}, but must be {element_in(declared)}")
                tensor = as_tensor(tensor.load().astype(declared.dtype))
            if not refined(declared, Value(tensor.element, tensor.shape)):
                raise Error(
                    f"is given {Value(tensor.element, tensor.shape)}, but must be {declared}"
                )
        given[name] = tensor
    from sdgraph.ops.refs import checked_array

    return {
        name: np.require(checked_array(tensor), requirements=["C", "A"])
        for name, tensor in given.items()
    }
