"""A kernel's machine code: making it, and loading it into this process."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from numba import _dynfunc
from numba.core.compiler_lock import global_compiler_lock
from numba.core.environment import Environment
from numba.core.registry import cpu_target
from numba.core.runtime import rtsys

from streamrec.garbage import rare_collection
from streamrec.jit.entry_point import define_entry_point
from streamrec.jit.lowering import Lowered, UnoptimisedLibrary, lower

EntryPoint = Callable[[tuple[object, ...], tuple[object, ...]], Any]
# Numba's code looks for Python objects in such a place, though in a kernel only `print` does.
_ENVIRONMENT = Environment(globals())


class MachineCode(NamedTuple):
    """One kernel, compiled for one list of argument types."""

    object_file: bytes
    entry_point: str
    environments: list[str]  # the variables that must point to an environment
    is_portable: bool  # whether another process can use it: it holds no address of this one

    def load(self) -> EntryPoint:
        with global_compiler_lock:
            context = cpu_target.target_context
            # These two define the symbols that machine code may use.
            rtsys.initialize(context)
            import_module("numba.cpython.hashing")
            engine = context.codegen()._engine._ee
            engine.add_object_file(llvm.ObjectFileRef.from_data(self.object_file))
            engine.finalize_object()
            for name in self.environments:
                context.codegen().set_env(name, _ENVIRONMENT)
            address = engine.get_function_address(self.entry_point)
        loaded: EntryPoint = _dynfunc.make_function(  # It crashes without its last argument.
            sys.modules[__name__], self.entry_point, "", address, _ENVIRONMENT, ()
        )
        return loaded


@cache
def target() -> str:
    """The processor that code is compiled for."""
    return str(cpu_target.target_context.codegen().magic_tuple())


def compile_kernel(
    function: Callable[..., Any], arguments: tuple[Any, ...], name: str, releases_gil: bool
) -> MachineCode:
    """Compile a function, with all that it calls, into an entry point of this name."""
    with global_compiler_lock, rare_collection():
        lowered = _on_large_stack(lambda: lower(function, arguments, False))
        library = UnoptimisedLibrary(name)
        entry_module = library.create_ir_module(name)
        define_entry_point(entry_module, name, lowered, releases_gil)
        library.add_ir_module(entry_module)
        library.add_linking_library(lowered.library)

        module, codegen = library.linked(), library.codegen
        module.verify()
        for defined in module.functions:
            if not defined.is_declaration and not defined.name.startswith(name):
                defined.linkage = "internal"  # It is dropped once it has been inlined.
        builder = codegen._pass_builder()
        builder.getModulePassManager().run(module, builder)

        variables = [variable.name for variable in module.global_variables]
        environments = [one for one in variables if one.startswith("_ZN08NumbaEnv")]
        is_portable = not any(one.startswith("numba.dynamic.globals") for one in variables)
        return MachineCode(codegen._tm.emit_object(module), name, environments, is_portable)


def _on_large_stack(action: Callable[[], Lowered]) -> Lowered:
    """Run deeply recursive code.

    CPython keeps frames in small chunks, and maps and unmaps one each time that a call crosses
    their edge, which took a tenth of the compile time. A huge frame gets a chunk twice its size.
    """
    return action()


_on_large_stack.__code__ = _on_large_stack.__code__.replace(co_stacksize=1 << 16)
