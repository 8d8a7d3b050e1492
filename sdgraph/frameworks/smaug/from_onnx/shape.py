"""Moving data in SMAUG. All shapes are static, so a result's own shape says most of it."""

from sdgraph.frameworks.smaug.from_onnx.target import Smaug
from sdgraph.frameworks.smaug.ops import COMPARISONS
from sdgraph.translation.refs import Ref, required
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.windows import pad_pairs

rules = Rules()


@rules.op("Flatten Reshape Squeeze Unsqueeze")
def _reshape(
    t: Smaug, x: Ref, shape: Ref | None = None, *, axis: int = 1, allowzero: int = 0
) -> Ref:
    return t.reshape(x, *t.result.static)


@rules.op("Transpose")
def _transpose(t: Smaug, x: Ref, *, perm: tuple[int, ...] = ()) -> Ref:
    order = perm or range(x.rank)[::-1]
    if x.step and x.step.op in COMPARISONS:
        # Reorder cannot move bool, so what is compared is moved.
        return t.node(
            x.step.op, [t.transpose(required(z), order) for z in x.step.inputs], element=x.element
        )
    return t.transpose(x, order)


@rules.op("Concat")
def _concat(t: Smaug, *parts: Ref, axis: int) -> Ref:
    return t.concat(parts, axis)


@rules.op("Split")
def _split(
    t: Smaug, x: Ref, sizes: Ref | None = None, *, axis: int = 0, num_outputs: int = 0
) -> list[Ref]:
    return t.split(x, [part.size(axis) for part in t.source.outputs], axis)


@rules.op("Slice")
def _slice(
    t: Smaug, x: Ref, starts: Ref, ends: Ref, axes: Ref | None = None, steps: Ref | None = None
) -> Ref:
    require(steps is None or set(steps.ints) <= {1}, "SMAUG has no slices with steps")
    for axis, start in zip(axes.ints if axes else range(starts.size(0)), starts.ints, strict=True):
        x = t.crop(x, axis, slice(start, None).indices(x.size(axis))[0], t.result.size(axis))
    return x


@rules.op("Expand")
def _expand(t: Smaug, x: Ref, shape: Ref) -> Ref:
    return t.broadcast(x, t.result.static)


@rules.op("Tile")
def _tile(t: Smaug, x: Ref, repeats: Ref) -> Ref:
    return t.repeat(x, t.result.static)


@rules.op("Pad")
def _pad(
    t: Smaug,
    x: Ref,
    pads: Ref,
    value: Ref | None = None,
    axes: Ref | None = None,
    *,
    mode: str = "constant",
) -> Ref:
    require(mode == "constant", f"mode={mode!r}; SMAUG pads only with a constant")
    return t.pad(x, pad_pairs(x, pads, axes), float(value.value.item()) if value else 0)
