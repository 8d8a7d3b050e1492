"""MXNet's operators. Its files are NNVM's."""
