"""The element types, by the names that the daemon uses."""

import importlib
from typing import Any, NamedTuple

import numpy

from ._errors import Error


class DType(NamedTuple):
    name: str
    size: int
    dlpack_code: int
    safetensors_name: str | None
    in_numpy: bool = True

    @property
    def carrier(self) -> "DType":
        """A type of the same size that NumPy has, and that every version of torch takes from it."""
        return self if self.in_numpy else DTYPES[f"int{8 * self.size}"]

    def to_numpy(self) -> numpy.dtype[Any]:
        if self.in_numpy:
            return numpy.dtype(self.name)
        try:
            scalar: type[numpy.generic] = getattr(importlib.import_module("ml_dtypes"), self.name)
            return numpy.dtype(scalar)
        except (ImportError, AttributeError) as error:
            other_ways = 'framework="torch"' + (
                "" if self.name == "complex32" else ', or a cast: "NAME@float32"'
            )
            raise Error(f"NumPy has no {self.name}: use an ml_dtypes that has it, or {other_ways}") from error


DTYPES = {
    dtype.name: dtype
    for dtype in (
        DType("bool", 1, 6, "BOOL"),
        *(DType(f"int{bits}", bits // 8, 0, f"I{bits}") for bits in (8, 16, 32, 64)),
        *(DType(f"uint{bits}", bits // 8, 1, f"U{bits}") for bits in (8, 16, 32, 64)),
        *(DType(f"float{bits}", bits // 8, 2, f"F{bits}") for bits in (16, 32, 64)),
        DType("complex64", 8, 5, "C64"),
        DType("complex128", 16, 5, None),
        DType("complex32", 4, 5, None, in_numpy=False),
        DType("bfloat16", 2, 4, "BF16", in_numpy=False),
        DType("float8_e4m3fn", 1, 10, "F8_E4M3", in_numpy=False),
        DType("float8_e4m3fnuz", 1, 11, "F8_E4M3FNUZ", in_numpy=False),
        DType("float8_e5m2", 1, 12, "F8_E5M2", in_numpy=False),
        DType("float8_e5m2fnuz", 1, 13, "F8_E5M2FNUZ", in_numpy=False),
        DType("float8_e8m0fnu", 1, 14, "F8_E8M0", in_numpy=False),
    )
}
