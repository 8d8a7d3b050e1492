"""Going through a pickle's object, to find its tensors and its structure."""

import base64
import math
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import Error, FormatError, UnsupportedError, naming
from sdgraph.core.names import UniqueNames
from sdgraph.core.quantization import Quantization
from sdgraph.core.shapes import checked_shape
from sdgraph.core.tensors import Tensor
from sdgraph.core.value import Value
from sdgraph.encodings.pickle_reader import DICT, SET, Global, Instance, Persistent, Pickle
from sdgraph.frameworks.torch.containers import is_storage, reference_of
from sdgraph.frameworks.torch.dtypes import DTYPES
from sdgraph.frameworks.torch.storages import Storage, View, with_flags
from sdgraph.frameworks.torch.structure import Tree, joined, step_of

_REBUILD = "torch._utils._rebuild_"
_VIEWS = {f"{_REBUILD}{name}" for name in ("tensor", "tensor_v2", "tensor_v3", "qtensor")}
_PARAMETERS = {
    f"{_REBUILD}parameter",
    f"{_REBUILD}parameter_with_state",
    "torch.nn.parameter.Parameter",
}
_SUBCLASS = "torch._tensor._rebuild_from_type_v2"
_MAPPINGS = {DICT: "dict", "collections.OrderedDict": "ordered", "collections.Counter": "counter"}
_SEQUENCES = {SET: "set", "builtins.frozenset": "set", "torch.Size": "size"}
_CALLS = {"torch.device": "device", "builtins.complex": "complex"}
_NUMPY = re.compile(r"numpy\._?core\.multiarray\.(scalar|_reconstruct)")
_LONGEST_INTEGER = 2040


