"""The function through which Python enters a kernel. It checks and unpacks the arguments.

It is called as `entry_point(classes, arguments)`, where `classes` is what `classes_of` gave for
arguments of the right types. If these are of other types, it returns NotImplemented and does
nothing. The check takes a few nanoseconds for an array.
"""

from collections.abc import Iterator
from itertools import count
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from streamrec.jit.arguments import ALIGNMENT, load_members, members_of, size_of
from streamrec.jit.lowering import Lowered

_POINTER, _INT, _BOOL = cgutils.voidptr_t, cgutils.int32_t, cgutils.bool_t
# The start of numpy's PyArrayObject, which is part of its stable ABI.
_ARRAY = ir.LiteralStructType([_POINTER] * 3 + [_INT] + [_POINTER] * 4 + [_INT])
_CLASS, _DIMENSIONS, _DTYPE, _FLAGS = 1, 3, 7, 8
_C_CONTIGUOUS = 1
_PY_EQ = 2


def classes_of(value: object) -> Iterator[object]:
    """The class of a value and of all within it, with the dtype after an array's."""
    yield type(value)
    if isinstance(value, np.ndarray):
        yield value.dtype
    elif isinstance(value, tuple):
        for member in value:
            yield from classes_of(member)


def define_entry_point(module: Any, name: str, lowered: Lowered, releases_gil: bool) -> None:
    """Add to an LLVM module the entry point of a function."""
    context, result_type = lowered.context, lowered.signature.return_type
    arguments_type = types.Tuple(lowered.signature.args)
    entry_point = ir.Function(module, ir.FunctionType(_POINTER, [_POINTER] * 3), name)
    # It runs straight through, so optimising it would gain nothing.
    entry_point.attributes = ir.FunctionAttributes(["noinline", "optnone"])
    builder = ir.IRBuilder(entry_point.append_basic_block())
    python = context.get_python_api(builder)

    block = builder.alloca(cgutils.int8_t, size_of(arguments_type))
    block.align = ALIGNMENT
    classes, arguments = (python.tuple_getitem(entry_point.args[1], at) for at in range(2))
    _Unpacker(context, builder, classes).unpack(arguments_type, arguments, block)

    body = _define_body(module, f"{name}.body", lowered)
    thread = python.save_thread() if releases_gil else None
    status, result = context.call_conv.call_function(
        builder, body, result_type, [types.voidptr], [block], attrs=["noinline"]
    )
    if releases_gil:
        python.restore_thread(thread)

    with builder.if_then(status.is_ok, likely=True):
        with builder.if_then(status.is_none):
            python.return_none()
        returned = result_type.type if isinstance(result_type, types.Optional) else result_type
        builder.ret(python.from_native_return(returned, result, None))
    context.call_conv.raise_error(builder, python, status)
    builder.ret(python.get_null_object())


class _BlockAttributes(ir.values.ArgumentAttributes):  # type: ignore[misc]
    _known = {"noalias": False, "readonly": False}  # noqa: RUF012  llvmlite lacks the second.


def _define_body(module: Any, name: str, lowered: Lowered) -> Any:
    """The kernel as a function of its block of arguments.

    LLVM is told that nothing writes to the block, so it keeps what loops need in registers.
    """
    context, described = lowered.context, lowered.descriptor
    arguments_type, convention = types.Tuple(described.argtypes), context.call_conv
    body = ir.Function(
        module, convention.get_function_type(described.restype, [types.voidptr]), name
    )
    convention.decorate_function(body, ["block"], [types.voidptr])
    *outputs, block = body.args
    block.attributes = _BlockAttributes(["noalias", "readonly"])
    block.attributes.align, block.attributes.dereferenceable = ALIGNMENT, size_of(arguments_type)

    builder = ir.IRBuilder(body.append_basic_block())
    values = load_members(context, builder, arguments_type, block)
    flat = context.get_arg_packer(described.argtypes).as_arguments(builder, values)
    function = context.declare_function(module, described)
    builder.ret(builder.call(function, [*outputs, *flat], attrs=["alwaysinline"]))
    return body


