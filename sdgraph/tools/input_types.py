"""Giving a graph's inputs other shapes and dtypes, and dropping what followed from the old ones."""

from collections.abc import Collection, Container, Iterable, Mapping, Sequence
from typing import TypeVar

from sdgraph.core.content import Content
from sdgraph.core.errors import Error, UnsupportedError, naming, some_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.order import values_read
from sdgraph.core.shapes import Dim
from sdgraph.core.value import Value, element_in, quantization_in, refined
from sdgraph.frameworks.registry import dialect_named

T = TypeVar("T")
Shapes = Mapping[str, Sequence[Dim]]
Dtypes = Mapping[str, object]


def value_named(content: Content, name: str, known: Container[str]) -> str:
    """Return the value that a name means: "x" stands for "x:0" if only that is known.

    In the graph of a signature, a tensor's name in the model stands for its key.
    """
    if name in known or f"{name}:0" in known:
        return name if name in known else f"{name}:0"
    aliases = dialect_named(content.dialect).aliases(content)
    return aliases.get(name) or aliases.get(f"{name}:0", name)


def checked_mapping(what: str, given: Mapping[str, T] | None) -> Mapping[str, T]:
    """Return a caller's mapping of input names, empty for None, or raise Error."""
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise Error(f"{what} must be a mapping whose keys are the names of inputs")
    return given


def by_input(content: Content, what: str, given: Mapping[str, T] | None) -> dict[str, T]:
    """Return the same items under the inputs' full names. Each key must name a different input."""
    inputs, found = set(content.inputs), dict[str, T]()
    for key, item in checked_mapping(what, given).items():
        name = value_named(content, key, inputs)
        if name not in inputs:
            listed = some_of(list(content.inputs), 8) or "none"
            raise Error(f"no input is named {key!r}; there is {listed}")
        if name in found:
            raise Error(f"input {name!r} is named twice in {what}; give it once")
        found[name] = item
    return found


def given_shape(shape: Sequence[Dim]) -> tuple[Dim, ...] | None:
    """Return a caller's shape as checked dims. Like None, -1 is an open dim."""
    if isinstance(shape, str | bytes) or not isinstance(shape, Iterable):
        raise Error(f"shape {shape!r} is not a sequence of dims")
    dims = (None if hasattr(dim, "__index__") and str(dim) == "-1" else dim for dim in shape)
    return Value(None, dims).shape


def opened_axes(old: Value, new: Value) -> list[int]:
    """Return the axes that have a size in `old`, and are open in `new`."""
    if old.shape is None or new.shape is None or len(old.shape) != len(new.shape):
        return []
    pairs = enumerate(zip(old.shape, new.shape, strict=True))
    return [axis for axis, (a, b) in pairs if isinstance(a, int) and not isinstance(b, int)]


def overrides(old: Value, new: Value) -> bool:
    """Return whether `new` contradicts or removes some of what `old` says, rather than adding to it."""
    return refined(old, new) is None or bool(opened_axes(old, new))


def dependents(nodes: Iterable[NodeRecord], values: Iterable[str]) -> set[str]:
    """Return the values that are computed from any of these, directly or not."""
    readers: dict[str, list[NodeRecord]] = {}
    for node in nodes:
        for name in values_read(node):
            readers.setdefault(name, []).append(node)
    pending, found = list(values), set[str]()
    while pending:
        for node in readers.pop(pending.pop(), ()):
            new = set(node.outputs) - found - {""}
            found |= new
            pending += new
    return found


def with_input_types(content: Content, shapes: Shapes | None, dtypes: Dtypes | None) -> Content:
    """Set the inputs' types, and drop the types that followed from the old ones.

    It does not test that the nodes accept the new types; `infer` does.
    """
    shapes, dtypes = by_input(content, "shapes", shapes), by_input(content, "dtypes", dtypes)
    given = {}
    for name in {**shapes, **dtypes}:
        with naming(f"input {name!r}"):
            given[name] = _new_type(content, name, shapes, dtypes)
    if not given:
        return content

    symbols = _symbol_values(content, given)
    ambiguous = {symbol for symbol, dims in symbols.items() if len(dims) > 1}
    substitutes = {symbol: dims.pop() for symbol, dims in symbols.items() if len(dims) == 1}
    reshaped, retyped = [], []
    for name, new in given.items():
        old = content.type_of(name)
        if overrides(Value(None, old.shape), new) or ambiguous.intersection(old.shape or ()):
            reshaped.append(name)
        if overrides(Value(element_in(old)), new):
            retyped.append(name)
    stale_shapes = dependents(content.nodes.records(), reshaped) if reshaped else set()
    stale_dtypes = dependents(content.nodes.records(), retyped) if retyped else set()

    declared = {}
    for name, value in content.declared.items():
        dims = value.shape and [substitutes.get(dim, dim) for dim in value.shape]
        declared[name] = Value(
            None if name in stale_dtypes else element_in(value),
            None if name in stale_shapes else dims,
            None if name in stale_dtypes else quantization_in(value),
        )
    changed = content.changed(declared=declared | given)
    return with_types_stated(changed, given, stale_shapes, stale_dtypes)


def with_types_stated(
    content: Content,
    inputs: Collection[str],
    stale_shapes: Collection[str] = (),
    stale_dtypes: Collection[str] = (),
) -> Content:
    """Update the attributes and nested graphs in which a dialect repeats types."""
    return dialect_named(content.dialect).with_types_stated(
        content, inputs, stale_shapes, stale_dtypes
    )


def _new_type(content: Content, name: str, shapes: Shapes, dtypes: Dtypes) -> Value:
    """Return an input's type with the caller's shape and dtype. Raise if it may not change."""
    old = content.type_of(name)
    if name in dtypes and dtypes[name] is None:
        raise Error("None is not a dtype")
    new = Value(
        dtypes.get(name, element_in(old)),
        given_shape(shapes[name]) if name in shapes else old.shape,
        quantization_in(old),
    )
    if dialect_named(content.dialect).has_stated_dtypes and overrides(Value(element_in(old)), new):
        raise UnsupportedError(f"is {old}, and {content.dialect}'s dtypes cannot be changed")
    if not overrides(old, new):
        return refined(new, old) or new
    if dialect_named(content.dialect).data_ops:
        raise UnsupportedError(
            f"is {old}, and {content.dialect}'s dtypes and shapes are fixed; translate it to ONNX first"
        )
    if name in content.tensors:
        raise UnsupportedError(f"has a stored value, which is {old}; replace that tensor first")
    return new


def _symbol_values(content: Content, given: Mapping[str, Value]) -> dict[Dim, set[Dim]]:
    """Map each symbol in the inputs' old shapes to the sizes and names that take its place."""
    found: dict[Dim, set[Dim]] = {}
    for name, new in given.items():
        old = content.type_of(name).shape
        if old and new.shape and len(old) == len(new.shape):
            for symbol, dim in zip(old, new.shape, strict=True):
                if isinstance(symbol, str):
                    found.setdefault(symbol, set()).add(dim)
    return found
