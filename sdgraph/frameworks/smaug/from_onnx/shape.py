"""Moving data in SMAUG. All shapes are static, so a result's own shape says most of it."""

from collections.abc import Sequence
from itertools import pairwise

from sdgraph.frameworks.smaug.from_onnx.target import Smaug
from sdgraph.frameworks.smaug.ops import COMPARISONS
from sdgraph.translation.refs import Ref, required
from sdgraph.translation.rules import Rules, require
from sdgraph.translation.vocabulary.windows import pad_pairs

rules = Rules()
_MOST_PICKED = 4096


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
    for place, axis in enumerate(axes.ints if axes else range(starts.size(0))):
        size, step = x.size(axis), steps.ints[place] if steps else 1
        chosen = range(size)[max(starts.ints[place], -size) : ends.ints[place] : step]
        if step == 1:
            x = t.crop(x, axis, chosen.start, len(chosen))
        else:
            x = _picked(t, x, axis % x.rank, chosen)
    return x


def _picked(t: Smaug, x: Ref, axis: int, places: Sequence[int]) -> Ref:
    """Take these entries of an axis, by one Split into the runs that they form, and one Concat."""
    require(len(places) <= _MOST_PICKED, f"it picks more than {_MOST_PICKED:,} entries, one by one")
    cuts = {0, x.size(axis), places[0], places[-1] + 1}
    for place, following in pairwise(places):
        cuts |= set() if following == place + 1 else {place + 1, following}
    bounds = sorted(cuts)
    sizes = [end - start for start, end in pairwise(bounds)]
    parts = dict(zip(bounds, t.split(x, sizes, axis), strict=False))
    return t.concat([parts[place] for place in places if place in parts], axis)


@rules.op("Gather")
def _gather(t: Smaug, x: Ref, indices: Ref, *, axis: int = 0) -> Ref:
    size = x.size(axis)
    require(all(-size <= n < size for n in indices.ints), "one of its indices is out of range")
    return t.reshape(
        _picked(t, x, axis % x.rank, [n % size for n in indices.ints]), *t.result.static
    )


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
    """Its composition has replaced the other modes."""
    return t.pad(x, pad_pairs(x, pads, axes), float(value.value.item()) if value else 0)
