"""Simplifies a node as the builder adds it.

Most rewrites move an op in front of a Transpose. The transposes between the layers of a
channels-last network then meet, and cancel.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, Protocol

from sdgraph.ops.dims import Dims, Open, are_known, require_fit
from sdgraph.translation.operands import AddNode, OnnxAttr, Operand
from sdgraph.translation.refs import Ref, Step, required

ELEMENTWISE = frozenset(
    """Abs Add Cast Clip Div Elu Erf Exp HardSigmoid HardSwish LeakyRelu Log Max Min Mul Neg Pow PRelu
    Reciprocal Relu Selu Sigmoid Softplus Softsign Sqrt Sub Sum Tanh Floor Greater Less Where""".split()  # noqa: SIM905
)
_SCALING = ("DequantizeLinear", "QuantizeLinear")


class NodeAdder(Protocol):
    """The part of the Builder that a rewrite uses."""

    is_portable: bool

    def __getattr__(self, op: str) -> AddNode: ...

    def add(
        self, op: str, given: Sequence[Operand], attrs: Mapping[str, OnnxAttr], *, opset: int = 0
    ) -> list[Ref]: ...


def rewrite(b: NodeAdder, op: str, inputs: list[Ref | None], attrs: dict[str, Any]) -> Ref | None:
    """Return the node's result in a simpler form, or None to add the node as it is."""
    first = inputs[0] if inputs else None
    if first is None:
        return None
    if op == "Identity":
        return first
    if op == "Transpose" and (perm := attrs.get("perm")):
        require_fit(sorted(perm) == list(range(len(perm))), f"{perm} is no order of axes")
    if op in ("Reshape", "Transpose", "Unsqueeze") and (moved := _on_weight(b, op, inputs, attrs)):
        return moved
    if op == "Transpose" and first.dims is not None:
        return _transpose(b, first, list(attrs.get("perm", range(first.rank)[::-1])))
    if (
        op == "Reshape"
        and (shape := required(inputs[1])).tensor is None
        and shape.items is not None
    ):
        return _constant_reshape(b, first, tuple(shape.items))
    if op == "Concat" and len(inputs) == 1:
        return first
    if op == "Where" and not b.is_portable and _restores_nan(*inputs):
        return inputs[2]
    # A layer's quantisation stays beside it, inside the transposes to and from channels first.
    is_per_tensor = op in _SCALING and all(ref and ref.dims == () for ref in inputs[1:])
    if is_per_tensor and first.step and (perm := image_perm(first)) and perm[-1] == 1:
        return b.Transpose(_again(b, op, [first.step.inputs[0], *inputs[1:]], attrs), perm=perm)
    if op in ELEMENTWISE or op == "Concat":
        return _before_transpose(b, op, inputs, attrs)
    if first.step and (perm := image_perm(first)):
        return _along_other_axes(b, op, [first.step.inputs[0], *inputs[1:]], attrs, perm)
    return None


def scaling_opset(*refs: Ref | None) -> int:
    """Return the opset that a QuantizeLinear or a DequantizeLinear needs for its inputs, or 0."""
    return 21 * any(ref and ref.element.bits in (4, 16) and not ref.is_float for ref in refs)


def _again(
    b: NodeAdder, op: str, inputs: Sequence[Ref | None], attrs: Mapping[str, OnnxAttr]
) -> Ref:
    return b.add(op, inputs, attrs, opset=scaling_opset(*inputs) * (op in _SCALING))[0]


def _decoding(x: Ref) -> Step | None:
    """Return the step that makes `x` by dequantising a constant, or by widening one of float16."""
    step = x.made_by("DequantizeLinear") or x.made_by("Cast")
    if step is None or any(ref is None or ref.tensor is None for ref in step.inputs):
        return None
    return step if step.op != "Cast" or step.input(0).element.name == "float16" else None


def _on_weight(
    b: NodeAdder, op: str, inputs: list[Ref | None], attrs: dict[str, Any]
) -> Ref | None:
    """Move the elements of a weight before it is decoded, so that the file has it in its new layout."""
    step = _decoding(required(inputs[0]))
    if step is None or any(ref and ref.tensor is None for ref in inputs[1:]):
        return None
    moved = dict(step.attrs)
    if "axis" in moved:
        if op != "Transpose" or "perm" not in attrs:
            return None
        moved["axis"] = list(attrs["perm"]).index(moved["axis"] % len(attrs["perm"]))
    elif any(ref and ref.dims != () for ref in step.inputs[1:]):
        return None
    stored = b.add(op, [step.inputs[0], *inputs[1:]], attrs)[0]
    return _again(b, step.op, [stored, *step.inputs[1:]], moved)


def _restores_nan(condition: Ref | None, nan: Ref | None, extreme: Ref | None) -> bool:
    """Return whether a Where is the NaN fix of a ReduceMax or ReduceMin, which no target needs.

    See `kernel_fixes.general`.
    """
    if not (condition and nan and extreme):
        return False
    reduction = extreme.made_by("ReduceMax") or extreme.made_by("ReduceMin")
    if not (reduction and nan.tensor and nan.dims == () and math.isnan(nan.value)):
        return False
    steps: list[Step] = []
    for op in ("Cast", "ReduceMax", "Cast", "IsNaN"):
        if not (step := (steps[-1].input(0) if steps else condition).made_by(op)):
            return False
        steps.append(step)
    axes = [
        [ref and ref.tensor and ref.ints for ref in each.inputs[1:]]
        for each in (reduction, steps[1])
    ]
    is_alike = steps[1].attrs == reduction.attrs and axes[0] == axes[1] and None not in axes[0]
    return is_alike and steps[-1].inputs[0] is reduction.inputs[0]


