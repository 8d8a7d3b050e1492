"""Whether an op's result shares memory with its input.

A schema marks the ops that may return a view. For some, that depends on the strides or the dtype, which
the program states. Others return their input without any mark.
"""

import enum
import operator
from itertools import accumulate

from sdgraph.core.content import Content
from sdgraph.core.node import NodeRecord
from sdgraph.core.value import element_in
from sdgraph.frameworks.torch.aten.arguments import Arguments, Read
from sdgraph.frameworks.torch.aten.residue import Layout, device_of, layout_of
from sdgraph.frameworks.torch.aten.schemas import Schema


class Sharing(enum.Enum):
    """What a result is to the op's first argument. An UNSURE one may share with any argument."""

    COPY = enum.auto()
    VIEW = enum.auto()
    UNSURE = enum.auto()


# These change the shape of a tensor in place, and leave its elements.
IN_PLACE_VIEWS = ("detach_", "squeeze_", "swapaxes_", "swapdims_", "t_", "transpose_", "unsqueeze_")
_RESHAPES = ("flatten", "reshape", "reshape_as")
_DROPOUTS = ("alpha_dropout", "dropout", "feature_alpha_dropout", "feature_dropout")
_UNMARKED_VIEWS = ("_unsafe_view", "unsafe_chunk", "unsafe_split", "unsafe_split_with_sizes")
_UNSURE = ("atleast_1d", "atleast_2d", "atleast_3d", "broadcast_tensors", "meshgrid")


def sharing_of(content: Content, node: NodeRecord, schema: Schema, arguments: Arguments) -> Sharing:
    """Return how the results of a node share memory with its arguments."""
    op, first = node.op.partition(".")[0], next(iter(arguments.values()), None)
    if node.domain:
        return Sharing.UNSURE if node.domain == "higher_order" else Sharing.COPY
    if op in _UNSURE or (op == "einsum" and len(arguments["tensors"]) == 1):
        return Sharing.UNSURE
    if type(first) is not Read or not node.outputs:
        return Sharing.COPY
    if op in ("to", "type_as"):
        return _of_conversion(content, first.name, node.outputs[0], arguments)
    if op in (*_RESHAPES, "contiguous", "ravel"):
        return _by_layouts(content, first.name, node.outputs[0], op)
    is_view = schema.is_view or op in (*_DROPOUTS, *_UNMARKED_VIEWS, *IN_PLACE_VIEWS)
    return Sharing.VIEW if is_view else Sharing.COPY


def may_return_itself(op: str) -> bool:
    """Return whether a view may be its very input, so that a new shape of one is the other's too."""
    others = "contiguous detach_ flatten positive real resolve_conj resolve_neg to type_as"
    return op.partition(".")[0] in (*_DROPOUTS, *others.split()) or op.startswith("atleast_")


def _of_conversion(content: Content, source: str, result: str, arguments: Arguments) -> Sharing:
    before, after = (element_in(content.type_of(name)) for name in (source, result))
    devices = device_of(content, source), device_of(content, result)
    if arguments.get("copy") or (before and after and before is not after):
        return Sharing.COPY
    if not (before and after) or devices[0] != devices[1]:
        return Sharing.UNSURE
    if arguments.get("memory_format") in (None, "preserve"):
        return Sharing.VIEW
    return _by_layouts(content, source, result, "to")


def _by_layouts(content: Content, source: str, result: str, op: str) -> Sharing:
    before, after = layout_of(content, source), layout_of(content, result)
    if before is None or after is None:
        return Sharing.UNSURE
    if op == "ravel":
        # It copies whatever has gaps, even if they are even.
        steps = [step for size, step in zip(before.sizes, before.strides, strict=True) if size > 1]
        is_view = _can_view(before, after.sizes) and steps[-1:] in ([], [1])
    else:
        is_view = _can_view(before, after.sizes) if op in _RESHAPES else before[:3] == after[:3]
    if is_view:
        return Sharing.VIEW
    # Where an open dim is 1, torch may do without the copy.
    return Sharing.COPY if before.is_static else Sharing.UNSURE


def _can_view(layout: Layout, sizes: list[int]) -> bool:
    """Return whether the new shape starts an axis wherever the elements' spacing changes."""
    borders, count, next_stride = set(accumulate(reversed(sizes), operator.mul)), 1, None
    for size, stride in reversed(list(zip(layout.sizes, layout.strides, strict=True))):
        if size == 1:
            continue
        if next_stride not in (None, stride) and count not in borders and 0 not in sizes:
            return False
        count, next_stride = count * size, stride * size
    return True
