"""Memory that holds tensors. Each piece is given back when its last array is collected."""

import collections
import contextlib
import ctypes
import functools
import mmap
import os
import weakref
from collections.abc import Callable
from typing import Any

import numpy
from numpy.typing import NDArray

from ._errors import Error

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_void_p
_libc.mmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t, *3 * [ctypes.c_int], ctypes.c_long)
_libc.munmap.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
_libc.madvise.argtypes = (ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int)
_MAP_FAILED = ctypes.c_void_p(-1).value
_MAP_NORESERVE = getattr(mmap, "MAP_NORESERVE", 0x4000)
_SMALL_BYTES = 256 << 10
_HUGE_PAGE_BYTES = 2 << 20

# The start and end of all memory that other jobs see too. CUDA gives hosts and devices one address space.
_shared: dict[int, int] = {}


def lies_in_shared_memory(address: int) -> bool:
    return any(start <= address < end for start, end in _shared.copy().items())


def mark_shared(owner: object, address: int, size: int, release: Callable[[], object]) -> None:
    """Count a range as shared until its owner is collected, and then release it."""

    def forget() -> None:
        del _shared[address]
        release()

    _shared[address] = address + size
    when_collected(owner, forget)


def when_collected(owner: object, release: Callable[[], object]) -> None:
    # Not at exit, when other handlers and threads may still use the arrays.
    finalizer: Any = weakref.finalize(owner, release)
    finalizer.atexit = False


class _Range:
    """Shows NumPy an address, and keeps what owns it alive."""

    def __init__(self, owner: object, address: int, size: int, writable: bool) -> None:
        self.owner = owner
        self.__array_interface__ = {
            "version": 3,
            "data": (address, not writable),
            "shape": (size,),
            "typestr": "|u1",
        }


def bytes_at(owner: object, address: int, size: int, writable: bool) -> NDArray[numpy.uint8]:
    return numpy.asarray(_Range(owner, address, size, writable))


def map_file(descriptor: int, start: int, end: int, copy_on_write: bool) -> NDArray[numpy.uint8]:
    """Map a range of a file. Unlike the mmap module this keeps no descriptor, of which a job has few."""
    skipped = start % mmap.PAGESIZE
    size = end - start + skipped
    protection, flags = mmap.PROT_READ, mmap.MAP_SHARED
    if copy_on_write:
        protection, flags = mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | _MAP_NORESERVE
    address = _libc.mmap(None, size, protection, flags, descriptor, start - skipped)
    if address == _MAP_FAILED:
        raise Error(ctypes.get_errno(), f"cannot map {size} bytes: {os.strerror(ctypes.get_errno())}")
    mapping = _Range(None, address + skipped, end - start, copy_on_write)
    mark_shared(mapping, address, size, lambda: _libc.munmap(address, size))
    return numpy.asarray(mapping)


def allocate(sizes: list[int]) -> list[NDArray[numpy.uint8]]:
    """Return private memory of each size.

    Page faults cost more than the copy that fills it, so the larger pieces are cut from
    one mapping that may use huge pages. Each is still given back by itself.
    """
    lengths = [-(-size // mmap.PAGESIZE) * mmap.PAGESIZE if size >= _SMALL_BYTES else 0 for size in sizes]
    try:
        arena = mmap.mmap(-1, max(sum(lengths), 1), mmap.MAP_PRIVATE)
    except (OSError, OverflowError) as error:
        raise MemoryError(f"cannot allocate {sum(sizes)} bytes for the tensors") from error
    with contextlib.suppress(OSError):  # a kernel may have no huge pages
        arena.madvise(mmap.MADV_HUGEPAGE)
    address, start, pieces = numpy.frombuffer(arena, numpy.uint8).ctypes.data, 0, []
    for size, length in zip(sizes, lengths, strict=True):
        if length == 0:
            pieces.append(numpy.empty(size, numpy.uint8))
            continue
        piece = _Range(arena, address + start, size, True)
        when_collected(piece, functools.partial(_discard, arena, start, length))
        pieces.append(numpy.asarray(piece))
        start += length
    return pieces


def prefer_huge_pages(address: int, size: int) -> None:
    """Make another library's memory cheaper to fill, in case it has no pages yet. A kernel may refuse."""
    skipped = -address % _HUGE_PAGE_BYTES
    if (length := (size - skipped) // _HUGE_PAGE_BYTES * _HUGE_PAGE_BYTES) > 0:
        _libc.madvise(address + skipped, length, mmap.MADV_HUGEPAGE)


def _discard(arena: mmap.mmap, start: int, length: int) -> None:
    with contextlib.suppress(OSError):  # locked pages go with the whole mapping
        arena.madvise(mmap.MADV_NOHUGEPAGE, start, length)  # or the kernel may fill the hole again
        arena.madvise(mmap.MADV_DONTNEED, start, length)


# Arrays without elements point here when they are shared, since no file holds them.
NOTHING = numpy.zeros(16, numpy.uint8)
mark_shared(NOTHING, NOTHING.ctypes.data, NOTHING.size, lambda: None)


class Source:
    """Bytes that lie in ranges of open files, to be read once and in order."""

    def __init__(self, *ranges: tuple[int, int, int]) -> None:
        """Each range is a descriptor, an offset and a length."""
        self._ranges = collections.deque(ranges)
        self.left = sum(length for _, _, length in ranges)

    def add(self, descriptor: int, offset: int, length: int) -> None:
        self._ranges.append((descriptor, offset, length))
        self.left += length

    def read(self, into: NDArray[numpy.uint8]) -> None:
        """Fill an array, which is no longer than what is left."""
        rest = into.data
        while rest:
            descriptor, offset, length = self._ranges.popleft()
            count = os.preadv(descriptor, [rest[:length]], offset)
            if count == 0:
                raise Error("the source was truncated while it was read")
            if count < length:
                self._ranges.appendleft((descriptor, offset + count, length - count))
            rest, self.left = rest[count:], self.left - count
