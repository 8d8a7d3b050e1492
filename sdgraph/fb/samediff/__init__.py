"""Graphs of SameDiff's own operators, as its loader needs them."""
