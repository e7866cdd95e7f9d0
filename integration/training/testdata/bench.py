"""What the benchmarks time, beside the client's own calls."""

import ctypes
import mmap

import numpy

TENSORS, SHAPE = 400, (656, 1024)
TENSOR_BYTES = 4 * SHAPE[0] * SHAPE[1]


def weights():
    values = numpy.random.default_rng(0).standard_normal(SHAPE, numpy.float32)
    return {f"t{i}": values + i for i in range(TENSORS)}


def as_numpy(array):
    return array if isinstance(array, numpy.ndarray) else array.asnumpy()


def total(arrays):
    return sum(float(as_numpy(array).sum()) for array in arrays.values())


def plain_mmap(path):
    """The tensors of the .params file, found without ndfs."""
    list_header, array_header = 24, 40
    with open(path, "rb") as file:
        mapping = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
    starts = (list_header + array_header + i * (array_header + TENSOR_BYTES) for i in range(TENSORS))
    return {f"t{i}": numpy.ndarray(SHAPE, numpy.float32, mapping, start) for i, start in enumerate(starts)}


def warm(size):
    """Touch memory and free it.

    A virtual machine may hand memory back to its host once it has been free for a few seconds. Getting
    it again costs more than a load, and would fall on whichever contender came at the wrong moment.
    """
    with mmap.mmap(-1, size, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_HUGEPAGE)
        numpy.frombuffer(memory, numpy.uint8)[:: mmap.PAGESIZE] = 1


def forget():
    """Give the heap of earlier rounds back, so that a load needs new memory, as a job's only load does."""
    ctypes.CDLL(None).malloc_trim(0)


def private_bytes():
    """Pages that no other process maps, and the page tables."""
    kib = 0
    for name, fields in (("smaps_rollup", ("Private_Clean", "Private_Dirty")), ("status", "VmPTE")):
        with open(f"/proc/self/{name}") as file:
            kib += sum(int(line.split()[1]) for line in file if line.startswith(fields))
    return kib << 10
