"""Linear programs by HiGHS, within limits."""

from __future__ import annotations

import os
import pickle
import sys
from contextlib import suppress
from typing import Any

from bellwright.runtime.limits import LOOK_SECONDS, Limits

# HiGHS hears no signal and reports no progress. So beyond this many entries, where it may take seconds, it gets a
# process of its own that can be ended. Starting that takes about half a second.
LONG_PROGRAM = 30_000
WORKER = """
import os, pickle, sys
from scipy.optimize import linprog
answer = os.fdopen(os.dup(1), "wb")
os.dup2(2, 1)
pickle.dump(linprog(**pickle.load(sys.stdin.buffer)), answer)
answer.close()
"""


def solve_program(limits: Limits, **program: Any) -> Any:
    """What SciPy's `linprog` gives for these arguments, whose matrices are sparse. None if it was ended, or died."""
    program["options"] = program.get("options", {}) | {"time_limit": limits.seconds_left()}
    entries = sum(program[name].nnz for name in ("A_ub", "A_eq") if program.get(name) is not None)
    if entries > LONG_PROGRAM and sys.executable and not getattr(sys, "frozen", False):
        with suppress(OSError):  # no process can be started
            return _in_own_process(program, limits)
    from scipy.optimize import linprog

    return linprog(**program)


def _in_own_process(program: dict[str, Any], limits: Limits) -> Any:
    from subprocess import DEVNULL, PIPE, Popen, TimeoutExpired
    from tempfile import TemporaryFile

    command, environment = [sys.executable, "-P", "-c", WORKER], os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    with TemporaryFile() as file:
        pickle.dump(program, file)
        file.seek(0)
        with Popen(command, stdin=file, stdout=PIPE, stderr=DEVNULL, env=environment) as worker:
            try:
                while limits.seconds_left():
                    with suppress(TimeoutExpired):
                        answer, _ = worker.communicate(timeout=LOOK_SECONDS)
                        return None if worker.returncode else pickle.loads(answer)
            finally:
                worker.kill()
    return None
