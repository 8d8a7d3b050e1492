"""Pictures of a graph: for Netron, and for Graphviz."""
