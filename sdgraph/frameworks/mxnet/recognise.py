"""Telling MXNet's files by their content."""

from sdgraph.frameworks.nnvm.recognise import is_mxnets

recognises = is_mxnets
