"""From a Python function to LLVM code, which is neither optimised nor turned into machine code.

Numba would do both to every function by itself, and then again inside each of its callers.
Here `machine_code` does them once, to a whole kernel.
"""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from llvmlite import binding as llvm
from numba import types
from numba.core import compiler, typing
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import register_pass
from numba.core.registry import cpu_target
from numba.core.typed_passes import NativeLowering, NopythonRewrites
from numba.core.typing import templates
from numba.core.untyped_passes import InlineClosureLikes

from streamrec.jit.indexing import Lower

_OPTIONS = {
    "nopython": True,
    "_nrt": False,
    "error_model": "numpy",
    "forceinline": True,
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
}


class UnoptimisedLibrary(JITCodeLibrary):  # type: ignore[misc]
    """One function's LLVM code, and the libraries of the functions that it calls."""

    def __init__(self, name: str, is_inlined: bool = False) -> None:
        super().__init__(cpu_target.target_context.codegen(), name)
        self._is_inlined = is_inlined

    def add_ir_module(self, module: Any) -> None:
        if not self._is_inlined:
            for function in module.functions:
                function.attributes.discard("alwaysinline")
        super().add_ir_module(module)

    def finalize(self) -> None:
        self._finalized = True

    def linked(self) -> Any:
        """A new module with this code and all that it calls."""
        ours: list[Any] = [self]
        numbas: list[Any] = []
        for library in ours:
            for called in library._linking_libraries:
                known = ours if isinstance(called, UnoptimisedLibrary) else numbas
                if called not in known:
                    known.append(called)
        module = self._final_module.clone()
        for library in ours[1:]:
            module.link_in(library._final_module, preserve=True)
        for library in numbas:  # Last, since only what is already called is taken from these.
            module.link_in(library._get_module_for_linking(), preserve=True)
        return module

    def _get_module_for_linking(self) -> Any:
        """The code for a caller that numba compiles in its own way."""
        module = self.linked()
        for function in module.functions:
            if not function.is_declaration and function.linkage == llvm.Linkage.external:
                function.linkage = "linkonce_odr"
        return module

    def _optimize_functions(self, module: Any) -> None:
        """Only clear away numba's temporaries, so that there is less to copy into callers."""
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_simplify_cfg_pass()
        passes.run(module, self._codegen._pass_builder())


class Lowered(NamedTuple):
    """A function's LLVM code for one list of argument types."""

    signature: Any
    descriptor: Any  # numba's, which says how to call it
    library: UnoptimisedLibrary
    context: Any  # numba's, with the options that it was compiled with


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(NativeLowering):  # type: ignore[misc]
    _name = "streamrec_lowering"
    lowering_class = Lower


class _Compiler(compiler.CompilerBase):  # type: ignore[misc]
    """Numba's compiler, without the slow passes that have nothing to do here."""

    def define_pipelines(self) -> list[Any]:
        pipeline = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        skipped = [NopythonRewrites]  # It fuses expressions of whole arrays, which allocate.
        if not any(map(inspect.iscode, self.state.func_id.code.co_consts)):
            skipped.append(InlineClosureLikes)
        pipeline.passes = [
            (_Lowering if one is NativeLowering else one, description)
            for one, description in pipeline.passes
            if one not in skipped
        ]
        return [pipeline]


@cache
def lower(function: Callable[..., Any], arguments: tuple[Any, ...], is_inlined: bool) -> Lowered:
    """Compile a function for these types, as far as LLVM code."""
    flags = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, _OPTIONS)
    flags.no_compile = True
    context = cpu_target.target_context
    library = UnoptimisedLibrary(function.__qualname__, is_inlined)
    result = compiler.compile_extra(
        context.typing_context, context, function, arguments, None, flags, {}, library, _Compiler
    )
    result.fndesc.typemap = result.fndesc.calltypes = None  # They hold all of numba's own IR.
    context.insert_user_function(library, result.fndesc, [library])
    return Lowered(result.signature, result.fndesc, library, result.target_context)


def register(name: Callable[..., Any], function: Callable[..., Any], is_inlined: bool) -> None:
    """Make a call of `name` in compiled code a call of `function`."""
    parameters = inspect.signature(function)

    class Typing(templates.AbstractTemplate):  # type: ignore[misc]
        key = staticmethod(name)

        def generic(self, positional: Any, named: Any) -> Any:
            arguments = typing.fold_arguments(
                parameters,
                positional,
                named,
                normal_handler=lambda _, __, type_: type_,
                default_handler=lambda _, __, default: types.Omitted(default),
                stararg_handler=lambda _, __, rest: types.StarArgTuple(rest),
            )
            return lower(function, arguments, is_inlined).signature.replace(pysig=parameters)

        def get_impl_key(self, called: Any) -> Any:
            return lower(function, called.args, is_inlined).library

    templates.infer_global(name, types.Function(Typing))
