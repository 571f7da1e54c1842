"""Python's operations for compiled code, where Numba's own are missing or might give another answer.

Each gives Python's answer or raises an exception, which hands the call to the interpreter. Whole numbers are kept below
2**53, where nothing is lost if Numba takes one for a float.
"""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, overload, overload_method

from bellwright.sources.function.compiled.admitted import ARRAY_ATTRIBUTES
from bellwright.sources.function.compiled.forms import FLOAT, INT, LARGEST_WHOLE, WORD, Form
from bellwright.sources.function.compiled.machine import (
    F64,
    I64,
    Symbol,
    Table,
    Value,
    Writer,
    key_words,
    reader,
    titles_of,
    tuple_type,
    type_of,
    typed,
)

_WHOLE = types.Integer | types.Boolean
_IN_PLACE = {operator.iadd: operator.add, operator.isub: operator.sub, operator.imul: operator.mul}
_OVERFLOWING = {operator.add: "sadd", operator.sub: "ssub", operator.mul: "smul"}


def _is_number(kind: Any) -> bool:
    return isinstance(kind, _WHOLE) or kind == types.float64


def _numbas_own(typing: Any, function: Any, *arguments: Any, check: Callable[..., None] | None = None) -> Any:
    """`check(writer, *values)` comes first."""
    kinds = [types.unliteral(one) for one in arguments]
    if any(isinstance(one, types.Optional) for one in kinds):
        return None

    def write(writer: Writer, *values: Value) -> Any:
        if check and isinstance(kinds[0], types.Array):
            check(writer, *values)
        return writer.call(function, *values).code

    signature = typing.resolve_function_type(typing.resolve_value_type(function), tuple(kinds), {})
    return signature and typed(signature.return_type, kinds, write)


def _require_shape(writer: Writer, x: Value, other: Value, axis: int) -> None:
    """That `other` has the shape of `x` from this axis on."""
    if not 0 <= axis <= x.type.ndim - other.type.ndim:
        return writer.give_up()
    own, others = (cgutils.unpack_tuple(writer.builder, writer.members(one).shape) for one in (x, other))
    for length, wanted in zip(others, own[axis:], strict=False):
        writer.require(writer.builder.icmp_signed("==", length, wanted))
    return None


def _check_operand(writer: Writer, x: Value, other: Value) -> None:
    """In `x += other`, Numba leaves out what does not fit."""
    if isinstance(other.type, types.Array):
        _require_shape(writer, x, other, x.type.ndim - other.type.ndim)


def _check_masks(writer: Writer, x: Value, index: Value, *_: Value) -> None:
    """Numba takes a mask that is too short."""
    axis = 0
    for one in writer.parts(index) if isinstance(index.type, types.BaseTuple) else [index]:
        if isinstance(one.type, types.Array) and one.type.dtype == types.boolean:
            _require_shape(writer, x, one, axis)
            axis += one.type.ndim
        else:
            axis += one.type != types.none


def _tuple_of(arguments: list[Any], pick: Callable[..., list[Any]], fields: tuple[str, ...] = ()) -> Any:
    """The tuple that `pick` makes of the parts of each argument."""
    arguments = [types.unliteral(one) for one in arguments]
    kind = tuple_type(pick(*(list(one) if isinstance(one, types.BaseTuple) else [] for one in arguments)), fields)

    def write(writer: Writer, *values: Value) -> Any:
        parts = pick(*(writer.parts(one) if isinstance(one.type, types.BaseTuple) else [] for one in values))
        return writer.context.make_tuple(writer.builder, kind, list(map(writer.owned, parts)))

    return typed(kind, arguments, write)


