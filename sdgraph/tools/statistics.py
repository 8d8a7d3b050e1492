"""Statistics of a weight's values."""

import numpy as np

from sdgraph.core.errors import UnknownName, naming
from sdgraph.core.graph import Graph, content_of, origin_of, require_graph
from sdgraph.core.numbers import blocks_of, widened
from sdgraph.core.tensors import Tensor


def tensor_stats(graph: Graph, name: str) -> dict[str, float | None]:
    """Return `min`, `max` and `mean` of the finite values, and the counts `zeros`, `nan` and `inf`.

    It reads in chunks. A statistic that does not apply is None, such as the `min` of complex
    numbers.
    """
    tensors, origin = content_of(require_graph(graph)).tensors, origin_of(graph)
    if not isinstance(name, str) or name not in tensors:
        raise UnknownName(f"no tensor is named {name!r}", name, tensors)
    with naming(origin.path if origin else "the graph"), naming(f"tensor {name!r}"):
        return _stats(tensors[name])


def _stats(tensor: Tensor) -> dict[str, float | None]:
    if tensor.element.is_text:
        return dict.fromkeys(("min", "max", "mean", "zeros", "nan", "inf"))
    counts = {"zeros": 0, "nan": 0, "inf": 0}
    lows, highs, share, finite = [], [], 0.0, 0
    for block in blocks_of(tensor):
        with np.errstate(invalid="ignore"):
            block = block if block.dtype in (np.float32, np.float64) else widened(block)
        counts["zeros"] += int(np.count_nonzero(block == 0))
        if not (is_finite := np.isfinite(block)).all():
            nan = int(np.isnan(block).sum())
            counts["nan"] += nan
            counts["inf"] += int((~is_finite).sum()) - nan
            block = block[is_finite]
        if len(block) and block.dtype.kind != "c":
            lows.append(block.min().item())
            highs.append(block.max().item())
            # Divide first where the sum could overflow.
            is_wide = block.dtype == np.float64
            share += float(
                (block / tensor.size).sum() if is_wide else block.sum(dtype=float) / tensor.size
            )
            finite += len(block)
    mean = share * (tensor.size / finite) if finite else None
    return {"min": min(lows, default=None), "max": max(highs, default=None), "mean": mean, **counts}
