"""The steps to the opset before. After each, what the older op lacks must be at its default."""

from sdgraph.frameworks.onnx.opsets.down import axes, math, nn, shape

STEPS = math.STEPS | axes.STEPS | nn.STEPS | shape.STEPS