@cache
def arithmetic(operation: Any, is_wide: bool = False) -> Any:
    """`operation(a, b)`. A wide result only goes into a further sum, product or remainder, so it may use 64 bits."""
    plain = _IN_PLACE.get(operation, operation)

    def choose(typing: Any, a: Any, b: Any) -> Any:
        a, b = types.unliteral(a), types.unliteral(b)
        if not (_is_number(a) and _is_number(b)):
            are_sequences = all(isinstance(one, types.BaseTuple | types.List | Table) for one in (a, b))
            are_tuples = all(isinstance(one, types.BaseTuple) for one in (a, b))
            if are_tuples and plain is operator.add:
                return _tuple_of([a, b], lambda one, other: one + other)
            if operation in _IN_PLACE and isinstance(a, types.Array):
                return _numbas_own(typing, operation, a, b, check=_check_operand) if a.mutable else None
            return _numbas_own(typing, _joined if are_sequences and operation is operator.add else operation, a, b)
        if isinstance(a, _WHOLE) and isinstance(b, _WHOLE) and plain is not operator.truediv:
            # NumPy keeps a narrow integer narrow, and lets it wrap around.
            narrow = [one for one in (a, b) if isinstance(one, types.Integer) and one != types.int64]
            kind = min(narrow, key=lambda one: one.maxval, default=types.int64)
            return typed(kind, [a, b], lambda writer, *values: whole(writer, kind, *values))
        return typed(types.float64, [a, b], real)

    def whole(writer: Writer, kind: Any, *values: Value) -> Any:
        builder = writer.builder
        a, b = (Value(writer.cast(one, types.int64), types.int64) for one in values)
        if plain is operator.lshift:
            writer.require_between(b.code, 0, 62)
            result = _exact(writer, "smul", a.code, builder.shl(I64(1), b.code))
        elif plain in _OVERFLOWING:
            result = _exact(writer, _OVERFLOWING[plain], a.code, b.code)
        elif plain is operator.pow:
            writer.require_between(b.code, 0)
            result = builder.fptosi(_power(writer, a, b, LARGEST_WHOLE), I64)
        else:
            if plain is operator.rshift:
                writer.require_between(b.code, 0, 63)
            result = writer.call(plain, a, b).code
        if kind != types.int64:
            writer.require_between(result, kind.minval, min(kind.maxval, LARGEST_WHOLE))
        elif not is_wide:
            writer.require_between(result)
        return writer.cast(Value(result, types.int64), kind)

    def real(writer: Writer, *values: Value) -> Any:
        a, b = (Value(writer.cast(one, types.float64), types.float64) for one in values)
        return _power(writer, a, b, sys.float_info.max) if plain is operator.pow else writer.call(plain, a, b).code

    return intrinsic(choose)


def _exact(writer: Writer, name: str, a: Any, b: Any) -> Any:
    result = getattr(writer.builder, f"{name}_with_overflow")(a, b)
    writer.require(writer.builder.not_(writer.builder.extract_value(result, 1)))
    return writer.builder.extract_value(result, 0)


def _power(writer: Writer, base: Value, exponent: Value, largest: float) -> Any:
    function = cgutils.get_or_insert_function(writer.builder.module, ir.FunctionType(F64, [F64, F64]), "pow")
    function.attributes.add("nobuiltin")  # or small powers become products, which round otherwise than Python's
    result = writer.builder.call(function, [writer.cast(one, types.float64) for one in (base, exponent)])
    writer.require_within(result, largest)
    return result


@cache
def extreme(function: Any) -> Any:
    """`min`, `max`, `np.minimum` or `np.maximum` of two things."""
    beats = "<" if function in (min, np.minimum) else ">"

    def choose(typing: Any, a: Any, b: Any) -> Any:
        if not (_is_number(a) and _is_number(b)):
            return _numbas_own(typing, function, a, b)
        kind = types.int64 if isinstance(a, _WHOLE) and isinstance(b, _WHOLE) else types.float64

        def write(writer: Writer, *values: Value) -> Any:
            builder, (one, other) = writer.builder, (writer.cast(value, kind) for value in values)
            if kind == types.float64:
                writer.require(builder.fcmp_ordered("ord", one, other))
            compare = builder.icmp_signed if kind == types.int64 else builder.fcmp_ordered
            return builder.select(compare(beats, other, one), other, one)

        return typed(kind, [a, b], write)

    return intrinsic(choose)


@intrinsic  # type: ignore[untyped-decorator]
def searchsorted(typing: Any, levels: Any, x: Any) -> Any:
    """`np.searchsorted(levels, x)`, which for one number takes Numba longer to compile than most models do."""
    if not (isinstance(levels, types.Array) and levels.ndim == 1 and _is_number(levels.dtype) and _is_number(x)):
        return _numbas_own(typing, np.searchsorted, levels, x)

    def write(writer: Writer, levels: Value, x: Value) -> Any:
        builder = writer.builder
        writer.words(x, FLOAT)  # which gives up on NaN
        low, high = (cgutils.alloca_once_value(builder, one) for one in (I64(0), writer.call(len, levels).code))
        test, halve, end = map(builder.append_basic_block, ["test", "halve", "end"])
        builder.branch(test)
        builder.position_at_end(test)
        builder.cbranch(builder.icmp_signed("<", builder.load(low), builder.load(high)), halve, end)
        builder.position_at_end(halve)
        middle = builder.lshr(builder.add(builder.load(low), builder.load(high)), I64(1))
        is_past = writer.call(operator.lt, writer.call(operator.getitem, levels, Value(middle, types.int64)), x).code
        builder.store(builder.select(is_past, builder.add(middle, I64(1)), builder.load(low)), low)
        builder.store(builder.select(is_past, builder.load(high), middle), high)
        builder.branch(test)
        builder.position_at_end(end)
        return builder.load(low)

    return typed(types.int64, [levels, x], write)


