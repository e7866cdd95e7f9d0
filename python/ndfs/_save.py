"""save, which pipes a safetensors stream to the ndfs command."""

import contextlib
import json
import math
import os
import signal
import struct
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import numpy

from . import _program
from ._arrays import DeviceArray, is_torch
from ._dtypes import DTYPES, DType
from ._errors import Error
from ._flatten import KEY, KEY_PREFIX, flatten

# The most that is copied at a time, from a GPU or from an array that is not in C order.
_PIECE_BYTES = 16 << 20

# The pipes of the saves that are under way. A fork waits while one is being opened or closed.
_pipes: set[IO[bytes]] = set()
_pipes_lock = threading.RLock()


def save(
    dest: str | os.PathLike[str],
    tensors: Any,
    force: bool = False,
    *,
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Write a whole container, or nothing.

    dest: a local path, or an s3:// or hdfs:// URL. Its ending picks the format.
    tensors: a dict, a list or one array, from NumPy, torch or `load`, on the CPU or a GPU.
        For a .safetensors file they may be nested, among numbers, strings and other plain
        values. Their names are then dotted, and `load(dest, nested=True)` gives it all back.
    force: whether to replace an existing dest.
    metadata: strings to keep in the header of a .safetensors file.

    It runs the ndfs command as the caller, with the caller's credentials.
    """
    dest, metadata = os.fsdecode(dest), _checked(metadata or {})
    flags = ["--force"] * bool(force)
    if dest.lower().endswith(".safetensors"):
        named, structure = flatten(tensors, _dtype)
        if structure:
            metadata[KEY] = structure
        is_plain_list = not isinstance(tensors, Mapping) and list(named) == [*map(str, range(len(named)))]
        if not is_plain_list:
            # That format has no padding, so only this order aligns every tensor for `share`.
            named = dict(sorted(named.items(), key=lambda item: -_dtype(*item).size))
    elif metadata:
        raise ValueError("only a .safetensors file has room for metadata")
    else:
        named = _with_names(tensors)
        flags += ["--list"] * (not isinstance(tensors, Mapping))
    header = _header(named, metadata)
    command = [*_program.command("save"), *flags, "--", dest, "-"]
    with tempfile.TemporaryFile() as said:
        with _pipes_lock:
            # A job may catch a signal to its group, as at a preemption, in order to finish saving.
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=said, stderr=said, start_new_session=True
            )
            assert process.stdin is not None
            _pipes.add(process.stdin)
        try:
            _write(process.stdin, header, named.values())
            process.wait()
        except BaseException:
            process.terminate()  # upon which it aborts its upload
            process.wait()
            raise
        said.seek(0)
        reason = _program.complaint(said.read())
        # A process that ignores SIGCHLD, or reaps its children itself, is told that each succeeded.
        if process.returncode != 0 or (reason and signal.getsignal(signal.SIGCHLD) != signal.SIG_DFL):
            raise Error(reason or f"ndfs save ended with status {process.returncode}")


def _checked(metadata: Mapping[str, str]) -> dict[str, str]:
    for key, value in metadata.items():
        if not isinstance(key, str) or not isinstance(value, str):
            raise TypeError(
                f"metadata {key!r}: its key and value must be strings; save other values beside the tensors"
            )
        if key.startswith(KEY_PREFIX):
            raise ValueError(f"metadata {key!r}: that key is for ndfs itself")
        if not _is_utf8(key + value):
            raise ValueError(f"metadata {key!r}: UTF-8 cannot hold its text")
    return dict(metadata)


def _is_utf8(text: str) -> bool:
    return text == text.encode(errors="replace").decode()


def _with_names(tensors: Any) -> dict[str, Any]:
    if isinstance(tensors, Mapping):
        return dict(tensors)
    if isinstance(tensors, list | tuple):
        return {str(position): tensor for position, tensor in enumerate(tensors)}
    return {"data": tensors}


def _header(tensors: dict[str, Any], metadata: dict[str, str]) -> bytes:
    entries: dict[str, Any] = {"__metadata__": metadata}
    offset = 0
    for name, tensor in tensors.items():
        if not isinstance(name, str):
            raise TypeError(f"the name of a tensor is a string, not {name!r}")
        if name == "__metadata__" or not _is_utf8(name):
            raise ValueError(f"tensor {name!r}: that name cannot be saved")
        dtype = _dtype(name, tensor)
        end = offset + math.prod(tensor.shape) * dtype.size
        entries[name] = {
            "dtype": dtype.safetensors_name,
            "shape": [*tensor.shape],
            "data_offsets": [offset, end],
        }
        offset = end
    encoded = json.dumps(entries, ensure_ascii=False).encode()
    encoded += b" " * (-len(encoded) % 8)
    return struct.pack("<Q", len(encoded)) + encoded


def _dtype(name: str, tensor: Any) -> DType:
    type_name = _type_name(name, tensor)
    dtype = DTYPES.get(type_name)
    if dtype is None or dtype.safetensors_name is None:
        raise TypeError(f"tensor {name!r}: the type {type_name} cannot be saved")
    return dtype


def _type_name(name: str, tensor: Any) -> str:
    if isinstance(tensor, numpy.ma.MaskedArray):
        raise TypeError(f"tensor {name!r}: a mask cannot be saved")
    if isinstance(tensor, numpy.ndarray | numpy.generic):
        return str(tensor.dtype.name)
    if isinstance(tensor, DeviceArray):
        return tensor.dtype
    if not is_torch(tensor):
        raise TypeError(
            f"tensor {name!r}: {type(tensor).__name__} is neither a NumPy array nor a torch tensor, and "
            "only a .safetensors file can hold other values"
        )
    if tensor.is_quantized:
        raise TypeError(f"tensor {name!r} is quantized: save its dequantize(), or its int_repr()")
    if hasattr(tensor, "device_mesh"):
        raise TypeError(f"tensor {name!r} is a DTensor: save its full_tensor(), or its to_local()")
    if str(tensor.layout) != "torch.strided" or tensor.is_meta:
        raise TypeError(f"tensor {name!r}: only a dense tensor with elements can be saved")
    return str(tensor.dtype).removeprefix("torch.")


def _write(pipe: IO[bytes], header: bytes, tensors: Iterable[Any]) -> None:
    # If the command stops reading, it says why.
    with contextlib.suppress(BrokenPipeError):
        try:
            pipe.write(header)
            for tensor in tensors:
                for piece in _pieces(tensor):
                    pipe.write(piece)
            pipe.flush()
        finally:
            with _pipes_lock:
                _pipes.remove(pipe)
                pipe.close()


def _after_fork() -> None:
    """Let go of the pipes. The command waits for their end, and a DataLoader's workers may last for hours."""
    while _pipes:
        pipe = _pipes.pop()
        # The number stays in use, since the fork may yet flush its copy of the buffer.
        with open(os.devnull, "wb") as nowhere:
            os.dup2(nowhere.fileno(), pipe.fileno(), inheritable=False)
    _pipes_lock.release()


os.register_at_fork(
    before=_pipes_lock.acquire, after_in_parent=_pipes_lock.release, after_in_child=_after_fork
)


def have_same_bytes(a: Any, b: Any) -> bool:
    """Return whether two tensors agree in type, in shape and in every bit."""
    if (type(a), a.dtype, a.shape) != (type(b), b.dtype, b.shape):
        return False
    return all(bytes(x) == bytes(y) for x, y in zip(_pieces(a), _pieces(b), strict=True))


def _pieces(tensor: Any) -> Iterator[Any]:
    """Yield the elements as buffers, little-endian and in C order."""
    if isinstance(tensor, DeviceArray):
        yield tensor.tobytes()
        return
    if not is_torch(tensor):
        tensor = numpy.asarray(tensor)
    size = math.prod(tensor.shape) * tensor.itemsize
    if size > _PIECE_BYTES:
        rows = _PIECE_BYTES * len(tensor) // size
        for first in range(0, len(tensor), max(rows, 1)):
            yield from _pieces(tensor[first : first + rows] if rows else tensor[first])
    elif size > 0:
        yield _bytes_of(tensor).data


def _bytes_of(tensor: Any) -> Any:
    if is_torch(tensor):
        dense = tensor.detach().resolve_conj().resolve_neg().contiguous().cpu()
        # An axis of length 1 may have any stride, which a change of type refuses.
        return dense.as_strided([dense.numel()], [1]).view(sys.modules["torch"].uint8).numpy()
    if tensor.dtype.byteorder == ">":
        tensor = tensor.astype(tensor.dtype.newbyteorder("<"))
    return numpy.ascontiguousarray(tensor).reshape(-1).view(numpy.uint8)
