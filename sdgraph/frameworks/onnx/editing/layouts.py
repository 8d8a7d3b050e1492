"""Where the opened dims lie in a value, and where a Reshape can put them."""

from collections.abc import Iterator, Mapping
from itertools import islice, pairwise
from itertools import product as combinations

from sdgraph.frameworks.onnx.editing.sizes import Dims, Size, product, quotient

# For each axis that has an opened dim in it, the factors of its size, from the slowest to the fastest.
# The batch of an axis that holds 12 heads for each item is in `(batch, 12)`.
Layout = Mapping[int, Dims]

_MOST_LAYOUTS = 64


def reshaped_layouts(
    layout: Layout, old: Dims, new: Dims, old_sizes: Mapping[Size, Size]
) -> list[Layout]:
    """Return the layouts that keep the order of the elements, when `old` is reshaped to `new`.

    Both are the dims as they were, and `old_sizes` has those of the opened dims. There is none if an
    opened dim would be split. There may be several only if one had the size 1.
    """
    # Each opened dim, with the number of places before it and after it.
    spans: list[tuple[Size, Size | None, Size | None]] = []
    before: list[Size] = []
    for axis, size in enumerate(old):
        for factor in layout.get(axis, (size,)):
            start = product(before)
            before.append(old_sizes.get(factor, factor) if axis in layout else factor)
            if axis in layout and factor in old_sizes:
                spans.append((factor, start, product(before)))
    bounds = [product(new[:axis]) for axis in range(len(new) + 1)]

    def homes(start: Size | None, stop: Size | None) -> Iterator[int]:
        for axis, (low, high) in enumerate(pairwise(bounds)):
            if quotient(start, low) is not None and quotient(high, stop) is not None:
                yield axis

    found: list[Layout] = []
    for axes in islice(combinations(*(list(homes(*span[1:])) for span in spans)), _MOST_LAYOUTS):
        if list(axes) != sorted(axes):
            continue
        factors: dict[int, list[Size | None]] = {axis: [] for axis in axes}
        ends = {axis: bounds[axis] for axis in axes}
        for axis, (factor, start, stop) in zip(axes, spans, strict=True):
            factors[axis] += [quotient(start, ends[axis]), factor]
            ends[axis] = stop
        for axis, end in ends.items():
            factors[axis].append(quotient(bounds[axis + 1], end))
        if not any(None in each for each in factors.values()):
            found.append(
                {
                    a: tuple(f for f in each if f is not None and f != 1)
                    for a, each in factors.items()
                }
            )
    return found
