"""Finds the daemon that serves a path: the one at a socket, that of a mount, or the private one."""

import errno
import functools
import os
import re
import urllib.parse
from collections.abc import Callable
from typing import ParamSpec, TypeVar

from . import _private
from ._errors import Error
from ._wire import Connection

Path = str | os.PathLike[str]
_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def connect(path: str, socket: Path | None) -> tuple[Connection | None, bytes]:
    """Return a connection, and the daemon's name for the path.

    There is no connection for a path in a mount whose socket cannot be reached.
    """
    if socket:
        return Connection(os.fsdecode(socket)), os.fsencode(path)
    path = absolute(path)
    in_mount = _find_mount(path) if path.startswith("/") else None
    if in_mount is None:
        return _private.connect(), os.fsencode(path)
    existing, within = in_mount
    try:
        return Connection(os.fsdecode(os.getxattr(existing, "user.ndfs.socket"))), within
    except OSError:
        return None, within


def retried(call: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Make a call once more if the private daemon ends during it, as when a fork outlives its parent."""

    @functools.wraps(call)
    def twice(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            return call(*args, **kwargs)
        except _private.PrivateDaemonEnded:
            pass  # outside this block, the memory of the first attempt is free
        return call(*args, **kwargs)

    return twice


def absolute(path: str) -> str:
    """Return a URL of a store, or a local path that means the same to any other process."""
    if local := re.match(r"file://(localhost)?(?=/)", path, re.IGNORECASE):
        path = urllib.parse.unquote(path[local.end() :], errors="surrogateescape")
    if re.match(r"[^/]*://", path):
        return path
    if not path:
        raise Error(errno.ENOENT, "a path cannot be empty")
    try:
        # It is not normalised, since ".." after a link leads to the parent of the link's target.
        path = path if path.startswith("/") else os.path.join(os.getcwd(), path)
    except FileNotFoundError:
        raise Error(errno.ENOENT, f"{path}: the working directory has been removed") from None
    return re.sub(r"^/(proc/self|dev(?=/fd/))(?=/)", f"/proc/{os.getpid()}", path)


def shown(path: str) -> str:
    """Return a path for a message. The query of a web address is a credential."""
    return path.partition("?")[0] if re.match(r"https?://", path, re.IGNORECASE) else path


def _find_mount(path: str) -> tuple[str, bytes] | None:
    """If a path leads into a mount, return the longest start of it that exists, and its name in the mount.

    The rest is left to the daemon, which can say why a view is impossible, and can look into a plain file.
    """
    existing = path
    while True:
        try:
            within = os.getxattr(existing, "user.ndfs.path")
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ENOTDIR, errno.ESTALE) and existing.strip("/"):
                existing = os.path.dirname(existing)
                continue
            if error.errno in (errno.ENODATA, errno.ENOTSUP):
                return None
            reason = "the daemon of its mount has ended" if error.errno == errno.ENOTCONN else error.strerror
            raise Error(error.errno, f"{path}: {reason}") from error
        rest = path[len(existing) :].lstrip("/")
        return existing, os.path.join(within, os.fsencode(rest)) if rest else within