class Walk:
    """One walk of one pickle. An object that several paths reach is listed under each."""

    def __init__(self, pickle: Pickle, storages: Mapping[str, Storage], path: str = "") -> None:
        self._storages, self._names = storages, UniqueNames()
        self.tensors: dict[str, Tensor] = {}
        self.declared: dict[str, Value] = {}
        # The paths of tensors that are of a kind that sdgraph has no array for.
        self.unread: list[str] = []
        self._open: set[int] = set()
        self._spent = 0
        self._most = max(limits.MIN_SHARING_BYTES * 16, limits.MAX_SHARING_RATIO * pickle.end)
        self.tree = self._visit(pickle.value, path)

    def _spend(self, size: int) -> None:
        self._spent += size
        if self._spent > self._most:
            limits.enforce(
                "the size of its pickle, with shared objects unfolded,", self._spent, self._most
            )

    def _visit(self, value: Any, path: str) -> Tree:
        self._spend(16 + len(path))
        if value is None or isinstance(value, bool | float):
            return value
        if isinstance(value, int):
            return value if value.bit_length() < _LONGEST_INTEGER else _object("builtins.int")
        if isinstance(value, str | bytes):
            self._spend(len(value))
            return value if isinstance(value, str) else {"kind": "bytes", "data": _base64(value)}
        if isinstance(value, Global):
            self._spend(len(value.name))
            return {"kind": "global", "name": value.name}
        if id(value) in self._open:
            return _object("a reference to what holds it")
        limits.enforce("the nesting of a pickle", len(self._open), limits.MAX_PICKLE_NESTING - 1)
        self._open.add(id(value))
        if isinstance(value, Instance):
            tree = self._instance(value, path)
        elif isinstance(value, Persistent):
            tree = self._bare_storage(value, path)
        else:
            tree = {"kind": type(value).__name__, "items": self._items(value, path)}
        self._open.discard(id(value))
        return tree

    def _items(self, items: Iterable[Any], path: str) -> list[Tree]:
        return [self._visit(item, joined(path, index)) for index, item in enumerate(items)]

    def _pairs(self, flat: Sequence[Any], path: str) -> list[Tree]:
        """Visit keys and values. Of two equal keys the later value counts, as in Python."""
        pairs: dict[object, tuple[Any, Any]] = {}
        for index, pair in enumerate(zip(flat[::2], flat[1::2], strict=False)):
            pairs[pair[0] if isinstance(pair[0], str) else (index,)] = pair
        trees = []
        for index, (key, value) in enumerate(pairs.values()):
            own = self._visit(key, path if isinstance(key, str) else joined(path, f"key_{index}"))
            trees.append([own, self._visit(value, joined(path, step_of(own, index)))])
        return trees

    def _instance(self, value: Instance, path: str) -> Tree:
        name, args = value.name, value.args
        self._spend(len(name) + len(args))
        if name in _VIEWS:
            with naming(f"tensor {path or 'tensor'!r}"):
                return self._tensor(value, path)
        if name in _PARAMETERS and args:
            return self._wrapped(
                args[0], args[3:], path, is_parameter=True, requires_grad=args[1:2] == (True,)
            )
        if (
            name == _SUBCLASS
            and len(args) == 4
            and type(args[0]) is Global
            and type(args[2]) is tuple
        ):
            is_plain = args[1] == Global("torch.Tensor")
            return self._wrapped(
                Instance(args[0].name, args[2]), [args[3], *args[1:2] * (not is_plain)], path
            )
        if name in _MAPPINGS and (given := _initial_pairs(args)) is not None:
            tree = {"kind": _MAPPINGS[name], "pairs": self._pairs([*given, *value.pairs], path)}
            return (
                tree if value.state is None else tree | {"versions": self._visit(value.state, path)}
            )
        if name in _SEQUENCES and all(isinstance(arg, list | tuple) for arg in args):
            items = [*(args[0] if args else ()), *value.items]
            return {"kind": _SEQUENCES[name], "items": self._items(items, path)}
        if name in _CALLS:
            return {"kind": _CALLS[name], "items": self._items(args, path)}
        if (data := _bytes_of(value)) is not None:
            return self._visit(data, path)
        if _NUMPY.fullmatch(name) and (array := _numpy_array(value)):
            self._spend(len(array["data"]))
            return array
        if name.startswith(_REBUILD):
            self.unread.append(path or "tensor")
        return _object(name, self._pairs(_members(value), path))

    def _wrapped(self, inner: Any, extras: Sequence[Any], path: str, **flags: bool) -> Tree:
        """Visit a tensor that has a class or attributes of its own."""
        tree = self._visit(inner, path)
        if not (isinstance(tree, dict) and tree["kind"] == "tensor"):
            return tree
        kept = [self._visit(extra, path) for extra in extras if extra is not None]
        return tree | flags | ({"extras": kept} if kept else {})

    def _add(self, tensor: Tensor, path: str) -> dict[str, Any]:
        self.tensors[name := self._names.claim(path or "tensor")] = tensor
        return {"kind": "tensor", "name": name}

    def _view(self, args: Sequence[Any], dtype: object = None) -> View:
        match args:
            case [Persistent(key), int(offset), tuple(shape), tuple(strides)] if all(
                type(n) is int for n in strides
            ):
                reference = reference_of(key)
            case _:
                raise FormatError("its storage, offset, shape or strides are damaged")
        if reference.key not in self._storages:
            raise FormatError(f"its storage {reference.key!r:.80} is not in the file")
        if dtype is not None and (not isinstance(dtype, Global) or dtype.name not in DTYPES):
            raise UnsupportedError(
                f"sdgraph does not read its dtype, {getattr(dtype, 'name', '?')}"
            )
        element = DTYPES[dtype.name] if isinstance(dtype, Global) else reference.element
        if not all(
            type(size) is int and size.bit_length() < 64 for size in (*shape, *strides, offset)
        ):
            raise FormatError("its shape is damaged")
        storage = self._storages[reference.key]
        return View(storage, element, reference.start + offset, checked_shape(shape), strides)

    def _tensor(self, value: Instance, path: str) -> Tree:
        args, is_typed = value.args, value.name.endswith("v3")
        view = self._view(args[:4], args[6] if is_typed and len(args) > 6 else None)
        if value.name.endswith("qtensor"):
            tree = self._add(view, path)
            self.declared[tree["name"]] = Value(
                view.element, view.shape, self._scales(view, *args[4:5])
            )
            return tree
        last = args[-1] if len(args) > 6 + is_typed else None
        pairs = last.pairs if isinstance(last, Instance) else []
        flags = [key for key, flag in zip(pairs[::2], pairs[1::2], strict=False) if flag is True]
        tree = self._add(with_flags(view, "conj" in flags, "neg" in flags), path)
        return tree | {"requires_grad": True} if args[4:5] == (True,) else tree

    def _scales(self, view: View, parameters: object = None) -> Quantization:
        match parameters:
            case (Global("torch.per_tensor_affine"), float(scale), int(zero_point)):
                scales = Quantization(scale, zero_point)
            case (
                Global("torch.per_channel_affine"),
                Instance() as first,
                Instance() as second,
                int(axis),
            ):
                sides = [self._view(x.args[:4]) for x in (first, second)]
                for side in sides:
                    self._spend(side.size)
                    side.verify()
                scales = Quantization(sides[0].load(), sides[1].load(), axis)
            case _:
                raise UnsupportedError("sdgraph does not read its kind of quantisation")
        if fault := scales.fault(view.element, view.shape):
            raise FormatError(fault)
        return scales

    def _bare_storage(self, value: Persistent, path: str) -> Tree:
        if not is_storage(value.key):
            return _object("a class with its source code")
        with naming(f"tensor {path or 'tensor'!r}"):
            reference = reference_of(value.key)
            count = reference.size // reference.element.itemsize
            return self._add(self._view([value, 0, (count,), (1,)]), path)


