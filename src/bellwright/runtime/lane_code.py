"""The machine code of `lanes`: LLVM's vectors, which it splits to fit the registers of any processor."""

import operator
from collections.abc import Callable
from inspect import signature as signature_of
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from bellwright.runtime import lanes
from bellwright.runtime.lanes import LANES

# The element types and numbers of axes that an array may have.
_TILED, _DOUBLES, _SINGLES = [(types.float64, 3)], [(types.float64, 1)], [(types.float32, 1)]


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Any) -> None:
        super().__init__(f"lanes of {dtype}")
        self.dtype = dtype


def _vector(dtype: Any = types.float64) -> Any:
    return ir.VectorType(ir.DoubleType() if dtype == types.float64 else ir.FloatType(), LANES)


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _vector(kind.dtype))


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """That of `args[0][args[1], args[2]]`, in a contiguous array."""
    tiles = context.make_array(signature.args[0])(context, builder, args[0])
    tile, item = (context.cast(builder, args[i], signature.args[i], types.intp) for i in (1, 2))
    row = builder.add(builder.mul(tile, builder.extract_value(tiles.shape, 1)), item)
    first = builder.gep(tiles.data, [builder.mul(row, cgutils.intp_t(LANES))])
    return builder.bitcast(first, _vector().as_pointer())


def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args), align=8, typ=_vector())


def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[3], _address(context, builder, signature, args), align=8)
    return context.get_dummy_value()


def _address_in_vector(context: Any, builder: Any, signature: Any, args: Any) -> tuple[Any, Any]:
    """That of `args[0][args[1]]`, and the type of what lies there."""
    numbers = context.make_array(signature.args[0])(context, builder, args[0])
    kind = _vector(signature.args[0].dtype)
    first = builder.gep(numbers.data, [context.cast(builder, args[1], signature.args[1], types.intp)])
    return builder.bitcast(first, kind.as_pointer()), kind


def _load_from(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    address, kind = _address_in_vector(context, builder, signature, args)
    return builder.load(address, align=4, typ=kind)


def _look_up(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """One load for each lane, since many processors' own gather is slower than that."""
    numbers, places = (context.make_array(signature.args[i])(context, builder, args[i]) for i in (0, 1))
    first, found = context.cast(builder, args[2], signature.args[2], types.intp), ir.Constant(_vector(), None)
    for lane in range(LANES):
        place = builder.load(builder.gep(places.data, [builder.add(first, cgutils.intp_t(lane))]))
        number = builder.load(builder.gep(numbers.data, [builder.zext(place, cgutils.intp_t)]))
        found = builder.insert_element(found, number, ir.IntType(32)(lane))
    return found


def _store_at(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _address_in_vector(context, builder, signature, args)[0], align=4)
    return context.get_dummy_value()


def _filled(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    number, index = context.cast(builder, args[0], signature.args[0], types.float64), ir.IntType(32)
    first = builder.insert_element(ir.Constant(_vector(), None), number, index(0))
    return builder.shuffle_vector(first, first, ir.Constant(ir.VectorType(index, LANES), None))


def _add_product(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.fadd(args[0], builder.fmul(*args[1:], flags=["contract"]), flags=["contract"])


def _where_above(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", *args[:2]), *args[2:])


def _any_above(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    bits = builder.bitcast(builder.fcmp_ordered(">", *args), ir.IntType(LANES))
    return builder.icmp_unsigned("!=", bits, bits.type(0))


def _arithmetic(instruction: str) -> Callable[..., Any]:
    return lambda context, builder, signature, args: getattr(builder, instruction)(*args)


def _define(function: Any, generate: Callable[..., Any], result: Any, *kinds: type, array: Any = _TILED) -> None:
    """A `result` of None is lanes of the first argument's precision."""

    def typer(one: Any, two: Any = None, three: Any = None, four: Any = None) -> Any:
        given = [kind for kind in (one, two, three, four) if kind is not None]
        fits = not isinstance(one, types.Array) or (one.layout == "C" and (one.dtype, one.ndim) in array)
        if fits and len(given) == len(kinds) and all(map(isinstance, given, kinds)):
            return _LanesType(one.dtype) if result is None else result
        return None

    typer.pysig = signature_of(function)  # type: ignore[attr-defined]
    type_callable(function)(lambda _: typer)
    lower_builtin(function, *kinds)(generate)


def _define_all() -> None:
    result, place = _LanesType(types.float64), (types.Array, types.Integer, types.Integer)
    _define(lanes.load, _load, result, *place)
    _define(lanes.store, _store, types.none, *place, _LanesType)
    _define(lanes.load_from, _load_from, None, *place[:2], array=_DOUBLES + _SINGLES)
    _define(lanes.look_up, _look_up, result, types.Array, *place[:2], array=_DOUBLES)
    _define(lanes.store_at, _store_at, types.none, *place[:2], _LanesType, array=_DOUBLES + _SINGLES)
    _define(lanes.filled, _filled, result, types.Number)
    _define(lanes.add_product, _add_product, None, *[_LanesType] * 3)
    _define(lanes.where_above, _where_above, result, *[_LanesType] * 4)
    _define(lanes.any_above, _any_above, types.boolean, _LanesType, _LanesType)
    for function, instruction in zip(_OPERATORS, ("fadd", "fsub", "fmul", "fdiv"), strict=True):
        _define(function, _arithmetic(instruction), result, _LanesType, _LanesType)


_OPERATORS = operator.add, operator.sub, operator.mul, operator.truediv
_define_all()

# Part of each kernel that loads lanes.
GENERATORS: dict[Any, tuple[Any, ...]] = {lanes.load: (_define_all,), lanes.load_from: (_define_all,)}
