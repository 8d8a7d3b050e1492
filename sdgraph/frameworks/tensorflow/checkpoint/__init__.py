"""Checkpoints, or tensor bundles: an index, and the data files that it points into."""
