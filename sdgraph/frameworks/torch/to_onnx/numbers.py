"""Python's arithmetic on sizes and other numbers, and the checks that a program makes of them."""

from collections.abc import Callable

from sdgraph.frameworks.torch.to_onnx.operands import FLOAT64, Number, as_scalar, axis_of
from sdgraph.frameworks.torch.to_onnx.table import Table, single_op
from sdgraph.translation.builder import BOOL, INT64, Builder
from sdgraph.translation.refs import Ref
from sdgraph.translation.vocabulary.arithmetic import floor_div, floor_mod

rules = Table()
_Binary = Callable[[Builder, Ref, Ref], Ref]


@rules.op("sym_size")
def _size(b: Builder, x: Ref, dim: int) -> Ref:
    return b.Gather(b.Shape(x.parts[0] if x.parts else x), b.const(axis_of(x, dim)))


rules.op("sym_numel")(lambda b, x: b.ReduceProd(b.vector([1, b.Shape(x)]), keepdims=0))


@rules.op("_local_scalar_dense item")
def _item(b: Builder, x: Ref) -> Ref:
    return b.cast(b.reshape(x, []), FLOAT64 if x.is_float else BOOL if x.element is BOOL else INT64)


def _register(name: str, compute: _Binary, on_bools: bool = False) -> None:
    @rules.op(name, is_dynamic=True)
    def rule(b: Builder, first: Number, second: Number) -> Ref:
        x, y = as_scalar(b, first), as_scalar(b, second)
        is_logic = on_bools and x.element is y.element is BOOL
        dtype = FLOAT64 if x.is_float or y.is_float else BOOL if is_logic else INT64
        return compute(b, b.cast(x, dtype), b.cast(y, dtype))


def _floor_divide(b: Builder, x: Ref, y: Ref) -> Ref:
    is_plain = x.is_size and (y.is_size or (y.tensor is not None and y.value > 0))
    return b.Div(x, y) if is_plain else floor_div(b, x, y)


for _name, _op in {
    "_operator:add": "Add",
    "_operator:sub": "Sub",
    "_operator:mul": "Mul",
    "_operator:pow": "Pow",
    "_operator:eq": "Equal",
    "_operator:lt": "Less",
    "_operator:le": "LessOrEqual",
    "_operator:gt": "Greater",
    "_operator:ge": "GreaterOrEqual",
    "torch:sym_max": "Max",
    "torch:sym_min": "Min",
}.items():
    _register(_name, single_op(_op))
_register("_operator:ne", lambda b, x, y: b.Not(b.Equal(x, y)))
_register("_operator:floordiv", _floor_divide)
_register("_operator:mod", floor_mod)
_register("_operator:truediv", lambda b, x, y: b.Div(b.cast(x, FLOAT64), b.cast(y, FLOAT64)))
_register(
    "_operator:and_", lambda b, x, y: (b.And if x.element is BOOL else b.BitwiseAnd)(x, y), True
)
_register("_operator:or_", lambda b, x, y: (b.Or if x.element is BOOL else b.BitwiseOr)(x, y), True)

_UNARY: dict[str, Callable[[Builder, Ref], Ref]] = {
    "_operator:pos": lambda b, x: x,
    "_operator:neg": lambda b, x: b.Neg(x),
    "torch:sym_not": lambda b, x: b.Not(b.cast(x, BOOL)),
    "torch:sym_float": lambda b, x: b.cast(x, FLOAT64),
    "torch:_sym_sqrt": lambda b, x: b.Sqrt(b.cast(x, FLOAT64)),
    "torch:sym_int math:trunc": lambda b, x: b.cast(x, INT64),
    "math:floor": lambda b, x: b.cast(b.Floor(x) if x.is_float else x, INT64),
    "math:ceil": lambda b, x: b.cast(b.Ceil(x) if x.is_float else x, INT64),
}


def _register_unary(names: str, compute: Callable[[Builder, Ref], Ref]) -> None:
    rules.op(names, is_dynamic=True)(lambda b, number: compute(b, as_scalar(b, number)))


for _names, _compute in _UNARY.items():
    _register_unary(_names, _compute)


@rules.op("torch:sym_ite", is_dynamic=True)
def _if_then_else(b: Builder, *numbers: Number) -> Ref:
    return b.Where(*(as_scalar(b, number) for number in numbers))


@rules.op("_assert_async _assert_scalar", is_dynamic=True)
def _assert(b: Builder, *_: object) -> list[Ref]:
    b.warn("only checks the run, and was left out")
    return []


@rules.op("_assert_tensor_metadata", is_dynamic=True)
def _assert_metadata(b: Builder, *_: object) -> list[Ref]:
    """What it checks was known when the program was exported."""
    return []