def _object(name: str, pairs: list[Tree] | None = None) -> Tree:
    return {"kind": "object", "name": name, "pairs": pairs or []}


def _base64(data: bytes) -> str:
    return base64.b64encode(data).decode()


def _initial_pairs(args: tuple[Any, ...]) -> list[Any] | None:
    """Return the keys and values that a mapping is made with, or None if its arguments are others."""
    match args:
        case ():
            return []
        case (Instance(name=name) as given,) if name == DICT:
            return given.pairs
        case (list(pairs),) if all(
            isinstance(pair, list | tuple) and len(pair) == 2 for pair in pairs
        ):
            return [item for pair in pairs for item in pair]
    return None


def _members(value: Instance) -> list[Any]:
    """Return the keys and values of an unknown object: its attributes, and then all else by position."""
    states = value.state if isinstance(value.state, tuple) else (value.state,)
    flat, others = list(value.pairs), [*value.items, *value.args]
    for state in states:
        if isinstance(state, Instance) and state.name == DICT:
            flat += state.pairs
        elif state is not None:
            others.append(state)
    return flat + [item for pair in enumerate(others) for item in pair]


def _bytes_of(value: object) -> bytes | None:
    """Return bytes, also in the way that protocol 2 spells them."""
    match value:
        case bytes():
            return value
        case Instance("builtins.bytes", ()):
            return b""
        case Instance("_codecs.encode", (str(text), "latin1")) if max(text, default="") < "\u0100":
            return text.encode("latin-1")
    return None


def _numpy_array(value: Instance) -> Tree:
    """Return an array or a scalar of plain numbers, or None for any other."""
    is_scalar = value.name.endswith("scalar")
    match (0, (), *value.args[:1], False, *value.args[1:]) if is_scalar else value.state:
        case (
            _,
            tuple(dims),
            Instance("numpy.dtype", (str(code), *_), (_, str(order), *_)),
            flag,
            given,
        ):
            data = given.encode(errors="replace") if isinstance(given, str) else _bytes_of(given)
        case _:
            return None
    if data is None or not re.fullmatch(r"[<>|=](b1|[iu][1248]|f[248]|c8|c16)", order + code):
        return None
    try:
        dtype, shape = np.dtype(order + code), checked_shape(dims)
    except Error:
        return None
    if len(data) != math.prod(shape) * dtype.itemsize:
        return None
    array = np.frombuffer(data, dtype).reshape(shape, order="F" if flag is True else "C")
    encoded = _base64(array.astype(dtype.newbyteorder("<")).tobytes())
    return {
        "kind": "array",
        "dtype": dtype.name,
        "shape": shape,
        "is_scalar": is_scalar,
        "data": encoded,
    }
