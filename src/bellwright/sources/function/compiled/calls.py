"""Translating calls: of helpers, of classes, and of Python's and NumPy's own functions."""

from __future__ import annotations

import ast
import dataclasses
import functools
import inspect
import itertools
import math
import operator
import sys
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from types import BuiltinMethodType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from bellwright.sources.function.compiled import admitted, library, operations
from bellwright.sources.function.compiled.expressions import Expressions, Known, Nested, Sink, Spread, Term, attempt
from bellwright.sources.function.compiled.forms import LARGEST_WHOLE, LONGEST_RANGE, fields_of, is_plain_record
from bellwright.sources.function.functions import Obstacle

_LIBRARIES = {"numpy", "pandas", "scipy", *sys.stdlib_module_names} - {"__main__"}
_PRODUCTS = itertools.product, itertools.combinations, itertools.combinations_with_replacement, itertools.permutations
_ROUNDING = int, round, math.floor, math.ceil, math.trunc, np.int64
_PLAIN = abs, bool, float, len, range
_INITIALISED = {np.empty: np.zeros, np.empty_like: np.zeros_like}  # or a second call might give another result
_VIEWS = "keys", "values", "items"


class Produced(str):
    """The text of a call that gives its items to the sink itself."""


class Calls(Expressions):
    @abstractmethod
    def translated(self, callee: Any, arguments: Sequence[Term], keywords: dict[str, Term], sink: Sink | None) -> str:
        """The text of a call of a function that is translated too."""

    def call(self, node: ast.Call, sink: Sink | None) -> Term:
        if any(one.arg is None for one in node.keywords):
            raise Obstacle("it spreads the arguments of a call with **")
        owner = self.term(node.func.value) if isinstance(node.func, ast.Attribute) else None
        function = None if isinstance(owner, str) else self.term(node.func)
        if isinstance(function, str):
            raise Obstacle(f"which function `{ast.unparse(node.func)}` is depends on the state")
        if function and len(node.args) == 1 and not node.keywords and _is_among(function.value, (sum, any, all)):
            return self._reduction(function.value, node.args[0])
        is_read_only = function is not None and _is_among(function.value, (enumerate, zip, len, *_PRODUCTS))
        arguments = [term for one in node.args for term in self._argument(one, is_read_only)]
        keywords = {one.arg: self.term(one.value) for one in node.keywords if one.arg}
        if function is None:
            assert isinstance(node.func, ast.Attribute)
            return self._method(str(owner), node.func.attr, arguments, keywords)
        return self.invoke(function.value, arguments, keywords, sink)

    def _argument(self, node: ast.expr, is_read_only: bool) -> list[Term]:
        if not isinstance(node, ast.Starred):
            return [self.term(node, is_read_only=is_read_only)]
        term = self.term(node.value, is_read_only=True)
        return [Known(one) for one in attempt(list, term.value)] if isinstance(term, Known) else [Spread(term)]

    def spread(self, arguments: Sequence[Term], count: int) -> Sequence[Term]:
        """So many arguments, of which a starred one gives those that are lacking."""
        for place, one in enumerate(arguments):
            if isinstance(one, Spread):
                length = count + 1 - len(arguments)
                whole = self.apply(operations.provided, f"len({one}) == {length}", str(one))
                parts = [self.subscript(whole, Known.literal(i)) for i in range(length)]
                return [*arguments[:place], *parts, *arguments[place + 1 :]]
        return arguments

    def invoke(self, function: Any, arguments: Sequence[Term], keywords: dict[str, Term], sink: Sink | None) -> Term:
        if isinstance(function, Nested) or (isinstance(function, FunctionType) and not _is_library(function)):
            text = self.translated(function, arguments, keywords, sink)
            return text if sink is None else Produced(text)
        if isinstance(function, functools.partial):
            given: dict[str, Term] = {name: Known(one) for name, one in function.keywords.items()}
            return self.invoke(function.func, [*map(Known, function.args), *arguments], given | keywords, sink)
        if isinstance(function, MethodType) and not _is_library(function.__func__):
            return self.invoke(function.__func__, [Known(function.__self__), *arguments], keywords, sink)
        if hasattr(function, "cache_info") or hasattr(function, "py_func"):  # under functools.cache or numba.njit
            return self.invoke(getattr(function, "py_func", function.__wrapped__), arguments, keywords, sink)
        if is_plain_record(function):
            return self._construction(function, arguments, keywords)
        if isinstance(function, BuiltinMethodType | MethodType):
            owner, name = function.__self__, function.__name__
            if isinstance(owner, Mapping) and name in _VIEWS:
                return Known(list(function()))
            if isinstance(owner, Mapping | list | tuple | np.ndarray):
                return self._method(Known(owner), name, arguments, keywords)
        if not isinstance(function, type) and not _is_library(type(function)) and callable(function):
            return self.invoke(function.__call__, arguments, keywords, sink)
        if _is_among(function, library.REPLACEMENTS):
            return self.translated(library.REPLACEMENTS[function], arguments, keywords, None)
        if (term := self._builtin(function, arguments, keywords)) is not None:
            return term
        if admitted.is_function(function, len(arguments), keywords):
            return self._numerical(function, arguments, keywords)
        raise Obstacle(f"it calls {_title(function)}, which is not compiled. Tabulate it beforehand")

    def _builtin(self, function: Any, arguments: Sequence[Term], keywords: dict[str, Term]) -> Term | None:
        known = [one.value for one in (*arguments, *keywords.values()) if isinstance(one, Known)]
        are_known = len(known) == len(arguments) + len(keywords)
        if are_known and _is_among(function, (len, tuple, isinstance)) and not keywords:
            return Known(attempt(function, *known), is_literal=function is isinstance)
        if are_known and _is_among(function, _PRODUCTS):
            options = dict(zip(keywords, known[len(arguments) :], strict=True))
            items = attempt(functools.partial(function, *known[: len(arguments)], **options))
            if len(listed := list(itertools.islice(items, LONGEST_RANGE))) < LONGEST_RANGE:
                return Known(listed)
        if function is dataclasses.replace:
            return self._method(arguments[0], "_replace", [], keywords)
        if function is dict and not arguments:
            return self.record(keywords)
        if function is enumerate:
            return self.apply(enumerate, self.iterable(arguments[0]), *arguments[1:], *keywords.values())
        if function is zip:
            texts = list(map(self.iterable, arguments))
            if keywords.get("strict", Known.literal(False)) != Known.literal(False):
                texts[0] = self.apply(
                    operations.provided, " == ".join(f"len({one})" for one in [*texts, texts[0]]), texts[0]
                )
            return self.apply(zip, *texts)
        if function is sorted and keywords.keys() <= {"reverse"} and len(arguments) == 1:
            return f"sorted(list({self.iterable(arguments[0])}){self._keywords(keywords)})"
        if keywords or not arguments:
            return None
        if _is_among(function, (min, max, np.minimum, np.maximum)) and len(arguments) > 1:
            return functools.reduce(functools.partial(self.apply, operations.extreme(function)), arguments)
        if _is_among(function, (min, max, list)):
            return self.apply(function, self.iterable(arguments[0]))
        if function is tuple:
            return self.apply(operations.to_tuple(len(self.translation.state.parts)), *arguments)
        if function is round and len(arguments) == 2:
            return self.translated(library.rounded, arguments, {}, None)
        if _is_among(function, _ROUNDING):
            return self.apply(function, self.apply(operations.within(LARGEST_WHOLE), *arguments))
        if function is range and are_known:
            return Known(attempt(range, *known))
        return self.apply(function, *arguments) if _is_among(function, _PLAIN) else None

    def _numerical(self, function: Any, arguments: Sequence[Term], keywords: dict[str, Term]) -> str:
        """Where Python would raise an error, Numba's result is not finite."""
        if function is math.log and len(arguments) == 2:
            logs = [self._numerical(math.log, [one], {}) for one in arguments]
            return self.apply(operations.arithmetic(operator.truediv), *logs)
        given, function = list(map(_as_array, arguments)), _INITIALISED.get(function, function)
        if function is np.searchsorted and len(given) == 2 and not keywords:
            return self.apply(operations.searchsorted, *given)
        text = f"{self.translation.name(function)}({', '.join(map(self.text, given))}{self._keywords(keywords)})"
        return self.apply(operations.within(sys.float_info.max), text)

    def _keywords(self, keywords: dict[str, Term]) -> str:
        """Those of Numba's own functions, which take an option such as `side="left"` as text."""
        texts = {
            name: repr(one.value) if isinstance(one, Known) and isinstance(one.value, str) else self.text(one)
            for name, one in keywords.items()
        }
        return "".join(f", {name}={text}" for name, text in texts.items())

    def _method(self, owner: Term, name: str, arguments: Sequence[Term], keywords: dict[str, Term]) -> Term:
        if name == "_replace":
            for field, value in keywords.items():
                owner = self.apply(operations.replacer(field), owner, self.tuple_text([value]))
            return self.apply(operations.widened(self.translation.state), owner)
        if name in _VIEWS:
            return self.apply(operations.dict_view(name), owner)
        if name in ("get", "__getitem__") and len(arguments) == 1:
            return self.apply(operations.item, owner, *arguments)
        if name in ("count", "index"):
            return self.translated(getattr(library, name), [owner, *arguments], keywords, None)
        if name == "tolist":
            return self.apply(list, owner)
        if name == "item" and not arguments:
            return owner
        if not admitted.is_method(name, len(arguments), keywords):
            raise Obstacle(f"there is no compiled .{name} with these arguments")
        texts = ", ".join(map(self.text, arguments)) + self._keywords(keywords)
        return f"{self.text(owner)}.{name}({texts.removeprefix(', ')})"

    def _construction(self, cls: type, arguments: Sequence[Term], keywords: dict[str, Term]) -> str:
        fields = fields_of(cls)
        arguments = self.spread(arguments, len(fields) - len(keywords))
        signature = inspect.signature(cls)
        given = attempt(functools.partial(signature.bind, *arguments, **keywords)).arguments
        record = self.record({name: given.get(name, Known(signature.parameters[name].default)) for name in fields})
        return self.apply(operations.widened(self.translation.state), record)

    def _reduction(self, function: Any, items: ast.expr) -> str:
        """`sum`, `any` or `all`, which take a comprehension's items as they come."""
        if function is sum:
            add = self.translation.name(operations.arithmetic(operator.add))
            sink = Sink("total = 0", f"total = {add}(total, {{0}})", "return total")
            if sys.version_info >= (3, 12):
                lost = self.translation.name(operations.lost_in_sum)
                each = f"term = {{0}}; lost = lost + {lost}(total, term); total = {add}(total, term)"
                sink = Sink("total = lost = 0", each, "return total + lost")
        elif function is any:
            sink = Sink("pass", "if {0}: return True", "return False")
        else:
            sink = Sink("pass", "if not {0}: return False", "return True")
        term = self.term(items, is_read_only=True, sink=sink)
        return str(term) if isinstance(term, Produced) else self.translated(library.each, [term], {}, sink)


def _is_among(function: Any, functions: Any) -> bool:
    return any(function is one for one in functions)


def _as_array(term: Term) -> Term:
    return Known(attempt(np.array, term.value)) if isinstance(term, Known) and isinstance(term.value, list) else term


def _is_library(thing: Any) -> bool:
    return (getattr(thing, "__module__", None) or "").partition(".")[0] in _LIBRARIES


def _title(function: Any) -> str:
    owner = getattr(function, "__self__", None)
    module = getattr(function, "__module__", None) if isinstance(owner, ModuleType | None) else type(owner).__module__
    name = getattr(function, "__name__", type(function).__name__)
    return name if module in (None, "builtins") else f"{name} of {module.partition('.')[0]}"
