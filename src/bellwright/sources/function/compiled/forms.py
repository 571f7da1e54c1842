"""Python's values as rows of doubles, called words, which is how compiled code takes and gives them.

A number is one word, and so is a symbol: text, None or a member of an Enum, of which only equality is known. A tuple is
its parts in turn. A list, a dict or an array is the address and the size of a copy.
"""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from enum import Enum
from functools import cached_property
from itertools import chain
from numbers import Real
from typing import Any

import numpy as np

from bellwright.model.labels import ComputedNames
from bellwright.runtime.arrays import Index, Vector
from bellwright.sources.function.functions import Obstacle
from bellwright.sources.function.numbering import Numbering

LARGEST_WHOLE = 2**53 - 1  # up to here, a double holds every whole number
LONGEST_TUPLE = 24  # a longer one that a function refers to is held as a list, which compiles faster
LONGEST_RANGE = 10_000_000  # that is written out
SCANS = 20  # so many lookups of a state go through the words, which takes a hundredth of the time of making an index
WORD = 8  # bytes


@dataclass(frozen=True)
class Form:
    """How some values are made up, which decides their type in compiled code."""

    kind: type  # int, float, bool, object for a symbol, tuple, list, dict or np.ndarray
    parts: tuple[Form, ...] = ()  # those of a tuple, a list's item, or a dict's key and value
    fields: tuple[str, ...] = ()  # of a named tuple or a dataclass
    array: tuple[str, int] = ("", 0)  # the dtype and the dimensions
    is_level: bool = False  # of a part of a grid, and so from 0 to `LARGEST_INDEX`
    maker: Any = field(default=tuple, compare=False)  # the class of a tuple

    @cached_property
    def width(self) -> int:
        """In words."""
        if self.kind is tuple:
            return sum(part.width for part in self.parts)
        return {list: 2, dict: 3, np.ndarray: 1 + self.array[1]}.get(self.kind, 1)


INT, FLOAT, BOOL, SYMBOL = Form(int), Form(float), Form(bool), Form(object)
LEVEL = Form(int, is_level=True)


def form_of(values: Sequence[Any], *, are_labels: bool = False) -> Form:
    """The one form that holds all of these. Labels, which are states or actions, hold no addresses."""
    classes = set(map(type, values))
    kinds = set(map(_kind_of, classes))
    if kinds <= {bool, int, float}:
        return FLOAT if float in kinds else BOOL if kinds == {bool} else INT
    if kinds == {object}:
        return SYMBOL
    if kinds == {tuple} and (form := _tuple_form(values, classes, are_labels)):
        return form
    if not are_labels:
        if kinds <= {tuple, list} and not any(map(dataclasses.is_dataclass, classes)):
            if any(isinstance(one, range) and len(one) > LONGEST_RANGE for one in values):
                raise Obstacle(f"a range has more than {LONGEST_RANGE:,} numbers")
            return Form(list, (form_of(list(chain.from_iterable(values))),))
        if kinds == {dict}:
            return _dict_form(values)
        if kinds == {np.ndarray} and len(arrays := {(one.dtype, one.ndim) for one in values}) == 1:
            dtype, ndim = arrays.pop()
            if ndim and dtype.isnative and (dtype.kind in "bi" or dtype in (np.uint8, np.uint16, np.uint32, float)):
                return Form(np.ndarray, array=(dtype.name, ndim))
            raise Obstacle(f"an array holds {dtype}, not whole numbers or float64 in one or more dimensions")
    names = " and ".join(sorted(one.__name__ for one in classes))
    raise Obstacle(
        f"compiled code has no {'one type for values' if len(values) > 1 else 'type for a value'} of {names}"
    )


def _kind_of(cls: type) -> type | None:
    if issubclass(cls, Enum):
        return None if issubclass(cls, Real) else object
    kinds: list[tuple[Any, type]] = [
        (bool | np.bool_, bool),
        (int | np.integer, int),
        (float, float),
        (str | None, object),
        (tuple, tuple),
        (list | range, list),
        (Mapping | Set, dict),
    ]
    if cls is np.ndarray:
        return cls
    return tuple if dataclasses.is_dataclass(cls) else next((kind for of, kind in kinds if issubclass(cls, of)), None)


def fields_of(cls: type) -> tuple[str, ...]:
    if dataclasses.is_dataclass(cls):
        return tuple(one.name for one in dataclasses.fields(cls))
    return getattr(cls, "_fields", ())


def is_plain_record(cls: Any) -> bool:
    """Whether a class is a named tuple or a dataclass whose instances are just their fields."""
    if not (isinstance(cls, type) and fields_of(cls)):
        return False
    if not dataclasses.is_dataclass(cls):
        return issubclass(cls, tuple) and cls.__eq__ is tuple.__eq__ and _is_generated(cls.__new__)
    are_plain = all(one.init and one.compare for one in dataclasses.fields(cls))
    return are_plain and _is_generated(cls.__eq__) and _is_generated(cls.__init__) and not hasattr(cls, "__post_init__")


def _is_generated(method: Any) -> bool:
    return hasattr(method, "__code__") and method.__code__.co_filename == "<string>"


def _tuple_form(values: Sequence[Any], classes: set[type], are_labels: bool) -> Form | None:
    maker, *others = classes - {tuple} or classes
    fields = fields_of(maker)
    if others or (are_labels and maker is not tuple and not is_plain_record(maker)):
        return None
    if issubclass(maker, tuple):
        length, *other_lengths = set(map(len, values))
        if other_lengths or (length > LONGEST_TUPLE and not (are_labels or fields)):
            return None
    elif len(classes) > 1:
        return None
    parts = tuple(form_of(column, are_labels=are_labels) for column in _columns(values, fields))
    return Form(tuple, parts, fields, maker=maker)


