"""save, which pipes a safetensors stream to the ndfs command."""

import contextlib
import json
import math
import os
import shutil
import struct
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from typing import IO, Any

import numpy

from ._arrays import DeviceArray, is_torch
from ._dtypes import DTYPES, DType
from ._errors import Error

# The most that is copied at a time, from a GPU or from an array that is not in C order.
_PIECE_BYTES = 16 << 20


def save(dest: str | os.PathLike[str], tensors: Any, force: bool = False) -> None:
    """Write a whole container, or nothing.

    dest: a local path, or an s3:// or hdfs:// URL. Its ending picks the format.
    tensors: a dict, a list or one array, from NumPy, torch or `load`, on the CPU or a GPU.
    force: whether to replace an existing dest.

    The ndfs command must be on PATH. It runs as the caller, with the caller's credentials.
    """
    named = _with_names(tensors)
    if isinstance(tensors, Mapping) and os.fspath(dest).lower().endswith(".safetensors"):
        # That format has no padding, so only this order aligns every tensor for `share`.
        named = dict(sorted(named.items(), key=lambda item: -_dtype(*item).size))
    header = _header(named)
    program = shutil.which("ndfs")
    if program is None:
        raise Error("ndfs.save needs the ndfs command on PATH")
    flags = ["--force"] * bool(force) + ["--list"] * (not isinstance(tensors, Mapping))
    command = [program, "save", *flags, "--", os.fspath(dest), "-"]
    with tempfile.TemporaryFile() as said:
        process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=said, stderr=said)
        assert process.stdin is not None
        try:
            _write(process.stdin, header, named.values())
            process.wait()
        except BaseException:
            process.terminate()  # upon which it aborts its upload
            process.wait()
            raise
        if process.returncode != 0:
            said.seek(0)
            lines = said.read().decode(errors="replace").split("\n")
            # The advice after a wrong call is about the command's own arguments.
            advice = ("For example: ", "Run 'ndfs ")
            reason = "; ".join(
                line.removeprefix("ndfs: ") for line in lines if line and not line.startswith(advice)
            )
            raise Error(reason or f"ndfs save ended with status {process.returncode}")


def _with_names(tensors: Any) -> dict[str, Any]:
    if isinstance(tensors, Mapping):
        return dict(tensors)
    if isinstance(tensors, list | tuple):
        return {str(position): tensor for position, tensor in enumerate(tensors)}
    return {"data": tensors}


def _header(tensors: dict[str, Any]) -> bytes:
    entries, offset = {}, 0
    for name, tensor in tensors.items():
        if not isinstance(name, str):
            raise TypeError(f"the name of a tensor is a string, not {name!r}")
        if name == "__metadata__" or name != name.encode(errors="replace").decode():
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
            f"tensor {name!r}: {type(tensor).__name__} is neither a NumPy array nor a torch tensor"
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
    with contextlib.suppress(BrokenPipeError), pipe:
        pipe.write(header)
        for tensor in tensors:
            for piece in _pieces(tensor):
                pipe.write(piece)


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
