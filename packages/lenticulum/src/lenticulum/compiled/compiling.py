"""How kernels are compiled."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar, cast

import numba
import numpy as np

Function = TypeVar("Function", bound=Callable[..., Any])

# numba compiles a step again for each type of integer and each constant that it is given.
wide = cast(Callable[[Any], int], np.int64)
flag = cast(Callable[[bool], bool], np.bool_)


def _compiler(
    *, entry: bool, allocates: bool, reorders: bool, inlined: bool = True
) -> Callable[[Function], Function]:
    # Without numba's runtime there is no allocation, and no reference counting in the loops.
    # Full fastmath would discard NaN and infinity, which carry meaning here.
    options = {
        "_nrt": allocates,
        "error_model": "numpy",
        "fastmath": {"contract", "reassoc", "nsz"} if reorders else {"contract"},
        "no_cfunc_wrapper": True,
        **({"nogil": True} if entry else {"forceinline": inlined, "no_cpython_wrapper": True}),
    }

    def compile_lazily(function: Function) -> Function:
        compiled = numba.njit(**options)(function)
        if entry:
            # It raises if neither the install nor the user's cache folder is writable.
            with suppress(RuntimeError):
                compiled.enable_caching()
        return cast(Function, compiled)

    return compile_lazily


# A kernel is called from Python, releases the GIL and is cached on disk. A step is compiled into
# the kernels that call it.
kernel = _compiler(entry=True, allocates=False, reorders=False)
step = _compiler(entry=False, allocates=False, reorders=False)
allocating_kernel = _compiler(entry=True, allocates=True, reorders=False)
allocating_step = _compiler(entry=False, allocates=True, reorders=False)
# Its additions may be regrouped into vectors, which is harmless when no term is negative.
summing_step = _compiler(entry=False, allocates=False, reorders=True)
# Too large to be worth a copy at each call.
subroutine = _compiler(entry=False, allocates=False, reorders=False, inlined=False)
