"""Running a graph, through its translation to ONNX."""

from collections.abc import Mapping

import numpy as np

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, naming, some_of
from sdgraph.core.graph import content_of, origin_of
from sdgraph.core.payload import Array
from sdgraph.core.tensors import as_tensor
from sdgraph.core.value import Value, element_in, refined
from sdgraph.frameworks.dialect import HUB
from sdgraph.tools.input_types import by_input, checked_mapping, value_named, with_input_types
from sdgraph.tools.opening import Model, as_graph
from sdgraph.tools.translating import entry_graph, through_hub


def run(graph: Model, feeds: Mapping[str, object] | None = None) -> dict[str, Array]:
    """Run a model, and return its outputs by name.

    It uses onnxruntime if that is installed, and otherwise onnx.reference. An input that has a
    stored value, as SMAUG's have, need not be fed. Nor need one that translating adds for state.
    """
    graph = as_graph(graph)
    origin = origin_of(graph)
    with naming(origin.path if origin else "the graph"):
        if origin:
            origin.require_intact()
        content = entry_graph(content_of(graph))
        feeds = {} if feeds is None else feeds
        if not isinstance(feeds, Mapping):
            raise Error(
                f"feeds must map the names of inputs to arrays, not be a {type(feeds).__name__}"
            )
        # These may be for state, which translating turns into inputs that have defaults.
        added = _not_for_inputs(content, feeds)
        if added and content.dialect == HUB:
            from sdgraph.frameworks.onnx.residue_facts import inputs_with_defaults

            fed = (name for name in inputs_with_defaults(content) if name in added)
            content, added = content.changed(inputs=(*content.inputs, *fed)), {}
        arrays = _arrays(
            content, {name: value for name, value in feeds.items() if name not in added}
        )
        if content.dialect != HUB:
            shapes = {name: array.shape for name, array in arrays.items()}
            content = through_hub(
                with_input_types(content, shapes, {n: a.dtype for n, a in arrays.items()}), HUB
            )
            arrays = _arrays(content, added) | arrays if added else arrays
        if missing := [
            name for name in content.inputs if name not in arrays and name not in content.tensors
        ]:
            raise Error(f"input {some_of(missing)} needs a value")
        from sdgraph.frameworks.onnx import runtime

        return runtime.run(content, arrays)


def _not_for_inputs(content: Content, feeds: Mapping[str, object]) -> dict[str, object]:
    inputs = set(content.inputs)
    return {
        name: value
        for name, value in checked_mapping("feeds", feeds).items()
        if value_named(content, name, inputs) not in inputs
    }


def _arrays(content: Content, feeds: Mapping[str, object]) -> dict[str, Array]:
    """Check the feeds against the inputs' types, and return them with the stored defaults."""
    given = {name: content.tensors[name] for name in content.inputs if name in content.tensors}
    for name, value in by_input(content, "feeds", feeds).items():
        declared = content.type_of(name)
        with naming(f"input {name!r}"):
            tensor = as_tensor(value)
            # Python's own numbers have no dtype to compare with the model's.
            if isinstance(value, list | tuple | int | float) and declared.dtype is not None:
                tensor = as_tensor(_as_dtype(tensor.load(), declared))
            if not refined(declared, Value(tensor.element, tensor.shape)):
                raise Error(
                    f"is given {Value(tensor.element, tensor.shape)}, but must be {declared}"
                )
        given[name] = tensor
    from sdgraph.translation.refs import checked_array

    return {
        name: np.require(checked_array(tensor), requirements=["C", "A"])
        for name, tensor in given.items()
    }


def _as_dtype(numbers: Array, declared: Value) -> Array:
    """Cast Python's numbers to the input's dtype. Floats may be rounded; an overflow raises."""
    kind, dtype, target = numbers.dtype.kind, np.dtype(declared.dtype), str(declared.dtype_name)
    is_integer = "int" in target
    fits = np.can_cast(numbers.dtype, dtype, "same_kind") or (kind in "iu" and is_integer)
    # An empty list holds no number, though numpy calls it float64.
    if numbers.size and not fits and not (kind in "iuf" and "float" in target):
        raise Error(f"is given {Value(numbers.dtype)}, but must be {element_in(declared)}")
    with np.errstate(all="ignore"):
        cast = numbers.astype(dtype)
    if numbers.size and kind in "iuf" and (is_integer or "float" in target):
        if is_integer:
            lost = cast.astype(object) != numbers.astype(object)
        else:
            lost = np.isfinite(numbers) & ~np.isfinite(cast.astype(np.float64))
        if np.any(lost):
            raise Error(f"is given {numbers[lost].flat[0]}, which {target} cannot hold")
    return cast
