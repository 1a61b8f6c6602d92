"""Lets Ctrl-C into compiled loops, where Python would hold it back until the kernel returns."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lenticulum_core.threads import checkpoint

# In multiply-adds. A checkpoint takes the GIL, and so may wait 5 ms for a busy thread.
_BETWEEN_CHECKPOINTS = 10**8
_ANY_TURN = 200
MISS = 1000  # a wait for memory

_WORK = ir.IntType(64)


def _call_checkpoint(context: Any, module: Any) -> Any:
    """A function that calls :func:`checkpoint`, and says whether that has raised."""
    kind = ir.FunctionType(cgutils.bool_t, [])
    function = cgutils.get_or_insert_function(module, kind, "lenticulum_checkpoint")
    if function.is_declaration:
        function.linkage = "internal"
        function.attributes.add("noinline")
        function.attributes.add("cold")
        builder = ir.IRBuilder(function.append_basic_block())
        python = context.get_python_api(builder)
        kind = ir.FunctionType(python.pyobj, [python.cstring])
        load = cgutils.get_or_insert_function(module, kind, "PyImport_ImportModule")
        held = python.gil_ensure()
        owner = builder.call(load, [context.insert_const_string(module, checkpoint.__module__)])
        with builder.if_then(cgutils.is_not_null(builder, owner)):
            python.decref(python.call_method(owner, checkpoint.__name__))
            python.decref(owner)
        raised = cgutils.is_not_null(builder, python.err_occurred())
        python.gil_release(held)
        builder.ret(raised)
    return function


def _allow_interrupt(typing: Any, work: Any) -> Any:
    """Count about ``work`` multiply-adds, and now and then let an interrupt end the kernel.

    Each place that calls this has a count of its own, which starts at 0 when its function does.
    """

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        count = cgutils.alloca_once(builder, _WORK)  # zeroed on entry to the function
        total = builder.add(builder.load(count), builder.add(values[0], _WORK(_ANY_TURN)))
        builder.store(total, count)
        due = builder.icmp_unsigned(">", total, _WORK(_BETWEEN_CHECKPOINTS))
        with builder.if_then(due, likely=False):
            builder.store(_WORK(0), count)
            with builder.if_then(builder.call(_call_checkpoint(context, builder.module), [])):
                context.call_conv.return_exc(builder)
        return context.get_dummy_value()

    return types.void(types.int64), generate


allow_interrupt = cast(Callable[[Any], None], intrinsic(_allow_interrupt))
