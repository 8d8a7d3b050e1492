"""Draws of TFLite's ops, and LiteRT as their judge."""
