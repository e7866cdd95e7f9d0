"""One conversation with the daemon. The Go packages fdconn and wire describe the protocol."""

import array
import contextlib
import errno
import json
import os
import socket
import struct
import threading
from typing import Any

from ._errors import Error

VERSION = 1
_HEADER = struct.Struct("<III")
_MAX_FILES = 32


class Message:
    """Its receiver owns the descriptors, and closes them by leaving a `with` block."""

    def __init__(self) -> None:
        self.call = 0
        self.body: dict[str, Any] = {}
        self.descriptors = array.array("i")

    def __enter__(self) -> "Message":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        while self.descriptors:
            os.close(self.descriptors.pop())


def _error_of(event: dict[str, Any]) -> Error:
    # An old daemon sends neither errno nor kind, only whether something is missing.
    number = event.get("errno") or (errno.ENOENT if event.get("missing") else None)
    error = Error(number, event["error"]) if number else Error(event["error"])
    error.kind = event.get("kind", error.kind)
    return error


class Connection:
    """One thread receives, and any may send."""

    def __init__(self, path: str) -> None:
        self._process = os.getpid()
        self._sending = threading.Lock()
        self._socket = socket.socket(socket.AF_UNIX)
        try:
            self._socket.settimeout(None)  # whatever the default: the daemon bounds its own waits
            try:
                self._connect(path)
            except ConnectionRefusedError:
                self._connect(path)  # a new daemon may have taken the path since it was opened
        except OSError as error:
            self._socket.close()
            raise Error(error.errno, f"no ndfs daemon answers at {path}: {error.strerror}") from error

    def _connect(self, path: str) -> None:
        # A socket's address holds only 107 bytes, and this name for it is short.
        handle = os.open(path, os.O_PATH)
        try:
            self._socket.connect(f"/proc/self/fd/{handle}")
        finally:
            os.close(handle)

    def hang_up(self) -> None:
        """End the conversation, although a forked child may hold the socket too."""
        if self._process == os.getpid():
            with contextlib.suppress(OSError):
                self._socket.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        self.hang_up()
        self._socket.close()

    def send(self, body: dict[str, Any], call: int = 0) -> None:
        encoded = json.dumps(body).encode()
        # If the daemon has hung up, the next receive says why.
        with self._sending, contextlib.suppress(ConnectionError):
            self._socket.sendall(_HEADER.pack(len(encoded), call, 0) + encoded, socket.MSG_NOSIGNAL)

    def receive(self) -> Message:
        """Return the next message, or raise the error that it reports."""
        message = Message()
        try:
            self._receive(message)
            if message.body.get("error"):
                raise _error_of(message.body)
        except BaseException as error:
            message.close()
            if isinstance(error, ConnectionError):
                raise Error("the ndfs daemon ended before it had answered") from error
            raise
        return message

    def _receive(self, message: Message) -> None:
        room = socket.CMSG_SPACE(_MAX_FILES * message.descriptors.itemsize)
        header, rights, _, _ = self._socket.recvmsg(_HEADER.size, room, socket.MSG_CMSG_CLOEXEC)
        for _, _, data in rights:
            message.descriptors.frombytes(data)
        length, message.call, count = _HEADER.unpack(header + self._read(_HEADER.size - len(header)))
        if count != len(message.descriptors):
            raise Error(
                f"{len(message.descriptors)} of {count} descriptors arrived: too many files may be open"
            )
        message.body = json.loads(self._read(length))

    def _read(self, length: int) -> bytearray:
        data = bytearray(length)
        rest = memoryview(data)
        while rest:
            count = self._socket.recv_into(rest)
            if count == 0:
                raise ConnectionResetError
            rest = rest[count:]
        return data
