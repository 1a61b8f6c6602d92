"""Filtering: a whole chain in one call, or one reading at a time."""
