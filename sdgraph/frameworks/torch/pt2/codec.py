"""A program's arguments and types, to and from its JSON. An argument there is `{tag: payload}`."""

import math
from collections.abc import Callable, Mapping
from typing import TypeVar

from sdgraph.core.attributes import NestedGraph
from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.errors import UnsupportedError
from sdgraph.core.shapes import Dim
from sdgraph.core.value import Value
from sdgraph.frameworks.torch.aten.arguments import Argument, Read, reads_in
from sdgraph.frameworks.torch.aten.residue import Json
from sdgraph.frameworks.torch.pt2.symbols import dim_of

T = TypeVar("T")
# The major and the minor version of the schema.
Version = tuple[int, int]

_COMMON = """uint8 int8 int16 int32 int64 float16 float32 float64 complex32 complex64 complex128
    bool bfloat16"""
_NEWER = (
    "uint16 float8_e4m3fn float8_e5m2 float8_e4m3fnuz float8_e5m2fnuz float8_e8m0fnu uint32 uint64"
)
_LAYOUTS = "sparse_coo sparse_csr sparse_csc sparse_bsr sparse_bsc mkldnn strided"
_ENUMS = {
    "as_scalar_type": dict(enumerate(_COMMON.split(), 1)) | dict(enumerate(_NEWER.split(), 28)),
    "as_layout": dict(enumerate(_LAYOUTS.split(), 1)),
    "as_memory_format": {1: "contiguous", 2: "channels_last", 3: "channels_last_3d", 4: "preserve"},
}
STRIDED = 7
_PLAIN = {"as_int": int, "as_bool": bool, "as_string": str, "as_operator": str}
# The tag of a list's items.
_ITEMS = {
    **{f"as_{kind}s": f"as_{kind}" for kind in ("tensor", "int", "float", "string", "bool")},
    **{f"as_sym_{kind}s": f"as_sym_{kind}" for kind in ("int", "float", "bool")},
    "as_optional_tensors": "as_optional_tensor",
    "as_nested_tensors": "as_tensors",
    "as_int_lists": "as_ints",
    "as_float_lists": "as_floats",
}
_LISTS = {item: tag for tag, item in _ITEMS.items()}
_BY_PARAMETER = {
    "ScalarType": "as_scalar_type",
    "Layout": "as_layout",
    "MemoryFormat": "as_memory_format",
    "Device": "as_device",
}
_NOT_FINITE = {"Infinity": math.inf, "-Infinity": -math.inf, "NaN": math.nan}
# The tables of a graph's values that are no tensors, with the dtype that stands for each.
NUMBER_TABLES = {
    "sym_int_values": "int64",
    "sym_bool_values": "bool",
    "sym_float_values": "float64",
}


def checked(value: object, kind: type[T]) -> T:
    if type(value) is not kind:
        raise TypeError(f"{value!r:.40} is no {kind.__name__}")
    if isinstance(value, int) and not -(1 << 63) <= value < 1 << 63:
        raise ValueError(f"{value} has more than 64 bits")
    return value


def tagged(union: Json) -> tuple[str, Json]:
    """Return the one key of an object, and its value."""
    ((tag, payload),) = union.items()
    return tag, payload


def _named(tag: str, code: object) -> str:
    if code not in _ENUMS[tag]:
        what = tag.removeprefix("as_").replace("_", " ")
        raise UnsupportedError(f"has the {what} {code!r:.20}, which sdgraph does not know")
    return _ENUMS[tag][checked(code, int)]


def element_of_code(code: object) -> Element:
    if (name := _named("as_scalar_type", code)) not in ELEMENTS:
        raise UnsupportedError(f"is {name}, which sdgraph has no dtype for")
    return ELEMENTS[name]


def code_of_element(element: Element) -> int:
    for code, name in _ENUMS["as_scalar_type"].items():
        if name == element.name:
            return code
    raise UnsupportedError(f"torch has no dtype {element}")


def size_of(size: Json) -> Dim:
    tag, payload = tagged(size)
    return dim_of(checked(payload["expr_str"], str)) if tag == "as_expr" else checked(payload, int)


def type_in(meta: Json) -> Value:
    """Return the type that a tensor's entry states."""
    return Value(element_of_code(meta["dtype"]), [size_of(size) for size in meta["sizes"]])


