"""Reads one version of a RecordIO file: a local one directly, and any other through a daemon."""

import contextlib
import errno
import functools
import os
import struct
from collections.abc import Callable
from typing import Any, TypeVar

from . import _private
from ._connect import connect, shown
from ._daemon import ask
from ._errors import DaemonEnded, Error, failure
from ._memory import when_collected
from ._wire import Connection

# A record is one or more parts, as the Go package recordio describes.
_MAGIC = b"\x0a\x23\xd7\xce"
_PART = struct.Struct("<4sI")
_LENGTH_BITS = 29
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)

_Result = TypeVar("_Result")


class RecordFile:
    """It may be used by several threads, inherited by a fork, and pickled."""

    def __init__(self, path: str, socket: str | None = None, version: str | None = None) -> None:
        self._path, self._socket, self._version = path, socket, version
        self.name = shown(path)
        self._idle: list[_Session] = []
        self._local: _LocalFile | None = None
        self._with_session(self._open)

    def __reduce__(self) -> Any:
        return RecordFile, (self._path, self._socket, self._version)

    def _open(self, session: "_Session") -> None:
        self.count: int = session.description["count"]
        if session.has_local_file:
            self._local = session.local_file(self.name)

    def read(self, positions: list[int]) -> list[bytes]:
        if self._local:
            return self._local.read(positions)
        records: list[bytes] = []
        while rest := positions[len(records) :]:
            records += self._with_session(lambda session: session.fetch(positions=rest))
        return records

    def keys(self) -> bytes:
        """Return the file keys.npy."""
        return self._with_session(lambda session: session.fetch(table="keys")[0])

    def _with_session(self, use: Callable[["_Session"], _Result]) -> _Result:
        try:
            return self._use(self._take_idle() or self._connect(), use)
        except DaemonEnded:
            self._idle.clear()  # a session lasts long, so its daemon may well have been replaced
        return self._use(self._connect(), use)

    def _use(self, session: "_Session", use: Callable[["_Session"], _Result]) -> _Result:
        try:
            result = use(session)
        except BaseException:
            session.close()
            raise
        if self._local:
            session.close()
        else:
            self._idle.append(session)
        return result

    def _take_idle(self) -> "_Session | None":
        with contextlib.suppress(IndexError):
            while (session := self._idle.pop()).process != os.getpid():
                session.close()  # it is the parent's
            return session
        return None

    def _connect(self) -> "_Session":
        try:
            session = self._start_session()
        except Error as error:
            if self._version is None or error.kind != "not_found":
                raise
            raise _changed(self.name) from error
        self._version = self._version or session.description["version"]
        if session.description["version"] != self._version:
            session.close()
            raise _changed(self.name)
        return session

    def _start_session(self) -> "_Session":
        connection, within = connect(self._path, self._socket)
        try:
            if connection:
                return _Session(connection, within)
        except Error as error:
            if "unknown request" not in str(error):
                raise
            if self._socket:
                raise Error(f"the daemon at {self._socket} is too old to serve Records: replace it") from None
        # The mount's own daemon is out of reach or too old, so a private one reads the mount's files.
        return _Session(_private.connect(), os.fsencode(self._path))


def _changed(name: str) -> Error:
    return Error(errno.ESTALE, f"{name} has been replaced or changed since it was opened")


class _Session:
    """A conversation in which the daemon writes what is wanted to a buffer. One thread uses it at a time."""

    def __init__(self, connection: Connection, path: bytes) -> None:
        self._connection, self.process = connection, os.getpid()
        self._descriptors: list[int] = []
        self.close = functools.partial(_close, connection, self._descriptors)
        when_collected(self, self.close)
        try:
            ask(connection, "records", path, None)
            message = connection.receive()
        except BaseException:
            connection.close()
            raise
        self._descriptors += message.descriptors
        self._call = message.call
        self.description: dict[str, Any] = message.body["records"]
        self.has_local_file = len(self._descriptors) > 1

    def local_file(self, name: str) -> "_LocalFile":
        [offsets] = self.fetch(table="offsets")
        return _LocalFile(name, self._descriptors.pop(), self.description, offsets)

    def fetch(self, **wanted: object) -> list[bytes]:
        """Return a table, or the records at the first one or more of some positions."""
        self._connection.send(wanted, self._call)
        fetched: dict[int, bytes] = {}
        self._call = 0
        while not self._call:
            with self._connection.receive() as message:
                self._call = message.call
                for i, offset, length in message.body.get("places", ()):
                    fetched[i] = _read(self._descriptors[0], offset, length)
        return [fetched[i] for i in range(len(fetched))]


def _close(connection: Connection, descriptors: list[int]) -> None:
    connection.close()
    while descriptors:
        os.close(descriptors.pop())


def _read(descriptor: int, offset: int, length: int) -> bytes:
    data = os.pread(descriptor, length, offset)
    # Linux reads at most 2 GiB at a time, which a table can exceed.
    while len(data) < length and (more := os.pread(descriptor, length - len(data), offset + len(data))):
        data += more
    return data


class _LocalFile:
    """It needs no daemon, and keeps its version if the file is replaced by a rename."""

    def __init__(self, name: str, descriptor: int, description: dict[str, Any], offsets: bytes) -> None:
        self._name, self._descriptor, self._offsets = name, descriptor, memoryview(offsets).cast("q")
        self._stamp = description["size"], description["modified"]
        when_collected(self, functools.partial(os.close, descriptor))

    def read(self, positions: list[int]) -> list[bytes]:
        try:
            return [self._record(position) for position in positions]
        finally:
            # A rewrite in place is also the cause of whatever else went wrong.
            now = os.fstat(self._descriptor)
            if (now.st_size, now.st_mtime_ns) != self._stamp:
                raise _changed(self._name)

    def _record(self, position: int) -> bytes:
        offset, parts = self._offsets[position], list[bytes]()
        while True:
            header = os.pread(self._descriptor, _PART.size, offset)
            magic, word = _PART.unpack(header.ljust(_PART.size, b"\xff"))
            flag, length = divmod(word, 1 << _LENGTH_BITS)
            if offset + _PART.size + length > self._stamp[0] and magic == _MAGIC:
                raise self._corrupt(position, "the file is cut short")
            if magic != _MAGIC or flag not in ((_MIDDLE, _LAST) if parts else (_WHOLE, _FIRST)):
                raise self._corrupt(position, f"offset {offset} holds no part of a record")
            parts.append(_read(self._descriptor, offset + _PART.size, length))
            if flag in (_WHOLE, _LAST):
                return _MAGIC.join(parts)  # the writer splits a record wherever it holds the magic
            offset += _PART.size + length

    def _corrupt(self, position: int, reason: str) -> Error:
        return failure("corrupt", f"{self._name}: the record at position {position}: {reason}")
