"""Calling a kernel from Python: finding, loading or compiling the code for its arguments."""

import hashlib
import inspect
import sys
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

import numba
import structlog

from streamrec.jit.arguments import type_of
from streamrec.jit.cache import folder_of, is_stored, load_or_compile
from streamrec.jit.entry_point import classes_of
from streamrec.jit.machine_code import EntryPoint, MachineCode, compile_kernel, target

_serial_numbers = count()


class Variant(NamedTuple):
    """A kernel for one list of argument types."""

    function: Callable[..., Any]
    types: tuple[Any, ...]
    releases_gil: bool
    folder: Path | None  # of its cache

    @property
    def path(self) -> Path | None:
        return self.folder / self._name(self.folder.name) if self.folder else None

    def compile(self) -> MachineCode:
        if structlog.is_configured():
            _log_once()
        name = self._name(self.folder.name if self.folder else next(_serial_numbers))
        return compile_kernel(self.function, self.types, name, self.releases_gil)

    def _name(self, place: object) -> str:
        """A name that differs wherever the machine code would."""
        line, versions = self.function.__code__.co_firstlineno, (numba.__version__, sys.version)
        digest = hashlib.sha256(f"{place} {line} {self.types} {versions} {target()}".encode())
        return f"{self.function.__name__}.{digest.hexdigest()[:16]}"


# While it is set, a call that needs the compiler is only noted here, with a measure of its size.
postponed: ContextVar[dict[Variant, int] | None] = ContextVar("postponed", default=None)


def dispatcher(function: Callable[..., Any], releases_gil: bool) -> Callable[..., Any]:
    """A function that runs the compiled `function`, whatever the types of its arguments."""
    loaded: list[tuple[EntryPoint, tuple[object, ...]]] = []
    parameters = inspect.signature(function)
    arity = len(parameters.parameters)
    may_return_zero = parameters.return_annotation in (None, bool, int, float)
    # Named now, since the source files may be replaced while this process runs.
    folder = None if function.__closure__ else folder_of(function.__module__)

    @wraps(function)
    def call(*arguments: Any, **named: Any) -> Any:
        if named or len(arguments) != arity:
            bound = parameters.bind(*arguments, **named)
            bound.apply_defaults()
            arguments = tuple(bound.arguments.values())
        for entry_point, classes in loaded:
            result = entry_point(classes, arguments)
            if result is not NotImplemented:
                return result

        variant = Variant(function, tuple(map(type_of, arguments)), releases_gil, folder)
        classes, missing = tuple(classes_of(arguments)), postponed.get()
        if missing is not None and may_return_zero and variant.path and not is_stored(variant.path):
            missing[variant] = len(classes)
            return 0
        entry_point = _load(variant)
        loaded.append((entry_point, classes))
        return entry_point(classes, arguments)

    return call


@cache
def _load(variant: Variant) -> EntryPoint:
    path = variant.path
    return (load_or_compile(path, variant.compile) if path else variant.compile()).load()


@cache
def _log_once() -> None:
    structlog.get_logger().info("compiling for this machine; later runs start at once")
