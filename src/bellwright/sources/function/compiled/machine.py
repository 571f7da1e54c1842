"""The machine code that reads values from words, and gives what a function yields to a consumer.

Whatever does not fit raises an exception, which hands the call to the interpreter.
"""

from __future__ import annotations

import operator
from collections import namedtuple
from collections.abc import Callable
from enum import Enum
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import intrinsic, lower_builtin, make_attribute_wrapper, models, register_model

from bellwright.runtime.arrays import LARGEST_INDEX
from bellwright.runtime.compiler import compiled_for
from bellwright.sources.function.compiled import frame as slots
from bellwright.sources.function.compiled.forms import FLOAT, INT, LARGEST_WHOLE, LEVEL, WORD, Form
from bellwright.sources.function.functions import CANCELLATION, UNNAMED

I64, F64 = ir.IntType(64), ir.DoubleType()
Symbol = types.EnumMember(Enum("Symbol", "any"), types.int64)  # Numba lets these be compared, and nothing else
# What a translation is given: the frame's words, its consumer's `take`, and the addresses of what it reads.
CALL = types.Tuple(
    [types.CPointer(types.int64), types.voidptr, types.CPointer(types.float64), types.int64, types.int64]
)
_WORDS, _TAKE, _MEMORY, _STATE, _ACTION = range(5)
_SCALARS = {int: types.int64, float: types.float64, bool: types.boolean, object: Symbol}


class Table(types.IterableType):  # type: ignore[misc]
    """A list, a dict or a set that a function refers to, and cannot change."""

    def __init__(self, form: Form) -> None:
        self.form, self.stride = form, sum(part.width for part in form.parts)
        self.dtype = type_of(form.parts[0])
        super().__init__(f"{form.kind.__name__}[{', '.join(str(type_of(part)) for part in form.parts)}]")

    @property
    def key(self) -> Form:
        return self.form

    @property
    def iterator_type(self) -> Any:
        return TableIterator(self)


class TableIterator(types.SimpleIteratorType):  # type: ignore[misc]
    def __init__(self, table: Table) -> None:
        self.table = table
        super().__init__(f"iter({table})", table.dtype)

    @property
    def key(self) -> Table:
        return self.table


def _struct(**members: Any) -> Callable[[Any, Any], Any]:
    class Model(models.StructModel):  # type: ignore[misc]
        def __init__(self, manager: Any, kind: Any) -> None:
            super().__init__(manager, kind, list(members.items()))

    return Model


register_model(Table)(_struct(address=types.int64, length=types.int64, order=types.int64))
register_model(TableIterator)(_struct(address=types.int64, length=types.int64, position=types.CPointer(types.int64)))
for _name in ("address", "length", "order"):
    make_attribute_wrapper(Table, _name, f"_{_name}")


@cache
def record_class(fields: tuple[str, ...]) -> Any:
    """What stands for any named tuple, dataclass or dict with these fields."""
    make: Any = namedtuple
    cls = make("Record", fields, rename=True)
    cls.titles = fields
    return cls


def titles_of(kind: Any) -> tuple[str, ...]:
    return getattr(getattr(kind, "instance_class", None), "titles", ())


def tuple_type(parts: list[Any], fields: tuple[str, ...] = ()) -> Any:
    return types.BaseTuple.from_types(parts, record_class(fields) if fields else tuple)


@cache
def type_of(form: Form) -> Any:
    if form.kind is tuple:
        return tuple_type([type_of(part) for part in form.parts], form.fields)
    if form.kind is np.ndarray:
        return types.Array(numba.from_dtype(np.dtype(form.array[0])), form.array[1], "C", readonly=True)
    return _SCALARS.get(form.kind) or Table(form)


class Value(NamedTuple):
    code: Any
    type: Any

    @property
    def is_whole(self) -> bool:
        return isinstance(self.type, types.Integer | types.Boolean)


