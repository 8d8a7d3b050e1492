"""Reading a .fb file."""
