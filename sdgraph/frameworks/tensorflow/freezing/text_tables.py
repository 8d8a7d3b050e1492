"""Reading a lookup table from a text file, as InitializeTableFromTextFile does."""

import re
from collections.abc import Mapping

import numpy as np

from sdgraph.core.elements import STRING, Element
from sdgraph.core.errors import FormatError, UnsupportedError
from sdgraph.core.payload import encode_text, text_array
from sdgraph.core.tensors import ArrayTensor, Tensor

_WHOLE_LINE, _LINE_NUMBER = -2, -1
_INTEGER = re.compile(rb"\s*-?[0-9]{1,30}\s*")
_FLOAT = re.compile(
    rb"\s*[-+]?(([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?|inf(inity)?|nan)\s*", re.I
)


def text_table(
    data: bytes, attrs: Mapping[str, object], elements: tuple[Element, Element]
) -> tuple[Tensor, Tensor]:
    """Return the keys and the values. `attrs` are the node's, with their defaults."""
    key, value, size, offset = (
        attrs[n] for n in ("key_index", "value_index", "vocab_size", "offset")
    )
    if not (
        isinstance(key, int)
        and isinstance(value, int)
        and isinstance(size, int)
        and isinstance(offset, int)
    ):
        raise FormatError("its columns, size and offset must be whole numbers")
    # TensorFlow drops every carriage return, and keeps a byte-order mark as part of the first line.
    lines = data.replace(b"\r", b"").split(b"\n")
    lines = lines if lines[-1] else lines[:-1]
    if size > len(lines):
        raise FormatError(f"has {len(lines):,} lines, but the table needs {size:,}")
    lines = lines if size < 0 else lines[:size]
    if b"" in lines:
        raise FormatError(f"line {lines.index(b'') + 1} is empty, which TensorFlow does not take")
    delimiter = encode_text(attrs["delimiter"])
    if len(delimiter) != 1:
        raise FormatError("its delimiter must be one byte")

    def column(index: int, element: Element) -> Tensor:
        if index == _LINE_NUMBER:
            return _parsed([b"%d" % (n + offset) for n in range(len(lines))], element)
        if index == _WHOLE_LINE:
            return _parsed(lines, element)
        rows = [line.split(delimiter) for line in lines]
        if short := [n for n, row in enumerate(rows, 1) if not 0 <= index < len(row)]:
            raise FormatError(f"line {short[0]} has no column {index}")
        # TensorFlow adds the offset to numbers of 32 bits, but not to those of 64.
        return _parsed([row[index] for row in rows], element, offset * (element.name == "int32"))

    return column(key, elements[0]), column(value, elements[1])


def _parsed(tokens: list[bytes], element: Element, offset: int = 0) -> Tensor:
    if element.is_text:
        return ArrayTensor(text_array(tokens, STRING, (len(tokens),)), STRING)
    if element.name not in ("int32", "int64", "float32", "float64"):
        raise UnsupportedError(f"a text file cannot fill a table of {element}")
    pattern = _FLOAT if "float" in element.name else _INTEGER
    for line, token in enumerate(tokens, 1):
        if not pattern.fullmatch(token):
            raise FormatError(f"line {line}: {token[:60]!r} is no {element}")
    numbers = [float(token) if pattern is _FLOAT else int(token) + offset for token in tokens]
    try:
        with np.errstate(over="ignore"):
            return ArrayTensor(np.array(numbers, element.dtype))
    except OverflowError:
        raise FormatError(f"has a number that is too large for {element}") from None