def record_kinds(*forms: Form) -> tuple[Any, ...]:
    """The types of a probability, a successor's number and the words of such values. Whole numbers stay so."""
    return _kinds(Form(tuple, (FLOAT, INT, *forms)))


def _kinds(form: Form) -> tuple[Any, ...]:
    if form.kind is tuple:
        return tuple(kind for part in form.parts for kind in _kinds(part))
    return (types.float64 if form.kind is float else types.int64,)


class Writer:
    """Writes machine code at one place in a function."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def require(self, condition: Any) -> None:
        with cgutils.if_unlikely(self.builder, self.builder.not_(condition)):
            self.context.call_conv.return_exc(self.builder)

    def give_up(self) -> None:
        self.require(cgutils.false_bit)

    def require_between(self, whole: Any, least: int = -LARGEST_WHOLE, most: int = LARGEST_WHOLE) -> None:
        self.require(self.builder.icmp_unsigned("<=", self.builder.sub(whole, I64(least)), I64(most - least)))

    def require_within(self, number: Any, size: float) -> None:
        self.require(self.builder.fcmp_ordered("<=", self.builder.call(self._llvm("llvm.fabs"), [number]), F64(size)))

    def _llvm(self, name: str) -> Any:
        return self.builder.module.declare_intrinsic(name, [F64])

    def cast(self, value: Value, kind: Any) -> Any:
        return self.context.cast(self.builder, value.code, value.type, kind)

    def call(self, function: Any, *arguments: Value) -> Value:
        """Numba's own version of a function or an operator."""
        typing = self.context.typing_context
        kind = typing.resolve_value_type(function)
        signature = typing.resolve_function_type(kind, tuple(one.type for one in arguments), {})
        codes = [self.cast(one, wanted) for one, wanted in zip(arguments, signature.args, strict=True)]
        return Value(self.context.get_function(kind, signature)(self.builder, codes), signature.return_type)

    def attempt(self, function: Any, *arguments: Value) -> tuple[Any, Value]:
        """Whether a function from `compile_function` raises nothing, and its result."""
        made, codes = compiled_for(function, tuple(one.type for one in arguments)), [one.code for one in arguments]
        self.context.add_linking_libs([made.library])
        status, result = self.context.call_internal_no_propagate(self.builder, made.fndesc, made.signature, codes)
        return status.is_ok, Value(result, made.signature.return_type)

    def owned(self, value: Value) -> Any:
        """An argument, or part of one, as a result."""
        self.context.nrt.incref(self.builder, value.type, value.code)
        return value.code

    def parts(self, value: Value) -> list[Value]:
        return [Value(self.builder.extract_value(value.code, i), kind) for i, kind in enumerate(value.type)]

    def members(self, value: Value) -> Any:
        return cgutils.create_struct_proxy(value.type)(self.context, self.builder, value=value.code)

    def pointer(self, address: Any, position: Any, element: Any = F64) -> Any:
        position = I64(position) if isinstance(position, int) else position
        convert = self.builder.inttoptr if address.type == I64 else self.builder.bitcast
        return self.builder.gep(convert(address, element.as_pointer()), [position])

    def constant(self, address: Any, position: Any, element: Any = F64) -> Any:
        """A word that does not change during a call, so that reading it can be moved out of loops."""
        word = self.builder.load(self.pointer(address, position, element))
        if address.type == I64:  # or it is on the stack, where LLVM sees that for itself
            word.set_metadata("invariant.load", self.builder.module.add_metadata([]))
        return word

    def moved(self, address: Any, rows: Any, width: Any) -> Any:
        width = I64(width) if isinstance(width, int) else width
        return self.builder.add(address, self.builder.mul(self.builder.mul(rows, width), I64(WORD)))

    def read(self, form: Form, address: Any, first: int = 0) -> Any:
        """The value that the words from the `first` on stand for."""
        context, builder, kind = self.context, self.builder, type_of(form)
        if form.kind is tuple:
            firsts = np.cumsum([first, *(part.width for part in form.parts)]).tolist()
            parts = [self.read(part, address, firsts[i]) for i, part in enumerate(form.parts)]
            return context.make_tuple(builder, kind, parts)
        words = [self.constant(address, first + i) for i in range(form.width)]
        if form.kind is float:
            return words[0]
        whole = [builder.fptosi(word, I64) for word in words]
        if form.kind is np.ndarray:
            array, size = context.make_array(kind)(context, builder), I64(np.dtype(form.array[0]).itemsize)
            strides = [size]
            for length in whole[:1:-1]:
                strides.insert(0, builder.mul(strides[0], length))
            data = builder.inttoptr(whole[0], array.data.type)
            context.populate_array(array, data=data, shape=whole[1:], strides=strides, itemsize=size, meminfo=None)
            return array._getvalue()
        if isinstance(kind, Table):
            return cgutils.make_anonymous_struct(builder, [*whole, I64(0)][:3])
        if form == LEVEL:  # LLVM drops many a check once it knows the range
            return builder.and_(whole[0], I64(LARGEST_INDEX))
        return builder.icmp_signed("!=", whole[0], I64(0)) if form.kind is bool else whole[0]

    def scalars(self, value: Value, form: Form, *, any_size: bool = False) -> list[Any]:
        """The words of a label, with those that are whole still as integers. The caller may see to their size."""
        builder = self.builder
        if form.kind is tuple and (parts := self._parts_if(value, len(form.parts))) is not None:
            pairs = zip(parts, form.parts, strict=True)
            return [word for one, part in pairs for word in self.scalars(one, part, any_size=any_size)]
        if form.kind is object and value.type == Symbol:
            return [value.code]
        if form.kind in (tuple, object) or not (value.is_whole or value.type == types.float64):
            self.give_up()
            return _zeros(_kinds(form))
        if form.kind is float:
            number = self.cast(value, types.float64)
            self.require(builder.fcmp_ordered("==", number, number))
            return [builder.fadd(number, F64(0))]  # -0.0 and 0.0 are one label
        if not value.is_whole:
            self.require_within(value.code, LARGEST_WHOLE)
            self.require(builder.fcmp_ordered("==", value.code, builder.call(self._llvm("llvm.floor"), [value.code])))
        whole = self.cast(value, types.int64)
        if not any_size:
            self.require_between(whole, *((0, 1) if form.kind is bool else ()))
        return [whole]

    def words(self, value: Value, form: Form) -> list[Any]:
        return [one if one.type == F64 else self.builder.sitofp(one, F64) for one in self.scalars(value, form)]

    def _parts_if(self, value: Value, count: int) -> list[Value] | None:
        """The parts of a sequence that has so many. A tuple whose length was not known in advance is a list here."""
        if isinstance(value.type, types.BaseTuple):
            return self.parts(value) if len(value.type) == count else None
        if isinstance(value.type, Table):
            table = self.members(value)
            self.require(self.builder.icmp_signed("==", table.length, I64(count)))
            item = value.type.form.parts[0]
            return [Value(self.read(item, table.address, i * value.type.stride), type_of(item)) for i in range(count)]
        if isinstance(value.type, types.List) or (isinstance(value.type, types.Array) and value.type.ndim == 1):
            self.require(self.builder.icmp_signed("==", self.call(len, value).code, I64(count)))
            return [self.call(operator.getitem, value, Value(I64(i), types.int64)) for i in range(count)]
        return None

    def as_tuple(self, value: Value, count: int, kind: Any) -> Any:
        parts = self._parts_if(value, count)
        assert parts is not None
        return self.context.make_tuple(self.builder, kind, [part.code for part in parts])

    def given(self, call: Value, place: int) -> Any:
        return self.builder.extract_value(call.code, place)

    def take(self, call: Value, kinds: tuple[Any, ...], record: list[Any]) -> None:
        """Give a record to the consumer."""
        take = self.builder.bitcast(self.given(call, _TAKE), taker_type(kinds).as_pointer())
        self.require(self.builder.call(take, [self.given(call, _WORDS), *record]))


