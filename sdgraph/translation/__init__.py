"""The translator, which converts a graph between dialects by way of ONNX.

lowering.py runs the source dialect's rules (rules.py), which add ONNX steps with a builder
(builder.py). If the target is another dialect, targets.py runs that dialect's rules on those steps.
assembly.py turns the final steps into a graph.
"""
