"""SameDiff's operators. Its files are .fb files."""
