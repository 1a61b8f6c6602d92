"""The ready factors, one to a module."""
