"""What can go wrong in inference. Bad arguments raise ValueError or TypeError instead."""

from __future__ import annotations

from typing import Any

from lenticulum_core.arrays import Mask


class LenticulumError(Exception):
    """The base of every error that describes a model rather than an argument.

    ``where`` marks the elements of the batch at fault, when they are known.
    """

    def __init__(self, message: str, where: Mask | None = None) -> None:
        super().__init__(message)
        self.where = where


class ContradictionError(LenticulumError):
    """The evidence has probability zero."""


class ImproperBeliefError(LenticulumError):
    """The quantity asked for needs an integral that is not finite."""


class NoRuleError(LenticulumError):
    """No honest rule covers this operation on these types of belief."""


class ConvergenceError(LenticulumError):
    """An iteration did not settle. ``posterior`` holds the state in which it stopped."""

    def __init__(self, message: str, posterior: Any = None) -> None:
        super().__init__(message)
        self.posterior = posterior


class TooLargeError(LenticulumError):
    """The computation would not fit in the memory allowed."""


class FormatError(LenticulumError):
    """A model file cannot be read."""
