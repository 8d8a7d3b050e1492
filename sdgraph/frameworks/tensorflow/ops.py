"""TensorFlow's operators. scripts/tensorflow_ops.py makes the table; each line is parsed on demand."""

import json
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

from sdgraph.ops import kinds
from sdgraph.ops.definition import OpDef
from sdgraph.ops.notation import parse_args, parse_attrs

_KINDS = kinds.by_name(
    (
        kinds.UNARY,
        "Abs Ceil Floor Identity Invert LogicalNot Neg Relu Relu6 LeakyRelu Rint Round Sign",
    ),
    (kinds.UNARY, "Square StopGradient Snapshot BiasAdd"),
    (
        kinds.FLOATING,
        "Acos Acosh Asin Asinh Atan Atanh Cos Cosh Elu Erf Erfc Exp Expm1 Log Log1p Reciprocal",
    ),
    (kinds.FLOATING, "Rsqrt Selu Sigmoid Sin Sinh Softplus Softsign Sqrt Tan Tanh"),
    (kinds.CONVERTING, "Cast IsFinite IsInf IsNan"),
    (
        kinds.BROADCAST,
        "Add AddV2 Div DivNoNan FloorDiv FloorMod LogicalAnd LogicalOr Maximum Minimum Mod Mul",
    ),
    (kinds.BROADCAST, "Pow RealDiv SquaredDifference Sub BitwiseAnd BitwiseOr BitwiseXor AddN"),
    (kinds.BROADCAST_COMPARING, "Equal Greater GreaterEqual Less LessEqual NotEqual"),
    (kinds.REDUCING, "All Any Max Mean Min Prod Sum"),
    (kinds.INDEX_REDUCING, "ArgMax ArgMin"),
    (kinds.NORMALISING, "Softmax LogSoftmax LRN FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3"),
    (kinds.RESHAPING, "ExpandDims Reshape Squeeze"),
    (
        kinds.MOVING,
        "ConcatV2 Gather GatherV2 Pack Pad PadV2 Slice Split SplitV StridedSlice Tile Transpose Unpack",
    ),
    (kinds.MOVING | {"ignored_inputs": (0,)}, "Shape Size Rank ZerosLike OnesLike"),
    (
        kinds.RANDOM,
        "Multinomial RandomStandardNormal RandomUniform RandomUniformInt TruncatedNormal",
    ),
    (kinds.SOURCE, "Const Placeholder PlaceholderWithDefault VarHandleOp Variable VariableV2"),
    (kinds.CALL, "PartitionedCall StatefulPartitionedCall"),
    (kinds.CONDITIONAL, "Case If Merge RefMerge RefSwitch StatelessCase StatelessIf Switch"),
    (kinds.LOOP, "Enter Exit For LoopCond NextIteration StatelessWhile While"),
)


class _Table(Mapping[str, OpDef]):
    """The definitions in signatures.tsv, by name."""

    def __init__(self) -> None:
        self._parsed: dict[str, OpDef] = {}

    @cached_property
    def _lines(self) -> dict[str, str]:
        lines = Path(__file__).with_name("signatures.tsv").read_text("ascii").splitlines()
        return dict(line.split("\t", 1) for line in lines if not line.startswith("#"))

    def __getitem__(self, name: str) -> OpDef:
        if name not in self._parsed:
            inputs, outputs, attrs, flags, deprecation = self._lines[name].split("\t")
            parsed = parse_attrs(attrs)
            args = parse_args(inputs, parsed), parse_args(outputs, parsed)
            self._parsed[name] = OpDef(
                name,
                *args,
                parsed,
                tuple(flags.split()),
                tuple(json.loads(deprecation)) if deprecation else None,
                mutated_inputs=tuple(index for index, arg in enumerate(args[0]) if arg.is_ref),
                **_KINDS.get(name, {}),
            )
        return self._parsed[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._lines)

    def __len__(self) -> int:
        return len(self._lines)


OPS = _Table()
