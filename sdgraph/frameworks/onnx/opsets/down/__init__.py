"""The steps to the opset before. After each, what the older op lacks must be at its default."""

from sdgraph.frameworks.onnx.opsets.down import arithmetic, axes, images, shapes

STEPS = arithmetic.STEPS | axes.STEPS | images.STEPS | shapes.STEPS
