"""One conversation with the daemon. The Go packages fdconn and wire describe the protocol."""

import array
import contextlib
import errno
import json
import os
import socket
import struct
import threading
from collections.abc import Callable
from typing import Any

from ._errors import DaemonEnded, Error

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


def _dial(path: str) -> socket.socket:
    dialed = socket.socket(socket.AF_UNIX)
    try:
        dialed.settimeout(None)
        try:
            _connect(dialed, path)
        except ConnectionRefusedError:
            _connect(dialed, path)  # a new daemon may have taken the path since it was opened
    except OSError as error:
        dialed.close()
        raise Error(error.errno, f"no ndfs daemon answers at {path}: {error.strerror}") from error
    return dialed


def _connect(dialed: socket.socket, path: str) -> None:
    # A socket's address holds only 107 bytes, and this name for it is short.
    handle = os.open(path, os.O_PATH)
    try:
        dialed.connect(f"/proc/self/fd/{handle}")
    finally:
        os.close(handle)


def _ended() -> Error:
    return DaemonEnded("the ndfs daemon ended before it had answered")


class Connection:
    """One thread receives, and any may send."""

    def __init__(self, peer: str | socket.socket, ended: Callable[[], Error] = _ended) -> None:
        """Connect to a path, or take over a socket. ended makes the error for a hang-up."""
        self._process, self._ended = os.getpid(), ended
        self._sending = threading.Lock()
        self._socket = _dial(peer) if isinstance(peer, str) else peer
        self._socket.settimeout(None)  # whatever the default: the daemon bounds its own waits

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

    def pass_socket(self, passed: socket.socket) -> bool:
        """Send a socket, unless the daemon has hung up. So short a frame is never mixed with a fork's."""
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, array.array("i", [passed.fileno()]))
        try:
            self._socket.sendmsg([_HEADER.pack(0, 0, 1)], [rights], socket.MSG_NOSIGNAL)
        except ConnectionError:
            return False
        return True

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
                raise self._ended() from error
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
