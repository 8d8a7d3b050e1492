"""Rules that write an ONNX op in simpler ones, for a target that lacks it.

They cover the ops for which ONNX has no good definition of its own, and those that other dialects'
rules add. Each rule gets the node's result `y` before the node's inputs. It reads the shape there,
and returns `y` to keep the node as it is.
"""

from sdgraph.translation.compositions import (
    elementwise,
    images,
    indexing,
    norms,
    products,
    quantized,
    recurrent,
)
from sdgraph.translation.rules import Rules

rules = recurrent.layer_rules()
for _module in (elementwise, images, indexing, norms, products, quantized):
    rules.update(_module.rules)


def chosen(ops: str) -> Rules:
    """Return the compositions of these ops, which are separated by spaces."""
    return Rules({op: rules[op] for op in ops.split()})
