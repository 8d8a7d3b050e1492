"""Freezing: one signature of a SavedModel, as a graph without variables, calls or a checkpoint.

loading.py finds what TensorFlow's loader gives each variable and table. inlining.py then copies the
nodes that the signature runs, with variable_ops.py for those that use a variable, and signature.py names
the inputs and outputs.
"""
