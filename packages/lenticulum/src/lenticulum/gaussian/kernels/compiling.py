"""How kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# Without numba's runtime there is no allocation and no reference counting in the loops.
# "contract" allows fused multiply-adds only: full fastmath would discard NaN and infinity.
_OPTIONS = {"_nrt": False, "error_model": "numpy", "fastmath": {"contract"}}

# numba compiles a step again for each type of integer that it is given, so all get this one.
wide = cast(Callable[[Any], int], np.int64)


def kernel(function: Function) -> Function:
    """Compile an entry point on first use. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, no_cfunc_wrapper=True, **_OPTIONS)(function)
    # It raises if neither the install nor the cache folder of the user is writable.
    with suppress(RuntimeError):
        compiled.enable_caching()
    return cast(Function, compiled)


def step(function: Function) -> Function:
    """Compile a function that only kernels call, into each of them."""
    options = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}
    return cast(Function, numba.njit(**options, **_OPTIONS)(function))
