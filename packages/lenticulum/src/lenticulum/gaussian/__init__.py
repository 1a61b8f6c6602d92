"""Exact inference for any graph of Gaussian sites, by sparse square-root elimination.

Importing this package loads numba, so it waits until a graph is solved.
"""
