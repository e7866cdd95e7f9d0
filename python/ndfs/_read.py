"""load and share."""

import contextlib
import errno
import os
import re
from collections.abc import Iterable
from typing import Any, Literal

from . import _daemon, _mount
from ._arrays import Framework, Tensor
from ._cuda import Device
from ._errors import Error
from ._wire import Connection

Path = str | os.PathLike[str]


def load(
    path: Path,
    *,
    framework: Literal["numpy", "torch"] = "numpy",
    device: object = "cpu",
    names: Iterable[str] | None = None,
    socket: Path | None = None,
) -> Any:
    """Copy tensors into private, writable memory, which nothing outside this process can touch.

    path: a container or one tensor in a mount. With `socket`, a path relative to the source.
    framework: the kind of array. On a GPU, "numpy" gives `DeviceArray`s.
    device: "cpu" or "cuda:N", in this process's numbering. A `torch.device` will do.
    names: stems of tensors, with operations if wanted, such as "fc@0:128". By default, all.
    socket: that of `ndfs serve`, or of a mount that this process cannot see.

    The result is a dict by stored name, or a list if the container has no names.
    Tied tensors are one object.
    """
    return _read(path, framework, device, names, socket, share=False)


def share(
    path: Path,
    *,
    framework: Literal["numpy", "torch"] = "numpy",
    device: object = "cpu",
    names: Iterable[str] | None = None,
    socket: Path | None = None,
) -> Any:
    """Map tensors, so that all jobs on the host use one copy. Arguments and result are those of `load`.

    NumPy arrays and GPU tensors are read-only, and torch's CPU tensors are copy-on-write.
    What cannot be shared is copied: see `is_shared`. The arrays outlive the daemon, but a local
    source must not be rewritten in place while they exist.
    """
    return _read(path, framework, device, names, socket, share=True)


def _read(
    path: Path, framework: str, device: object, names: Iterable[str] | None, socket: Path | None, share: bool
) -> Any:
    path, ordinal, wanted = os.fsdecode(path), _ordinal(device), _listed(names)
    maker = Framework(framework, on_gpu=ordinal is not None)
    gpu = None if ordinal is None else Device(ordinal)
    connection, within = (Connection(os.fsdecode(socket)), os.fsencode(path)) if socket else _connect(path)
    if connection is None:
        named, tensors = _mount.read(path, wanted, gpu)
    elif gpu and share:
        named, tensors = _daemon.attach(connection, within, wanted, gpu)
    else:
        named, tensors = _daemon.read(
            connection, within, wanted, gpu, share=share, copy_on_write=bool(maker.torch)
        )
    if gpu:
        gpu.synchronize()
    arrays: list[Any] = []
    for tensor in tensors:
        arrays.append(maker.array(tensor, not share) if tensor.same_as is None else arrays[tensor.same_as])
    return _by_name(tensors, arrays, wanted) if named else arrays


def _ordinal(device: object) -> int | None:
    if str(device) == "cpu":
        return None
    if match := re.fullmatch(r"cuda:([0-9]+)", str(device)):
        return int(match[1])
    raise ValueError(f'device is "cpu" or "cuda:N", not {device!r}')


def _listed(names: Iterable[str] | None) -> list[str] | None:
    listed = None if names is None else list(names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in listed or ()):
        raise TypeError(f"names is a list of strings, not {names!r}")
    return listed


def _connect(path: str) -> tuple[Connection | None, bytes]:
    """Return a connection to the daemon of a mount, if it can be reached, and the path from its root."""
    try:
        within = os.getxattr(path, "user.ndfs.path")
    except OSError as error:
        parent, name = os.path.split(path)
        if error.errno == errno.ENOENT and os.path.isdir(parent or "."):
            with contextlib.suppress(Error):  # the daemon can say why a view is impossible
                connection, within = _connect(parent or ".")
                return connection, os.path.join(within, os.fsencode(name))
        reasons = {
            errno.ENODATA: "it is not in an ndfs mount",
            errno.ENOTSUP: "it is not in an ndfs mount",
            errno.ENOTCONN: "the daemon of its mount has ended",
        }
        raise Error(error.errno, f"{path}: {reasons.get(error.errno or 0, error.strerror)}") from error
    try:
        return Connection(os.fsdecode(os.getxattr(path, "user.ndfs.socket"))), within
    except OSError:
        return None, within


def _by_name(tensors: list[Tensor], arrays: list[Any], wanted: list[str] | None) -> dict[str, Any]:
    """A name that is taken gives way to what was asked for, or else gains the tensor's position."""
    stored = {tensor.name for tensor in tensors}
    result: dict[str, Any] = {}
    for position, (tensor, array) in enumerate(zip(tensors, arrays, strict=True)):
        key = tensor.name
        if key in result:
            key = wanted[position] if wanted else key
            while key in result or key in stored:
                key = f"{key}~{position}"
        result[key] = array
    return result
