"""Names for the channels of a factor that takes any number."""

from collections.abc import Sequence
from functools import cache

from lenticulum_core import Space


@cache
def numbered(count: int) -> tuple[str, ...]:
    """``x, y, z`` while they last, and otherwise ``x1, ..., xn``."""
    return ("x", "y", "z")[:count] if count <= 3 else tuple(f"x{i + 1}" for i in range(count))


@cache
def inputs_and_output(inputs: int) -> tuple[str, ...]:
    """``x, y``, or ``x1, ..., xn, y``."""
    return ("x", "y") if inputs == 1 else (*(f"x{i + 1}" for i in range(inputs)), "y")


def check_declared(
    channels: Sequence[str], declared: Sequence[Space], spaces: Sequence[Space], how: str
) -> None:
    """Raise ValueError for a channel outside its own space; ``how`` says how it came by that."""
    for name, own, space in zip(channels, declared, spaces, strict=True):
        if not own.suits(space):
            raise ValueError(f"{name} was {how} in {own}, not {space}")
