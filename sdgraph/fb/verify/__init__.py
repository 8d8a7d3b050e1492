"""Verifying a .fb file."""
