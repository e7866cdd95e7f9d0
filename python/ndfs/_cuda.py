"""The few calls of the CUDA driver that a job needs, through ctypes."""

import contextlib
import ctypes
import functools
import os
import threading
from collections.abc import Callable, Iterator
from ctypes import byref, c_int, c_size_t, c_uint64, c_void_p
from typing import Any, NamedTuple

import numpy
from numpy.typing import NDArray

from ._errors import Error
from ._memory import Source, bytes_at, mark_shared, when_collected

_STUB_LIBRARY, _NO_DEVICE = 34, 100
_POSIX_DESCRIPTOR = 1
_ON_DEVICE, _READ_ONLY = 1, 1
_NON_BLOCKING_STREAM = 1
_SLEEPING_EVENT = 1 | 2  # a wait for it blocks instead of spinning, and it keeps no time
_PINNED_BYTES = 4 << 20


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


class _Pinned(NamedTuple):
    """Host memory that the GPU can read by itself, and the stream that copies from it."""

    buffer: NDArray[numpy.uint8]
    stream: c_void_p
    copied: c_void_p


class Device:
    """A GPU by the caller's numbering, and a hold on the context that frameworks use too.

    Copies run on streams of their own, which wait for no other work. So call `synchronize`
    before filling memory that another library has handed out.
    """

    def __init__(self, ordinal: int) -> None:
        self.call = call = _driver()
        count, handle, uuid = c_int(), c_int(), ctypes.create_string_buffer(16)
        call("cuDeviceGetCount", byref(count))
        if ordinal >= count.value:
            raise Error(f"there is no cuda:{ordinal}: this process sees {count.value} GPUs")
        call("cuDeviceGet", byref(handle), ordinal)
        call("cuDeviceGetUuid_v2", uuid, handle)
        self.ordinal, self.uuid, self._context = ordinal, uuid.raw.hex(), c_void_p()
        self._handle, self._visible = handle, count.value
        self._of_thread = threading.local()
        call("cuDevicePrimaryCtxRetain", byref(self._context), handle)
        when_collected(self, lambda: call.undo("cuDevicePrimaryCtxRelease_v2", handle))

    def run(self, symbol: str, *arguments: Any) -> None:
        """Make a call in the device's context, and leave the thread's own as it was."""
        with self.current():
            self.call(symbol, *arguments)

    @contextlib.contextmanager
    def current(self) -> Iterator[None]:
        self.call("cuCtxPushCurrent_v2", self._context)
        try:
            yield
        finally:
            self.call.undo("cuCtxPopCurrent_v2", byref(c_void_p()))

    def synchronize(self) -> None:
        self.run("cuCtxSynchronize")

    def undo(self, symbol: str, *arguments: Any) -> None:
        """Free memory, once no kernel can be using it."""
        with contextlib.suppress(Error), self.current():
            self.call.undo("cuCtxSynchronize")
            self.call(symbol, *arguments)

    def pinned(self) -> _Pinned:
        """Return the calling thread's buffer. It is freed when that thread ends, as a copier soon does."""
        if not hasattr(self._of_thread, "pinned"):
            self._of_thread.pinned = self._pin()
        pinned: _Pinned = self._of_thread.pinned
        return pinned

    def _pin(self) -> _Pinned:
        address, stream, event = c_void_p(), c_void_p(), c_void_p()
        with contextlib.ExitStack() as steps:
            self.run("cuMemHostAlloc", byref(address), c_size_t(_PINNED_BYTES), 0)
            steps.callback(self.undo, "cuMemFreeHost", address)
            self.run("cuStreamCreate", byref(stream), _NON_BLOCKING_STREAM)
            steps.callback(self.undo, "cuStreamDestroy_v2", stream)
            self.run("cuEventCreate", byref(event), _SLEEPING_EVENT)
            steps.callback(self.undo, "cuEventDestroy_v2", event)
            buffer = bytes_at(None, address.value or 0, _PINNED_BYTES, True)
            when_collected(buffer.base, steps.pop_all().close)
        return _Pinned(buffer, stream, event)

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
            self._let_read(self.ordinal, address, length)
            # Enabling peer access covers only ordinary allocations, so this one is opened to each peer.
            for peer in self._peers():
                with contextlib.suppress(Error):  # some hosts allow only eight peers at a time
                    self._let_read(peer, address, length)
            detach = steps.pop_all()

        def release() -> None:
            detach.close()
            end_lease()

        memory = DeviceMemory(self, address.value)
        mark_shared(memory, address.value, size, release)
        return memory

    def _let_read(self, ordinal: int, address: c_uint64, length: c_size_t) -> None:
        self.run("cuMemSetAccess", address, length, (c_int * 3)(_ON_DEVICE, ordinal, _READ_ONLY), c_size_t(1))

    def _peers(self) -> Iterator[int]:
        """Yield the other devices that can reach this one's memory."""
        handle, reaches = c_int(), c_int()
        for ordinal in range(self._visible):
            if ordinal != self.ordinal:
                self.call("cuDeviceGet", byref(handle), ordinal)
                self.call("cuDeviceCanAccessPeer", byref(reaches), handle, self._handle)
                if reaches.value:
                    yield ordinal


class DeviceMemory:
    def __init__(self, device: Device, address: int, owner: Any = None) -> None:
        """`owner` is torch's tensor, if the memory is torch's."""
        self.device, self.address, self.owner = device, address, owner

    def fill(self, at: int, source: Source) -> None:
        """Copy bytes here, and wait until they have arrived. Other threads keep the bus busy meanwhile."""
        buffer, stream, copied = self.device.pinned()
        call, target = self.device.call, self.address + at
        with self.device.current():
            while size := min(source.left, buffer.size):
                source.read(buffer[:size])
                host = c_void_p(buffer.ctypes.data)
                call("cuMemcpyHtoDAsync_v2", c_uint64(target), host, c_size_t(size), stream)
                call("cuEventRecord", copied, stream)
                call("cuEventSynchronize", copied)
                target += size

    def read(self, at: int, length: int) -> NDArray[numpy.uint8]:
        copy = numpy.empty(length, numpy.uint8)
        if length > 0:
            self.device.synchronize()  # another library's stream may be writing
            source = c_uint64(self.address + at)
            self.device.run("cuMemcpyDtoH_v2", c_void_p(copy.ctypes.data), source, c_size_t(length))
        return copy
