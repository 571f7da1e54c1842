"""Machine code on disk.

Numba's own cache will not do. It misses changes to helpers and constants in other files, processes that share it can
give one file to two signatures, and it trusts a damaged file. Here each signature and processor has one file, which is
named by a hash of all the code that it was made from and opens with a hash of its content. Any mismatch means compiling
anew. No path enters either hash, so installs can share a folder.
"""

from __future__ import annotations

import functools
import hashlib
import logging
import os
import pickle
import re
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

import llvmlite
import numba
import numpy as np
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys
from numba.core.serialize import dumps

from bellwright.runtime.files import atomic_write
from bellwright.runtime.jit import HELPERS
from bellwright.runtime.lane_code import GENERATORS

SEAL_BYTES = 32
KEPT_VERSIONS = 16  # of one kernel: more take room, and fewer let installs that share a folder evict each other
_BLAS_SYMBOL = re.compile(rb"numba_(x|ez_)")  # as in numba_xxgemm, Numba's ways into BLAS and LAPACK
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}  # their versions stand for their code


class CacheEntry:
    """One kernel, for one set of argument types, on this processor.

    The `generators` are our functions that write machine code, and so are part of every kernel.
    """

    def __init__(self, dispatcher: Any, argument_types: tuple[Any, ...], generators: tuple[Any, ...]) -> None:
        function, self._context = dispatcher.py_func, dispatcher.targetctx
        source = Path(function.__code__.co_filename)
        processor = self._context.codegen().magic_tuple()
        variant = _hash(function.__module__, sys.implementation.cache_tag, processor, *map(str, argument_types))
        code = _describe((function, argument_types))
        self._origin = _hash(variant, _toolchain(generators), dispatcher.targetoptions, *code)
        self._stem = f"{source.stem}.{function.__name__.strip('<>')}.{variant.hex()[:8]}"
        self._paths = [folder / f"{self._stem}.{self._origin.hex()[:16]}.kernel" for folder in _folders(source)]
        self.calls_blas = False  # known once it is loaded

    def load(self) -> Any:
        """The compiled kernel, or None."""
        for path in self._paths:
            with suppress(OSError):
                content = path.read_bytes()
                seal, body = content[:SEAL_BYTES], content[SEAL_BYTES:]
                if seal == self._seal(body):
                    self.calls_blas = bool(_BLAS_SYMBOL.search(body))
                    rtsys.initialize(self._context)  # all that the code needs: Numba's tables take longer to fill
                    return CompileResult._rebuild(self._context, *pickle.loads(body))
        return None

    def save(self, compiled: Any) -> None:
        """Write to the first folder that allows it."""
        if compiled.library.has_dynamic_globals:  # addresses that hold in this process only
            return
        body = dumps(compiled._reduce())
        for path in self._paths:
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(path) as temporary:
                    temporary.write_bytes(self._seal(body) + body)
                self._drop_old_versions(path.parent)
                return
        _warn_once(self._paths[-1].parent)

    def _drop_old_versions(self, folder: Path) -> None:
        with suppress(OSError):  # another process is at it too
            versions = sorted(folder.glob(f"{self._stem}.*.kernel"), key=os.path.getmtime)
            for path in versions[:-KEPT_VERSIONS]:
                path.unlink()

    def _seal(self, body: bytes) -> bytes:
        return hashlib.sha256(self._origin + body).digest()


def _folders(source: Path) -> list[Path]:
    if numba.config.CACHE_DIR:
        return [Path(numba.config.CACHE_DIR, "bellwright")]
    users_cache = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    return [source.parent / "__pycache__", Path(users_cache, "bellwright")]


@functools.cache
def _warn_once(folder: Path) -> None:
    logging.getLogger("bellwright").warning(
        "Compiled code cannot be saved in %s, so every run compiles anew. Set NUMBA_CACHE_DIR to a writable folder.",
        folder,
    )


@functools.cache
def _toolchain(generators: tuple[Any, ...]) -> bytes:
    versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
    return _hash(versions, numba.config.OPT, numba.config.BOUNDSCHECK, *_describe(generators))


def _hash(*facts: object) -> bytes:
    return hashlib.sha256(repr(facts).encode()).digest()


def _describe(thing: Any, seen: set[FunctionType] | None = None) -> Iterator[object]:
    """All that the compiler would take from this object, and from those that it refers to.

    It goes by the code in memory, since the files may have been upgraded since they were imported.
    """
    seen = set() if seen is None else seen
    parts: Any = ()
    if isinstance(thing, FunctionType):
        yield thing.__module__, thing.__qualname__
        if thing not in seen and not _is_library(thing.__module__):
            seen.add(thing)
            closure = [cell.cell_contents for cell in thing.__closure__ or ()]
            used = _looked_up(_names_in(thing.__code__), thing.__globals__)
            parts = thing.__code__, thing.__defaults__, thing.__kwdefaults__, HELPERS.get(thing), *closure, *used
            parts += GENERATORS.get(thing, ())
    elif isinstance(thing, CodeType):
        yield thing.co_code, thing.co_names, thing.co_varnames, thing.co_argcount, thing.co_exceptiontable
        parts = thing.co_consts
    elif isinstance(thing, np.ndarray):
        yield thing.dtype, thing.shape, thing.tobytes()
    elif isinstance(thing, tuple | dict | set | frozenset | numba.types.BaseTuple):
        yield len(thing)
        items = thing.items() if isinstance(thing, dict) else thing
        items = sorted(items, key=repr) if isinstance(thing, set | frozenset) else items
        parts = getattr(thing, "instance_class", type(thing)), *items
    else:
        yield thing, getattr(thing, "_fields", None), getattr(thing, "_field_defaults", None)  # of a NamedTuple's class
    for part in parts:
        yield from _describe(part, seen)


def _names_in(code: CodeType) -> list[str]:
    """Those of globals and of attributes, which the code does not tell apart."""
    inner = [name for constant in code.co_consts if isinstance(constant, CodeType) for name in _names_in(constant)]
    return [*code.co_names, *inner]


def _looked_up(names: list[str], namespace: dict[str, Any], visited: tuple[ModuleType, ...] = ()) -> Iterator[object]:
    """What these names stand for here, and in the modules that some of them stand for."""
    for found in (namespace[name] for name in names if name in namespace):
        yield found.__name__ if isinstance(found, ModuleType) else found
        if isinstance(found, ModuleType) and found not in visited and not _is_library(found.__name__):
            yield from _looked_up(names, vars(found), (*visited, found))


def _is_library(module: str) -> bool:
    return module.partition(".")[0] in _LIBRARIES
