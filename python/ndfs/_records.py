"""Records, a RecordIO file as a sequence."""

import io
import operator
import os
import struct
from collections.abc import Iterable, Iterator
from typing import Any, overload

import numpy
from numpy.typing import NDArray

from ._connect import Path, absolute
from ._recordio import RecordFile

# MXNet's image header: a count of labels, a label, and two ids.
_IMAGE_HEADER = struct.Struct("<I4s16x")
_LABEL_BYTES = 4
# How many records an iteration fetches side by side.
_ITERATION_BATCH = 256


class Records:
    """The records of a RecordIO file, in the order of its listing. It works as a torch Dataset.

    path, socket: as for `load`.

    It reads one version of the file, in threads and in forked or spawned workers too. Once that
    version cannot be read, it raises an `Error` of the kind "changed".

    A subclass may decode in `__getitem__`. What it reads of its own record there comes from the
    batch that `__getitems__` has fetched.
    """

    __module__ = "ndfs"

    def __init__(self, path: Path, *, socket: Path | None = None) -> None:
        name = os.fsdecode(path)
        self._file = RecordFile(name, absolute(os.fsdecode(socket))) if socket else RecordFile(absolute(name))
        self._keys: NDArray[Any] | None = None
        self._batch: dict[int, bytes] = {}

    def __repr__(self) -> str:
        return f"<ndfs.Records: {self._file.count} in {self._file.name!r}>"

    def __len__(self) -> int:
        return self._file.count

    @overload
    def __getitem__(self, index: slice) -> list[bytes]: ...
    @overload
    def __getitem__(self, index: int) -> bytes: ...
    def __getitem__(self, index: int | slice) -> bytes | list[bytes]:
        if isinstance(index, slice):
            return self._file.read(list(range(self._file.count)[index]))
        return self._record(index)

    def __getitems__(self, indices: Iterable[int]) -> list[Any]:
        """Return several items, whose records are fetched side by side."""
        if type(self).__getitem__ is Records.__getitem__:
            return self._file.read([self._position(index) for index in indices])
        # A subclass may have more items than records.
        indices, count = [operator.index(index) for index in indices], self._file.count
        positions = [index % count for index in indices if -count <= index < count]
        records = self._file.read(positions)
        # If another thread replaces the batch meanwhile, a record is only read again.
        self._batch = dict(zip(positions, records, strict=True))
        try:
            return [self[index] for index in indices]
        finally:
            self._batch = {}

    def __iter__(self) -> Iterator[Any]:
        for first in range(0, len(self), _ITERATION_BATCH):
            yield from self.__getitems__(range(first, min(first + _ITERATION_BATCH, len(self))))

    @property
    def keys(self) -> NDArray[Any]:
        """The key of each record: int64 if all are integers, and else strings. Without an .idx, positions."""
        if self._keys is None:
            self._keys = numpy.load(io.BytesIO(self._file.keys()))
        return self._keys

    def label(self, index: int) -> NDArray[numpy.float32]:
        """Return the one or more labels in a record's image header."""
        record, start, label = self._image_record(index)
        labels = record[_IMAGE_HEADER.size : start] if start > _IMAGE_HEADER.size else label
        return numpy.frombuffer(labels, "<f4").copy()

    def image(self, index: int) -> bytes:
        """Return what follows a record's image header, which is usually a JPEG or a PNG."""
        record, start, _ = self._image_record(index)
        return record[start:]

    def _image_record(self, index: int) -> tuple[bytes, int, bytes]:
        """Return a record, where its picture starts, and the label within its header."""
        record = self._record(index)
        if len(record) >= _IMAGE_HEADER.size:
            count, label = _IMAGE_HEADER.unpack_from(record)
            if (start := _IMAGE_HEADER.size + count * _LABEL_BYTES) <= len(record):
                return record, start, label
        raise ValueError(f"{self._file.name}: record {index} has no image header")

    def _record(self, index: int) -> bytes:
        position = self._position(index)
        return self._batch.get(position) or self._file.read([position])[0]

    def _position(self, index: int) -> int:
        position, count = operator.index(index), self._file.count
        if not -count <= position < count:
            raise IndexError(f"{self._file.name} has {count} records, and none at {position}")
        return position % count
