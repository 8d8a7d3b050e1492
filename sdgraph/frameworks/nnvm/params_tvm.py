"""TVM's .params: the names, and then the arrays."""

import math

from sdgraph.core.elements import ELEMENTS
from sdgraph.core.errors import FormatError, UnsupportedError, naming
from sdgraph.frameworks.nnvm.cursor import Cursor, Stored, packed, packed_strings
from sdgraph.frameworks.nnvm.recognise import TVM_MAGIC
from sdgraph.frameworks.nnvm.residue import Residue, encode_residue
from sdgraph.storage.output import OutputFile
from sdgraph.storage.tensor_views import size_error

_ARRAY_MAGIC = 0xDD5E40F096B4A13F
# An array's reserved word, its device's type and its device's number.
_USUAL = [0, 1, 0]
# By type code and bits. A bool is one bit wide, and takes a byte.
_ELEMENTS = {
    **{(0, bits): ELEMENTS[f"int{bits}"] for bits in (8, 16, 32, 64)},
    **{(1, bits): ELEMENTS[f"uint{bits}"] for bits in (8, 16, 32, 64)},
    **{(2, bits): ELEMENTS[f"float{bits}"] for bits in (16, 32, 64)},
    (1, 1): ELEMENTS["bool"],
    (4, 16): ELEMENTS["bfloat16"],
}
_TYPES = {element: kind for kind, element in _ELEMENTS.items()}


def read_arrays(cursor: Cursor) -> list[Stored]:
    """Read the names and their arrays, which follow the file's magic number and reserved word."""
    names, arrays = cursor.strings(), []
    if (count := cursor.number("Q")) != len(names):
        raise FormatError(f"has {count:,} arrays, but {len(names):,} names")
    for name in names:
        with naming(f"tensor {name!r}"):
            arrays.append(_read_array(cursor, name))
    return arrays


def _read_array(cursor: Cursor, name: str) -> Stored:
    magic, *place, rank, code, bits, lanes = cursor.take("QQiiiBBH")
    if magic != _ARRAY_MAGIC:
        raise FormatError("does not start as an array does")
    if (code, bits) not in _ELEMENTS or lanes != 1:
        raise UnsupportedError(
            f"its type (code {code}, {bits} bits, {lanes} lanes) is not supported"
        )
    element, shape, size = _ELEMENTS[code, bits], cursor.dims(rank), cursor.number("q")
    if size != element.nbytes(math.prod(shape)):
        raise size_error(size, element, shape, element.nbytes(math.prod(shape)))
    return Stored(name, cursor.tensor(element, shape), {} if place == _USUAL else {"place": place})


def write_arrays(file: OutputFile, arrays: list[Stored], reserved: int) -> None:
    """Write a whole .params file. MXNet's null arrays are left out."""
    present = [
        (str(n) if name is None else name, t, residue)
        for n, (name, t, residue) in enumerate(arrays)
        if t is not None
    ]
    names = packed_strings([name for name, _, _ in present])
    file.write(TVM_MAGIC + packed("Q", reserved) + names + packed("Q", len(present)))
    for name, tensor, residue in present:
        with naming(f"tensor {name!r}"):
            if tensor.element not in _TYPES:
                raise UnsupportedError(f"TVM has no dtype {tensor.element}")
            place, rank = Residue(encode_residue(residue)).get("place", _USUAL), len(tensor.shape)
            head = (
                _ARRAY_MAGIC,
                *place,
                rank,
                *_TYPES[tensor.element],
                1,
                *tensor.shape,
                tensor.nbytes,
            )
            file.write(packed(f"QQiiiBBH{rank}qq", *head))
            file.write_all(tensor.chunks())
