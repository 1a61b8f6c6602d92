"""Skills that drift through time, from who beat whom."""
