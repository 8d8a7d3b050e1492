"""Writing a checkpoint's pickle, in the part of protocol 2 that `weights_only=True` takes."""

import base64
import binascii
import pickle
import struct
from collections.abc import Hashable, Iterable, Mapping

import numpy as np

from sdgraph.core import limits
from sdgraph.core.errors import UnsupportedError, naming, some_of, warn
from sdgraph.core.shapes import Shape, c_strides
from sdgraph.core.tensors import ArrayTensor, Tensor
from sdgraph.frameworks.torch.dtypes import DTYPES, STORAGES, UNTYPED_STORAGE
from sdgraph.frameworks.torch.structure import MAPPINGS, Tree, damaged, joined, step_of

# The later of two classes is the one that is not quantised.
_STORAGE_OF = {element: name for name, element in STORAGES.items()}
_CALLED = {
    "size": "torch.Size",
    "set": "__builtin__.set",
    "device": "torch.device",
    "complex": "__builtin__.complex",
}
_EMPTY_HOOKS = b"ccollections\nOrderedDict\n" + pickle.EMPTY_TUPLE + pickle.REDUCE


def _global(name: str) -> bytes:
    return pickle.GLOBAL + "{}\n{}\n".format(*name.rsplit(".", 1)).encode()


def _tuple(items: Iterable[bytes]) -> bytes:
    return pickle.MARK + b"".join(items) + pickle.TUPLE


def _call(name: str, *args: bytes) -> bytes:
    return _global(name) + _tuple(args) + pickle.REDUCE


