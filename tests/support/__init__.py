"""What the tests share: outside judges, and makers of input files."""
