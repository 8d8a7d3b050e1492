"""Comparing two models: what they hold, or what they compute."""
