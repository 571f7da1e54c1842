"""The source of a function, and what can be told from it without running it."""

from __future__ import annotations
import __future__

import ast
import builtins
import dis
import linecache
import sys
from collections import Counter
from functools import lru_cache
from pathlib import Path
from types import CodeType, FunctionType
from typing import Any

from bellwright.sources.function.functions import Obstacle

SCOPES = ast.FunctionDef, ast.Lambda, ast.ListComp, ast.GeneratorExp, ast.SetComp, ast.DictComp, ast.ClassDef


def place_of(filename: str, line: int) -> str:
    return f"{Path(filename).name}, line {line}"


def definition_of(function: FunctionType) -> ast.FunctionDef:
    code = function.__code__
    text = "".join(linecache.getlines(code.co_filename, function.__globals__))
    if text:
        if (node := _find(text, code)) is None:
            raise Obstacle(f"{Path(code.co_filename).name} has changed since {code.co_name} was defined")
    elif (node := _find(_command(), code)) is None:
        raise Obstacle(f"Python kept no source for {code.co_name}. Define it in a file or a notebook")
    return as_definition(node)


def _command() -> str:
    """The program that was given to `python -c`, if any."""
    return sys.orig_argv[sys.orig_argv.index("-c") + 1] if "-c" in sys.orig_argv[:-1] else ""


@lru_cache(256)
def _find(text: str, code: CodeType) -> ast.FunctionDef | ast.Lambda | None:
    """The node that the code was compiled from. One line may have several lambdas."""
    try:
        nodes, codes = _parsed(text, code.co_flags & __future__.annotations.compiler_flag)
    except SyntaxError:
        return None
    if not any(one.co_firstlineno == code.co_firstlineno and _gist(one) == _gist(code) for one in codes):
        return None
    spans = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]
    found = None
    for node in nodes:  # the outer ones come first
        if isinstance(node, ast.FunctionDef):
            if (node.name, (node.decorator_list[0] if node.decorator_list else node).lineno) == (
                code.co_name,
                code.co_firstlineno,
            ):
                return node
        elif code.co_name == "<lambda>" and node.lineno == code.co_firstlineno and spans:
            body = node.body
            if (body.lineno, body.col_offset) <= max(spans) < (body.end_lineno, body.end_col_offset):
                found = node
    return found


@lru_cache(16)
def _parsed(text: str, flags: int) -> tuple[list[ast.FunctionDef | ast.Lambda], list[CodeType]]:
    tree = ast.parse(text)
    codes = [compile(tree, "", "exec", flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)]
    for code in codes:
        codes += [one for one in code.co_consts if isinstance(one, CodeType)]
    return [node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef | ast.Lambda)], codes


def _gist(code: CodeType) -> list[Any]:
    """The names, constants and operators of some code, which do not depend on what else was compiled with it."""
    steps = [one for one in dis.get_instructions(code) if one.argrepr and one.opcode not in dis.hasjrel]
    return [_gist(one.argval) if isinstance(one.argval, CodeType) else one.argval for one in steps]


def as_definition(node: Any) -> ast.FunctionDef:
    """A lambda as a function, and a comprehension as a generator."""
    if isinstance(node, ast.FunctionDef):
        return node
    definition: Any = ast.parse("def unnamed(): pass").body[0]
    body: ast.stmt
    if isinstance(node, ast.Lambda):
        definition.args, body = node.args, ast.Return(node.body)
    else:
        body = ast.Expr(ast.Yield(node.elt))
        for loop in reversed(node.generators):
            for test in reversed(loop.ifs):
                body = ast.If(test, [body], [])
            body = ast.For(loop.target, loop.iter, [body], [], None)
    definition.body = [body]
    return ast.fix_missing_locations(ast.copy_location(definition, node))  # type: ignore[no-any-return]