@cache
def within(size: float) -> Any:
    """`within(x)`: `x`, unless it is a number that is larger than this or not a number."""

    def write(writer: Writer, x: Value) -> Any:
        if x.type == types.float64:
            writer.require_within(x.code, size)
        elif x.type == types.int64:
            writer.require_between(x.code)
        return writer.owned(x)

    return intrinsic(lambda _, x: typed(types.unliteral(x), [x], write))


@intrinsic  # type: ignore[untyped-decorator]
def provided(_: Any, condition: Any, x: Any) -> Any:
    def write(writer: Writer, condition: Value, x: Value) -> Any:
        writer.require(condition.code)
        return writer.owned(x)

    return typed(types.unliteral(x), [condition, x], write)


@intrinsic  # type: ignore[untyped-decorator]
def number(_: Any, x: Any) -> Any:
    """`x`, which does not compile unless it is a number."""
    return typed(x, [x], Writer.owned) if _is_number(x) else None


@cache
def owner_of(attribute: str) -> Any:
    """`owner(x)`: `x`, which does not compile unless this may be read of it. A symbol's `value` would be its code."""

    def choose(_: Any, x: Any) -> Any:
        is_refused = x == Symbol or (isinstance(x, types.Array) and attribute not in ARRAY_ATTRIBUTES)
        return None if is_refused else typed(types.unliteral(x), [x], Writer.owned)

    return intrinsic(choose)


@intrinsic  # type: ignore[untyped-decorator]
def lost_in_sum(_: Any, total: Any, term: Any) -> Any:
    """What rounding takes from `total + term`, which `sum` has added back since Python 3.12."""
    if types.float64 != term:
        return typed(types.int64, [total, term], lambda *_: I64(0))

    def write(writer: Writer, *values: Value) -> Any:
        builder, (a, b) = writer.builder, (writer.cast(one, types.float64) for one in values)
        rounded = builder.fadd(a, b)
        writer.require_within(rounded, sys.float_info.max)
        from_b = builder.fsub(rounded, a)
        return builder.fadd(builder.fsub(a, builder.fsub(rounded, from_b)), builder.fsub(b, from_b))

    return typed(types.float64, [total, term], write)


def _uniform_type(typing: Any, x: Any) -> Any:
    x = types.unliteral(x)
    common = typing.unify_types(*x) if isinstance(x, types.BaseTuple) and len(x) else None
    return x if common is None else types.UniTuple(common, len(x))


def _uniform(writer: Writer, x: Value, kind: Any) -> Value:
    if x.type == kind:
        return x
    parts = [writer.cast(part, kind.dtype) for part in writer.parts(x)]
    return Value(writer.context.make_tuple(writer.builder, kind, parts), kind)


@intrinsic  # type: ignore[untyped-decorator]
def uniform(typing: Any, x: Any) -> Any:
    """Something to loop over: a tuple's parts get one type."""
    kind = _uniform_type(typing, x)
    return typed(kind, [x], lambda writer, x: writer.owned(_uniform(writer, x, kind)))


def _place(writer: Writer, index: Value, length: Any) -> Value:
    """An index from the start. Few count from the end, so the others pay for one comparison."""
    builder, given = writer.builder, writer.cast(index, types.int64)
    position = cgutils.alloca_once_value(builder, given)
    with cgutils.if_unlikely(builder, builder.icmp_unsigned(">=", given, length)):
        writer.require(builder.icmp_signed("<", given, I64(0)))
        builder.store(from_end := builder.add(given, length), position)
        writer.require(builder.icmp_signed(">=", from_end, I64(0)))
    return Value(builder.load(position), types.int64)


