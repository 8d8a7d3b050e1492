"""One folder for each framework, and the table of their formats."""
