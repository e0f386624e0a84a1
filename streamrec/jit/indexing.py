"""Short LLVM code for indexing contiguous arrays by integers and plain slices.

Numba's general code for it does the same in four times the instructions, which were over a third
of all that the compiler had to write, parse and clear away.
"""

from typing import Any

from numba import types
from numba.core import cgutils, ir, lowering
from numba.cpython.slicing import fix_index
from numba.np.arrayobj import fix_integer_index, load_item, store_item

# The fields of numba's arrays.
_MEMINFO, _PARENT, _SIZE, _ITEMSIZE, _DATA, _SHAPE, _STRIDES = range(7)
_ZERO = cgutils.intp_t(0)


class Lower(lowering.Lower):  # type: ignore[misc]
    """Numba's translation of its own instructions into LLVM's, with those cases replaced."""

    def delvar(self, name: str) -> None:
        """Without reference counts, a variable's end needs no code."""

    def lower_inst(self, instruction: Any) -> None:
        # Numba first looks in vain for special code for a constant index, which is slow.
        if isinstance(instruction, ir.StaticSetItem) and self._is_plain(instruction.target):
            signature = self.fndesc.calltypes[instruction]
            if _integers(signature.args[1]):
                variables = instruction.target, instruction.index_var, instruction.value
                self.lower_setitem(*variables, signature)
                return
        super().lower_inst(instruction)

    def lower_expr(self, result: Any, expression: Any) -> Any:
        if expression.op == "static_getitem" and self._is_plain(expression.value):
            signature = self.fndesc.calltypes.get(expression)
            if signature and expression.index_var is not None and _integers(signature.args[1]):
                variables = expression.value, expression.index_var
                return self.lower_getitem(result, expression, *variables, signature)
        return super().lower_expr(result, expression)

    def lower_getitem(
        self, result: Any, expression: Any, array: Any, index: Any, signature: Any
    ) -> Any:
        array_type, index_type = signature.args
        count = _integers(index_type)
        if not (self._is_plain(array) and (count or index_type == types.slice2_type)):
            return super().lower_getitem(result, expression, array, index, signature)
        whole, at = self.loadvar(array.name), self._cast_var(index, index_type)
        shape = self._fields(whole, _SHAPE)
        if count:
            address, shape = self._address(whole, shape, index_type, at), shape[count:]
        else:
            start, stop = (self._bound(at, field, shape[0]) for field in range(2))
            address = self._address(whole, shape, types.uintp, start)
            shape[0] = self._at_least_zero(self.builder.sub(stop, start))
        if shape:
            found = self._view(signature.return_type, whole, address, shape)
        else:
            found = load_item(self.context, self.builder, array_type, address)
        return self.context.cast(self.builder, found, signature.return_type, result)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        array_type, index_type, value_type = signature.args
        if not (self._is_plain(array) and _integers(index_type) == array_type.ndim):
            super().lower_setitem(array, index, value, signature)
            return
        whole, at = self.loadvar(array.name), self._cast_var(index, index_type)
        address = self._address(whole, self._fields(whole, _SHAPE), index_type, at)
        given = self._cast_var(value, value_type)
        item = self.context.cast(self.builder, given, value_type, array_type.dtype)
        store_item(self.context, self.builder, array_type, item, address)

    def _is_plain(self, variable: Any) -> bool:
        type_ = self.typeof(variable.name)
        is_contiguous = type(type_) is types.Array and type_.layout == "C" and type_.ndim > 0
        return is_contiguous and not self.context.enable_boundscheck

    def _fields(self, array: Any, field: int) -> list[Any]:
        count = array.type.elements[field].count
        return [self.builder.extract_value(array, [field, axis]) for axis in range(count)]

    def _address(self, array: Any, shape: list[Any], index_type: Any, index: Any) -> Any:
        """Of the first element under an index. A negative one counts from the end."""
        context, builder = self.context, self.builder
        parts = [(index_type, index)]
        if isinstance(index_type, types.BaseTuple):
            parts = [*zip(index_type, cgutils.unpack_tuple(builder, index), strict=True)]
        indexes = [
            fix_integer_index(context, builder, *part, size)
            for part, size in zip(parts, shape, strict=False)
        ]
        data = builder.extract_value(array, _DATA)
        indexes += [_ZERO] * (len(shape) - len(indexes))
        return cgutils.get_item_pointer2(context, builder, data, shape, None, "C", indexes)

    def _bound(self, slice_: Any, field: int, size: Any) -> Any:
        """A slice's start or stop, between 0 and the size."""
        builder = self.builder
        bound = self._at_least_zero(fix_index(builder, builder.extract_value(slice_, field), size))
        return builder.select(builder.icmp_signed("<", bound, size), bound, size)

    def _at_least_zero(self, number: Any) -> Any:
        return self.builder.select(self.builder.icmp_signed("<", number, _ZERO), _ZERO, number)

    def _view(self, type_: Any, array: Any, address: Any, shape: list[Any]) -> Any:
        """The part of an array that begins at an address, and has its last axes."""
        builder, size = self.builder, shape[0]
        for length in shape[1:]:
            size = builder.mul(size, length, flags=["nsw"])
        fields = {at: builder.extract_value(array, at) for at in (_MEMINFO, _PARENT, _ITEMSIZE)}
        fields |= {_SIZE: size, _DATA: address, _SHAPE: cgutils.pack_array(builder, shape)}
        fields[_STRIDES] = cgutils.pack_array(builder, self._fields(array, _STRIDES)[-len(shape) :])
        view = self.context.get_constant_undef(type_)
        for at, value in fields.items():
            view = builder.insert_value(view, value, at)
        return view


def _integers(index_type: Any) -> int:
    """How many integers an index consists of, or 0 if it has anything else."""
    parts = index_type if isinstance(index_type, types.BaseTuple) else [index_type]
    return len(parts) if all(isinstance(part, types.Integer) for part in parts) else 0
