"""SavedModels.

The graph is the meta graph that serves, with the checkpoint's tensors beside its own. The other meta
graphs, the signatures and the assets are its residue.
"""
