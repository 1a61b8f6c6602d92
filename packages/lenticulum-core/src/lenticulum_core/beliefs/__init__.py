"""The types of belief, one to a module."""
