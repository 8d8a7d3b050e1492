"""Drawing one call of an MXNet op, and running it on MXNet."""
