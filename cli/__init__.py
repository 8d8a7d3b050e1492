"""The sdgraph command. It calls only the public API."""