def inverse_of(perm: Sequence[int]) -> list[int]:
    """Return the permutation that undoes this one."""
    return sorted(range(len(perm)), key=perm.__getitem__)


def image_perm(x: Ref) -> list[int]:
    """Return the perm of the Transpose that made `x`, if its rank is 4 or more, and else []."""
    step = x.made_by("Transpose")
    perm = list(step.attrs.get("perm", ())) if step and step.input(0).dims is not None else []
    return perm if len(perm) >= 4 else []


def _along_other_axes(
    b: NodeAdder, op: str, inputs: list[Ref | None], attrs: dict[str, Any], perm: list[int]
) -> Ref | None:
    """Apply an op that names axes to the image before its Transpose, which is `inputs[0]`."""
    x, rank = inputs[0], len(perm)
    constants = [
        ref.ints if ref and ref.tensor and not ref.is_float else None for ref in inputs[1:]
    ]
    if op == "Shape" and not attrs:
        return b.Gather(b.Shape(x), perm)
    if op == "Slice" and len(inputs) > 3 and (axes := constants[2]):
        moved = [perm[axis] for axis in axes]
        return b.Transpose(b.Slice(*inputs[:3], moved, *inputs[4:]), perm=perm)
    if op == "Pad" and len(inputs) < 4 and (pads := constants[0]) and len(pads) == 2 * rank:
        moved = [pads[side + perm.index(axis)] for side in (0, rank) for axis in range(rank)]
        return b.Transpose(b.Pad(x, moved, *inputs[2:], **attrs), perm=perm)
    if op in ("ReduceMax", "ReduceMean", "ReduceSum") and constants and constants[0]:
        axes = sorted(perm[axis] for axis in constants[0])
        kept = perm if attrs.get("keepdims", 1) else [axis for axis in perm if axis not in axes]
        result = b.add(op, [x, axes], attrs)[0]
        return b.Transpose(result, perm=[sorted(kept).index(a) for a in kept]) if kept else result
    return None


def _transpose(b: NodeAdder, x: Ref, perm: list[int]) -> Ref | None:
    """Drop a Transpose, or merge it with the Transpose or the Reshape before it."""
    if perm == list(range(x.rank)):
        return x
    if (
        (earlier := x.made_by("Transpose"))
        and "perm" in earlier.attrs
        and sorted(perm) == list(range(x.rank))
    ):
        return b.Transpose(earlier.inputs[0], perm=[earlier.attrs["perm"][axis] for axis in perm])
    scaling = x.made_by("DequantizeLinear")
    if scaling and not scaling.attrs and x.rank >= 4 and perm[-1] != 1:
        return _again(
            b, scaling.op, [b.Transpose(scaling.inputs[0], perm=perm), *scaling.inputs[1:]], {}
        )
    # Where only dims of 1 move, as in a squeeze-and-excite block, a Reshape before it can do the work.
    moved = [axis for axis in perm if x.shape[axis] != 1]
    if (earlier := x.made_by("Reshape")) and moved == sorted(moved):
        return _constant_reshape(b, earlier.input(0), tuple(x.shape[axis] for axis in perm))
    return None


def _constant_reshape(b: NodeAdder, x: Ref, wanted: Dims) -> Ref | None:
    """Reshape with a constant shape, if the open dims allow it.

    An open dim that stays on its axis can be written as 0, and one other as -1.
    """
    if any(are_known(dim) and dim == 0 for dim in wanted):
        return None
    symbols = {axis: dim.symbol for axis, dim in enumerate(x.dims or ()) if isinstance(dim, Open)}
    codes = [-1 if isinstance(dim, Open) else dim for dim in wanted]
    if codes.count(-1) > 1:
        stays = (
            isinstance(d, Open) and d.symbol and d.symbol == symbols.get(n)
            for n, d in enumerate(wanted)
        )
        codes = [0 if is_same else code for code, is_same in zip(codes, stays, strict=True)]
    if codes.count(-1) > 1:
        return None
    result = b.Reshape(x, codes)
    if result.dims is not None and result.tensor is None:
        result.dims = tuple(
            w if isinstance(w, Open) and not are_known(d) else d
            for d, w in zip(result.dims, wanted, strict=True)
        )
    return result


def _before_transpose(
    b: NodeAdder, op: str, inputs: list[Ref | None], attrs: dict[str, Any]
) -> Ref | None:
    """Move an elementwise op or a Concat in front of the Transpose that its inputs share."""
    orders = [
        image_perm(ref) for ref in inputs if ref and ref.tensor is None and not _decoding(ref)
    ]
    if not orders or not (perm := orders[0]) or any(order != perm for order in orders):
        return None
    if any(ref is not None and (ref.dims is None or ref.rank > len(perm)) for ref in inputs):
        return None

    def moved(ref: Ref | None) -> Ref | None:
        if ref is None or not ref.rank:
            return ref
        padded = (
            ref if ref.rank == len(perm) else b.Unsqueeze(ref, list(range(len(perm) - ref.rank)))
        )
        return b.Transpose(padded, perm=inverse_of(perm))

    axis = {"axis": perm[attrs["axis"]]} if op == "Concat" else {}
    return b.Transpose(b.add(op, list(map(moved, inputs)), attrs | axis)[0], perm=perm)
