"""DLPack capsules for memory that NumPy cannot read.

A capsule's deleter may run on any thread, during an exception or at exit, where a ctypes
callback is not safe. So NumPy makes the capsule, and only its device and type are changed.
"""

import ctypes
import math

from ._dtypes import DType
from ._memory import bytes_at

CPU, CUDA = 1, 2


class TensorHead(ctypes.Structure):
    """The first fields of a DLTensor."""

    _fields_ = (
        ("data", ctypes.c_void_p),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
    )


_get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def head_of(capsule: object) -> TensorHead:
    return TensorHead.from_address(_get_pointer(capsule, b"dltensor"))


def export(
    owner: object, address: int, dtype: DType, shape: tuple[int, ...], device: tuple[int, int]
) -> object:
    """Describe elements in C order. The owner lives until the consumer is done with them."""
    size = math.prod(shape) * dtype.size
    capsule = bytes_at(owner, address, size, True).view(dtype.carrier.name).reshape(shape).__dlpack__()
    head = head_of(capsule)
    head.device_type, head.device_id = device
    head.code = dtype.dlpack_code
    return capsule