@intrinsic  # type: ignore[untyped-decorator]
def item(typing: Any, x: Any, index: Any) -> Any:
    """`x[index]`. Numba does not check the indices of lists, and is slow to compile and to check those of arrays."""

    def of_tuple(writer: Writer, x: Value, index: Value) -> Any:
        place = _place(writer, index, I64(len(x.type)))
        return writer.call(operator.getitem, _uniform(writer, x, kind), place).code

    def of_list(writer: Writer, x: Value, index: Value) -> Any:
        return writer.call(operator.getitem, x, _place(writer, index, writer.call(len, x).code)).code

    def of_table(writer: Writer, x: Value, index: Value) -> Any:
        table = writer.members(x)
        address = writer.moved(table.address, _place(writer, index, table.length).code, x.type.stride)
        return writer.read(x.type.form.parts[0], address)

    def of_array(writer: Writer, x: Value, index: Value) -> Any:
        context, builder = writer.context, writer.builder
        array = context.make_array(x.type)(context, builder, x.code)
        axes = zip(
            [index] if index.is_whole else writer.parts(index), cgutils.unpack_tuple(builder, array.shape), strict=True
        )
        element = cgutils.get_item_pointer(
            context, builder, x.type, array, [_place(writer, *axis).code for axis in axes]
        )
        return context.unpack_value(builder, x.type.dtype, element)

    indices = list(index) if isinstance(index, types.BaseTuple) else [index]
    if isinstance(x, types.Array) and len(indices) == x.ndim and all(isinstance(one, types.Integer) for one in indices):
        return typed(x.dtype, [x, index], of_array)
    if isinstance(index, _WHOLE):
        if isinstance(kind := _uniform_type(typing, x), types.UniTuple):
            return typed(kind.dtype, [x, index], of_tuple)
        if isinstance(x, types.List):
            return typed(x.dtype, [x, index], of_list)
        if isinstance(x, Table) and x.form.kind is list:
            return typed(x.dtype, [x, index], of_table)
    is_sliced = isinstance(index, types.SliceType) and isinstance(x, Table | types.BaseTuple)
    return _numbas_own(typing, _sliced if is_sliced else operator.getitem, x, index, check=_check_masks)


@cache
def part(key: int | str) -> Any:
    """`x[key]` as `part(x, key)`, where the key is known in advance, so that a tuple's parts may differ in type."""

    def choose(typing: Any, x: Any, index: Any) -> Any:
        x = types.unliteral(x)
        if not isinstance(x, types.BaseTuple):
            return _numbas_own(typing, item, x, index)
        if key not in (titles_of(x) if isinstance(key, str) else range(-len(x), len(x))):
            return None
        place = titles_of(x).index(key) if isinstance(key, str) else key
        return typed(x[place], [x, index], lambda writer, x, _: writer.owned(writer.parts(x)[place]))

    return intrinsic(choose)


@cache
def stretch(*limits: int | None) -> Any:
    """`x[start:stop:step]` as `stretch(x, slice)`, where those are known in advance, so that a tuple stays one."""

    def choose(typing: Any, x: Any, index: Any) -> Any:
        if not isinstance(x, types.BaseTuple):
            return _numbas_own(typing, item, x, index)
        return _tuple_of([x, index], lambda parts, _: parts[slice(*limits)])

    return intrinsic(choose)


@intrinsic  # type: ignore[untyped-decorator]
def put(typing: Any, x: Any, index: Any, value: Any) -> Any:
    """`x[index] = value`. Numba would cut a float down to fit a list of whole numbers."""

    def write(writer: Writer, x: Value, index: Value, value: Value) -> None:
        writer.call(operator.setitem, x, _place(writer, index, writer.call(len, x).code), value)

    if isinstance(x, types.List):
        fits = isinstance(index, _WHOLE) and typing.unify_types(x.dtype, types.unliteral(value)) == x.dtype
        return typed(types.none, [x, index, value], write) if fits else None
    return _numbas_own(typing, operator.setitem, x, index, value, check=_check_masks)


@cache
def to_tuple(length: int) -> Any:
    """`tuple(x)`. One that is made of a list must be as long as a state; if states are no tuples, it stays a list."""

    def choose(typing: Any, x: Any) -> Any:
        if isinstance(x, types.BaseTuple):
            return _tuple_of([x], list)
        if not length or not isinstance(x, types.List | types.Array | Table):
            return _numbas_own(typing, list, x)
        if getattr(x, "ndim", 1) != 1:
            return None
        kind = types.UniTuple(x.dtype, length)
        return typed(kind, [x], lambda writer, x: writer.as_tuple(x, length, kind))

    return intrinsic(choose)


