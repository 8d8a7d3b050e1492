"""The dtypes for which onnxruntime has kernels. ONNX allows many more."""

from functools import cache
from pathlib import Path

from sdgraph.core.elements import ELEMENTS, Element

_INTEGERS = ("int32", "int64", "float64")
# The types that hold all of each one's values.
_WIDER = {
    **dict.fromkeys(("bool", "int8", "uint8", "int16", "uint16"), (*_INTEGERS, "float32")),
    **dict.fromkeys(("int32", "uint32"), _INTEGERS[1:]),
    **dict.fromkeys(("float16", "bfloat16", "float32"), ("float32", "float64")),
}


@cache
def _kernels() -> dict[str, dict[str, frozenset[str]]]:
    kernels: dict[str, dict[str, frozenset[str]]] = {}
    for line in Path(__file__).with_name("kernels.tsv").read_text("ascii").splitlines()[1:]:
        op, tie, names = line.split("\t")
        kernels.setdefault(op, {})[tie] = frozenset(names.split())
    return kernels


def computing_type(op: str, tie: str, element: Element) -> Element | None:
    """The type itself, or a wider one; for float64 it may be float32. None if there is none."""
    names = _kernels().get(op, {}).get(tie)
    if names is None or element.name in names or (element.name == "float16" and "float32" in names):
        return element
    choices = ("float32",) if element.name == "float64" else _WIDER.get(element.name, ())
    return next((ELEMENTS[name] for name in choices if name in names), None)
