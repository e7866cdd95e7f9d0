"""Writes inputs of every real type, and what each is when cast, as TYPE and TYPE.TARGET in a folder."""

import sys
from pathlib import Path

import ml_dtypes
import numpy as np

TARGETS = ["float16", "bfloat16", "float32", "float64"]
NARROW = ["int8", "uint8", "int16", "uint16", "float16", "bfloat16"]
FLOAT8 = [f"float8_{name}" for name in ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]]
WIDE = ["int32", "uint32", "int64", "uint64", "float32", "float64"]
rng = np.random.default_rng(1)


def every_value(name):
    size = np.dtype(name).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(name)


def with_neighbours(values):
    bits = values.view(f"u{values.itemsize}")
    return np.concatenate([bits - 1, bits, bits + 1]).view(values.dtype)


def ties(name):
    """The numbers halfway between neighbours of a 16-bit type, with the one that overflows."""
    values = np.unique(np.abs(every_value(name).astype("f8")))
    values = values[np.isfinite(values)]
    halves = values + np.append(np.diff(values), values[-1] - values[-2]) / 2
    return np.concatenate([halves, -halves])


def hard_values(name):
    noise = np.frombuffer(rng.bytes(1 << 18), name)
    if noise.dtype.kind == "f":
        edges = np.concatenate([ties("float16"), ties("bfloat16"), [0, -0.0, np.inf, -np.inf, np.nan, 1e39]])
        return np.concatenate([noise, with_neighbours(edges.astype(name))])
    # A number of few bits is a tie for some target.
    few_bits = (noise >> rng.integers(0, 8 * noise.itemsize, noise.size).astype(name)).astype(name)
    few_bits <<= rng.integers(0, 8 * noise.itemsize, noise.size).astype(name)
    return np.concatenate([noise, with_neighbours(few_bits)])


def cast(values, target):
    if values.dtype == "f8" and target == "bfloat16":
        # ml_dtypes rounds twice. Scaling by a power of two is exact, and rint rounds once.
        spacing = np.ldexp(1.0, np.maximum(np.frexp(values)[1], -125) - 8)
        return (np.rint(values / spacing) * spacing).astype(ml_dtypes.bfloat16)
    return values.astype(target)


np.seterr(all="ignore")
inputs = {"bool": np.array([False, True] * 20)}
inputs |= {name: every_value(name) for name in NARROW + FLOAT8}
inputs |= {name: hard_values(name) for name in WIDE}
for name, values in inputs.items():
    Path(sys.argv[1], name).write_bytes(values.tobytes())
    for target in TARGETS:
        Path(sys.argv[1], f"{name}.{target}").write_bytes(cast(values, target).tobytes())
