"""Writes awkward arrays into a folder, and prints NumPy's figures for each as JSON."""

import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np

rng = np.random.default_rng(1)
normal = rng.standard_normal(200_003)
spoiled = normal.astype("f4")
spoiled[rng.integers(0, spoiled.size, 300)] = np.tile([np.nan, np.inf, -np.inf], 100)
spoiled[:5000] = np.nan

ARRAYS = {
    "normal": normal.astype("f4"),
    "spoiled": spoiled,
    "sorted": np.sort(normal).astype("f2"),
    "bfloat16": normal.astype(ml_dtypes.bfloat16),
    "float8": normal.astype(ml_dtypes.float8_e4m3fn),
    "far from zero": 1e9 + normal,
    "near overflow": np.sort(rng.uniform(-1, 1, 9000)) * np.finfo("f8").max,
    "squares vanish": normal * 1e-300,
    "on the edges": np.arange(1601) / 100,
    "two neighbours": np.array([1, np.nextafter(1, 2)]),
    "constant": np.full(5000, 0.1),
    "bytes": rng.integers(0, 256, 70_000, "u1"),
    "bool": normal > 1,
    "int64": rng.integers(-(2**63), 2**63, 5000),
    "uint64": rng.integers(2**63, 2**64, 5000, "u8"),
    "complex": (normal + 1j * normal[::-1]).astype("c8"),
}

figures = []
for name, array in ARRAYS.items():
    Path(sys.argv[1], name).write_bytes(array.tobytes())
    values = np.abs(array.astype("c16")) if array.dtype.kind == "c" else array.astype("f8")
    finite = values[np.isfinite(values)]
    exact = array.astype(object) if array.dtype.kind in "iu" else finite
    scale = np.ldexp(1.0, np.frexp(np.abs(finite).max())[1] - 1)
    Path(sys.argv[1], f"{name}.finite").write_bytes(finite.tobytes())
    figures.append(
        {
            "Name": name,
            "Type": array.dtype.name,
            "NaN": int(np.isnan(values).sum()),
            "Inf": int(np.isinf(values).sum()),
            "Min": exact.min(),
            "Max": exact.max(),
            "Mean": (finite / scale).mean() * scale,
            "Std": (finite / scale).std() * scale,
        }
    )
print(json.dumps(figures))
