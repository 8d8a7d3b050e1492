"""Steps down for the ops that make, move and pick elements."""

import numpy as np
from onnx import helper

from sdgraph.core.payload import Array
from sdgraph.frameworks.onnx.opsets.changes import Steps
from sdgraph.frameworks.onnx.opsets.down.operands import (
    as_float32,
    for_every_axis,
    integers,
    require_not,
)
from sdgraph.frameworks.onnx.opsets.shared import (
    reshape_allowing_zero,
)
from sdgraph.frameworks.onnx.opsets.sites import Site, ints, tensor_in
from sdgraph.translation.rules import require

_END = 2**63 - 1

STEPS = Steps()


@STEPS.at(27, "Range")
def _range(site: Site) -> None:
    """`stash_type` is for 16-bit floats, which the older op does not take."""
    site.pop("stash_type")


@STEPS.at(19, "Pad")
def _pad_mode(site: Site) -> None:
    require_not(site, "mode", "wrap")


@STEPS.at(18, "OptionalGetElement OptionalHasElement")
def _require_optional(site: Site) -> None:
    require(
        site.type_proto(0).HasField("optional_type"), "an input that is no optional needs opset 18"
    )


@STEPS.at(18, "ScatterElements ScatterND")
def _scatter_reduction(site: Site) -> None:
    require_not(site, "reduction", "max", "min")


@STEPS.at(18, "Pad")
def _pads_for_every_axis(site: Site) -> None:
    if (axes := integers(site, 3)) is not None:
        zeros = np.zeros(2 * len(site.dims()), np.int64)
        pads = for_every_axis(site, 1, site.from_front(axes), zeros)
        site.set_inputs(site.input(0), pads, site.input(2))


@STEPS.at(18, "Split")
def _split_sizes(site: Site) -> None:
    """From opset 18 the last part may be smaller."""
    count = site.pop("num_outputs", 1)
    if site.input(1) or count == 1:
        return
    x, axis, dims = site.input(0), site.get("axis", 0), site.shape_of(site.input(0))
    if dims and isinstance(size := dims[axis], int):
        if size % count:
            part = -(-size // count)
            site.set_inputs(x, ints(*[part] * (count - 1), size - part * (count - 1)))
        return
    length = site.before("Gather", site.before("Shape", x), ints(axis))
    most = site.before("Div", site.before("Add", length, ints(count - 1)), ints(count))
    rest = site.before("Sub", length, site.before("Mul", most, ints(count - 1)))
    site.set_inputs(x, site.before("Concat", *[most] * (count - 1), rest, axis=0))


@STEPS.at(15, "Shape")
def _shape_bounds(site: Site) -> None:
    start, end = site.pop("start", 0), site.pop("end", _END)
    if (start, end) != (0, _END):
        site.after("Slice", ints(start), ints(end))


@STEPS.at(14, "Reshape")
def _reshape_allowzero(site: Site) -> None:
    if not site.pop("allowzero"):
        return
    x, shape = site.node.input
    old, new = site.shape_of(x) or [], site.shape_of(site.node.output[0])
    if new is not None and all(
        (isinstance(dim, int) and dim > 0) or (dim != "" and old[axis : axis + 1] == [dim])
        for axis, dim in enumerate(new)
    ):
        return
    (rank,) = site.static_dims(1)
    site.become("Identity", x)
    reshape_allowing_zero(site, shape, rank)


@STEPS.at(14, "Identity")
@STEPS.at(13, "Loop")
def _require_tensors(site: Site) -> None:
    kinds = map(site.type_proto, range(len(site.node.input)))
    is_list = any(kind.HasField("sequence_type") for kind in kinds)
    require(not is_list, f"a sequence as its input needs opset {site.opset + 1}")


@STEPS.at(13, "Split")
def _sizes_as_attribute(site: Site) -> None:
    x, sizes = site.input(0), site.input(1)
    if not sizes or site.is_constant(1):
        site.set(split=integers(site, 1))
        site.set_inputs(x)
        return
    axis, totals = ints(site.get("axis", 0)), site.before("CumSum", sizes, np.array(0, np.int64))
    ends = [site.before("Gather", totals, ints(n)) for n in range(len(site.node.output))]
    starts: list[Array | str] = [ints(0), *ends[:-1]]
    site.replace_by(
        *(site.before("Slice", x, *bounds, axis) for bounds in zip(starts, ends, strict=True))
    )


@STEPS.at(12, "Constant")
def _constant_as_tensor(site: Site) -> None:
    for attribute in site.node.attribute[:1]:
        if attribute.name != "value" and (tensor := tensor_in(attribute)):
            site.become("Constant", value=tensor)


@STEPS.at(11, "Pad")
def _pads_as_attribute(site: Site) -> None:
    site.set(pads=integers(site, 1), value=as_float32(site, 2) if site.input(2) else None)
    site.set_inputs(site.input(0))


@STEPS.at(10, "Slice")
def _bounds_as_attributes(site: Site) -> None:
    starts, ends, axes, steps = (integers(site, place) for place in range(1, 5))
    require(set(steps or ()) <= {1}, "steps need opset 10")
    site.become("Slice", site.input(0), starts=starts, ends=ends, axes=axes)


@STEPS.at(9, "Constant")
def _constant_as_initializer(site: Site) -> None:
    """The older Constant holds only floats, so any other becomes an initializer."""
    tensor = site.get("value")
    if helper.tensor_dtype_to_np_dtype(tensor.data_type).kind != "f":
        site.become_initializer(tensor)
