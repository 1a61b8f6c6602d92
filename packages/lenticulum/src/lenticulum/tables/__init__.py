"""Inference for any graph of tables and gates: by elimination where it fits, else by messages.

Importing this package loads numba, so it waits until a graph is solved.
"""
