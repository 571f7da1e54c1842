"""The container of a UMB file: a tar file of little-endian arrays, which may be compressed with gzip or xz."""

from __future__ import annotations

import lzma
import tarfile
from collections.abc import Callable, Iterator, Mapping
from gzip import BadGzipFile
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from zlib_ng import gzip_ng, zlib_ng

from bellwright.formats.document import Document
from bellwright.formats.limits import check_size
from bellwright.model import ModelError
from bellwright.model.validate import are_offsets
from bellwright.runtime.arrays import Index, Mask, Vector, frozen

# A member is refused unread if it has more bytes than the index could call for, which is a fixed allowance for text
# and this many for each state, choice or branch (a rational of 2,048 bits).
TEXT_BYTES, BYTES_PER_ELEMENT = 16 << 20, 256
PIECE_BYTES = 1 << 20  # converted or unpacked at a time, so that they are copied while still in the cache
MOST_MEMBERS, MOST_HEADER_BYTES = 100_000, 4 << 20
_DAMAGE: Any = (tarfile.TarError, BadGzipFile, zlib_ng.error, lzma.LZMAError, EOFError, ValueError)
_OPENERS: dict[bytes, Any] = {b"\x1f\x8b": gzip_ng.open, b"\xfd7": lzma.open}


class Archive:
    """The members of a UMB file. Each array is checked against the length that the index gives for it."""

    index: Document

    def __init__(self, path: Path) -> None:
        self.path = path
        self._members: dict[str, Index] = {}
        self._unread: dict[str, None] = {}
        for name, content in unpack(path, self._is_wanted):
            self._members[name] = content
            if name == "index.json":
                self.index = Document.parse(content.tobytes(), f"{path}: index.json")
        if "index.json" not in self:
            raise ModelError(f"{path}: the archive has no index.json, which every UMB file has.")

    def _is_wanted(self, name: str, size: int) -> bool:
        if name in self._unread:
            raise ModelError(f"{self.path}: the archive has {name} twice.")
        self._unread[name] = None
        if name.startswith("valuations/"):
            return False
        if size > TEXT_BYTES and "index.json" in self:
            system = self.index.part("transition-system")
            if size > BYTES_PER_ELEMENT * max(map(system.count, ("#states", "#choices", "#branches"))):
                raise ModelError(f"{self.path}: {name} has {size:,} bytes, far more than the index calls for.")
        return True

    def __contains__(self, name: str) -> bool:
        return name in self._members

    def unread(self) -> list[str]:
        """The names of the members that nothing has asked for."""
        return [name for name in self._unread if name != "index.json"]

    def _take(self, name: str) -> Index:
        self._unread.pop(name, None)
        return self._members.get(name, np.empty(0, np.uint8))

    def array(self, name: str, dtype: str, count: int) -> Index:
        """An array of `count` elements, which are zeros if it is left out."""
        size = count * np.dtype(dtype).itemsize
        if name not in self:
            check_size(self.path, size, name)
            return np.zeros(count, dtype)
        if len(member := self._take(name)) != size:
            raise ModelError(f"{self.path}: {name} has {len(member):,} bytes, where the index calls for {size:,}.")
        return member.view(dtype)

    def offsets(self, name: str, count: int, total: int) -> Index:
        """Where each of `count` ranges starts among `total` things. Left out, each range has one."""
        offsets = frozen(self.array(name, "<i8", count + 1) if name in self else np.arange(count + 1))
        if not are_offsets(offsets, total):
            raise ModelError(f"{self.path}: {name} must rise from 0 to {total:,}, as the index says.")
        return offsets

    def mask(self, name: str, count: int) -> Mask:
        """`count` bits, which are packed with the lowest first and padded to 64."""
        return np.unpackbits(self.array(name, "u1", -(-count // 64) * 8), count=count, bitorder="little").view(np.bool_)

    def numbers(self, name: str, kind: Document, count: int) -> Vector:
        """An array of doubles or rationals, as floats."""
        declared, bits = kind.get("type", str), kind.count("size", 0)
        if declared == "double" and bits in (0, 64):
            return self.array(name, "<f8", count)
        if declared != "rational" or bits % 128:
            raise ModelError(f"{self.path}: {name} must hold doubles or rationals, not {declared!r} of {bits} bits.")
        if name not in self or not count:
            return self.array(name, "<f8", count)
        width = max(1, bits // 128)
        return _quotients(self.array(name, "<u8", 2 * width * count).reshape(count, 2, width))

    def strings(self, folder: str, count: int) -> list[str]:
        """The `count` strings of a folder."""
        text = self._take(f"{folder}/strings.bin").tobytes()
        ends = self.offsets(f"{folder}/string-mapping.bin", count, len(text)).tolist()
        try:
            return [text[start:stop].decode() for start, stop in pairwise(ends)]
        except UnicodeDecodeError as error:
            raise ModelError(
                f"{self.path}: {folder}/strings.bin has {error.object[:40]!r}, which is not UTF-8 text."
            ) from None


def _quotients(words: Index) -> Vector:
    """Signed numerators over unsigned denominators, each in 64-bit words with the lowest first."""
    numerators, denominators = words[:, 0, 0].view("<i8"), words[:, 1, 0]
    is_small = (np.abs(numerators.astype(np.float64)) < 2**53) & (denominators < 2**53)
    is_small &= (words[:, 0, 1:].view("<i8") == (numerators >> 63)[:, None]).all(axis=1) & ~words[:, 1, 1:].any(axis=1)
    with np.errstate(all="ignore"):
        quotients: Vector = numerators / denominators
    large = words[~is_small].reshape(-1, 2 * words.shape[2])
    distinct, which = np.unique(large.view(f"V{large.shape[1] * 8}").ravel(), return_inverse=True)
    quotients[~is_small] = np.array([_quotient(rational) for rational in distinct.tolist()])[which]
    return quotients


def _quotient(rational: bytes) -> float:
    half = len(rational) // 2
    try:
        return int.from_bytes(rational[:half], "little", signed=True) / int.from_bytes(rational[half:], "little")
    except ArithmeticError:
        return np.nan


class Member(NamedTuple):
    """An array to write, which is made a piece at a time."""

    length: int
    dtype: str
    piece: Callable[[int, int], Index]  # the elements from a start to before a stop

    @classmethod
    def of(cls, array: Index, dtype: str) -> Member:
        return cls(len(array), dtype, lambda start, stop: array[start:stop])


def pack(path: Path, members: Mapping[str, Member]) -> None:
    """Write a plain tar file, which is many times as quick to write and read as a compressed one."""
    with path.open("wb") as file:
        for name, (length, dtype, piece) in members.items():
            header, step = tarfile.TarInfo(name), PIECE_BYTES // np.dtype(dtype).itemsize
            header.size = length * np.dtype(dtype).itemsize
            file.write(header.tobuf())
            for start in range(0, length, step):
                file.write(np.ascontiguousarray(piece(start, min(start + step, length)), dtype).data)
            file.write(bytes(-header.size % tarfile.BLOCKSIZE))
        file.write(bytes(2 * tarfile.BLOCKSIZE))


def unpack(path: Path, is_wanted: Callable[[str, int], bool]) -> Iterator[tuple[str, Index]]:
    """The name and the bytes of each member that is wanted, given its name and its size."""
    with path.open("rb") as file:
        opener = _OPENERS.get(file.read(2), open)
    try:
        with opener(path, "rb") as stream:
            yield from _members(path, stream, is_wanted)
    except ModelError:
        raise
    except _DAMAGE as error:
        raise ModelError(f"{path}: this is not a UMB archive, or it is damaged or cut short ({error}).") from None


def _members(path: Path, stream: Any, is_wanted: Callable[[str, int], bool]) -> Iterator[tuple[str, Index]]:
    bounded: Any = _Bounded(path, stream)
    archive = tarfile.TarFile(fileobj=bounded)
    for count, member in enumerate(archive):
        if count == MOST_MEMBERS:
            raise ModelError(f"{path}: the archive has more than the limit of {MOST_MEMBERS:,} members.")
        name, bounded.header_bytes = member.name.removeprefix("./").lstrip("/"), 0
        if member.issparse() or not (member.isreg() or member.isdir()):
            raise tarfile.ReadError(f"{name} is not a plain file")
        if member.isreg() and is_wanted(name, member.size):
            bounded.allow(member.size)
            content = np.empty(member.size, np.uint8)
            for start in range(0, member.size, PIECE_BYTES):
                if stream.readinto(piece := content[start : start + PIECE_BYTES].data) < len(piece):
                    raise EOFError(f"{name} ends early")
            yield name, content
    # An absent member stands for zeros, so none may be lost: the archive must end in a block of zeros, and only that.
    if stream.tell() < archive.offset + tarfile.BLOCKSIZE:
        raise EOFError("its end is missing")
    while rest := stream.read(PIECE_BYTES):  # this also makes a compressed stream check its sum
        bounded.allow(0)
        if rest.strip(b"\0"):
            raise tarfile.ReadError("a member's header is unreadable")


class _Bounded:
    """A stream that refuses to go past the size limit, whatever a tar header asks of it."""

    def __init__(self, path: Path, stream: Any) -> None:
        self._path, self._stream, self.tell = path, stream, stream.tell
        self.header_bytes = 0  # since the last member: newer Pythons read a huge header in small pieces

    def allow(self, size: int) -> None:
        if size < 0:
            raise tarfile.ReadError("a header points backwards")
        check_size(self._path, self.tell() + size, "the unpacked archive")

    def read(self, size: int) -> Any:
        self.allow(size)
        self.header_bytes += size
        if self.header_bytes > MOST_HEADER_BYTES:
            raise ModelError(f"{self._path}: a member's header is past the limit of {MOST_HEADER_BYTES >> 20} MB.")
        return self._stream.read(size)

    def seek(self, position: int) -> None:
        self.allow(position + 1 - self.tell())
        self._stream.seek(position)
