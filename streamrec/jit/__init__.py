"""The decorators that compile functions with numba. A *kernel* is one that Python calls.

A kernel takes numbers, arrays and tuples of them. It is compiled for each combination of types
that it is called with, and the machine code is kept between runs.

Kernels run without numba's reference counting, which would otherwise cost an atomic operation
for every array in every tuple passed. In return they cannot allocate: scratch space is passed in.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from streamrec.jit.dispatch import dispatcher
from streamrec.jit.lowering import register

Function = TypeVar("Function", bound=Callable[..., Any])


def kernel(function: Function) -> Function:
    """Compile a function that Python calls. Other kernels may call it too."""
    return _compiled(function)


def nogil_kernel(function: Function) -> Function:
    """A kernel that lets other threads run meanwhile.

    It suits long calls only: if another thread is busy in Python, returning waits up to 5 ms.
    """
    return _compiled(function, releases_gil=True)


def inline(function: Function) -> Function:
    """Compile a function into the kernels that call it. Called from Python, it is a kernel."""
    return _compiled(function, is_inlined=True)


def jitable(function: Function) -> Function:
    """Compile a function into the kernels that call it. Called from Python, it is interpreted."""
    register(function, function, is_inlined=True)
    return function


def _compiled(function: Function, is_inlined: bool = False, releases_gil: bool = False) -> Function:
    call = dispatcher(function, releases_gil)
    register(call, function, is_inlined)
    return cast(Function, call)
