"""The dtypes for which onnxruntime has kernels. ONNX allows many more."""

from functools import cache
from pathlib import Path

from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.ops.onnx_types import schema_of

_INTEGERS = ("int32", "int64", "float64")
# For each dtype, those that can hold all its values.
_WIDER = {
    **dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16"), (*_INTEGERS, "float32")),
    **dict.fromkeys(("int32", "uint32"), _INTEGERS[1:]),
    **dict.fromkeys(("float16", "bfloat16", "float32"), ("float32", "float64")),
}
# These give the same bits whether an integer has a sign or not.
_SIGN_FREE = ("CumSum", "Neg", "ReduceProd", "ReduceSum", "SplitToSequence", "Where")


@cache
def _kernels() -> dict[str, dict[str, frozenset[str]]]:
    kernels: dict[str, dict[str, frozenset[str]]] = {}
    for line in Path(__file__).with_name("kernels.tsv").read_text("ascii").splitlines()[1:]:
        op, type_param, names = line.split("\t")
        kernels.setdefault(op, {})[type_param] = frozenset(names.split())
    return kernels


@cache
def computing_type(op: str, type_param: str, element: Element, opset: int) -> Element | None:
    """Return the dtype in which onnxruntime can compute the op on `element`, or None.

    That is `element` itself or a wider dtype, but for float64 it may be float32. `type_param` is
    the input's type parameter in the op's schema, such as "T".
    """
    names = _kernels().get(op, {}).get(type_param)
    if names is None:
        return element
    # The runtime widens float16 by itself, but only where ONNX allows that type.
    names |= {"float16"} if "float32" in names else set()
    schema = schema_of(op, "", opset)
    constraints = schema.type_constraints if schema else []
    allowed = {
        name for c in constraints if c.type_param_str == type_param for name in c.allowed_type_strs
    }
    names -= {name for name in ("float16", "bfloat16") if f"tensor({name})" not in allowed}
    if element.name in names:
        return element
    choices = ("float32",) if element.name == "float64" else _WIDER.get(element.name, ())
    if element.name == "uint64" and op in _SIGN_FREE:
        choices = ("int64",)
    return next((ELEMENTS[name] for name in choices if name in names), None)