def taker_type(kinds: tuple[Any, ...]) -> Any:
    """That of `take(frame, *record)`, which says whether there was room."""
    return ir.FunctionType(cgutils.bool_t, [I64.as_pointer(), *(word.type for word in _zeros(kinds))])


def typed(result: Any, arguments: list[Any], write: Callable[..., Any]) -> tuple[Any, Any]:
    """What an intrinsic returns: its signature, and code from `write(writer, *values)`."""

    def generate(context: Any, builder: Any, signature: Any, codes: Any) -> Any:
        code = write(Writer(context, builder), *map(Value, codes, signature.args))
        return context.get_dummy_value() if code is None else code

    return result(*map(types.unliteral, arguments)), generate


@lower_builtin("getiter", Table)  # type: ignore[untyped-decorator]
def _iterate(context: Any, builder: Any, signature: Any, codes: Any) -> Any:
    table = Writer(context, builder).members(Value(codes[0], signature.args[0]))
    position = cgutils.alloca_once_value(builder, I64(0))
    return cgutils.make_anonymous_struct(builder, [table.address, table.length, position])


@lower_builtin("iternext", TableIterator)  # type: ignore[untyped-decorator]
@iternext_impl(RefType.BORROWED)  # type: ignore[untyped-decorator]
def _next(context: Any, builder: Any, signature: Any, codes: Any, result: Any) -> None:
    writer, table = Writer(context, builder), signature.args[0].table
    iterator = writer.members(Value(codes[0], signature.args[0]))
    position = builder.load(iterator.position)
    result.set_valid(is_valid := builder.icmp_signed("<", position, iterator.length))
    with builder.if_then(is_valid):
        result.yield_(writer.read(table.form.parts[0], writer.moved(iterator.address, position, table.stride)))
        builder.store(builder.add(position, I64(1)), iterator.position)


