"""The graph model. Imports nothing else of ours."""
