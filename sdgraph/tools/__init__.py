"""What can be done with a model, whatever its format."""
