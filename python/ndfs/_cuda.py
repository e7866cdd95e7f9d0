"""The few calls of the CUDA driver that a job needs, through ctypes."""

import contextlib
import ctypes
import functools
import os
from collections.abc import Callable, Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any

import numpy
from numpy.typing import NDArray

from ._errors import Error
from ._memory import Source, mark_shared, when_collected

_STUB_LIBRARY, _NO_DEVICE = 34, 100
_POSIX_DESCRIPTOR = 1
_ON_DEVICE, _READ_ONLY = 1, 1
_COPY_BYTES = 8 << 20


class _Driver:
    """Calls name their symbol in full: without its suffix a name resolves to an older ABI."""

    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL("libcuda.so.1")
        except OSError as error:
            raise Error(f"no usable NVIDIA driver (CUDA 11.4 or later): {error}") from error
        self.process = os.getpid()
        result = self._library.cuInit(0)
        if result in (_STUB_LIBRARY, _NO_DEVICE):
            raise Error(f"no GPU is visible: {self._describe('cuInit', result)}")
        if result != 0:
            raise Error(f"{self._describe('cuInit', result)}; if this is a forked worker, spawn it instead")

    def __call__(self, symbol: str, *arguments: Any) -> None:
        if self.process != os.getpid():
            raise Error("CUDA cannot be used after a fork: start workers with the method 'spawn'")
        try:
            result = getattr(self._library, symbol)(*arguments)
        except AttributeError as error:
            raise Error(f"no usable NVIDIA driver (CUDA 11.4 or later): {error}") from error
        if result != 0:
            raise Error(self._describe(symbol, result))

    def undo(self, symbol: str, *arguments: Any) -> None:
        """Give something back. After a fault or a fork that fails, and the exit will do it."""
        with contextlib.suppress(Error):
            self(symbol, *arguments)

    def _describe(self, symbol: str, result: int) -> str:
        name = ctypes.c_char_p()
        self._library.cuGetErrorName(result, byref(name))
        return f"{symbol}: {(name.value or b'an unknown error').decode()} ({result})"


_driver = functools.cache(_Driver)


class Device:
    """A GPU by the caller's numbering, and a hold on the context that frameworks use too."""

    def __init__(self, ordinal: int) -> None:
        self.call = call = _driver()
        count, handle, uuid = c_int(), c_int(), ctypes.create_string_buffer(16)
        call("cuDeviceGetCount", byref(count))
        if ordinal >= count.value:
            raise Error(f"there is no cuda:{ordinal}: this process sees {count.value} GPUs")
        call("cuDeviceGet", byref(handle), ordinal)
        call("cuDeviceGetUuid_v2", uuid, handle)
        self.ordinal, self.uuid, self._context = ordinal, uuid.raw.hex(), c_void_p()
        call("cuDevicePrimaryCtxRetain", byref(self._context), handle)
        when_collected(self, lambda: call.undo("cuDevicePrimaryCtxRelease_v2", handle))

    def run(self, symbol: str, *arguments: Any) -> None:
        """Make a call in the device's context, and leave the thread's own as it was."""
        with self._current():
            self.call(symbol, *arguments)

    @contextlib.contextmanager
    def _current(self) -> Iterator[None]:
        self.call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            self.call.undo("cuCtxPopCurrent_v2", byref(c_void_p()))

    def synchronize(self) -> None:
        self.run("cuCtxSynchronize")

    def undo(self, symbol: str, *arguments: Any) -> None:
        """Free memory, once no kernel can be using it."""
        with contextlib.suppress(Error), self._current():
            self.call.undo("cuCtxSynchronize")
            self.call(symbol, *arguments)

    def allocate(self, size: int) -> "DeviceMemory":
        address = c_uint64()
        self.run("cuMemAlloc_v2", byref(address), c_size_t(max(size, 1)))
        memory = DeviceMemory(self, address.value)
        when_collected(memory, lambda: self.undo("cuMemFree_v2", address))
        return memory

    def attach(self, descriptor: int, size: int, end_lease: Callable[[], None]) -> "DeviceMemory":
        """Map the daemon's allocation read-only. The lease ends once it is unmapped, unless this fails."""
        handle, address, length, zero = c_uint64(), c_uint64(), c_size_t(size), c_uint64(0)
        with contextlib.ExitStack() as steps:
            # The descriptor's value goes where a pointer is declared.
            self.run("cuMemImportFromShareableHandle", byref(handle), c_void_p(descriptor), _POSIX_DESCRIPTOR)
            steps.callback(self.call.undo, "cuMemRelease", handle)
            self.run("cuMemAddressReserve", byref(address), length, c_size_t(0), zero, zero)
            steps.callback(self.call.undo, "cuMemAddressFree", address, length)
            self.run("cuMemMap", address, length, c_size_t(0), handle, zero)
            steps.callback(self.undo, "cuMemUnmap", address, length)
            access = (c_int * 3)(_ON_DEVICE, self.ordinal, _READ_ONLY)
            self.run("cuMemSetAccess", address, length, access, c_size_t(1))
            detach = steps.pop_all()

        def release() -> None:
            detach.close()
            end_lease()

        memory = DeviceMemory(self, address.value)
        mark_shared(memory, address.value, size, release)
        return memory


class DeviceMemory:
    def __init__(self, device: Device, address: int) -> None:
        self.device, self.address = device, address

    def fill(self, at: int, source: Source) -> None:
        """Copy bytes here. It has arrived once the device is synchronized."""
        length = source.left
        buffer = numpy.empty(min(length, _COPY_BYTES), numpy.uint8)
        for done in range(0, length, _COPY_BYTES):
            piece = buffer[: length - done]
            source.read(piece)
            target = c_uint64(self.address + at + done)
            self.device.run("cuMemcpyHtoD_v2", target, c_void_p(piece.ctypes.data), c_size_t(piece.size))

    def read(self, at: int, length: int) -> NDArray[numpy.uint8]:
        copy = numpy.empty(length, numpy.uint8)
        if length > 0:
            self.device.synchronize()  # another library's stream may be writing
            source = c_uint64(self.address + at)
            self.device.run("cuMemcpyDtoH_v2", c_void_p(copy.ctypes.data), source, c_size_t(length))
        return copy
