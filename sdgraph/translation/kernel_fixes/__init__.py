"""Replacements for the ONNX ops that onnxruntime gets wrong for some values.

The builder applies them to every dialect's rules, so a rule may rely on an op as ONNX defines it. A
fix gets the plain node's result `y` before the node's inputs, and returns `y` where the node is
right as it is.
"""

from sdgraph.translation.kernel_fixes import general, integers, recurrent
from sdgraph.translation.rules import Rules

rules = Rules(recurrent.rules | integers.rules | general.rules)
