"""Changing an ONNX graph in place: simplifying it, casting it, and opening its dims.

All three rest on `analysis`, which finds each value's dtype, its dims as expressions of the inputs'
open dims, and its elements where they are constant.
"""
