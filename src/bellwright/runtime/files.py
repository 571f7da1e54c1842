"""Writing a file so that it is either whole or as it was, and telling whether one has changed."""

from __future__ import annotations

import os
import platform
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = "str | os.PathLike[str]"

ABANDONED_SECONDS = 86_400  # after so long without a change, a write on another machine counts as killed
CROWDED_ENTRIES = 2_000  # listing a larger folder takes longer than a small write, so a process does it only once
_PREFIX = ".bellwright-"
_TEMPORARY = re.compile(re.escape(_PREFIX) + r"([0-9a-f]{8})-([0-9]{1,9})-\w+")  # names the machine and the process
_crowded: set[Path] = set()


@contextmanager
def atomic_write(path: PathLike) -> Iterator[Path]:
    """Yield a temporary path to write to, which replaces `path` once the block ends without an error.

    It has the same name as `path`, in a folder of its own, so libraries that go by the extension still work. If the
    process is killed, the next write beside it removes that folder. An `OSError` names `path`.
    """
    path = Path(path)
    with errors_naming(path):
        if path.exists() and not (path.is_file() or path.is_dir()):
            yield path  # a pipe or a device, such as /dev/stdout, must not be replaced
            return
        target = Path(os.path.realpath(path))
        _remove_abandoned(target.parent)
        with tempfile.TemporaryDirectory(prefix=f"{_PREFIX}{_machine()}-{os.getpid()}-", dir=target.parent) as folder:
            temporary = Path(folder, path.name)
            yield temporary
            flush_to_disk(temporary)
            if target.is_file():
                shutil.copymode(target, temporary)
            temporary.replace(target)


def flush_to_disk(path: Path) -> None:
    """Wait until a file is on the disk, which is when a full one may first say so."""
    with path.open("rb+") as written:
        os.fsync(written.fileno())


@contextmanager
def errors_naming(path: PathLike) -> Iterator[None]:
    """Give this name to an `OSError` that has none, or that of a temporary file, which the user never saw."""
    try:
        yield
    except OSError as error:
        if error.filename is not None and _PREFIX not in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror or str(error), os.fspath(path)) from None


def stamp(file: PathLike | int) -> tuple[int, ...]:
    """What changes when a file is written to or replaced."""
    status = os.stat(file)
    return status.st_ino, status.st_size, status.st_mtime_ns


def _machine() -> str:
    """Tells apart the machines and containers that share a disk, since each numbers its processes by itself."""
    namespace = ""
    with suppress(OSError):
        namespace = os.readlink("/proc/self/ns/pid")
    return f"{zlib.crc32(os.fsencode(platform.node() + namespace)):08x}"


def _remove_abandoned(parent: Path) -> None:
    if parent in _crowded:
        return
    names = []
    with suppress(OSError):  # a folder may be writable without being readable
        names = os.listdir(parent)
    if len(names) > CROWDED_ENTRIES:
        _crowded.add(parent)
    for match in filter(None, map(_TEMPORARY.fullmatch, names)):
        folder = parent / match[0]
        with suppress(OSError):  # its writer may finish meanwhile, or be another user
            changed = max(path.stat().st_mtime for path in (folder, *folder.iterdir()))
            if time.time() - changed > ABANDONED_SECONDS or (match[1] == _machine() and _has_ended(int(match[2]))):
                shutil.rmtree(folder)


def _has_ended(process: int) -> bool:
    if os.name != "posix":  # on Windows, asking would kill it
        return False
    try:
        os.kill(process, 0)
    except ProcessLookupError:
        return True
    return False
