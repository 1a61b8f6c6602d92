"""The compiled loops of the filters."""
