"""The arithmetic of each group of motions, one module for each, all with the same functions.

``compose``, ``inverse``, ``exp`` and ``log`` are the group's own. ``adjoint(g, v)`` is the step w
with g·Exp(v) = Exp(w)·g. ``log_slope(ξ, bends(ξ), v)`` is the derivative of Log(Exp(ξ)·Exp(t·v)).

Values are tuples of coordinates. The formulas have no branches, so that the same lines serve numpy,
with an array for each coordinate, and a compiler, with a number.
"""