@cache
def replacer(field: str) -> Any:
    """`x._replace(field=value)` as `replace(x, (value,))`."""

    def choose(_: Any, x: Any, value: Any) -> Any:
        if field not in (titles := titles_of(x)):
            return None
        place = titles.index(field)
        return _tuple_of([x, value], lambda parts, new: parts[:place] + new + parts[place + 1 :], titles)

    return intrinsic(choose)


@cache
def widened(state: Form) -> Any:
    """A record with a state's fields gets their types where it fits them, since Numba joins no records that differ."""

    def choose(typing: Any, x: Any) -> Any:
        if titles_of(x) != state.fields:
            return typed(x, [x], Writer.owned)
        kinds = [typing.unify_types(one, type_of(part)) or one for one, part in zip(x, state.parts, strict=True)]
        kind = tuple_type(kinds, state.fields)

        def write(writer: Writer, x: Value) -> Any:
            parts = [writer.cast(part, wider) for part, wider in zip(writer.parts(x), kinds, strict=True)]
            return writer.owned(Value(writer.context.make_tuple(writer.builder, kind, parts), kind))

        return typed(kind, [x], write)

    return intrinsic(choose)


# The rest is written in Python, which takes longer to compile, but is needed less often.


def _overloaded(choose: Callable[..., Any]) -> Any:
    """A function for compiled code only. `choose` takes the types of its arguments, and returns its body."""
    return overload(choose)(choose)


@_overloaded
def _sliced(x, index):  # type: ignore[no-untyped-def]
    return lambda x, index: list(uniform(x))[index]


@_overloaded
def _joined(a, b):  # type: ignore[no-untyped-def]
    return lambda a, b: list(uniform(a)) + list(uniform(b))


@_overloaded
def _find(table, key):  # type: ignore[no-untyped-def]
    """The address of a key's item in a dict, or 0."""
    form, stride = table.form.parts[0], WORD * table.stride
    words_of, read_words, read_place = key_words(form), reader(Form(tuple, (FLOAT,) * form.width)), reader(INT)

    def search(table, key):  # type: ignore[no-untyped-def]
        words, low, high = words_of(key), 0, table._length
        while low < high:
            middle = (low + high) >> 1
            address = table._address + stride * read_place(table._order + WORD * middle)
            if read_words(address) == words:
                return address
            low, high = (middle + 1, high) if read_words(address) < words else (low, middle)
        return 0

    return search


def _is_dict(x: Any) -> bool:
    return isinstance(x, Table) and x.form.kind is dict


def _value_reader(table: Any) -> Any:
    return reader(table.form.parts[1], table.form.parts[0].width)


@overload(len)
def _length(x):  # type: ignore[no-untyped-def]
    return (lambda x: x._length) if isinstance(x, Table) else None


@overload(operator.getitem)
def _look_up(x, key):  # type: ignore[no-untyped-def]
    if not _is_dict(x):
        return None
    read = _value_reader(x)

    def look_up(x, key):  # type: ignore[no-untyped-def]
        address = _find(x, key)
        if not address:
            raise KeyError
        return read(address)

    return look_up


@overload_method(Table, "get")
def _get(x, key, default):  # type: ignore[no-untyped-def]
    if not _is_dict(x):
        return None
    read = _value_reader(x)

    def get(x, key, default):  # type: ignore[no-untyped-def]
        address = _find(x, key)
        return read(address) if address else default

    return get


@overload(operator.contains)
def _contains(x, key):  # type: ignore[no-untyped-def]
    if _is_dict(x):
        return lambda x, key: _find(x, key) != 0
    return (lambda x, key: key in list(x)) if isinstance(x, Table) else None


@cache
def dict_view(method: str) -> Any:
    """`x.keys()`, `x.values()` or `x.items()`."""

    def choose(_: Any, x: Any) -> Any:
        if not _is_dict(x):
            return None
        key, value = x.form.parts
        # A list's further parts are passed over.
        forms = {"keys": (key, value), "values": (value, key), "items": (Form(tuple, (key, value)),)}[method]

        def write(writer: Writer, x: Value) -> Any:
            table = writer.members(x)
            table.address = writer.moved(table.address, I64(method == "values"), key.width)
            return table._getvalue()

        return typed(Table(Form(list, forms)), [x], write)

    return intrinsic(choose)
