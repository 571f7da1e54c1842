"""An uncompressed .npz file, whose arrays are read as they lie: `numpy.load` can neither map them nor distrust them."""

from __future__ import annotations

import io
import mmap
import re
import struct
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
from zlib_ng import zlib_ng

from bellwright.model import ModelError
from bellwright.runtime.arrays import Index
from bellwright.runtime.files import stamp

PIECE_BYTES = 1 << 20  # read at a time, so that its checksum is taken while it is in the cache
ALIGNMENT = 64
_ZIP_HEADER = struct.Struct("<26xHH")  # ends with the lengths of the name and of the extra field
_ZIP64_FIELD = 20  # bytes
_PADDING_FIELD = 0xD935  # the identifier that zipalign uses
_NPY_HEADER = re.compile(
    rb"\x93NUMPY\x01\x00..\{'descr': '([<|](?:b1|u1|i4|i8|f8))', 'fortran_order': False, "
    rb"'shape': \((\d{1,18}),\), \} *\n",
    re.DOTALL,
)


def write_npz(path: Path, arrays: Mapping[str, Index]) -> None:
    """Write what `numpy.savez` does, but with each array aligned, so that kernels can run on the mapped file."""
    with path.open("wb") as file, zipfile.ZipFile(file, "w") as archive:
        for name, array in arrays.items():
            info = zipfile.ZipInfo(f"{name}.npy")
            padding = -(file.tell() + _ZIP_HEADER.size + len(info.filename) + _ZIP64_FIELD + 4) % ALIGNMENT
            info.extra = struct.pack(f"<HH{padding}x", _PADDING_FIELD, padding)
            with archive.open(info, "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, np.lib.format.header_data_from_array_1_0(array))
                member.write(np.ascontiguousarray(array).view(np.uint8).data)


class _Member(NamedTuple):
    start: int  # of the elements in the file
    dtype: np.dtype[np.generic]
    length: int
    header_sum: int
    checksum: int


class Npz:
    """The one-dimensional arrays of a .npz file. No size is believed unless the file has that many bytes."""

    def __init__(self, path: Path, *, memory_map: bool = False) -> None:
        self.path, self._memory_map = path, memory_map
        try:
            with path.open("rb") as file, zipfile.ZipFile(file) as archive:
                self._listed = {info.filename.removesuffix(".npy"): info for info in archive.infolist()}
                self._stamp, self._size = stamp(file.fileno()), file.seek(0, io.SEEK_END)
        except (zipfile.BadZipFile, NotImplementedError, ValueError) as error:
            raise ModelError(f"{path}: this is not a .npz file, or it is damaged or cut short ({error}).") from None
        if sum(info.compress_size for info in self._listed.values()) > self._size:
            raise ModelError(f"{path}: the file is damaged: its arrays claim more bytes than it has.")

    def __contains__(self, name: str) -> bool:
        return name in self._listed

    def map(self, name: str, kinds: str, length: int | None = None) -> Index:
        """An array that is read from the file only where it is used. Copy what is needed, and let go of it."""
        return self._mapped(self._member(name, kinds, length))

    def copy(self, mapped: Index) -> Index:
        """A copy of a piece of a mapped array. The mapped pages are let go, or the process would hold it twice."""
        copy = mapped.copy()
        if hasattr(mmap, "MADV_DONTNEED"):
            self._content.madvise(mmap.MADV_DONTNEED)
        return copy

    def load(self, name: str, kinds: str, length: int | None = None) -> Index:
        """An array that has been checked against its checksum. It is a copy, unless `memory_map` was asked for."""
        member = self._member(name, kinds, length)
        if self._memory_map and member.start % member.dtype.itemsize == 0:
            array = self._mapped(member)
            checksum = zlib_ng.crc32(array.data, member.header_sum)
        else:
            array, checksum = np.empty(member.length, member.dtype), member.header_sum
            content = array.view(np.uint8).data
            with self._opened() as file:
                file.seek(member.start)
                for start in range(0, len(content), PIECE_BYTES):
                    piece = content[start : start + PIECE_BYTES]
                    checksum = zlib_ng.crc32(piece[: file.readinto(piece)], checksum)
        if checksum != member.checksum:
            raise self._damaged(name, "does not match its checksum")
        return array

    @contextmanager
    def _opened(self) -> Iterator[io.BufferedReader]:
        with self.path.open("rb") as file:
            if stamp(file.fileno()) != self._stamp:
                raise ModelError(f"{self.path}: the file has changed since it was opened. Read it again.")
            yield file

    @cached_property
    def _content(self) -> mmap.mmap:
        with self._opened() as file:
            return mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)

    def _mapped(self, member: _Member) -> Index:
        return np.frombuffer(self._content, member.dtype, member.length, member.start)

    def _member(self, name: str, kinds: str, length: int | None) -> _Member:
        if (info := self._listed.get(name)) is None:
            raise self._damaged(name, "is missing")
        if info.compress_type != zipfile.ZIP_STORED:
            raise ModelError(f"{self.path}: the arrays are compressed. Save them with numpy.savez, which does not.")
        if not 0 <= info.header_offset <= self._size - _ZIP_HEADER.size:
            raise self._damaged(name, "lies outside the file")
        with self._opened() as file:
            file.seek(info.header_offset)
            start = file.seek(sum(_ZIP_HEADER.unpack(file.read(_ZIP_HEADER.size))), io.SEEK_CUR)
            header = _NPY_HEADER.match(file.read(512))
        if not header or (dtype := np.dtype(header[1].decode())).str[1:] not in kinds.split():
            raise self._damaged(name, f"is not a one-dimensional, little-endian array of the type {kinds}")
        found = int(header[2])
        if header.end() + found * dtype.itemsize != info.compress_size or start + info.compress_size > self._size:
            raise self._damaged(name, "is not as long as it claims")
        if length not in (None, found):
            raise self._damaged(name, f"has {found:,} elements where {length:,} are needed")
        return _Member(start + header.end(), dtype, found, zlib_ng.crc32(header[0]), info.CRC)

    def _damaged(self, name: str, cause: str) -> ModelError:
        return ModelError(f"{self.path}: the file is damaged: the array {name!r} {cause}.")
