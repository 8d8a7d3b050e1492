"""Which function a node stands for: a local one, or ONNX's definition of its op in other ops."""

from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import numpy_helper
from onnx.defs import OpSchema

from sdgraph.core.attributes import Attrs
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.graph import content_of
from sdgraph.core.node import NodeRecord
from sdgraph.core.residue import residue_for
from sdgraph.core.tensors import ArrayTensor
from sdgraph.encodings.protobuf.messages import parse
from sdgraph.frameworks.onnx.attributes import plain_value, value_field
from sdgraph.frameworks.onnx.bare_model import BareModel
from sdgraph.frameworks.onnx.messages import DEFAULT_DOMAINS, ONNX, pb
from sdgraph.frameworks.onnx.writer import residue_of
from sdgraph.ops.onnx_types import node_proto, type_proto
from sdgraph.translation.refs import Ref
from sdgraph.translation.rules import require

_PLAIN_FIELDS = (None, "f", "i", "s", "floats", "ints", "strings")


class LocalFunctions:
    """A model's own functions, for finding the one that a node calls."""

    def __init__(self, content: Content) -> None:
        # By domain, name and overload. One that was built in memory takes its caller's domain.
        self._bodies: dict[tuple[str | None, str, str], list[Content]] = {}
        for key, function in content.functions.items():
            body = content_of(function)
            residue = residue_of(body)
            name, rest = body.name if residue.function_key == key else key, residue.function_rest
            domain = rest.domain if residue.HasField("function_rest") else None
            self._bodies.setdefault((domain, name, rest.overload), []).append(body)

    def called_by(self, node: NodeRecord) -> Content | None:
        """Return the body of the function that the node calls.

        It is None for one of ONNX's own operators, which come before any function of their name.
        """
        if node.domain in DEFAULT_DOMAINS:
            return None
        overload = parse(pb.NodeResidue, residue_for(ONNX, node.residue)).rest.overload
        found = self._bodies.get((node.domain, node.op, overload)) or self._bodies.get(
            (None, node.op, overload)
        )
        if not found and any(name == node.op for _, name, _ in self._bodies):
            raise UnsupportedError(
                f"no function of this name has the domain {node.domain!r} and the overload {overload!r}"
            )
        if not found or onnx.defs.has(node.op, domain=node.domain):
            raise UnsupportedError(f"its domain {node.domain!r} is not supported")
        if len(found) > 1:
            raise FormatError("two functions have its domain, name and overload")
        return found[0]


def default_attributes(body: Content) -> Attrs:
    """Return the defaults of a local function's attributes."""
    defaults: Attrs = {}
    for attribute in residue_of(body).function_rest.attribute_proto:
        if value_field(attribute) == "t":
            tensor = onnx.TensorProto.FromString(attribute.t.SerializeToString())
            defaults[attribute.name] = ArrayTensor(numpy_helper.to_array(tensor))
        else:
            require(
                value_field(attribute) in _PLAIN_FIELDS,
                f"the default of its attribute {attribute.name!r} is of a kind that is not supported",
            )
            defaults[attribute.name] = plain_value(attribute)
    return defaults


def schema_defaults(schema: OpSchema) -> Attrs:
    """Return the defaults of an operator's attributes."""
    return {
        name: plain_value(pb.AttributeProto.FromString(a.default_value.SerializeToString()))
        for name, a in schema.attributes.items()
    }


def defining_function(
    schema: Any,
    opset: int,
    inputs: Sequence[Ref | None],
    attrs: Mapping[str, object],
    count: int,
) -> Content | None:
    """Return ONNX's definition of an op in other ops, or None if it has none.

    It is the newest up to `opset`, since a later one may need ops that the opset lacks. If there is
    none that old, it is the first.
    """
    # onnx's type stubs lack the members of OpSchema that this uses.
    is_contextual = schema.has_context_dependent_function
    versions = (
        schema.context_dependent_function_opset_versions
        if is_contextual
        else schema.function_opset_versions
    )
    if not versions:
        return None
    version = max((n for n in versions if n <= opset), default=min(versions))
    if is_contextual:
        node = node_proto(schema, attrs, [ref is not None for ref in inputs], count)
        types = [type_proto(ref.type).SerializeToString() if ref else b"" for ref in inputs]
        data = schema.get_context_dependent_function_with_opset_version(
            version, node.SerializeToString(), types
        )
    else:
        data = schema.get_function_with_opset_version(version)
    if not data:
        return None
    model = pb.ModelProto(functions=[pb.FunctionProto.FromString(data)])
    (function,) = BareModel(b"", []).read(model.SerializeToString()).functions.values()
    return content_of(function)
