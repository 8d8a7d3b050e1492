"""Shorter ways to say a node, taken as it is added. Each gives its result, or None for no change."""

from typing import TYPE_CHECKING, Any

from sdgraph.ops.dims import Open, are_known
from sdgraph.ops.refs import Ref

if TYPE_CHECKING:
    from sdgraph.ops.builder import Builder

_ELEMENTWISE = frozenset(
    """Abs Add Cast Clip Div Elu Erf Exp HardSigmoid HardSwish LeakyRelu Log Max Min Mul Neg Pow PRelu
    Reciprocal Relu Selu Sigmoid Softplus Sqrt Sub Sum Tanh""".split()  # noqa: SIM905
)


def rewritten(b: "Builder", op: str, inputs: list[Any], attrs: dict[str, Any]) -> Ref | None:
    first = inputs[0] if inputs else None
    if first is None:
        return None
    if op == "Identity":
        return inputs[0]  # type: ignore[no-any-return]
    if op == "Transpose" and first.dims is not None:
        return _transpose(b, first, list(attrs.get("perm", range(first.rank)[::-1])))
    if op == "Reshape" and inputs[1].tensor is None and inputs[1].items is not None:
        return _constant_reshape(b, first, list(inputs[1].items))
    return (
        _before_transpose(b, op, inputs, attrs)
        if b.is_portable and op in (*_ELEMENTWISE, "Concat")
        else None
    )


def _transpose(b: "Builder", x: Ref, perm: list[int]) -> Ref | None:
    if perm == list(range(x.rank)):
        return x
    if (
        (earlier := x.made_by("Transpose"))
        and "perm" in earlier.attrs
        and sorted(perm) == list(range(x.rank))
    ):
        return b.Transpose(earlier.inputs[0], perm=[earlier.attrs["perm"][axis] for axis in perm])
    return None


def _constant_reshape(b: "Builder", x: Ref, wanted: list[Any]) -> Ref | None:
    """A dim that stays where it is can be 0, and one other can be -1."""
    if any(are_known(dim) and dim == 0 for dim in wanted):
        return None
    symbols = {axis: dim.symbol for axis, dim in enumerate(x.dims or ()) if isinstance(dim, Open)}
    codes = [dim if are_known(dim) else -1 for dim in wanted]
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
    b: "Builder", op: str, inputs: list[Any], attrs: dict[str, Any]
) -> Ref | None:
    """Work on images goes before their transposes, which can then meet their inverses."""
    steps = [ref.made_by("Transpose") for ref in inputs if ref is not None and ref.tensor is None]
    perm = list(steps[0].attrs.get("perm", ())) if steps and steps[0] else []
    if len(perm) < 4 or not all(
        step and list(step.attrs.get("perm", ())) == perm for step in steps
    ):
        return None
    if any(ref is not None and (ref.dims is None or ref.rank > len(perm)) for ref in inputs):
        return None
    inverse = sorted(range(len(perm)), key=perm.__getitem__)

    def moved(ref: Ref | None) -> Ref | None:
        if ref is None or not ref.rank:
            return ref
        padded = (
            ref if ref.rank == len(perm) else b.Unsqueeze(ref, list(range(len(perm) - ref.rank)))
        )
        return b.Transpose(padded, perm=inverse)

    axis = {"axis": perm[attrs["axis"]]} if op == "Concat" else {}
    return b.Transpose(b.add(op, list(map(moved, inputs)), attrs | axis)[0], perm=perm)