class _Unpacker:
    """Emits the code that checks Python objects and writes them into the block."""

    def __init__(self, context: Any, builder: Any, classes: Any) -> None:
        self._context, self._builder = context, builder
        self._python = context.get_python_api(builder)
        self._classes = (self._item(classes, at) for at in count())
        self._unpack_array = _define_unpack_array(context, builder.module)
        self._mismatch = builder.append_basic_block()
        with builder.goto_block(self._mismatch):
            not_implemented = self._python.get_c_object("_Py_NotImplementedStruct")
            self._python.incref(not_implemented)
            builder.ret(not_implemented)

    def unpack(self, type_: Any, value: Any, address: Any) -> None:
        builder, python, expected_class = self._builder, self._python, next(self._classes)
        if isinstance(type_, types.Array):
            layout = [next(self._classes), _INT(type_.ndim), _BOOL(type_.layout == "C")]
            self._require(
                builder.call(self._unpack_array, [value, expected_class, *layout, address])
            )
            return
        self._require(builder.icmp_unsigned("==", _field(builder, value, _CLASS), expected_class))
        if isinstance(type_, types.BaseTuple):
            length = python.tuple_size(value)
            self._require(builder.icmp_unsigned("==", length, length.type(len(type_))))
            for at, (member, its_address) in enumerate(members_of(builder, type_, address)):
                self.unpack(member, self._item(value, at), its_address)
        else:
            native = python.to_native_value(type_, value)
            with cgutils.if_unlikely(builder, native.is_error):
                builder.ret(python.get_null_object())
            pointer = builder.bitcast(address, native.value.type.as_pointer())
            builder.store(native.value, pointer, align=ALIGNMENT)

    def _item(self, python_tuple: Any, at: int) -> Any:
        """As PyTuple_GET_ITEM, which takes no call."""
        offset = cgutils.intp_t(tuple.__basicsize__ + at * tuple.__itemsize__)
        address = self._builder.gep(python_tuple, [offset])
        return self._builder.load(self._builder.bitcast(address, _POINTER.as_pointer()))

    def _require(self, condition: Any) -> None:
        matched = self._builder.append_basic_block()
        self._builder.cbranch(condition, matched, self._mismatch)
        self._builder.position_at_end(matched)


def _define_unpack_array(context: Any, module: Any) -> Any:
    """A function that writes an array into the block, if it is as expected, and says whether."""
    signature = ir.FunctionType(_BOOL, [_POINTER, _POINTER, _POINTER, _INT, _BOOL, _POINTER])
    function = ir.Function(module, signature, "unpack_array")
    function.attributes.add("noinline")
    array, expected_class, dtype, dimensions, is_contiguous, address = function.args
    builder = ir.IRBuilder(function.append_basic_block())

    def require_equal(actual: Any, expected: Any) -> None:
        with cgutils.if_unlikely(builder, builder.icmp_unsigned("!=", actual, expected)):
            builder.ret(_BOOL(False))

    require_equal(_field(builder, array, _CLASS), expected_class)
    require_equal(_field(builder, array, _DIMENSIONS), dimensions)
    contiguity = builder.and_(_field(builder, array, _FLAGS), _INT(_C_CONTIGUOUS))
    require_equal(contiguity, builder.zext(is_contiguous, _INT))
    compare = cgutils.get_or_insert_function(
        module, ir.FunctionType(_INT, [_POINTER, _POINTER, _INT]), "PyObject_RichCompareBool"
    )
    is_equal = builder.call(compare, [_field(builder, array, _DTYPE), dtype, _INT(_PY_EQ)])
    require_equal(is_equal, _INT(1))
    context.get_python_api(builder).numba_array_adaptor(array, address)
    builder.ret(_BOOL(True))
    return function


def _field(builder: Any, python_object: Any, index: int) -> Any:
    fields = builder.bitcast(python_object, _ARRAY.as_pointer())
    return builder.load(cgutils.gep_inbounds(builder, fields, 0, index))
