"""Translating a user's function into one that Numba compiles, and that cannot differ from it unnoticed.

- What a function refers to is looked up now, copied, and read from the frame's memory. Other values of the same form
  thus give the same translation, which is compiled once.
- Arithmetic and indexing go through `operations`.
- What it yields or returns in a list goes straight to a `Sink`, so that outcomes need not agree in type.
- Each helper, nested function and comprehension becomes a function of its own.
"""

from __future__ import annotations

import ast
import inspect
import operator
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from types import FunctionType
from typing import Any

from bellwright.sources.function.compiled import operations, source
from bellwright.sources.function.compiled.calls import Calls, Produced
from bellwright.sources.function.compiled.expressions import (
    OPERATORS,
    Input,
    Known,
    Line,
    Nested,
    PlacedObstacle,
    Sink,
    Term,
    Translation,
)
from bellwright.sources.function.functions import Obstacle

GIVE_UP = "raise ValueError"  # the interpreter then meets the user's own error
_IN_PLACE = {operator.add: operator.iadd, operator.sub: operator.isub, operator.mul: operator.imul}


class Function(Calls):
    """One function of a translation."""

    def __init__(self, translation: Translation, callee: FunctionType | Nested | None, sink: Sink | None) -> None:
        super().__init__(translation, callee)
        self.sink = sink
        self.lines: list[Line] = []
        self._depth, self._temporaries = 1, 0
        self._is_generator, self._returned_list = False, ""

    def translated(
        self, callee: FunctionType | Nested, arguments: Sequence[Term], keywords: dict[str, Term], sink: Sink | None
    ) -> str:
        node = callee.node if isinstance(callee, Nested) else source.definition_of(callee)
        given = self._bound(callee, node, arguments, keywords)
        # What compiled code has no type for, or could not take apart, is part of the helper's translation instead.
        known = {name: one for name, one in given.items() if isinstance(one, Known) and not one.is_number}
        inputs = {name: one for name, one in given.items() if isinstance(one, Input)}
        passed = {name: one for name, one in given.items() if name not in known and name not in inputs}
        key = (id(callee), sink, *inputs.items(), *((name, id(one.value)) for name, one in known.items()))
        translation = self.translation
        if key not in translation.functions:
            if node in translation.open:
                raise Obstacle(f"{node.name} calls itself")
            translation.open.add(node)
            function = Function(translation, callee, sink)
            function.define(node, list(passed), known | inputs)
            translation.open.remove(node)
            translation.functions[key] = function
        function = translation.functions[key]
        texts = ["call", *map(self.text, passed.values()), *(self.variable(*one) for one in function.free)]
        return f"{function.name}({', '.join(texts)})"

    def _bound(self, callee: Any, node: ast.FunctionDef, arguments: Sequence[Term], keywords: Any) -> dict[str, Term]:
        """The term of each parameter."""
        if node.args.vararg or node.args.kwarg:
            raise Obstacle(f"{node.name} takes *args or **kwargs")
        names = [one.arg for one in (*node.args.posonlyargs, *node.args.args)]
        if isinstance(callee, Nested):
            defaults = callee.defaults
        else:
            parameters = inspect.signature(callee, follow_wrapped=False).parameters.values()
            defaults = {one.name: Known(one.default) for one in parameters if one.default is not one.empty}
        arguments = self.spread(arguments, len(names) - len(keywords))
        given = dict(zip(names, arguments, strict=False))
        names += [one.arg for one in node.args.kwonlyargs]
        if len(given) < len(arguments) or given.keys() & keywords or {*defaults, *given, *keywords} != set(names):
            raise Obstacle(f"the arguments do not fit {node.name}({', '.join(names)})")
        return {name: (defaults | given | keywords)[name] for name in names}

    def define(self, node: ast.FunctionDef, passed: list[str], known: Mapping[str, Term]) -> None:
        """Translate the body, and add it to the translation."""
        self.line, self.assignments = node.lineno, source.assignments(node)
        self.bound, self._is_generator = set(passed), source.is_generator(node)
        if self._is_generator and self.sink is None:
            self.sink = self.translation.list_sink
        if self.sink and not self._is_generator:
            self._returned_list = source.returned_list(node) or ""
        if self.sink:
            self.write(self.sink.first)
        for name, one in known.items():
            self._assign(ast.Name(name), one, may_be_known=True)
        self.given = known  # keeps their identities apart for as long as those serve as keys
        for statement in node.body:
            self._statement(statement, is_outermost=True)
        has_result = any(isinstance(one, ast.Return) and one.value for one in source.own_nodes(node))
        if self._is_generator and self.sink:
            self.write(self.sink.last)
        elif has_result or self.sink:
            self.write(GIVE_UP)
        self.finish(passed)

    def finish(self, passed: Sequence[str] = ()) -> None:
        """Add the lines to the translation, with the flags of just those variables that may be read unassigned."""
        free = [owner.local(name) for owner, name in self.free]
        head = [f"def {self.name}({', '.join(['call', *map(self.local, passed), *free])}):"]
        head += [f"    has_{self.local(name)} = False" for name in sorted(self.doubtful)]
        self.translation.lines += [Line(text, self.place) for text in head]
        self.translation.lines += [line for line in self.lines if not line.flag or line.flag in self.doubtful]

    def write(self, text: str, flag: str = "") -> None:
        self.lines.append(Line("    " * self._depth + text, self.place, flag))

    @contextmanager
    def block(self, head: str) -> Iterator[None]:
        """What is assigned within it is not known to be assigned after it."""
        before = set(self.bound)
        self.write(head)
        self._depth += 1
        yield
        self.write("pass")
        self._depth, self.bound = self._depth - 1, before

    def _temporary(self, text: str | None = None) -> str:
        self._temporaries += 1
        name = f"t{self._temporaries}"
        if text is not None:
            self.write(f"{name} = {text}")
        return name

    def _statements(self, statements: Sequence[ast.stmt]) -> set[str]:
        """Return the names that are assigned wherever these run to their end."""
        for statement in statements:
            self._statement(statement)
        leaves = statements and isinstance(statements[-1], ast.Return | ast.Raise | ast.Continue | ast.Break)
        return set(self.assignments if leaves else self.bound)

    def _statement(self, node: ast.stmt, *, is_outermost: bool = False) -> None:
        self.line = node.lineno
        try:
            if not (self._returned_list and self._adds_to_list(node)):
                self._plain_statement(node, is_outermost)
        except PlacedObstacle:
            raise
        except Obstacle as obstacle:
            raise PlacedObstacle(f"{source.place_of(*self.place)}: {obstacle}") from None

    def _adds_to_list(self, node: ast.stmt) -> bool:
        """Translate a statement about the list that the function returns, if it is one."""
        match node:
            case ast.Expr(ast.Call(ast.Attribute(ast.Name(self._returned_list), method), [value])):
                self._produce(ast.List([value]) if method == "append" else value)
            case (
                ast.Assign([ast.Name(self._returned_list)], value)
                | ast.AnnAssign(ast.Name(self._returned_list), _, ast.expr() as value)
                | ast.AugAssign(ast.Name(self._returned_list), _, value)
            ):
                self._produce(value)
            case _:
                return False
        return True

    def _plain_statement(self, node: ast.stmt, is_outermost: bool) -> None:
        match node:
            case ast.Expr(ast.Yield(ast.expr() as value)):
                self._produce(ast.List([value]))
            case ast.Expr(ast.YieldFrom(value)):
                self._produce(value)
            case ast.Expr(ast.Constant()) | ast.Pass() | ast.Global() | ast.AnnAssign(value=None):
                if isinstance(node, ast.Global) and any(name in self.assignments for name in node.names):
                    raise Obstacle("it changes a global variable")
            case ast.Expr(value):
                self.write(self.text(self.term(value)))
            case ast.Return(value):
                self._return(value)
            case ast.Assign([target], value) | ast.AnnAssign(target, _, ast.expr() as value):
                self._assign(target, self.term(value), may_be_known=is_outermost)
            case ast.Assign(targets, value):
                common = self._temporary(self.text(self.term(value)))
                for target in targets:
                    self._assign(target, common)
            case ast.AugAssign(target, op, value) if type(op) in OPERATORS:
                self._augment(target, OPERATORS[type(op)], value)
            case ast.If(test, body, otherwise):
                self._branch(test, lambda: self._statements(body), lambda: self._statements(otherwise))
            case ast.For(target, items, body, otherwise):
                self._loop(target, self.term(items, is_read_only=True), lambda _: self._statements(body))
                self._otherwise(otherwise)
            case ast.While(test, body, otherwise):
                with self.block(f"while {self.text(self.term(test))}:"):
                    self._statements(body)
                self._otherwise(otherwise)
            case ast.Break() | ast.Continue():
                self.write(ast.unparse(node))
            case ast.Raise():
                self.write(GIVE_UP)
            case ast.Assert(test):
                with self.block(f"if not {self.text(self.term(test))}:"):
                    self.write(GIVE_UP)
            case ast.FunctionDef(name, decorator_list=[]) if self.assignments[name] == 1:
                self.known[name] = self.nested(node)
            case ast.Match(subject, cases):
                self.bound = self._statements(source.as_branches(subject, cases))
            case _:
                raise Obstacle(f"`{ast.unparse(node).splitlines()[0]}` is a statement that is not compiled")

    def _otherwise(self, statements: Sequence[ast.stmt]) -> None:
        if statements:
            with self.block("else:"):
                self._statements(statements)

    def _branch(self, test: ast.expr, then: Any, otherwise: Any) -> None:
        condition = self.term(test)
        if isinstance(condition, Known) and condition.is_literal:
            (then if condition.value else otherwise)()
            return
        with self.block(f"if {self.text(condition)}:"):
            one = then() or set(self.bound)
        with self.block("else:"):
            other = otherwise() or set(self.bound)
        self.bound = one & other

    def _loop(self, target: ast.expr | None, items: Term, body: Any) -> None:
        if isinstance(items, Known) and isinstance(items.value, tuple | list | dict) and not items.value:
            items, body, target = "range(0)", lambda _: None, None  # its items have no type
        each = self._temporary()
        with self.block(f"for {each} in {self.iterable(items)}:"):
            if target is not None:
                self._assign(target, each)
            body(each)

    def _return(self, value: ast.expr | None) -> None:
        if self._is_generator and value is not None:
            raise Obstacle("a generator returns a value")
        if self.sink is None:
            self.write("return" if value is None else f"return {self.text(self.term(value))}")
        elif value is None and not self._is_generator:
            self.write(GIVE_UP)
        else:
            if value is not None:
                self._produce(value)
            self.write(self.sink.last)

    def _produce(self, items: ast.expr) -> None:
        """Give each of these items to the sink."""
        sink = self.sink
        assert sink is not None
        match items:
            case ast.List(elements) | ast.Tuple(elements):
                for element in elements:
                    if isinstance(element, ast.Starred):
                        self._produce(element.value)
                    elif isinstance(element, ast.IfExp):
                        self._produce(ast.IfExp(element.test, ast.List([element.body]), ast.List([element.orelse])))
                    else:
                        self.write(sink.each.format(self.text(self.term(element))))
            case ast.Name(self._returned_list):
                pass
            case ast.IfExp(test, one, other):
                self._branch(test, lambda: self._produce(one), lambda: self._produce(other))
            case ast.BinOp(one, ast.Add(), other) if {type(one), type(other)} & {ast.List, ast.ListComp}:
                self._produce(one)
                self._produce(other)
            case ast.Call(ast.Name() as name, [inner], []) if self._is_one_of(name, list, tuple):
                self._produce(inner)
            case ast.Call(ast.Name() as name, [_] | [_, _] as limits, []) if self._is_whole_range(name, limits):
                terms = [Known.literal(0), *map(self.term, limits)]
                self.write(sink.whole_range.format(*map(self.text, terms[-2:])))
            case _:
                self.produce(self.term(items, sink=sink if sink.is_shared else None))

    def _is_one_of(self, name: ast.Name, *functions: Any) -> bool:
        term = self.term(name)
        return isinstance(term, Known) and any(term.value is one for one in functions)

    def _is_whole_range(self, name: ast.Name, limits: list[ast.expr]) -> bool:
        is_plain = not any(isinstance(one, ast.Starred) for one in limits)
        return bool(self.sink and self.sink.whole_range) and is_plain and self._is_one_of(name, range)

    def produce(self, items: Term) -> None:
        """The same, for a term that may have been translated to do so itself."""
        sink = self.sink
        assert sink is not None
        if isinstance(items, Produced):
            self.write(items)
        else:
            self._loop(None, items, lambda each: self.write(sink.each.format(each)))

    def _augment(self, target: ast.expr, operation: Any, value: ast.expr) -> None:
        before, change = self.text(self.term(target)), self.text(self.term(value))
        result = self.apply(operations.arithmetic(_IN_PLACE.get(operation, operation)), before, change)
        if operation not in _IN_PLACE and isinstance(target, ast.Name):  # Python would change an array in place
            result = self.apply(operations.number, result)
        self._assign(target, result)

    def _assign(self, target: ast.expr, value: Term, *, may_be_known: bool = False) -> None:
        match target:
            case ast.Name(name) if may_be_known and isinstance(value, Known) and self.assignments[name] == 1:
                self.known[name] = value
            case ast.Name(name):
                self.write(f"{self.local(name)} = {self.text(value)}")
                self.write(f"has_{self.local(name)} = True", flag=name)
                self.bound.add(name)
            case ast.Subscript(container, index):
                self.write(self.apply(operations.put, self.term(container), self.term(index), value))
            case ast.Tuple(targets) | ast.List(targets):
                for one, part in zip(targets, self._unpacked(targets, value), strict=True):
                    self._assign(one.value if isinstance(one, ast.Starred) else one, part, may_be_known=may_be_known)
            case _:
                raise Obstacle(f"it assigns to `{ast.unparse(target)}`")

    def _unpacked(self, targets: Sequence[ast.expr], value: Term) -> Sequence[Term]:
        stars = [i for i, one in enumerate(targets) if isinstance(one, ast.Starred)]
        if stars:
            whole, star, after = self._temporary(self.text(value)), stars[0], stars[0] + 1 - len(targets)
            self.write(self.apply(operations.provided, f"len({whole}) >= {len(targets) - 1}", whole))
            places = [*range(star), slice(star, after or None), *range(after, 0)]
            return [self.subscript(whole, Known.literal(place)) for place in places]
        if isinstance(value, Known) and isinstance(value.value, tuple | list) and len(value.value) == len(targets):
            return [value._replace(value=part) for part in value.value]
        names = [self._temporary() for _ in targets]
        self.write(f"({', '.join(names)},) = {self.text(value)}")
        return names
