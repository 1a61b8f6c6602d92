"""Names for the channels of a factor that takes any number."""

from functools import cache


@cache
def numbered(count: int) -> tuple[str, ...]:
    """``x, y, z`` while they last, and otherwise ``x1, ..., xn``."""
    return ("x", "y", "z")[:count] if count <= 3 else tuple(f"x{i + 1}" for i in range(count))


@cache
def inputs_and_output(inputs: int) -> tuple[str, ...]:
    """``x, y``, or ``x1, ..., xn, y``."""
    return ("x", "y") if inputs == 1 else (*(f"x{i + 1}" for i in range(inputs)), "y")
