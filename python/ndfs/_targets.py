"""Fills tensors that torch owns, of any type, layout and device."""

import contextlib
import ctypes
import dataclasses
import functools
from typing import Any

import numpy
import torch

from ._arrays import Tensor, is_shared, torch_type
from ._cuda import Device, DeviceMemory
from ._dtypes import DType
from ._memory import Source, bytes_at, prefer_huge_pages
from ._shards import is_dtensor, local_of

# On the CPU, a piece is converted while it is still in the processor's cache.
_PIECE_BYTES = 1 << 20


def why_unfillable(tensor: Any) -> str | None:
    if torch.nn.parameter.is_lazy(tensor):
        return "it has no shape until its module has run"
    if is_dtensor(tensor) and any(placement.is_partial() for placement in tensor.placements):
        return "it is a DTensor of partial results"
    local = local_of(tensor)
    if local.layout != torch.strided or local.is_quantized or local.is_nested:
        return "it is sparse, quantized or nested"
    if type(local).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        return f"a {type(local).__name__} keeps its elements in its own way"
    if local.is_meta or local.numel() == 0:
        return None
    if any(stride == 0 and length > 1 for stride, length in zip(local.stride(), local.shape, strict=True)):
        return "it is expanded, so its elements share their memory"
    steps = sum(stride * (length - 1) for stride, length in zip(local.stride(), local.shape, strict=True))
    if local.untyped_storage().nbytes() < (int(local.storage_offset()) + steps + 1) * local.itemsize:
        return "its storage has been freed"
    if _on_nvidia(local) and is_shared(local):
        return "it came from ndfs.share, and is read-only"
    return None


@functools.cache
def can_cast(source: DType, target: torch.dtype) -> bool:
    """Return whether torch has that cast, and keeps the imaginary part."""
    stored = torch_type(source)
    if stored == target:
        return True
    if stored.is_complex and not target.is_complex:
        return False
    try:
        torch.empty(1, dtype=target, device="cpu").copy_(torch.zeros(1, dtype=stored, device="cpu"))
    except RuntimeError:
        return False
    return True


def _on_nvidia(tensor: torch.Tensor) -> bool:
    return tensor.device.type == "cuda" and not torch.version.hip


class Targets:
    """Makes the destinations of one call, and keeps their GPUs open."""

    def __init__(self) -> None:
        self._gpus: dict[int, Device] = {}

    def of(self, name: str, stored: DType, target: torch.Tensor) -> Tensor:
        """Return where elements of the stored type must go to reach `target`, in C order."""
        gpu, shape = self._gpu_of(target), tuple(target.shape)
        if target.device.type == "cpu" and target.is_contiguous():
            prefer_huge_pages(target.data_ptr(), target.nbytes)
        as_stored = target.dtype == torch_type(stored) and target.is_contiguous()
        if as_stored and not target.is_conj() and not target.is_neg():
            if gpu:
                return Tensor(name, stored, shape, memory=DeviceMemory(gpu, target.data_ptr(), target))
            if target.device.type == "cpu":
                return Tensor(
                    name, stored, shape, memory=bytes_at(target, target.data_ptr(), target.nbytes, True)
                )
        arranged = target.view(-1) if target.is_contiguous() else target
        return _Converted(name, stored, shape, target=arranged, gpu=gpu)

    def _gpu_of(self, target: torch.Tensor) -> Device | None:
        if not _on_nvidia(target):
            return None
        ordinal = target.device.index
        if ordinal not in self._gpus:
            self._gpus[ordinal] = Device(ordinal)
        return self._gpus[ordinal]

    def synchronize(self) -> None:
        """Wait for all streams of the GPUs, whoever made them."""
        for gpu in self._gpus.values():
            gpu.synchronize()


@dataclasses.dataclass
class _Converted(Tensor):
    """Passes its elements through a small buffer, from which torch casts and arranges them."""

    target: Any = None
    gpu: Device | None = None

    def fill(self, at: int, source: Source) -> None:
        if self.gpu:
            buffer = self.gpu.pinned().buffer
        else:
            buffer = numpy.empty(min(source.left, _PIECE_BYTES), numpy.uint8)
        first, device = at // self.dtype.size, self.target.device
        _use_one_core()
        # Without a context on this thread, torch could make one on the first GPU.
        with self.gpu.current() if self.gpu else contextlib.nullcontext(), torch.inference_mode():
            values = torch.frombuffer(buffer, dtype=torch_type(self.dtype))
            while source.left:
                if source.left < buffer.size:
                    buffer, values = buffer[: source.left], values[: source.left // self.dtype.size]
                source.read(buffer)
                # The copy to a device waits, so the buffer is then free. The cast runs there.
                _copy_run(self.target, first, values if device.type == "cpu" else values.to(device))
                first += buffer.size // self.dtype.size


# The OpenMP that torch is linked with, if any.
_set_thread_count = getattr(ctypes.CDLL(torch._C.__file__), "omp_set_num_threads", None)


def _use_one_core() -> None:
    """Keep torch from giving this copier a thread for each core, which would spin beside the other copiers.

    torch.set_num_threads would affect the whole process.
    """
    if torch.get_num_threads() > 1 and _set_thread_count:
        _set_thread_count(1)


def _copy_run(target: torch.Tensor, first: int, values: torch.Tensor) -> None:
    """Set the elements from `first` on, counted in C order."""
    if target.ndim == 1:
        target[first : first + values.numel()] = values
        return
    row_length = target.numel() // len(target)
    row, skipped = divmod(first, row_length)
    if skipped:
        _copy_run(target[row], skipped, values[: row_length - skipped])
        row, values = row + 1, values[row_length - skipped :]
    rows, rest = divmod(len(values), row_length)
    target[row : row + rows].copy_(values[: rows * row_length].view(rows, *target.shape[1:]))
    if rest:
        _copy_run(target[row + rows], 0, values[-rest:])
