"""Converting operator definitions to and from TensorFlow's OpDef messages."""

from collections.abc import Iterable

from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.encodings.protobuf.messages import Message, parse, parse_text
from sdgraph.encodings.text_start import starts_with_field
from sdgraph.frameworks.tensorflow.attributes import attr_message, attr_value
from sdgraph.frameworks.tensorflow.messages import TYPE_CODES, TYPE_NAMES, pb
from sdgraph.ops.definition import Arg, Attr, OpDef
from sdgraph.storage.byte_source import ByteSource
from sdgraph.storage.sample import Sample

FLAGS = (
    "is_commutative",
    "is_aggregate",
    "is_stateful",
    "allows_uninitialized_input",
    "is_distributed_communication",
)
_KINDS = ("string", "int", "float", "bool", "type", "shape", "tensor", "func")
_is_text = starts_with_field("op")


def read_op_list(file: ByteSource) -> dict[str, OpDef]:
    """Read the definitions in an OpList file, binary or text."""
    listed = (
        parse_text(pb.OpList, file.text())
        if _is_text(Sample(file))
        else parse(pb.OpList, file.view(0, file.size))
    )
    if not listed.op or not all(op.name for op in listed.op):
        raise FormatError("is not a TensorFlow OpList: it defines no op, or one without a name")
    return {op.name: definition_of(op) for op in listed.op}


def definition_of(op: Message) -> OpDef:
    """Convert an OpDef message to a definition."""
    return OpDef(
        op.name,
        tuple(map(_arg_of, op.input_arg)),
        tuple(map(_arg_of, op.output_arg)),
        {attr.name: _attr_of(attr) for attr in op.attr},
        tuple(flag for flag in FLAGS if getattr(op, flag)),
        (op.deprecation.version, op.deprecation.explanation)
        if op.HasField("deprecation")
        else None,
    )


def _arg_of(arg: Message) -> Arg:
    kind = TYPE_NAMES.get(arg.type, "") if arg.type else ""
    return Arg(arg.name, kind, arg.type_attr, arg.type_list_attr, arg.number_attr, arg.is_ref)


def _attr_of(attr: Message) -> Attr:
    allowed, default = attr_value(attr.allowed_values), attr_value(attr.default_value)
    if attr.default_value.HasField("tensor"):
        default = attr.default_value.tensor.SerializeToString()
    elif attr.default_value.list.tensor:
        default = tuple(tensor.SerializeToString() for tensor in attr.default_value.list.tensor)
    return Attr(
        attr.name,
        attr.type,
        not attr.HasField("default_value"),
        default,
        attr.minimum if attr.has_minimum else None,
        allowed=allowed if isinstance(allowed, tuple) else None,
    )


def op_list_of(ops: Iterable[OpDef]) -> Message:
    """Convert definitions to an OpList message."""
    listed = pb.OpList()
    for op in ops:
        _fill_op(listed.op.add(name=op.name, **dict.fromkeys(op.flags, True)), op)
    return listed


def _fill_op(message: Message, op: OpDef) -> None:
    """Fill an OpDef message. What it has no field for becomes an attribute or a description."""
    if op.deprecation:
        message.deprecation.version, message.deprecation.explanation = op.deprecation
    attrs = dict(op.attrs)
    for field, args in ((message.input_arg, op.inputs), (message.output_arg, op.outputs)):
        for arg in args:
            number = arg.number_attr
            if (arg.least, arg.most) != (1, 1) or arg.condition:
                number = number or f"num_{arg.name}"
                least = 0 if arg.condition else arg.least
                attrs.setdefault(number, Attr(number, "int", minimum=least, maximum=arg.most))
            kind = attrs[arg.type_attr].type if arg.type_attr in attrs else "type"
            is_free = kind != "type" or (arg.type and arg.type not in TYPE_CODES)
            type_attr = f"{arg.name}_type" if is_free else arg.type_attr
            if type_attr:
                attrs.setdefault(type_attr, Attr(type_attr, "type"))
            if number:
                attrs[number] = attrs[number]._replace(minimum=attrs[number].minimum or 0)
            field.add(
                name=arg.name,
                type=TYPE_CODES.get(arg.type),
                type_attr=type_attr,
                number_attr=number,
                type_list_attr=arg.type_list_attr,
                is_ref=arg.is_ref,
            )
    for attr in attrs.values():
        _fill_attr(message.attr.add(name=attr.name), attr)


def _fill_attr(message: Message, attr: Attr) -> None:
    item = {"graph": "func"}.get(attr.item_type, attr.item_type)
    is_native = item in _KINDS
    message.type = (f"list({item})" if attr.is_list else item) if is_native else "string"
    notes = [] if is_native else [f"spelled as {attr.type}"]
    if attr.minimum is not None and (attr.type == "int" or attr.is_list) and is_native:
        message.has_minimum, message.minimum = True, int(attr.minimum)
    elif attr.minimum is not None:
        notes.append(f"at least {attr.minimum}")
    if attr.maximum is not None:
        notes.append(f"at most {attr.maximum}")
    if attr.allowed is not None:
        allowed = [name for name in attr.allowed if item != "type" or name in TYPE_CODES]
        message.allowed_values.CopyFrom(attr_message(tuple(allowed), f"list({item})"))
    if not attr.is_required:
        try:
            default = attr.default if is_native or attr.default is None else str(attr.default)
            message.default_value.CopyFrom(attr_message(default, message.type))
        except UnsupportedError:
            notes.append(f"by default {attr.default!s}")
        message.default_value.SetInParent()
    message.description = "; ".join(notes)
