"""Calling a kernel from Python: finding, loading or compiling the code for its arguments."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from functools import cache, partial, wraps
from itertools import count
from typing import Any

import numba
import structlog

from streamrec.jit.arguments import type_of
from streamrec.jit.cache import folder_of, load_or_compile
from streamrec.jit.entry_point import classes_of
from streamrec.jit.machine_code import EntryPoint, MachineCode, compile_kernel, target

_serial_numbers = count()


def dispatcher(function: Callable[..., Any], releases_gil: bool) -> Callable[..., Any]:
    """A function that runs the compiled `function`, whatever the types of its arguments."""
    variants: list[tuple[EntryPoint, tuple[object, ...]]] = []
    parameters = inspect.signature(function)
    arity = len(parameters.parameters)
    # Named now, since the source files may be replaced while this process runs.
    folder = None if function.__closure__ else folder_of(function.__module__)

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        if named or len(arguments) != arity:
            bound = parameters.bind(*arguments, **named)
            bound.apply_defaults()
            arguments = tuple(bound.arguments.values())
        for entry_point, classes in variants:
            result = entry_point(classes, arguments)
            if result is not NotImplemented:
                return result
        entry_point, classes = load(tuple(map(type_of, arguments))), tuple(classes_of(arguments))
        variants.append((entry_point, classes))
        return entry_point(classes, arguments)

    @cache
    def load(types: tuple[Any, ...]) -> EntryPoint:
        place = folder.name if folder else next(_serial_numbers)
        name = _name(function, types, place)
        compile_ = partial(_compile, function, types, name, releases_gil)
        return (load_or_compile(folder / name, compile_) if folder else compile_()).load()

    return call


def _name(function: Callable[..., Any], types: tuple[Any, ...], place: object) -> str:
    """A name that differs wherever the machine code would."""
    versions = numba.__version__, sys.version, target()
    described = f"{place} {function.__code__.co_firstlineno} {types} {versions}"
    return f"{function.__name__}.{hashlib.sha256(described.encode()).hexdigest()[:16]}"


def _compile(
    function: Callable[..., Any], types: tuple[Any, ...], name: str, releases_gil: bool
) -> MachineCode:
    if structlog.is_configured():
        _log_once()
    return compile_kernel(function, types, name, releases_gil)


@cache
def _log_once() -> None:
    structlog.get_logger().info("compiling for this machine; later runs start at once")
