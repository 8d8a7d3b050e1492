"""A checkpoint's nesting and plain values, which its residue has as JSON.

None, a bool, a number and a string are themselves. Any other value is an object with a `kind`:

    tensor                                   `name`, and the flags `is_parameter` and `requires_grad`
    list, tuple, set, size, device, complex  `items`
    dict, ordered, counter                   `pairs`, and a state dict's `versions`
    bytes                                    `data`, in Base64
    array                                    numpy's, with `dtype`, `shape`, `is_scalar` and `data`
    global                                   `name`
    object                                   `name`, and as `pairs` its attributes or arguments
"""

import json
import zlib
from typing import Any

from sdgraph.core import limits
from sdgraph.core.content import Content
from sdgraph.core.errors import FormatError
from sdgraph.core.residue import residue_for, tag_residue

TORCH = "torch"
Tree = Any
MAPPINGS = ("dict", "ordered", "counter", "object")
_LONGEST_TEXT = 200


def as_residue(tree: Tree) -> bytes | None:
    return tag_residue(TORCH, json.dumps(tree, separators=(",", ":")).encode())


def tree_of(content: Content) -> Tree:
    """Return the structure. A graph from elsewhere has that of an empty dict."""
    try:
        return json.loads(residue_for(TORCH, content.residue) or '{"kind":"dict","pairs":[]}')
    except (ValueError, RecursionError):
        raise damaged() from None


def damaged() -> FormatError:
    return FormatError("what it keeps of its PyTorch checkpoint is damaged")


def step_of(key: Tree, index: int) -> str:
    """Return what a key adds to a path: itself if it is a string or a number, and else its position."""
    return str(index if isinstance(key, dict) else key)


def joined(path: str, step: object) -> str:
    return f"{path}.{step}" if path else str(step)


def plain_values(content: Content) -> dict[str, str]:
    """Return the values that are no tensors, as text, by their paths."""
    found: dict[str, str] = {}

    def visit(tree: Tree, path: str, depth: int) -> None:
        limits.enforce("the nesting of a pickle", depth, limits.MAX_PICKLE_NESTING)
        kind = tree["kind"] if isinstance(tree, dict) else None
        if kind in MAPPINGS and (tree["pairs"] or kind != "object"):
            for index, (key, value) in enumerate(tree["pairs"]):
                visit(value, joined(path, step_of(key, index)), depth + 1)
        elif kind in ("list", "tuple") and any(isinstance(item, dict) for item in tree["items"]):
            for index, item in enumerate(tree["items"]):
                visit(item, joined(path, index), depth + 1)
        elif kind != "tensor":
            text = json.dumps(tree.get("items", tree) if kind else tree)
            is_long = len(text) > _LONGEST_TEXT
            found[path] = (
                f"{text[:40]}... (CRC {zlib.crc32(text.encode()):08x})" if is_long else text
            )

    try:
        visit(tree_of(content), "", 0)
    except (KeyError, TypeError, ValueError):
        raise damaged() from None
    return found
