"""MXNet's .params: the arrays, each in one of four layouts ("eras"), and then the names."""

from sdgraph.core.compact import CSR, ROW_SPARSE
from sdgraph.core.elements import ELEMENTS, Element
from sdgraph.core.encoding import encoding_of, parts_of
from sdgraph.core.errors import FormatError, UnsupportedError, naming, warn
from sdgraph.core.shapes import Shape
from sdgraph.core.tensors import Tensor
from sdgraph.frameworks.nnvm.cursor import Cursor, Stored, packed, packed_strings
from sdgraph.frameworks.nnvm.dialect_spec import MXNET_FLAGS
from sdgraph.frameworks.nnvm.recognise import MXNET_MAGIC
from sdgraph.frameworks.nnvm.residue import Json, Residue, encode_residue
from sdgraph.storage.output import OutputFile

# Era 0 has no magic number.
_MAGICS = {1: 0xF993FAC8, 2: 0xF993FAC9, 3: 0xF993FACA}
_ERAS = {magic: era for era, magic in _MAGICS.items()}
_USUAL: Json = {"era": 2, "device": [1, 0]}
# By storage type: the encoding, and the number of index arrays.
_SPARSE = {1: (ROW_SPARSE, 1), 2: (CSR, 2)}


def read_arrays(cursor: Cursor) -> list[Stored]:
    """Read the arrays and their names, which follow the file's magic number and reserved word."""
    arrays = []
    for index in range(cursor.number("Q")):
        with naming(f"array {index}"):
            arrays.append(_read_array(cursor))
    names = cursor.strings()
    if names and len(names) != len(arrays):
        raise FormatError(f"has {len(arrays):,} arrays, but {len(names):,} names")
    return [Stored(names[n] if names else None, *array) for n, array in enumerate(arrays)]


def _read_array(cursor: Cursor) -> tuple[Tensor | None, Json]:
    first = cursor.number("I")
    era = _ERAS.get(first, 0)
    storage = cursor.number("i") if era >= 2 else 0
    values_shape = cursor.dims(cursor.number("i")) if storage in _SPARSE else None
    rank = cursor.number("i") if era else first
    if rank == (-1 if era == 3 else 0) and values_shape is None:
        return None, {"era": era, "storage": storage}
    if storage and values_shape is None:
        raise FormatError(f"its storage type {storage} is unknown")
    shape = cursor.dims(rank, "q" if era else "I")
    found = {"era": era, "device": list(cursor.take("ii"))}
    residue = {key: value for key, value in found.items() if value != _USUAL[key]}
    element = _element(cursor)
    if values_shape is None:
        return cursor.tensor(element, shape), residue
    kind, count = _SPARSE[storage]
    heads = [(element, values_shape)]
    heads += [(_element(cursor), cursor.dims(cursor.number("i"))) for _ in range(count)]
    return kind.tensor(shape, *(cursor.tensor(*head) for head in heads)), residue


def _element(cursor: Cursor) -> Element:
    flag = cursor.number("i")
    if not 0 <= flag < len(MXNET_FLAGS):
        raise FormatError(f"its dtype {flag} is unknown")
    return ELEMENTS[MXNET_FLAGS[flag]]


def write_arrays(file: OutputFile, arrays: list[Stored], reserved: int) -> None:
    """Write a whole .params file."""
    file.write(MXNET_MAGIC + packed("QQ", reserved, len(arrays)))
    for index, (name, tensor, residue) in enumerate(arrays):
        with naming(f"tensor {index if name is None else name!r}"):
            _write_array(file, name, tensor, Residue(encode_residue(residue)))
    file.write(packed_strings([array.name for array in arrays if array.name is not None]))


def _write_array(
    file: OutputFile, name: str | None, tensor: Tensor | None, residue: Residue
) -> None:
    era = residue.get("era", _USUAL["era"])
    storage = next((code for code, (kind, _) in _SPARSE.items() if encoding_of(tensor) is kind), 0)
    if tensor is None:
        storage = residue.get("storage", 0)
    elif not tensor.shape and era != 3:
        warn(f"tensor {name!r} is a scalar, which MXNet loads only in its NumPy shape mode")
        era = 3
    elif storage or era not in range(4):
        era = era if era == 3 else 2
    head = packed("I", _MAGICS.get(era, 0)) * bool(era) + packed("i", storage) * (era >= 2)
    if tensor is None:
        file.write(head + packed("i", -1 if era == 3 else 0))
        return
    parts = parts_of(tensor) if storage else (tensor,)
    head += _shape(parts[0].shape) if storage else b""
    head += _shape(tensor.shape, "q" if era else "I")
    head += packed("ii", *residue.get("device", _USUAL["device"])) + _flag(tensor)
    file.write(head + b"".join(_flag(part) + _shape(part.shape) for part in parts[1:]))
    for part in parts:
        file.write_all(part.chunks())


def _shape(shape: Shape, code: str = "q") -> bytes:
    return packed(f"i{len(shape)}{code}", len(shape), *shape)


def _flag(tensor: Tensor) -> bytes:
    if tensor.element.name not in MXNET_FLAGS:
        raise UnsupportedError(f"MXNet has no dtype {tensor.element}")
    return packed("i", MXNET_FLAGS.index(tensor.element.name))
