"""What `numba.njit` makes, but safe from signal handlers and with our cache.

This file and `kernel_cache.py` use Numba's private names, so only a tested release of Numba ever loads them.
"""

from __future__ import annotations

import logging
import os
from collections.abc import Callable
from typing import Any

from numba import types
from numba.core.compiler import Compiler
from numba.core.compiler_lock import global_compiler_lock
from numba.core.cpu import CPUContext
from numba.core.pythonapi import PythonAPI
from numba.core.registry import CPUDispatcher

from bellwright.runtime import intrinsics
from bellwright.runtime.garbage import without_collecting
from bellwright.runtime.interrupts import HeldSignals
from bellwright.runtime.kernel_cache import CacheEntry

log = logging.getLogger("bellwright.compiler")


class Dispatcher(CPUDispatcher):  # type: ignore[misc]
    """Once it is compiled for its arguments, a call runs no Python code. What runs before that holds signals back.

    An exception from a handler would be lost in LLVM's callbacks, or leave Numba's tables half filled for good.
    """

    def __init__(self, function: Callable[..., Any], options: dict[str, Any]) -> None:
        options = {"nopython": True, "no_cfunc_wrapper": True} | options
        super().__init__(function, targetoptions=options, pipeline_class=_Pipeline)

    def typeof_pyval(self, value: Any) -> Any:
        with HeldSignals():
            return super().typeof_pyval(value)

    def _compile_for_args(self, *args: Any) -> Any:
        with HeldSignals(), global_compiler_lock, without_collecting():
            return super()._compile_for_args(*args)


class CachedDispatcher(Dispatcher):
    """One that keeps its machine code on disk."""

    # Code from disk imports SciPy when it first reaches BLAS, and aborts the process if a handler raises in there.
    # Importing it beforehand would slow the start of every run that never gets that far.
    needs_guard = False

    def compile(self, argument_types: tuple[Any, ...]) -> Any:
        if argument_types not in self.overloads:
            entry = CacheEntry(self, argument_types, _GENERATORS)
            if (compiled := entry.load()) is not None:
                self.needs_guard |= entry.calls_blas
                self.add_overload(compiled)
            else:
                log.info("compiling %s", self.__name__)
                super().compile(argument_types)
                entry.save(self.overloads[argument_types])
        return self.overloads[argument_types].entry_point


class _Boxer(PythonAPI):  # type: ignore[misc]
    """Generates the code that makes Python objects of a result, without running Python code.

    Numba's own calls Python to unpickle the class of every array and to make a NamedTuple. A signal that came during
    the kernel has its handler run there, and Numba crashes if that raises. Here classes are constants of the function.
    """

    def __init__(self, context: Any, builder: Any, constants: Any) -> None:
        super().__init__(context, builder)
        self._constants = constants

    def serialize_object(self, thing: Any) -> Any:
        return self._constants.read_const(self._constants.add_const(thing))

    def unserialize(self, constant: Any) -> Any:
        self.incref(constant)
        return constant

    def from_native_value(self, kind: Any, value: Any, constants: Any = None) -> Any:
        if not isinstance(kind, types.BaseNamedTuple):
            return super().from_native_value(kind, value, constants)
        fields = super().from_native_value(types.BaseTuple.from_types(tuple(kind)), value, constants)
        new, named_class = self.serialize_object(tuple.__new__), self.serialize_object(kind.instance_class)
        named = self.call_function_objargs(new, [named_class, fields])
        self.decref(fields)
        return named


class _Api(PythonAPI):  # type: ignore[misc]
    def from_native_return(self, kind: Any, value: Any, constants: Any) -> Any:
        return _Boxer(self.context, self.builder, constants).from_native_value(kind, value, constants)


class _Context(CPUContext):  # type: ignore[misc]
    def get_python_api(self, builder: Any) -> Any:
        return _Api(self, builder)


class _Pipeline(Compiler):  # type: ignore[misc]
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.state.targetctx.__class__ = _Context  # this compilation's own copy, so that nobody else's code changes


_GENERATORS = *intrinsics.DEFINITIONS, _Boxer.serialize_object, _Boxer.unserialize, _Boxer.from_native_value


if hasattr(os, "register_at_fork"):
    # A child forked while another thread compiles would wait for that thread for ever.
    _release = global_compiler_lock.release
    os.register_at_fork(before=global_compiler_lock.acquire, after_in_parent=_release, after_in_child=_release)
