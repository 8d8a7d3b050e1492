"""Helpers that the rules of several frameworks share."""