@cache
def reader(form: Form, first: int = 0) -> Any:
    """`read(address)`: the value whose words start so many past an address."""
    return intrinsic(lambda _, address: typed(type_of(form), [address], lambda w, one: w.read(form, one.code, first)))


@cache
def key_words(form: Form) -> Any:
    """`words(key)`, as a tuple."""
    kind = types.UniTuple(types.float64, form.width)

    def write(writer: Writer, key: Value) -> Any:
        return writer.context.make_tuple(writer.builder, kind, writer.words(key, form))

    return intrinsic(lambda _, key: typed(kind, [key], write))


@cache
def recaller(form: Form, first: int) -> Any:
    """`recall(call)`: a value that the function refers to."""
    return _reading(form, _MEMORY, first)


@cache
def argument(form: Form, is_state: bool) -> Any:
    """`argument(call)`: the state, or the action."""
    return _reading(form, _STATE if is_state else _ACTION, 0)


def _reading(form: Form, place: int, first: int) -> Any:
    def write(writer: Writer, call: Value) -> Any:
        return writer.read(form, writer.given(call, place), first)

    return intrinsic(lambda _, call: typed(type_of(form), [call], write))


class Emitter(NamedTuple):
    """Gives one record for each thing that a function yields."""

    emit: Any
    kinds: tuple[Any, ...]  # of a record's words
    n_rewards: int = 0
    emit_range: Any = None  # `emit_range(call, start, stop)`, which gives one record for all of these


