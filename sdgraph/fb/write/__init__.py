"""Writing a .fb file."""
