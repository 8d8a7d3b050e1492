"""The parts of ONNX's residue that change what a model computes or accepts, for `diff` and `run`."""

from sdgraph.core.content import Content
from sdgraph.core.residue import residue_for
from sdgraph.encodings.protobuf.messages import Message, parse, to_line
from sdgraph.frameworks.onnx.attributes import plain_value, value_field
from sdgraph.frameworks.onnx.messages import ONNX, pb
from sdgraph.frameworks.onnx.writer import residue_of

_PLAIN_FIELDS = ("f", "i", "s", "floats", "ints", "strings")


def of_node(residue: object) -> dict[str, object]:
    """Return the overload that a node calls, if it names one."""
    overload = parse(pb.NodeResidue, residue_for(ONNX, residue)).rest.overload
    return {"overload": overload} if overload else {}


def of_function(content: Content) -> dict[str, object]:
    """Return a function's domain, overload and attribute defaults.

    A function that was built in memory has none: it gets them when it is saved.
    """
    residue = residue_of(content)
    if not residue.HasField("function_rest"):
        return {}
    function = residue.function_rest
    defaults = {f"default {a.name}": _default(a) for a in function.attribute_proto}
    return {"domain": function.domain, "overload": function.overload, **defaults}


def _default(attribute: Message) -> object:
    if value_field(attribute) in _PLAIN_FIELDS:
        return plain_value(attribute)
    return attribute.SerializeToString(deterministic=True)


def container_type(content: Content, name: str) -> str | None:
    """Return, as text, the type of a value that is not a dense tensor, such as a sequence."""
    kept = parse(pb.ValueResidue, residue_for(ONNX, content.value_residues.get(name))).infos
    if not kept or kept[0].rest.type.WhichOneof("value") in (None, "tensor_type"):
        return None
    return to_line(kept[0].rest.type)


def inputs_with_defaults(content: Content) -> list[str]:
    """Return the tensors that the file also lists as inputs, and that a run may therefore be fed."""
    return [
        extra.name for extra in residue_of(content).extra_inputs if extra.name in content.tensors
    ]