def _dict_form(values: Sequence[Any]) -> Form:
    key = form_of(list(chain.from_iterable(values)), are_labels=True)
    try:
        return Form(dict, (key, form_of([item for one in values for item in _values(one)])))
    except Obstacle:
        if len(names := {tuple(one) for one in values}) > 1 or not is_named(values[0]):
            raise
        fields = names.pop()
        return Form(tuple, tuple(map(form_of, _columns(values, fields))), fields)


def is_named(value: Any) -> bool:
    """Whether this is a dict whose keys could be the fields of a record."""
    return isinstance(value, Mapping) and all(isinstance(key, str) for key in value)


def _values(table: Any) -> Iterable[Any]:
    return table.values() if isinstance(table, Mapping) else [True] * len(table)


def _columns(values: Sequence[Any], fields: tuple[str, ...]) -> list[Sequence[Any]]:
    if isinstance(values[0], tuple):
        return [[one[i] for one in values] for i in range(len(values[0]))]
    return [[one[name] if isinstance(one, Mapping) else getattr(one, name) for one in values] for name in fields]


class Codec:
    """Turns values into words and back. It keeps the copies whose addresses it has given out."""

    def __init__(self) -> None:
        self.symbols = Numbering()
        self._copies: list[Index] = []

    def encode(self, values: Sequence[Any], form: Form) -> Vector:
        """A row for each value, which must be of this form."""
        words = np.empty((len(values), form.width))
        if not len(values):
            return words
        if form.kind is tuple:
            start = 0
            for column, part in zip(_columns(values, form.fields), form.parts, strict=True):
                words[:, start : start + part.width] = self.encode(column, part)
                start += part.width
        elif form.kind is object:
            words[:, 0] = [self.symbols[one] for one in values]
        elif form.kind is np.ndarray:
            words[:] = [(self._kept(np.array(one, order="C")), *one.shape) for one in values]
        elif form.kind in (list, dict):
            self._encode_tables(values, form, words)
        else:
            whole = values if form.kind is int else [one for one in values if not isinstance(one, float)]
            _check_whole(min(whole, default=0), max(whole, default=0))
            words[:, 0] = values
        return words

    def _encode_tables(self, values: Sequence[Any], form: Form, words: Vector) -> None:
        lengths = np.fromiter(map(len, values), np.int64)
        starts = lengths.cumsum() - lengths
        items = self.encode(list(chain.from_iterable(values)), form.parts[0])
        if form.kind is dict:  # its items keep their order, and a second array sorts them for a binary search
            owner = np.repeat(np.arange(len(values)), lengths)
            order = np.lexsort((*items.T[::-1], owner)) - starts[owner]
            words[:, 2] = self._kept(order.astype(np.float64)) + WORD * starts
            items = np.hstack([items, self.encode([item for one in values for item in _values(one)], form.parts[1])])
        words[:, 0], words[:, 1] = self._kept(items) + WORD * items.shape[1] * starts, lengths

    def _kept(self, array: Index) -> int:
        if array.dtype.kind == "i":
            _check_whole(array.min(initial=0), array.max(initial=0))
        self._copies.append(array)
        return array.ctypes.data


def _check_whole(least: Any, most: Any) -> None:
    if max(-int(least), int(most)) > LARGEST_WHOLE:
        raise Obstacle("a whole number is past 2**53")


def decode(words: Vector, form: Form, symbols: Sequence[Any]) -> list[Any]:
    """The labels that these rows stand for."""
    if form.kind is object:
        return [symbols[code] for code in words[:, 0].astype(np.int64).tolist()]
    if form.kind is not tuple:
        numbers: list[Any] = words[:, 0].astype(form.kind).tolist()
        return numbers
    cuts = np.cumsum([0, *(part.width for part in form.parts)])
    columns = [decode(words[:, cuts[i] :], part, symbols) for i, part in enumerate(form.parts)]
    rows = zip(*columns, strict=True) if columns else [()] * len(words)
    if form.maker is tuple:
        return list(rows)
    if issubclass(form.maker, tuple):
        return list(map(form.maker._make, rows))
    return [form.maker(**dict(zip(form.fields, row, strict=True))) for row in rows]


class CodedNames(ComputedNames):
    """The states that a compiled search found."""

    def __init__(self, words: Vector, form: Form, symbols: Sequence[Any]) -> None:
        self.words, self.form, self._symbols = words, form, list(symbols)
        self._scans = SCANS

    def at(self, positions: Index) -> list[Any]:
        return decode(self.words[positions], self.form, self._symbols)

    def find(self, name: object) -> int:
        try:
            hash(name)
        except TypeError:
            return -1
        if self._scans and (words := self._words_of(name)) is not None:
            self._scans -= 1
            candidates = np.arange(len(self) if len(words) == self.form.width else 0)
            for column, word in enumerate(words[: self.form.width]):
                candidates = candidates[self.words[candidates, column] == word]
            return next((int(one) for one in candidates if self[one] == name), -1)
        return self._positions.get(name, -1)

    def _words_of(self, name: object) -> Vector | None:
        codec = Codec()
        codec.symbols = Numbering(self._symbols)
        try:
            words: Vector = codec.encode([name], form_of([name], are_labels=True))[0]
        except Obstacle:
            return None
        return words

    @cached_property
    def _positions(self) -> dict[object, int]:
        return dict(zip(self, range(len(self)), strict=True))

    def __len__(self) -> int:
        return len(self.words)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CodedNames) or (self.form, self._symbols) != (other.form, other._symbols):
            return False
        return self.form.maker is other.form.maker and np.array_equal(self.words, other.words)
