"""The numba types of a kernel's arguments, and their layout in memory.

Models keep dozens of arrays in nested named tuples. Numba would pass each array as seven values
to every function, and most of its compile time would go into copying them. Here the arguments
are written once into a block of memory, and a named tuple is a pointer into that block.
"""

import hashlib
import reprlib
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from numba import types
from numba.core import cgutils
from numba.core.imputils import lower_builtin, lower_cast, lower_getattr_generic
from numba.core.typeconv import Conversion
from numba.extending import models, register_model

ALIGNMENT = 8


class TupleReference(types.NamedTuple):  # type: ignore[misc]
    """A named tuple that came from Python, held as a pointer to its members."""

    def __init__(self, members: tuple[Any, ...], cls: Any) -> None:
        super().__init__(members, cls)
        # A short name, since numba hashes and prints types all the time.
        digest = hashlib.sha256(f"{members}{self.fields}".encode()).hexdigest()
        self.name: str = f"{cls.__name__}.{digest[:16]}"

    @property
    def key(self) -> tuple[type, str]:
        return self.instance_class, self.name

    def can_convert_to(self, _: Any, other: Any) -> Any:
        """It may stand where compiled code could also have built the tuple itself."""
        by_value = types.BaseTuple.from_types(self.types, self.instance_class)
        return Conversion.safe if other == by_value else None


register_model(TupleReference)(models.OpaqueModel)


def type_of(value: object) -> Any:
    """The type that a kernel is compiled for. A read-only array counts as any other."""
    if isinstance(value, np.ndarray) and value.dtype.isnative:
        layout = "C" if value.flags.c_contiguous else "A"
        return types.Array(numba.from_dtype(value.dtype), value.ndim, layout)
    if isinstance(value, tuple):
        members = tuple(map(type_of, value))
        is_named = hasattr(value, "_fields")
        return TupleReference(members, type(value)) if is_named else types.Tuple(members)
    if isinstance(value, int) and not isinstance(value, bool):
        return types.int64
    if value is None or isinstance(value, bool | float | np.bool_ | np.number):
        return numba.typeof(value)
    raise TypeError(f"kernels take numbers, arrays and tuples, not {reprlib.repr(value)}")


def size_of(type_: Any) -> int:
    """The bytes that a value takes in the block. A tuple's members lie end to end."""
    if isinstance(type_, types.BaseTuple):
        return sum(size_of(member) for member in type_)
    if isinstance(type_, types.Array):
        return int(8 * (5 + 2 * type_.ndim))  # numba's five fields, the shape and the strides
    return 16  # enough for any number


def members_of(builder: Any, type_: Any, address: Any) -> Iterator[tuple[Any, Any]]:
    """The type and the address of each member of a tuple in the block."""
    for index, member in enumerate(type_):
        yield member, _address_of(builder, type_, address, index)


def load(context: Any, builder: Any, type_: Any, address: Any) -> Any:
    """Emit the reading of a value from the block."""
    if isinstance(type_, TupleReference):
        return address
    if isinstance(type_, types.BaseTuple):
        return context.make_tuple(builder, type_, load_members(context, builder, type_, address))
    pointer = builder.bitcast(address, context.get_value_type(type_).as_pointer())
    return builder.load(pointer, align=ALIGNMENT)


def load_members(context: Any, builder: Any, type_: Any, address: Any) -> list[Any]:
    members = members_of(builder, type_, address)
    return [load(context, builder, *member) for member in members]


def _address_of(builder: Any, type_: Any, address: Any, index: int) -> Any:
    offset = sum(size_of(member) for member in type_.types[:index])
    return builder.gep(address, [cgutils.intp_t(offset)], inbounds=True)


def _load_member(context: Any, builder: Any, type_: Any, address: Any, index: int) -> Any:
    return load(context, builder, type_[index], _address_of(builder, type_, address, index))


@lower_getattr_generic(TupleReference)  # type: ignore[untyped-decorator]
def _get_attribute(context: Any, builder: Any, type_: Any, address: Any, name: str) -> Any:
    return _load_member(context, builder, type_, address, type_.fields.index(name))


@lower_builtin("static_getitem", TupleReference, types.IntegerLiteral)  # type: ignore[untyped-decorator]
def _get_item(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    return _load_member(context, builder, signature.args[0], *values)


@lower_builtin("static_getitem", TupleReference, types.SliceLiteral)  # type: ignore[untyped-decorator]
def _get_slice(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    members = load_members(context, builder, signature.args[0], values[0])
    return context.make_tuple(builder, signature.return_type, members[values[1]])


@lower_cast(TupleReference, types.BaseNamedTuple)  # type: ignore[untyped-decorator]
def _dereference(context: Any, builder: Any, source: Any, target: Any, address: Any) -> Any:
    return context.make_tuple(builder, target, load_members(context, builder, source, address))
