"""ONNX's operators. Their signatures come from onnx.defs, which is imported on demand."""

from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from typing import TYPE_CHECKING, Any

from sdgraph.ops import kinds
from sdgraph.ops.definition import Arg, Attr, OpDef

if TYPE_CHECKING:
    from onnx.defs import OpSchema

_KINDS = kinds.by_name(
    (
        kinds.UNARY,
        "Abs BitwiseNot Ceil Clip Dropout Floor Identity LeakyRelu Neg Not PRelu Relu Round Sign",
    ),
    (kinds.UNARY, "BatchNormalization HardSigmoid HardSwish Shrink ThresholdedRelu"),
    (
        kinds.FLOATING,
        "Acos Acosh Asin Asinh Atan Atanh Celu Cos Cosh Elu Erf Exp Gelu Log Mish Reciprocal",
    ),
    (kinds.FLOATING, "Selu Sigmoid Sin Sinh Softplus Softsign Sqrt Swish Tan Tanh"),
    (kinds.CONVERTING, "Cast CastLike DequantizeLinear IsInf IsNaN QuantizeLinear"),
    (kinds.BROADCAST, "BitShift Div Mod Pow Sub"),
    (
        kinds.BROADCAST | kinds.COMMUTATIVE,
        "Add And BitwiseAnd BitwiseOr BitwiseXor Max Mean Min Mul Or Xor",
    ),
    (kinds.BROADCAST | kinds.AGGREGATE, "Sum"),
    (kinds.BROADCAST_COMPARING, "Equal Greater GreaterOrEqual Less LessOrEqual"),
    (kinds.REDUCING, "GlobalAveragePool GlobalLpPool GlobalMaxPool ReduceL1 ReduceL2 ReduceLogSum"),
    (
        kinds.REDUCING,
        "ReduceLogSumExp ReduceMax ReduceMean ReduceMin ReduceProd ReduceSum ReduceSumSquare",
    ),
    (kinds.INDEX_REDUCING, "ArgMax ArgMin"),
    (
        kinds.NORMALISING,
        "GroupNormalization Hardmax InstanceNormalization LRN LayerNormalization LogSoftmax Softmax",
    ),
    (kinds.RESHAPING, "Flatten Reshape Squeeze Unsqueeze"),
    (kinds.MOVING, "Concat DepthToSpace Expand Gather Pad Slice SpaceToDepth Split Tile Transpose"),
    (kinds.MOVING | {"ignored_inputs": (0,)}, "Shape Size"),
    (
        kinds.RANDOM | kinds.STATEFUL,
        "Bernoulli Multinomial RandomNormal RandomNormalLike RandomUniform RandomUniformLike",
    ),
    (kinds.SOURCE, "Constant"),
    (kinds.CONDITIONAL, "If"),
    (kinds.LOOP | {"graph_inputs": "body"}, "Loop Scan SequenceMap"),
)
# The traits without the signatures, which need no import of onnx.
TRAITS = {name: OpDef(name, **traits) for name, traits in _KINDS.items()}

_ATTR_TYPES = {"sparse_tensor": "tensor", "type_proto": "any"}


@cache
def type_name(type_string: str) -> str:
    """Return the dtype's name for a type such as "tensor(float)". Other types stay as they are."""
    import onnx

    from sdgraph.ops.onnx_types import element_of_code

    inner = type_string.removeprefix("tensor(").removesuffix(")").upper()
    is_tensor = inner in onnx.TensorProto.DataType.keys()  # noqa: SIM118
    return (
        str(element_of_code(onnx.TensorProto.DataType.Value(inner))) if is_tensor else type_string
    )


def _arg(formal: "OpSchema.FormalParameter", ties: Mapping[str, Attr]) -> Arg:
    options = type(formal.option)
    least, most = formal.min_arity, None
    if formal.option != options.Variadic:
        least, most = int(formal.option == options.Single), 1
    if formal.type_str in ties:
        return Arg(formal.name, type_attr=formal.type_str, least=least, most=most)
    return Arg(formal.name, type_name(formal.type_str), least=least, most=most)


def has_function(schema: Any) -> bool:
    """Return whether ONNX defines the op in other ops. onnx's type stubs lack these properties."""
    return bool(schema.has_function or schema.has_context_dependent_function)


def _attr(attribute: Any) -> Attr:
    from sdgraph.frameworks.onnx.attributes import plain_value
    from sdgraph.frameworks.onnx.messages import pb

    word = attribute.type.name.lower()
    item = _ATTR_TYPES.get(word.removesuffix("s"), word.removesuffix("s"))
    default = plain_value(pb.AttributeProto.FromString(attribute.default_value.SerializeToString()))
    return Attr(
        attribute.name, f"list({item})" if word.endswith("s") else item, attribute.required, default
    )


@cache
def definition_of(schema: "OpSchema") -> OpDef:
    """Convert an ONNX schema to an OpDef. Each type constraint is an attribute that is never set."""
    ties = {
        tie.type_param_str: Attr(
            tie.type_param_str, "type", False, allowed=tuple(map(type_name, tie.allowed_type_strs))
        )
        for tie in schema.type_constraints
    }
    return OpDef(
        f"{schema.domain}.{schema.name}".lstrip("."),
        tuple(_arg(formal, ties) for formal in schema.inputs),
        tuple(_arg(formal, ties) for formal in schema.outputs),
        {name: _attr(attribute) for name, attribute in sorted(schema.attributes.items())} | ties,
        deprecation=(schema.since_version, "") if schema.deprecated else None,
        **({} if schema.domain else _KINDS.get(schema.name, {})),
    )


class _NewestOps(Mapping[str, OpDef]):
    """The newest definition of each op, loaded on first use."""

    @cached_property
    def _definitions(self) -> dict[str, OpDef]:
        from onnx import defs

        return {op.name: op for op in map(definition_of, defs.get_all_schemas())}

    def __getitem__(self, name: str) -> OpDef:
        return self._definitions[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._definitions)

    def __len__(self) -> int:
        return len(self._definitions)


OPS = _NewestOps()