def _plain(value: object) -> bytes:
    match value:
        case None:
            return pickle.NONE
        case bool():
            return pickle.NEWTRUE if value else pickle.NEWFALSE
        case int() if -(1 << 31) <= value < 1 << 31:
            return pickle.BININT + struct.pack("<i", value)
        case int():
            data = value.to_bytes(value.bit_length() // 8 + 1, "little", signed=True)
            return pickle.LONG1 + bytes([len(data)]) + data
        case float():
            return pickle.BINFLOAT + struct.pack(">d", value)
        case str():
            data = value.encode(errors="surrogatepass")
            return pickle.BINUNICODE + struct.pack("<I", len(data)) + data
        case complex():
            return _call(_CALLED["complex"], _plain(value.real), _plain(value.imag))
    raise damaged()


class Pickler:
    """Encodes a structure with the graph's present tensors. Tied ones share a storage.

    `layouts` has the shape and the strides of the tensors that are given in another order of axes.
    """

    def __init__(
        self,
        tree: Tree,
        tensors: Mapping[str, Tensor],
        layouts: Mapping[str, tuple[Shape, Shape]] | None = None,
    ) -> None:
        self._layouts = layouts or {}
        self._tensors, self._placed = tensors, set[str]()
        # In the order of their keys, which count from 0.
        self.storages: list[tuple[str, Tensor]] = []
        self._keys: dict[Hashable, int] = {}
        self._changed: dict[str, list[str]] = {}
        try:
            body = self._encoded(tree, "", 0)
            added = [self._pair(name) for name in tensors if name not in self._placed]
            if added and not (isinstance(tree, dict) and tree["kind"] in MAPPINGS and body):
                self._note(
                    "the nesting was left out, since the new tensors have no place in it", ""
                )
                body, added = None, list(map(self._pair, tensors))
        except (KeyError, TypeError, ValueError, AttributeError, binascii.Error):
            raise damaged() from None
        more = pickle.MARK + b"".join(added) + pickle.SETITEMS if added else b""
        self.data = pickle.PROTO + b"\2" + (body or pickle.EMPTY_DICT) + more + pickle.STOP

    def warn_of_changes(self) -> None:
        for message, paths in self._changed.items():
            warn(f"{some_of(paths)}: {message}" if any(paths) else message)

    def _note(self, message: str, path: str) -> None:
        self._changed.setdefault(message, []).append(path)

    def _pair(self, name: str) -> bytes:
        return _plain(name) + self._tensor(name, self._tensors[name], False)

    def _encoded(self, tree: Tree, path: str, depth: int) -> bytes | None:
        """Return a value's opcodes, or None if it is left out."""
        limits.enforce("the nesting of a pickle", depth, limits.MAX_PICKLE_NESTING)
        if not isinstance(tree, dict):
            return _plain(tree)
        match kind := tree["kind"]:
            case "tensor":
                return self._leaf(tree)
            case "bytes":
                text = base64.b64decode(tree["data"]).decode("latin-1")
                return _call("_codecs.encode", _plain(text), _plain("latin1"))
            case "array":
                self._note(
                    "torch.load refuses numpy's values, so they became numbers and tensors", path
                )
                array = np.frombuffer(
                    base64.b64decode(tree["data"]), DTYPES[f"torch.{tree['dtype']}"].dtype
                )
                array = array.reshape(tree["shape"])
                return (
                    _plain(array.item())
                    if tree["is_scalar"]
                    else self._tensor(path, ArrayTensor(array), False)
                )
            case "global" if tree["name"] in DTYPES:
                return _global(tree["name"])
            case "global" | "object" if not tree.get("pairs"):
                self._note("torch.load refuses such an object, so it was left out", path)
                return None
            case _ if kind in MAPPINGS:
                return self._mapping(tree, path, depth)
        found = (
            self._encoded(item, joined(path, n), depth + 1) for n, item in enumerate(tree["items"])
        )
        items = [pickle.NONE if item is None else item for item in found]
        listed = pickle.EMPTY_LIST + pickle.MARK + b"".join(items) + pickle.APPENDS
        if kind in ("list", "tuple"):
            return listed if kind == "list" else _tuple(items)
        return _call(_CALLED[kind], *{"set": [listed], "size": [_tuple(items)]}.get(kind, items))

    def _mapping(self, tree: Tree, path: str, depth: int) -> bytes:
        kind, pairs = tree["kind"], []
        if kind == "object":
            self._note(
                "torch.load refuses such an object, so it became a dict of its contents", path
            )
        for index, (key, value) in enumerate(tree["pairs"]):
            inner = joined(path, step_of(key, index))
            is_hashable = not isinstance(key, dict) or key["kind"] not in (*MAPPINGS, "list", "set")
            own = self._encoded(key, inner, depth + 1) if is_hashable else None
            if (item := self._encoded(value, inner, depth + 1)) is not None:
                pairs += [own or _plain(index), item]
        items = pickle.MARK + b"".join(pairs) + pickle.SETITEMS
        if kind == "counter":
            return _call("collections.Counter", pickle.EMPTY_DICT + items)
        versions = self._encoded(tree["versions"], path, depth + 1) if "versions" in tree else None
        if kind != "ordered":
            return pickle.EMPTY_DICT + items
        return _EMPTY_HOOKS + items + (versions + pickle.BUILD if versions else b"")

    def _leaf(self, tree: Tree) -> bytes | None:
        if (name := tree["name"]) not in self._tensors:
            return None
        self._placed.add(name)
        if "extras" in tree:
            self._note("a tensor's own class and attributes were left out", name)
        tensor = self._tensors[name]
        is_real = "float" in tensor.element.name or "complex" in tensor.element.name
        needs_grad = bool(tree.get("requires_grad")) and is_real
        if not tree.get("is_parameter"):
            return self._tensor(name, tensor, needs_grad)
        data = self._tensor(name, tensor, False)
        return _call("torch._utils._rebuild_parameter", data, _plain(needs_grad), _EMPTY_HOOKS)

    def _tensor(self, name: str, tensor: Tensor, needs_grad: bool) -> bytes:
        element = tensor.element
        with naming(f"tensor {name!r}"):
            if f"torch.{element.name}" not in DTYPES:
                raise UnsupportedError(f"torch has no dtype {element}")
        if (key := self._keys.setdefault(tensor.identity, len(self.storages))) == len(
            self.storages
        ):
            self.storages.append((name, tensor))
        is_typed = element in _STORAGE_OF
        kind, count = (
            (_STORAGE_OF[element], tensor.size) if is_typed else (UNTYPED_STORAGE, tensor.nbytes)
        )
        storage = _tuple([_plain("storage"), _global(kind), *map(_plain, (str(key), "cpu", count))])
        stated = self._layouts.get(name) or (tensor.shape, c_strides(tensor.shape))
        layout = (_tuple(map(_plain, numbers)) for numbers in stated)
        args = [storage + pickle.BINPERSID, _plain(0), *layout, _plain(needs_grad), _EMPTY_HOOKS]
        if is_typed:
            return _call("torch._utils._rebuild_tensor_v2", *args)
        return _call("torch._utils._rebuild_tensor_v3", *args, _global(f"torch.{element.name}"))
