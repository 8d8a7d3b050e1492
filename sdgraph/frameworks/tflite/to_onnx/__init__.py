"""The rules from TFLite to ONNX. A custom op's rule is named "custom:" and the op.

A rule gets its options with the schema's defaults, and need not name one that has its default. What it
gets for a quantised value depends on its table:

- `computing` rules get the real numbers, and their results are quantised as the model states.
- `moving` rules get the integers, and their results are taken as they are.
- A rule with the keyword `stated` gets the integers and the node's types, and does the rest itself.
"""

from collections.abc import Collection

from sdgraph.core.content import Content
from sdgraph.frameworks.tflite.to_onnx import (
    control,
    convolution,
    dense,
    detection,
    image,
    index,
    lstm,
    math,
    recurrent,
    shape,
)
from sdgraph.frameworks.tflite.to_onnx.calls import TFLiteFrontend
from sdgraph.translation.lowering import Frontend
from sdgraph.translation.rules import Rules

moving = Rules(control.moving | image.moving | index.moving | math.moving | shape.moving)
computing = Rules(convolution.computing | dense.computing | detection.computing | image.computing)
computing |= lstm.computing | math.computing | recurrent.computing
rules = Rules(moving | computing)


def frontend(content: Content, wanted: Collection[str]) -> Frontend:
    """Return the frontend for a model. Its state becomes further inputs and outputs."""
    return TFLiteFrontend(content, rules, moving)
