"""Machine code on disk is used only where compiling anew would give the same."""

import logging
import sys
from types import ModuleType

import numpy as np
import pytest

from bellwright.runtime import compiler

if not compiler.IS_TESTED:
    pytest.skip("this Numba gets no cache", allow_module_level=True)

from bellwright.runtime import kernel_cache

TOOLS = """
from typing import NamedTuple
from bellwright.runtime.jit import helper
FACTOR = 2
class Pair(NamedTuple):
    first: int; second: int
@helper
def scaled(x, extra=0):
    return FACTOR * x + extra
"""
KERNELS = """
import made_tools
from bellwright.runtime.jit import kernel
@kernel
def work(pair):
    return made_tools.scaled(pair.first)
"""


@pytest.fixture
def run(tmp_path, monkeypatch, caplog, numba_setting):
    """Import both files afresh and call the kernel. Gives its result, and whether it had to be compiled."""
    numba_setting("NUMBA_CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "home"))
    caplog.set_level(logging.INFO, "bellwright.compiler")

    def run(tools=TOOLS, pair=(10, 100), install=tmp_path):
        for name, source in ("made_tools", tools), ("made_kernels", KERNELS):
            monkeypatch.setitem(sys.modules, name, module := ModuleType(name))
            exec(compile(source, install / f"{name}.py", "exec"), vars(module))
        caplog.clear()
        return module.work.compiled(module.made_tools.Pair(*pair)), "compiling work" in caplog.text

    return run


def test_only_a_change_that_matters_is_compiled_again(run):
    assert run() == (20, True)
    assert run(f"# A comment, and one more line.\nUNUSED = 1\n{TOOLS}") == (20, False)
    tools = TOOLS
    for old, new, result in [
        ("FACTOR * x", "FACTOR + x", 12),
        ("FACTOR = 2", "FACTOR = 3", 13),
        ("extra=0", "extra=1", 14),
        ("first: int; second: int", "second: int; first: int", 104),
    ]:
        tools = tools.replace(old, new)
        assert run(tools) == (result, True)


def test_installs_share_a_folder_without_evicting_each_other(run, tmp_path, numba_setting):
    numba_setting("NUMBA_CACHE_DIR", tmp_path / "shared")
    newer = TOOLS.replace("FACTOR = 2", "FACTOR = 3")
    assert [run(), run(newer, install=tmp_path / "newer")] == [(20, True), (30, True)]
    assert [run(install=tmp_path / "copy"), run(newer)] == [(20, False), (30, False)]


def test_old_versions_do_not_pile_up(run, tmp_path, monkeypatch):
    monkeypatch.setattr(kernel_cache, "KEPT_VERSIONS", 2)
    for factor in 3, 4, 2:
        run(TOOLS.replace("FACTOR = 2", f"FACTOR = {factor}"))
    assert (len(list(tmp_path.rglob("*.kernel"))), run()) == (2, (20, False))


def test_code_for_other_types_is_never_taken_for_this_one(run, tmp_path):
    run(), run(pair=(0.25, 0.5))
    one, other = tmp_path.rglob("*.kernel")
    contents = one.read_bytes(), other.read_bytes()
    one.write_bytes(contents[1]), other.write_bytes(contents[0])
    assert [run(), run(pair=(0.25, 0.5))] == [(20, True), (0.5, True)]


def test_a_damaged_file_is_replaced(run, tmp_path):
    run()
    (path,) = tmp_path.rglob("*.kernel")
    sound = path.read_bytes()
    for content in b"", sound[:-50], sound[:500] + bytes([sound[500] ^ 1]) + sound[501:]:
        path.write_bytes(content)
        assert run() == (20, True)
    assert run() == (20, False)


def test_a_read_only_install_uses_the_users_folder(run, tmp_path):
    (tmp_path / "__pycache__").touch()  # a file in the way stops even a user who may write anywhere
    assert [run(), run()] == [(20, True), (20, False)]


def test_kernels_run_where_nothing_can_be_saved_and_say_what_to_do(run, tmp_path, caplog):
    (tmp_path / "__pycache__").touch(), (tmp_path / "home").touch()
    assert run() == (20, True)
    assert "Set NUMBA_CACHE_DIR" in caplog.text


def test_the_content_of_a_global_array_counts():
    def origin(table):
        return kernel_cache._hash(*kernel_cache._describe(lambda: table[1500]))

    assert origin(np.zeros(3000)) == origin(np.zeros(3000)) != origin(np.eye(1, 3000, 1500)[0])
