"""Turns tensors in memory into the arrays of a framework."""

import contextlib
import dataclasses
import importlib
import math
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy
from numpy.typing import NDArray

from . import _dlpack
from ._cuda import Device, DeviceMemory
from ._dtypes import DType
from ._errors import Error
from ._memory import Source, allocate, lies_in_shared_memory


@dataclasses.dataclass
class Tensor:
    """A tensor, and in time the place of its elements."""

    name: str
    dtype: DType
    shape: tuple[int, ...]
    # The position of an earlier tensor that has the same elements.
    same_as: int | None = None
    memory: NDArray[numpy.uint8] | DeviceMemory | None = None
    offset: int = 0
    # In elements. None means C order.
    strides: list[int] | None = None
    # Whether the elements are characters, with a string along the last axis.
    strings: bool = False

    @property
    def size(self) -> int:
        return math.prod(self.shape) * self.dtype.size

    def fill(self, at: int, source: Source) -> None:
        """Copy whole elements to the byte `at`. Several threads may each fill a part."""
        assert self.memory is not None and 0 <= at <= self.size - source.left
        if isinstance(self.memory, DeviceMemory):
            self.memory.fill(at, source)
        else:
            source.read(self.memory[at : at + source.left])


def give_memory(tensors: list[Tensor], device: Device | None) -> None:
    sizes = [tensor.size for tensor in tensors]
    memories: Iterable[Any] = map(device.allocate, sizes) if device else allocate(sizes)
    for tensor, memory in zip(tensors, memories, strict=True):
        tensor.memory = memory
    if isinstance(device, _TorchDevice):
        # torch hands out a block again while the kernels of its last owner are still queued.
        device.synchronize()


class _TorchDevice(Device):
    """Allocates from torch, which keeps freed memory for itself and counts only its own."""

    def allocate(self, size: int) -> DeviceMemory:
        torch = sys.modules["torch"]
        owner = torch.empty(size, dtype=torch.uint8, device=f"cuda:{self.ordinal}")
        return DeviceMemory(self, owner.data_ptr(), owner)


class DeviceArray:
    """A tensor on a GPU, for `cupy.from_dlpack`, `jax.dlpack.from_dlpack` or `torch.from_dlpack`.

    One from `share` is read-only, which those libraries do not enforce: the GPU does.
    """

    __module__ = "ndfs"

    def __init__(self, memory: DeviceMemory, offset: int, dtype: DType, shape: tuple[int, ...]) -> None:
        self._memory, self._offset, self._dtype = memory, offset, dtype
        self.shape = shape
        self.dtype = dtype.name
        self.nbytes = math.prod(shape) * dtype.size
        self.device = f"cuda:{memory.device.ordinal}"
        self.address = memory.address + offset

    def __repr__(self) -> str:
        return f"ndfs.DeviceArray({self.dtype}, shape={self.shape}, device={self.device})"

    def __reduce__(self) -> Any:
        raise TypeError("GPU memory cannot be pickled: call ndfs.share in each process")

    def tobytes(self) -> bytes:
        """Copy the elements to the host."""
        return self._memory.read(self._offset, self.nbytes).tobytes()

    def numpy(self) -> NDArray[Any]:
        """Copy the tensor to the host."""
        return self._memory.read(self._offset, self.nbytes).view(self._dtype.to_numpy()).reshape(self.shape)

    def __dlpack_device__(self) -> tuple[int, int]:
        return _dlpack.CUDA, self._memory.device.ordinal

    def __dlpack__(
        self,
        *,
        stream: object = None,
        max_version: tuple[int, int] | None = None,
        dl_device: tuple[int, int] | None = None,
        copy: bool | None = None,
    ) -> object:
        # No stream has to wait: the elements had arrived before this array was made.
        device = self.__dlpack_device__()
        if copy or (dl_device is not None and tuple(dl_device) != device):
            raise BufferError("a DeviceArray is exported only where it is, without a copy")
        return _dlpack.export(self._memory, self.address, self._dtype, self.shape, device)


class Framework:
    """Makes arrays. It is created first, so that a wrong call fails before anything is read."""

    def __init__(self, name: str, on_gpu: bool) -> None:
        if name not in ("numpy", "torch"):
            raise ValueError(f'framework is "numpy" or "torch", not {name!r}')
        self.torch: Any = importlib.import_module("torch") if name == "torch" else None
        self.has_strings = not self.torch and not on_gpu
        if self.torch and on_gpu and not self.torch.cuda.is_available():
            raise Error(
                "torch cannot use a GPU here: it was built without CUDA, or finds no driver or device"
            )

    @contextlib.contextmanager
    def device(self, ordinal: int | None) -> Iterator[Device | None]:
        """Open a GPU for one call, or give None for the CPU."""
        gpu = None if ordinal is None else _TorchDevice(ordinal) if self.torch else Device(ordinal)
        yield gpu
        if gpu:
            gpu.synchronize()

    def array(self, tensor: Tensor, writable: bool) -> Any:
        dtype = tensor.dtype.carrier if self.torch else tensor.dtype
        array: Any
        if tensor.strings and not self.has_strings:
            raise Error(f"tensor {tensor.name!r} holds strings, which only NumPy on the CPU has")
        if isinstance(tensor.memory, DeviceMemory):
            if tensor.memory.owner is not None:
                return tensor.memory.owner.view(torch_type(tensor.dtype)).view(tensor.shape)
            array = DeviceArray(tensor.memory, tensor.offset, dtype, tensor.shape)
            return _retyped(self.torch.from_dlpack(array), tensor.dtype) if self.torch else array
        strides = tensor.strides and [stride * dtype.size for stride in tensor.strides]
        array = numpy.ndarray(tensor.shape, dtype.to_numpy(), tensor.memory, tensor.offset, strides)
        if self.torch:
            return _retyped(self.torch.from_numpy(array), tensor.dtype)
        if tensor.strings:
            array = _as_strings(array)
        if not writable:
            array.flags.writeable = False
        return array


def torch_type(dtype: DType) -> Any:
    torch = sys.modules["torch"]
    if not hasattr(torch, dtype.name):
        raise Error(f"torch {torch.__version__} has no {dtype.name}")
    return getattr(torch, dtype.name)


def _retyped(tensor: Any, dtype: DType) -> Any:
    return tensor if dtype.in_numpy else tensor.view(torch_type(dtype))


def _as_strings(characters: NDArray[Any]) -> NDArray[Any]:
    letter, length = "S" if characters.itemsize == 1 else "<U", characters.shape[-1]
    if characters.size == 0:
        return numpy.zeros(characters.shape[:-1], f"{letter}{length}")
    if characters.strides[-1] != characters.itemsize:
        characters = characters.copy()
    return characters.view(f"{letter}{length}")[..., 0]


def is_torch(array: object) -> bool:
    return "torch" in sys.modules and isinstance(array, sys.modules["torch"].Tensor)


def is_shared(array: Any) -> bool:
    """Return whether an array, or what it is a view of, came from `share` without a private copy."""
    if isinstance(array, DeviceArray):
        return lies_in_shared_memory(array.address)
    if isinstance(array, numpy.ndarray):
        return lies_in_shared_memory(array.ctypes.data)
    if is_torch(array):
        return not array.is_sparse and lies_in_shared_memory(array.untyped_storage().data_ptr())
    raise TypeError(
        f"is_shared takes a NumPy array, a torch tensor or a DeviceArray, not {type(array).__name__}"
    )
