"""Steps down for axes: those that were attributes, and those that could not be negative."""

import numpy as np

from sdgraph.frameworks.onnx.opsets.changes import Steps
from sdgraph.frameworks.onnx.opsets.down.operands import (
    integers,
)
from sdgraph.frameworks.onnx.opsets.shared import (
    REDUCTIONS,
)
from sdgraph.frameworks.onnx.opsets.sites import Site, ints
from sdgraph.translation.rules import require

_EMPTY_AXES = "runtimes disagree on what an empty list of axes means"

STEPS = Steps()


@STEPS.at(20, "DFT")
def _axis_as_attribute(site: Site) -> None:
    (axis,) = site.from_front(integers(site, 2) or [-2])
    site.set(axis=axis)
    site.set_inputs(site.input(0), site.input(1))


@STEPS.at(18, REDUCTIONS)
@STEPS.at(13, "ReduceSum")
def _reduced_axes_as_attribute(site: Site) -> None:
    x, axes = site.input(0), integers(site, 1)
    if site.pop("noop_with_empty_axes") and not axes:
        # Over an axis of one, it still takes the square or the logarithm.
        first = {"axes": [0]} if site.opset < 13 else {}
        x, axes = site.before("Unsqueeze", x, *[ints(0)] * (not first), **first), [0]
        site.set(keepdims=0)
    site.set(axes=axes or None)
    site.set_inputs(x)


@STEPS.at(13, "Hardmax LogSoftmax Softmax")
def _softmax(site: Site) -> None:
    """The older op works on all the axes from `axis` on, so that axis is moved to the end."""
    x, axis = site.input(0), site.get("axis", -1)
    if axis == -1 and site.shape_of(x) is None:
        site.set(axis=axis)
        return
    order = list(range(len(site.dims())))
    require(-len(order) <= axis < len(order), f"it has no axis {axis}")
    site.set(axis=order[-1])
    if order[axis] != order[-1]:
        order[axis], order[-1] = order[-1], order[axis]
        site.set_inputs(site.before("Transpose", x, perm=order))
        site.after("Transpose", perm=order)


@STEPS.at(13, "Squeeze Unsqueeze")
def _axes_as_attribute(site: Site) -> None:
    axes = integers(site, 1)
    if axes == [] and site.node.op_type == "Unsqueeze":
        site.become("Identity", site.input(0))
        return
    require(axes != [], _EMPTY_AXES)
    site.set(axes=axes)
    site.set_inputs(site.input(0))


@STEPS.at(11, "ArgMax ArgMin Compress Concat Flatten Gather Hardmax LogSoftmax Softmax Split")
def _non_negative_axis(site: Site) -> None:
    if (axis := site.get("axis", 0)) < 0:
        site.set(axis=site.from_front([axis])[0])


@STEPS.at(11, f"{REDUCTIONS} ReduceSum Squeeze Unsqueeze")
def _non_negative_axes(site: Site) -> None:
    require(site.node.op_type != "Squeeze" or site.get("axes") != [], _EMPTY_AXES)
    if axes := site.get("axes"):
        added = len(axes) * (site.node.op_type == "Unsqueeze")
        site.set(axes=sorted(site.from_front(axes, added)))


@STEPS.at(11, "Slice")
def _slice_axes(site: Site) -> None:
    if site.is_constant(3) and (axes := site.constant(3)).min(initial=0) < 0:
        fronts = np.array(site.from_front(axes.tolist()), axes.dtype)
        site.set_inputs(*site.node.input[:3], fronts, site.input(4))


@STEPS.at(11, "Scan")
def _scan_axes(site: Site) -> None:
    axes = site.get("scan_input_axes", []) + site.get("scan_output_axes", [])
    require(min(axes, default=0) >= 0, "negative axes need opset 11")


@STEPS.at(11, "OneHot")
def _one_hot(site: Site) -> None:
    is_negative = site.is_constant(0) and site.constant(0).min(initial=0) < 0
    require(not is_negative, "negative indices need opset 11")
    if (axis := site.get("axis", -1)) < -1:
        site.set(axis=site.from_front([axis], 1)[0])


@STEPS.at(11, "TopK")
def _top_k(site: Site) -> None:
    site.pop("sorted")
    if site.get("axis", -1) != -1:
        _non_negative_axis(site)


@STEPS.at(11, "ScatterElements")
def _scatter_elements_to_scatter(site: Site) -> None:
    _non_negative_axis(site)
    site.node.op_type = "Scatter"


@STEPS.at(10, "TopK")
def _count_as_attribute(site: Site) -> None:
    site.set(k=site.constant(1).item())
    site.set_inputs(site.input(0))
