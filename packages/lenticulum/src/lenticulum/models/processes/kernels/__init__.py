"""The compiled mathematics of one step in time."""
