"""Translating expressions. Each becomes a term: the text of its translation, or its value if that is known already."""

from __future__ import annotations

import ast
import math
import operator
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Sequence
from enum import Enum
from types import FunctionType
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from bellwright.sources.function.compiled import machine, operations, source
from bellwright.sources.function.compiled.forms import LARGEST_WHOLE, Codec, Form, form_of, is_named
from bellwright.sources.function.functions import Obstacle

FIXED_INDICES = range(-16, 17)  # a global such as `STOCK = 0` in this range is taken for a place in a tuple
OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.LShift: operator.lshift,
    ast.RShift: operator.rshift,
    ast.BitAnd: operator.and_,
    ast.BitOr: operator.or_,
    ast.BitXor: operator.xor,
}
_NATIVE: dict[type, str] = {ast.BitAnd: "&", ast.BitOr: "|", ast.BitXor: "^", ast.MatMult: "@"}
_COMPARISONS: dict[type, str] = {ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="}
_COMPARISONS |= {ast.Is: "is", ast.IsNot: "is not", ast.In: "in", ast.NotIn: "not in"}


class PlacedObstacle(Obstacle):
    """One that says where it is."""


class Known(NamedTuple):
    """A value that is the same in every call."""

    value: Any
    is_literal: bool = False  # it follows from the source, so it may be written into the translation
    is_named: bool = False  # it is that of a global or a closure, not a part of one

    @classmethod
    def literal(cls, value: Any) -> Known:
        return cls(value, is_literal=True)

    @property
    def is_number(self) -> bool:
        return isinstance(self.value, int | float | np.number | np.bool_)

    @property
    def is_fixed_index(self) -> bool:
        return self.is_literal or (self.is_named and type(self.value) is int and self.value in FIXED_INDICES)


Term: TypeAlias = str | Known


class Spread(str):
    """The text of an argument with a star before it."""


class Input(str):
    """The text that reads the state or the action, which any function can do for itself."""


class Nested(NamedTuple):
    """A function, a lambda or a comprehension within a function that is translated."""

    node: ast.FunctionDef
    parent: Expressions
    defaults: dict[str, Term]


class Sink(NamedTuple):
    """The statements that take in what a function yields."""

    first: str
    each: str  # with a {0} for the item
    last: str
    is_shared: bool = False  # it keeps nothing in variables, so that helpers can use it too
    whole_range: str = ""  # with a {0} and a {1} for the limits, if it can take a range at once


class Line(NamedTuple):
    text: str
    place: tuple[str, int]  # in the user's source
    flag: str = ""  # the line is only needed if this variable may be read before it is assigned


class Translation:
    """The source of some functions for Numba, and what they refer to."""

    list_sink = Sink("result = []", "result.append({0})", "return result")

    def __init__(self, codec: Codec, memory: Sequence[float], state: Form) -> None:
        self.codec, self.memory, self.state = codec, list(memory), state
        self.lines: list[Line] = []
        self.names: dict[Any, str] = {}  # of the functions that the lines call, other than their own
        self.functions: dict[Any, Any] = {}
        self.open: set[ast.FunctionDef] = set()
        self.count = 0
        self._recalled: dict[int, tuple[Any, str]] = {}

    def name(self, function: Any) -> str:
        return self.names.setdefault(function, f"g{len(self.names)}")

    def recalled(self, value: Any, *, may_share: bool) -> str:
        """The text that reads a copy of this value from memory."""
        if not may_share or id(value) not in self._recalled:
            form = form_of([value])
            self._recalled[id(value)] = value, f"{self.name(machine.recaller(form, len(self.memory)))}(call)"
            self.memory += self.codec.encode([value], form)[0].tolist()
        return self._recalled[id(value)][1]


class Expressions(ABC):
    """The names of one function, and its expressions."""

    def __init__(self, translation: Translation, callee: FunctionType | Nested | None) -> None:
        self.translation, self.callee = translation, callee
        translation.count += 1
        self.name, self.line = f"f{translation.count}", 0
        self.assignments: Counter[str] = Counter()
        self.known: dict[str, Known] = {}
        self.bound: set[str] = set()  # the variables that are sure to have a value at this point
        self.doubtful: set[str] = set()
        self.free: dict[tuple[Expressions, str], None] = {}  # other functions' variables, which are passed in

    @abstractmethod
    def call(self, node: ast.Call, sink: Sink | None) -> Term: ...

    @abstractmethod
    def invoke(
        self, function: Any, arguments: Sequence[Term], keywords: dict[str, Term], sink: Sink | None
    ) -> Term: ...

    @property
    def place(self) -> tuple[str, int]:
        callee = self.callee
        while isinstance(callee, Nested):
            callee = callee.parent.callee
        return callee.__code__.co_filename if callee else "", self.line

    def local(self, name: str) -> str:
        return f"{self.name}_{name}"

    def variable(self, owner: Expressions, name: str) -> str:
        if owner is not self:
            self.free[owner, name] = None
        elif name not in self.bound:
            self.doubtful.add(name)
            return self.apply(operations.provided, f"has_{self.local(name)}", self.local(name))
        return owner.local(name)

    def _look_up(self, name: str) -> Term:
        owner: Expressions = self
        while name not in owner.assignments:
            if not isinstance(owner.callee, Nested):
                assert owner.callee is not None
                return Known(source.outer_value(owner.callee, name), is_named=True)
            owner = owner.callee.parent
        return owner.known[name] if name in owner.known else self.variable(owner, name)

    def nested(self, node: Any) -> Known:
        definition = source.as_definition(node)
        given, defaults = definition.args, {}
        pairs = [*zip((given.posonlyargs + given.args)[::-1], given.defaults[::-1], strict=False)]
        for name, default in [*pairs, *zip(given.kwonlyargs, given.kw_defaults, strict=True)]:
            if default is not None:
                defaults[name.arg] = self.term(default)
        if not all(isinstance(one, Known) for one in defaults.values()):
            raise Obstacle(f"a default of {definition.name} depends on the state")
        return Known(Nested(definition, self, defaults))

    def apply(self, function: Any, *arguments: Term) -> str:
        return f"{self.translation.name(function)}({', '.join(map(self.text, arguments))})"

    def text(self, term: Term) -> str:
        if isinstance(term, Spread):
            raise Obstacle("it spreads the arguments of a call with *")
        if isinstance(term, str):
            return term
        value = term.value
        if isinstance(value, range):  # a loop over it then reads nothing
            limits = [value.start, value.stop] if value.step == 1 else [value.start, value.stop, value.step]
            return self.apply(range, *map(Known, limits))
        if isinstance(value, slice):
            limits = [value.start, value.stop] if value.step is None else [value.start, value.stop, value.step]
            parts = ["None" if one is None else self.text(term._replace(value=one)) for one in limits]
            return f"slice({', '.join(parts)})"
        if term.is_literal and term.is_number and abs(value) <= LARGEST_WHOLE:
            return f"({value!r})"
        if type(value) is tuple and (term.is_literal or any(isinstance(part, slice) for part in value)):
            return self.tuple_text([term._replace(value=part) for part in value])
        if isinstance(value, type) and (value in (int, float, bool) or issubclass(value, np.generic)):
            return self.translation.name(np.dtype(value).type)
        if isinstance(value, Nested):
            raise Obstacle("it passes a function to one that is not compiled with it")
        # Equal numbers may be one object now and two the next time, which must not change the translation.
        return self.translation.recalled(value, may_share=not term.is_number)

    def tuple_text(self, parts: Sequence[Term]) -> str:
        return f"({''.join(f'{self.text(part)}, ' for part in parts)})"

    def record(self, parts: dict[str, Term]) -> str:
        return self.apply(machine.record_class(tuple(parts)), *parts.values()) if parts else "()"

    def iterable(self, items: Term) -> str:
        if isinstance(items, Known) and isinstance(items.value, str):
            raise Obstacle("it goes through the letters of a text")
        if isinstance(items, Known) and isinstance(items.value, type) and issubclass(items.value, Enum):
            items = Known(list(items.value))
        return self.apply(operations.uniform, items)

    def term(
        self, node: ast.expr, *, is_read_only: bool = False, is_wide: bool = False, sink: Sink | None = None
    ) -> Term:
        """Where it `is_read_only`, a list may be a tuple. A call or a comprehension may give its items to a `sink`."""
        match node:
            case ast.Constant(value):
                return Known.literal(value)
            case ast.Name(name):
                return self._look_up(name)
            case ast.Attribute(owner, name):
                return self._attribute(self.term(owner), name)
            case ast.Subscript(container, index):
                return self.subscript(self.term(container, is_read_only=True), self.term(index))
            case ast.Slice(start, stop, step):
                return self._slice(
                    [Known.literal(None) if one is None else self.term(one) for one in (start, stop, step)]
                )
            case ast.Tuple(elements):
                return self._tuple(elements, is_read_only)
            case ast.List(elements):
                if is_read_only or any(isinstance(one, ast.Starred) for one in elements):
                    whole = self._tuple(elements, is_read_only)
                    return whole if is_read_only else f"list({self.iterable(whole)})"
                return f"[{', '.join(self.text(self.term(one)) for one in elements)}]"
            case ast.Dict() | ast.Set():
                return self._table(node)
            case ast.BinOp(left, op, right):
                return self._binary(left, type(op), right, is_wide)
            case ast.UnaryOp(op, operand):
                return self._unary(type(op), self.term(operand))
            case ast.BoolOp(op, values):
                word = " and " if isinstance(op, ast.And) else " or "
                return f"({word.join(self.text(self.term(one)) for one in values)})"
            case ast.Compare(left, ops, others):
                return self._comparison(left, ops, others)
            case ast.IfExp(test, one, other):
                condition = self.term(test)
                if isinstance(condition, Known) and condition.is_literal:
                    return self.term(one if condition.value else other)
                return f"({self.text(self.term(one))} if {self.text(condition)} else {self.text(self.term(other))})"
            case ast.Lambda():
                return self.nested(node)
            case ast.ListComp() | ast.GeneratorExp():
                return self.invoke(self.nested(node).value, [], {}, sink)
            case ast.Call():
                return self.call(node, sink)
        raise Obstacle(f"`{ast.unparse(node)}` is an expression that is not compiled")

    def _attribute(self, owner: Term, name: str) -> Term:
        if isinstance(owner, Known):
            return Known(attempt(getattr, owner.value, name))
        if name.startswith("_"):
            raise Obstacle(f"it reads the attribute {name}")
        return f"{self.apply(operations.owner_of(name), owner)}.{name}"

    def subscript(self, container: Term, index: Term) -> Term:
        if not isinstance(index, Known):
            return self.apply(operations.item, container, index)
        if isinstance(container, Known):
            part = attempt(operator.getitem, container.value, index.value)
            return Known(part, is_literal=container.is_literal and index.is_literal)
        key = index.value
        if isinstance(key, slice) and index.is_literal:
            return self.apply(operations.stretch(key.start, key.stop, key.step), container, index)
        if type(key) in (int, str) and index.is_fixed_index:
            return self.apply(operations.part(key), container, index)
        return self.apply(operations.item, container, index)

    def _slice(self, limits: list[Term]) -> Term:
        known = [one for one in limits if isinstance(one, Known)]
        if len(known) == len(limits):
            return Known(slice(*(one.value for one in known)), all(one.is_fixed_index for one in known))
        texts = ["None" if isinstance(one, Known) and one.value is None else self.text(one) for one in limits]
        return f"slice({', '.join(texts[:2] if texts[2] == 'None' else texts)})"

    def _tuple(self, elements: Sequence[ast.expr], is_read_only: bool) -> Term:
        for place, element in enumerate(elements):
            if isinstance(element, ast.Starred):
                add, inner = operations.arithmetic(operator.add), self.term(element.value, is_read_only=True)
                front = self.apply(add, self._tuple(elements[:place], is_read_only), inner)
                return self.apply(add, front, self._tuple(elements[place + 1 :], is_read_only))
        parts = [self.term(one, is_read_only=is_read_only) for one in elements]
        if not is_read_only and parts and isinstance(last := parts[-1], Known) and is_named(last.value):  # rewards
            parts[-1] = self.record({name: Known(one, last.is_literal) for name, one in last.value.items()})
        known = [one for one in parts if isinstance(one, Known)]
        if len(known) < len(parts):
            return self.tuple_text(parts)
        return Known(tuple(one.value for one in known), all(one.is_literal for one in known))

    def _table(self, node: ast.Dict | ast.Set) -> Term:
        if isinstance(node, ast.Set):
            if isinstance(members := self._tuple(node.elts, is_read_only=True), Known):
                return Known(set(members.value))
        elif isinstance(keys := self._tuple([one or ast.Set([]) for one in node.keys], True), Known):
            values = [self.term(one, is_read_only=True) for one in node.values]
            table = attempt(dict, zip(keys.value, values, strict=True))
            if all(isinstance(one, Known) for one in values):
                return Known({key: one.value for key, one in table.items()})
            if is_named(table):
                return self.record(table)
        raise Obstacle(f"`{ast.unparse(node)}` makes a dict or a set that depends on the state")

    def _binary(self, left: ast.expr, op: type, right: ast.expr, is_wide: bool) -> Term:
        is_exact = op in (ast.Add, ast.Sub, ast.Mult)
        a, b = self.term(left, is_wide=is_exact or op is ast.Mod), self.term(right, is_wide=is_exact)
        if op in _NATIVE:
            return f"({self.text(a)} {_NATIVE[op]} {self.text(b)})"
        if isinstance(a, Known) and isinstance(b, Known):
            # Where this fails, it may be in a branch that is never taken.
            result = _or_none(OPERATORS[op], a.value, b.value) if is_exact or op is ast.Pow else None
            if isinstance(result, tuple | str | float) or (type(result) is int and abs(result) <= LARGEST_WHOLE):
                return Known(result, a.is_literal and b.is_literal, a.is_fixed_index and b.is_fixed_index)
        return self.apply(operations.arithmetic(OPERATORS[op], is_wide and is_exact), a, b)

    def _unary(self, op: type, operand: Term) -> Term:
        if op is ast.Not:
            return f"(not {self.text(operand)})"
        if op is ast.Invert:
            raise Obstacle("`~` means one thing for Python's booleans and another for NumPy's")
        sign = -1 if op is ast.USub else 1
        if isinstance(operand, Known) and type(operand.value) in (int, float):
            return operand._replace(value=sign * operand.value)
        return self.apply(operations.arithmetic(operator.mul), Known.literal(sign), operand)

    def _comparison(self, left: ast.expr, ops: Sequence[ast.cmpop], others: Sequence[ast.expr]) -> Term:
        first, texts = self.term(left), []
        for op, other in zip(ops, others, strict=True):
            is_membership = isinstance(op, ast.In | ast.NotIn)
            if is_membership and isinstance(other, ast.Set):
                other = ast.Tuple(other.elts)
            term = self.term(other, is_read_only=is_membership)
            if isinstance(op, ast.Is | ast.IsNot):
                if len(ops) == 1 and isinstance(first, Known) and isinstance(term, Known):
                    return Known.literal((first.value is term.value) == isinstance(op, ast.Is))
                if not (isinstance(term, Known) and isinstance(term.value, Enum | None)):
                    raise Obstacle("it uses `is` for something other than None or a member of an Enum")
            texts += [_COMPARISONS[type(op)], self.iterable(term) if is_membership else self.text(term)]
        return f"({' '.join([self.text(first), *texts])})"


def attempt(function: Any, *arguments: Any) -> Any:
    """Work something out in advance."""
    try:
        return function(*arguments)
    except Exception as error:
        raise Obstacle(f"{type(error).__name__}: {error}") from None


def _or_none(function: Any, *arguments: Any) -> Any:
    try:
        with np.errstate(all="raise"):
            result = function(*arguments)
    except (ArithmeticError, TypeError, ValueError):
        return None
    return None if isinstance(result, float) and math.isnan(result) else result