def decoded(
    tag: str, payload: Json, names: Mapping[str, str], graph: Callable[[Json], NestedGraph]
) -> Argument:
    """Return an argument. `names` has the values that are renamed, and `graph` reads a nested one."""
    if tag in _PLAIN:
        return checked(payload, _PLAIN[tag])
    if tag in _ITEMS:
        return tuple([decoded(_ITEMS[tag], item, names, graph) for item in checked(payload, list)])
    if tag in _ENUMS:
        return _named(tag, payload)
    match tag:
        case "as_none":
            return None
        case "as_float":
            return _NOT_FINITE[payload] if isinstance(payload, str) else float(payload)
        case "as_tensor" | "as_custom_obj" | "as_name":
            name = checked(payload if tag == "as_name" else payload["name"], str)
            return Read(names.get(name, name))
        case "as_sym_int" | "as_sym_float" | "as_sym_bool" | "as_optional_tensor":
            return decoded(*tagged(payload), names, graph)
        case "as_device":
            index = payload.get("index")
            return checked(payload["type"], str) + ("" if index is None else f":{index:d}")
        case "as_complex":
            return {k: decoded("as_float", payload[k], names, graph) for k in ("real", "imag")}
        case "as_graph":
            return graph(payload)
    raise UnsupportedError(f"has an argument of the kind {tag!r:.40}, which sdgraph does not know")


class Encoder:
    """Encodes the arguments of one graph.

    `names` gives each value's name in the file, `tag_of` its tag, and `graph` writes a nested graph.
    """

    def __init__(
        self,
        names: Callable[[str], str],
        tag_of: Callable[[str], str],
        graph: Callable[[NestedGraph], Json],
        objects: Mapping[str, Json],
        version: Version,
    ) -> None:
        self._version = version
        self._names, self._tag_of, self._graph, self._objects = names, tag_of, graph, objects

    def argument(self, value: Argument, kept_tag: str = "", parameter_type: str = "") -> Json:
        """Encode with the tag that the file had, if the value still fits it."""
        for tag in (kept_tag, _BY_PARAMETER.get(parameter_type, ""), self._tag_for(value)):
            try:
                return {tag: self._payload(tag, value)}
            except (KeyError, TypeError, ValueError):
                continue
        raise UnsupportedError(f"a program has no argument such as {value!r:.60}")

    def _tag_for(self, value: Argument) -> str:
        if type(value) is Read:
            return self._tag_of(value.name)
        if type(value) is not tuple:
            tags = {bool: "as_bool", int: "as_int", float: "as_float", str: "as_string"}
            others = "as_complex" if isinstance(value, dict) else "as_graph"
            return "as_none" if value is None else tags.get(type(value), others)
        if any(item is None for item in value):
            return "as_optional_tensors"
        tags_of_items = set(map(self._tag_for, value)) or {"as_int"}
        if any(reads_in(value)):
            tags_of_items = {self._tag_for(item) for item in value if any(reads_in(item))}
        return _LISTS.get(min(tags_of_items), "")

    def _payload(self, tag: str, value: Argument) -> Json:
        if tag in _PLAIN:
            return checked(value, _PLAIN[tag])
        if tag in _ITEMS:
            return [self._payload(_ITEMS[tag], item) for item in checked(value, tuple)]
        if tag in _ENUMS:
            return {name: code for code, name in _ENUMS[tag].items()}[value]
        match tag, value:
            case "as_none", None:
                return True if self._version >= (8, 0) else []
            case "as_float", float():
                is_number = math.isfinite(value) or self._version <= (8, 2)
                return value if is_number else _spelled(value)
            case "as_tensor", Read(name):
                return {"name": self._names(name)}
            case "as_custom_obj", Read(name):
                return self._objects[self._names(name)]
            case "as_sym_int" | "as_sym_float" | "as_sym_bool", Read(name):
                return {"as_name": self._names(name)}
            case "as_sym_int" | "as_sym_float" | "as_sym_bool", _:
                return {(plain := tag.replace("sym_", "")): self._payload(plain, value)}
            case "as_optional_tensor", Read() | None:
                return self.argument(value, "as_tensor")
            case "as_device", str():
                kind, _, index = value.partition(":")
                return {"type": kind, "index": int(index) if index else None}
            case "as_complex", dict():
                return {key: self._payload("as_float", value[key]) for key in ("real", "imag")}
            case "as_graph", NestedGraph():
                return self._graph(value)
        raise TypeError(tag)


def _spelled(number: float) -> str:
    return "NaN" if math.isnan(number) else "Infinity" if number > 0 else "-Infinity"
