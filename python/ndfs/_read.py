"""load and share."""

import numbers
import os
import re
import sys
from collections.abc import Iterable
from typing import Any, Literal

from . import _daemon, _mount
from ._arrays import Framework, Tensor
from ._connect import Path, absolute, connect, retried, shown
from ._losses import Losses
from ._nested import Nesting
from ._sharing import warn_of_copies


def load(
    path: Path,
    *,
    framework: Literal["numpy", "torch"] = "numpy",
    device: object = "cpu",
    names: Iterable[str] | None = None,
    socket: Path | None = None,
    strict: bool = False,
    nested: bool = False,
) -> Any:
    """Copy tensors into private, writable memory, which nothing outside this process can touch.

    path: a container, a folder that holds a checkpoint, or one tensor. It is a local path, in a
        mount or not, or a URL such as s3://bucket/key. With `socket`, it is relative to the source.
    framework: the kind of array. On a GPU, "numpy" gives `DeviceArray`s.
    device: "cpu", or "cuda:N" or N in this process's numbering. "cuda" is torch's current
        device, or the first without torch. A `torch.device` will do.
    names: names or globs, with operations if wanted, such as "fc@0:128" or "h.0.*@float16". A
        tensor's stem or file name will do. By default, all.
    socket: that of `ndfs serve`, or of a mount that this process cannot see.
    strict: whether a tensor that ndfs cannot read is an error. It always is if no other is left.
    nested: whether to give the values as they were saved, with those that are not tensors. That
        works for a nested `save`, a PyTorch file and a distributed checkpoint. Objects come as
        dicts, and NumPy's arrays stay NumPy's, on the CPU.

    Otherwise the result is a dict by stored name, or a list if the container has no names.
    Tied tensors are one object. A `CheckpointWarning` names each entry that is left out, and
    tensors that are quantized integers or one rank's shard.
    """
    return _read(path, framework, device, _listed(names), socket, strict, nested, share=False)


def share(
    path: Path,
    *,
    framework: Literal["numpy", "torch"] = "numpy",
    device: object = "cpu",
    names: Iterable[str] | None = None,
    socket: Path | None = None,
    strict: bool = False,
    nested: bool = False,
) -> Any:
    """Map tensors, so that all jobs on the host use one copy. Arguments and result are those of `load`.

    NumPy arrays and GPU tensors are read-only, and torch's CPU tensors are copy-on-write.
    What cannot be shared is copied: see `is_shared`. If that is most of it, a `SharingWarning`
    says why. The arrays outlive the daemon, but a local source must not be rewritten in place
    while they exist.
    """
    return _read(path, framework, device, _listed(names), socket, strict, nested, share=True)


@retried
def _read(
    path: Path,
    framework: str,
    device: object,
    wanted: list[str] | None,
    socket: Path | None,
    strict: bool,
    nested: bool,
    share: bool,
) -> Any:
    path, ordinal = os.fsdecode(path), _ordinal(device)
    if nested and wanted is not None:
        raise ValueError("nested=True gives the whole checkpoint, so it cannot be used with names")
    maker = Framework(framework, on_gpu=ordinal is not None)
    losses = (Nesting if nested else Losses)(shown(path), strict)
    with maker.device(ordinal) as gpu:
        connection, within = connect(path, socket)
        if connection is None:
            named, tensors = _mount.read(absolute(path), wanted, gpu, losses, maker.has_strings)
        elif gpu and share:
            named, tensors = _daemon.attach(connection, within, wanted, gpu, losses)
        else:
            named, tensors = _daemon.read(
                connection,
                within,
                wanted,
                gpu,
                losses,
                share=share,
                copy_on_write=bool(maker.torch),
                strings=maker.has_strings,
            )
    arrays: list[Any] = []
    for tensor in tensors:
        arrays.append(maker.array(tensor, not share) if tensor.same_as is None else arrays[tensor.same_as])
    if wanted is not None:
        # A daemon of the first release gives no spec, and has one tensor for each name.
        wanted = [entry.get("spec") or wanted[position] for position, entry in enumerate(losses.entries)]
    result = _by_name(tensors, arrays, wanted) if named else arrays
    if isinstance(losses, Nesting):
        result = losses.restore(arrays, maker, result)
    losses.warn(stacklevel=4)
    if share:
        warn_of_copies(shown(path), tensors, losses.entries, stacklevel=4)
    return result


def _ordinal(device: object) -> int | None:
    is_number = isinstance(device, numbers.Integral) and not isinstance(device, bool)
    name = f"cuda:{device}" if is_number else str(device)
    if re.fullmatch(r"cpu(:[0-9]+)?", name):
        return None
    if name == "cuda":
        torch = sys.modules.get("torch")
        # Until torch has started to use CUDA, nobody has chosen another device.
        return int(torch.cuda.current_device()) if torch and torch.cuda.is_initialized() else 0
    if match := re.fullmatch(r"cuda:([0-9]+)", name):
        return int(match[1])
    raise ValueError(f'device is "cpu", "cuda", "cuda:N" or the number N, not {device!r}')


def _listed(names: Iterable[str] | None) -> list[str] | None:
    listed = None if names is None else list(names)
    if isinstance(names, str) or not all(isinstance(name, str) for name in listed or ()):
        raise TypeError(f"names is a list of strings, not {names!r}")
    return listed


def _by_name(tensors: list[Tensor], arrays: list[Any], wanted: list[str] | None) -> dict[str, Any]:
    """Give a repeated name to the tensor whose file has it, or to the first view of that tensor.

    The others are known by what was asked for, or else gain their position, as their files do.
    """
    positions = list(range(len(tensors)))
    if wanted is not None:
        positions.sort(key=lambda position: ("~" in wanted[position], position), reverse=True)
    owners = {tensors[position].name: position for position in positions}
    result: dict[str, Any] = {}
    for position, (tensor, array) in enumerate(zip(tensors, arrays, strict=True)):
        key = tensor.name
        if owners[key] != position:
            key = wanted[position] if wanted else key
            while key in result or key in owners:
                key = f"{key}~{position}"
        result[key] = array
    return result
