"""Writes blocks of every packed type that has a judge, and their float32 values, as TYPE and TYPE.float32.

The blocks are noise, so they reach every point of each grid, and scales of every size.
"""

import sys
from pathlib import Path

import gguf
import ml_dtypes
import numpy as np

rng = np.random.default_rng(1)
np.seterr(all="ignore")


def blocks(size):
    return rng.integers(256, size=(2000, size), dtype="u1")


def unpacked(data, name, bits):
    codes = data[..., None] >> np.arange(0, 8, bits, dtype="u1") & (2**bits - 1)
    return codes.view(getattr(ml_dtypes, name)).astype("f8")


def scaled_float4(scales, data):
    """GGUF has each group's low halves first, and no negative zero among them."""
    values = unpacked(data.reshape(*scales.shape, -1), "float4_e2m1fn", 4).swapaxes(-1, -2) + 0.0
    return scales[..., None, None] * values


def write(name, data, values):
    Path(sys.argv[1], name).write_bytes(data.tobytes())
    Path(sys.argv[1], f"{name}.float32").write_bytes(values.astype("f4").tobytes())


for name, bits in {"int4": 4, "uint4": 4, "int2": 2, "uint2": 2, "float4_e2m1fn": 4}.items():
    data = blocks(2)
    write(name, data, unpacked(data, name, bits))

# These two are newer than gguf 0.17. A later version replaces the files below.
data = blocks(17)
write("mxfp4", data, scaled_float4(np.ldexp(1.0, data[:, :1].astype(int) - 127), data[:, 1:]))
data = blocks(36)
data[:, :4] &= 0x7F
scales = np.nan_to_num(data[:, :4].view(ml_dtypes.float8_e4m3fn).astype("f8"))
write("nvfp4", data, scaled_float4(scales, data[:, 4:]))

for kind in gguf.quants._type_traits:
    count, size = gguf.GGML_QUANT_SIZES[kind]
    if count > 1:
        data = blocks(size)
        write(kind.name.lower(), data, gguf.quants.dequantize(data, kind))
