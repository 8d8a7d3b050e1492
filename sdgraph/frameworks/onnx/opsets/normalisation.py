"""LayerNormalization and RMSNormalization in the ops of the opsets before them.

ONNX's own definition takes the variance as a difference of means, which cancels where the mean is
large, and flattens a scale that broadcasts.
"""

import numpy as np
import onnx
from onnx import helper

from sdgraph.frameworks.onnx.opsets.sites import Site, ints
from sdgraph.translation.rules import require

_AXES_AS_INPUT = 18


def expand_normalisation(site: Site) -> None:
    """Replace a LayerNormalization or an RMSNormalization by the ops that compute it."""
    is_centred, stash_type = site.node.op_type == "LayerNormalization", site.get("stash_type", 1)
    require(stash_type == onnx.TensorProto.FLOAT, f"stash_type={stash_type} is not supported")
    wide = np.dtype(np.float64 if site.dtype() == np.float64 else np.float32)
    first = site.get("axis", -1)
    axes = list(range(first, 0 if first < 0 else len(site.dims())))

    def cast(value: str, old: np.dtype, new: np.dtype) -> str:
        to = helper.np_dtype_to_tensor_dtype(new)
        return value if old == new else site.before("Cast", value, to=to)

    def widened(place: int) -> str:
        return cast(site.input(place), site.dtype(place), wide)

    def mean_of(value: str) -> str:
        if site.opset < _AXES_AS_INPUT:
            return site.before("ReduceMean", value, axes=axes)
        return site.before("ReduceMean", value, ints(*axes))

    x = widened(0)
    if is_centred:
        x = site.before("Sub", x, mean := mean_of(x))
    epsilon = np.array(site.get("epsilon", np.float32(1e-5)), wide)
    spread = site.before("Sqrt", site.before("Add", mean_of(site.before("Mul", x, x)), epsilon))
    y = site.before("Mul", site.before("Div", x, spread), widened(1))
    if site.input(2):
        y = site.before("Add", y, widened(2))
    results = [cast(y, wide, site.dtype(1))]
    if any(site.node.output[1:]):
        statistics = mean, site.before("Reciprocal", spread)
        results += (cast(value, wide, np.dtype(np.float32)) for value in statistics)
    site.replace_by(*results)
