"""How much memory an elimination may have."""

from __future__ import annotations

import math
import os
from functools import cache

from lenticulum_core import TooLargeError

_COPIES_OF_WIDEST = 8  # blocks as large as the widest front that may be alive at once
_ADDRESSABLE = 2.0**37  # bytes of workspace that 32-bit places can reach


@cache
def default_memory() -> int:
    """Half of the machine's memory, in bytes; 8 GiB where the system does not tell."""
    if not hasattr(os, "sysconf"):
        return 8 * 2**30
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2


def front_bytes(width: int) -> float:
    """What a tree whose widest front has this many coordinates needs at least."""
    return 8.0 * _COPIES_OF_WIDEST * width**2


def widest_front(max_memory: float) -> int:
    """The most coordinates that one front may have."""
    return int(math.sqrt(min(max_memory, _ADDRESSABLE) / front_bytes(1)))


def too_large(need: str, max_memory: float) -> TooLargeError:
    """The refusal, with the way out."""
    return TooLargeError(
        f"exact elimination of this graph needs {need}, and max_memory is "
        f"{max_memory / 2**30:.3g} GiB. Raise max_memory, or name a schedule such as "
        "FloodingSchedule(damping=0.5), whose variances can be far off on loops."
    )
