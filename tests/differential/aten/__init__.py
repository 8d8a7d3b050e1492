"""Recipes for ATen's ops, and whole programs."""
