"""Draws of TensorFlow's ops, and the real TensorFlow as their judge."""