@cache
def action_emitter(state_width: int, form: Form) -> Emitter:
    """`emit(call, action)`. In place of a successor, a record has how many actions it stands for."""
    kinds = record_kinds(*[FLOAT] * state_width, form)

    def write(writer: Writer, call: Value, action: Value, count: Any = None) -> None:
        words = [writer.constant(writer.given(call, _STATE), i) for i in range(state_width)]
        writer.take(call, kinds, [F64(1), I64(1) if count is None else count, *words, *writer.scalars(action, form)])

    def write_range(writer: Writer, call: Value, *limits: Value) -> None:
        if not all(one.is_whole for one in limits):
            return writer.give_up()
        (start,), (stop,) = (writer.scalars(one, INT) for one in limits)
        with writer.builder.if_then(writer.builder.icmp_signed("<", start, stop)):
            return write(writer, call, limits[0], writer.builder.sub(stop, start))

    emit = intrinsic(lambda _, call, action: typed(types.none, [call, action], write))
    emit_range = intrinsic(lambda _, call, start, stop: typed(types.none, [call, start, stop], write_range))
    return Emitter(emit, kinds, emit_range=emit_range if form == INT else None)


@cache
def outcome_emitter(form: Form, rewards: tuple[str, ...], is_on_grid: bool, unmoved: tuple[int, ...]) -> Emitter:
    """`emit(call, outcome)`, where the successor has this form. On a grid, its `unmoved` parts are the state's."""
    kinds = record_kinds(*[FLOAT] * len(rewards), *[form] * (not is_on_grid))

    def write(writer: Writer, call: Value, outcome: Value) -> None:
        builder, memory = writer.builder, writer.given(call, _MEMORY)
        if not isinstance(outcome.type, types.BaseTuple) or len(outcome.type) not in (2, 3):
            return writer.give_up()
        chance, successor, *reward = writer.parts(outcome)
        probability = _number(writer, chance)
        with builder.if_else(builder.fcmp_ordered(">", probability, F64(0)), likely=True) as (possible, impossible):
            with possible:
                writer.require(
                    builder.fcmp_ordered("<=", probability, writer.constant(memory, slots.LARGEST_PROBABILITY))
                )
                earned, parts = _earned(writer, reward, rewards), writer.scalars(successor, form, any_size=is_on_grid)
                for i in unmoved:
                    own = writer.read(INT, writer.given(call, _STATE), i)
                    writer.require(builder.icmp_signed("==", parts[i], own))
                words = [_position(writer, memory, parts), *earned] if is_on_grid else [I64(-1), *earned, *parts]
                writer.take(call, kinds, [probability, *words])
            with impossible:
                writer.require(builder.fcmp_ordered(">=", probability, F64(-CANCELLATION)))
                writer.take(call, kinds, _zeros(kinds))
        return None

    return Emitter(intrinsic(lambda _, call, outcome: typed(types.none, [call, outcome], write)), kinds, len(rewards))


def _zeros(kinds: tuple[Any, ...]) -> list[Any]:
    return [F64(0) if kind == types.float64 else I64(0) for kind in kinds]


def _earned(writer: Writer, reward: list[Value], names: tuple[str, ...]) -> list[Any]:
    given = {UNNAMED: reward[0]} if reward else {}
    if reward and (titles := titles_of(reward[0].type)):
        given = dict(zip(titles, writer.parts(reward[0]), strict=True))
    elif reward and reward[0].type == types.Tuple(()):  # an empty dict
        given = {}
    if not given.keys() <= set(names):
        writer.give_up()
    return [_number(writer, given[name]) if name in given else F64(0) for name in names]


def _number(writer: Writer, value: Value) -> Any:
    """A double, which may be NaN or -0."""
    return value.code if value.type == types.float64 else writer.words(value, FLOAT)[0]


def _position(writer: Writer, memory: Any, levels: list[Any]) -> Any:
    builder, position = writer.builder, I64(0)
    for i, level in enumerate(levels):
        count = writer.read(INT, memory, slots.GRID_COUNTS + i)
        writer.require(builder.icmp_unsigned("<", level, count))
        position = builder.add(builder.mul(position, count), level)
    return position
