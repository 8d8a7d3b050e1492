"""What an ONNX schema cannot say of an op: shapes that must fit, and the values of its attributes.

A recipe fills in a `Sketch`. An op without one is drawn as `elementwise`.
"""

from differential.onnx_recipes import arithmetic, images, layers, shapes, windows
from differential.onnx_recipes.arithmetic import elementwise
from differential.onnx_recipes.sketch import RECIPES

__all__ = ["RECIPES", "arithmetic", "elementwise", "images", "layers", "shapes", "windows"]