def as_branches(subject: ast.expr, cases: list[ast.match_case]) -> list[ast.stmt]:
    """A `match` of values as `if` and `else`."""

    def test(pattern: ast.pattern) -> ast.expr:
        match pattern:
            case ast.MatchValue(value):
                return ast.Compare(subject, [ast.Eq()], [value])
            case ast.MatchOr(patterns):
                return ast.BoolOp(ast.Or(), list(map(test, patterns)))
            case ast.MatchAs(None, None):
                return ast.Constant(True)
        raise Obstacle(f"`case {ast.unparse(pattern)}` matches more than a value")

    rest: list[ast.stmt] = []
    for case in reversed(cases):
        condition = (
            test(case.pattern) if case.guard is None else ast.BoolOp(ast.And(), [test(case.pattern), case.guard])
        )
        rest = [ast.copy_location(ast.If(condition, case.body, rest), case.pattern)]
    return rest


def outer_value(function: FunctionType, name: str) -> Any:
    """What a name that is not local stands for now."""
    try:
        if name in function.__code__.co_freevars:
            return (function.__closure__ or ())[function.__code__.co_freevars.index(name)].cell_contents
        return function.__globals__[name] if name in function.__globals__ else getattr(builtins, name)
    except (ValueError, AttributeError):
        raise Obstacle(f"{name} is not defined") from None


@lru_cache(1024)  # other parameters have the same functions translated again
def own_nodes(node: ast.AST) -> tuple[ast.AST, ...]:
    """The nodes of a function, with only the heads of the scopes within it."""
    nodes, waiting = [], list(ast.iter_child_nodes(node))
    while waiting:
        nodes.append(child := waiting.pop())
        waiting += () if isinstance(child, SCOPES) else ast.iter_child_nodes(child)
    return tuple(nodes)


def assignments(definition: ast.FunctionDef) -> Counter[str]:
    """In how many places each local name is given a value."""
    nodes = own_nodes(definition)
    names = [node.id for node in nodes if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store)]
    names += [node.name for node in nodes if isinstance(node, ast.FunctionDef)]
    return Counter(names + [node.arg for node in nodes if isinstance(node, ast.arg)])


def is_generator(definition: ast.FunctionDef) -> bool:
    return any(isinstance(node, ast.Yield | ast.YieldFrom) for node in own_nodes(definition))


def returned_list(definition: ast.FunctionDef) -> str | None:
    """The name of a list that a function only adds to and then returns, so that it need not be made at all."""
    match definition.body[-1]:
        case ast.Return(ast.Name(name) | ast.BinOp(ast.Name(name), ast.Add(), ast.List() | ast.ListComp())):
            pass
        case _:
            return None
    uses, is_made, is_filled = 0, False, False
    for statement in definition.body:
        match statement:
            case ast.Assign([ast.Name(one)], ast.List(items)) | ast.AnnAssign(ast.Name(one), _, ast.List(items)) if (
                one == name and not is_made
            ):
                uses, is_made, is_filled = 1, True, bool(items)
                continue
        nodes = [statement, *own_nodes(statement)]
        added, returned = (sum(_receiver(node, kind) == name for node in nodes) for kind in (ast.Expr, ast.Return))
        uses, is_filled = uses + added + returned, is_filled or added > 0
        if is_filled and returned < sum(isinstance(node, ast.Return) for node in nodes):
            return None  # what was added would have to be taken back
    mentions = sum(isinstance(node, ast.Name) and node.id == name for node in ast.walk(definition))
    return name if is_made and uses == mentions else None


def _receiver(node: ast.AST, kind: type) -> str | None:
    """The list that a statement returns, with or without more items, or else the one that it adds to."""
    match node:
        case ast.Return(ast.Name(name) | ast.BinOp(ast.Name(name), ast.Add(), ast.List() | ast.ListComp())):
            return name if kind is ast.Return else None
        case ast.Expr(ast.Call(ast.Attribute(ast.Name(name), "append" | "extend"), [_], [])):
            return name if kind is ast.Expr else None
        case ast.AugAssign(ast.Name(name), ast.Add()):
            return name if kind is ast.Expr else None
    return None
