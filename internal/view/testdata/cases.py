"""NumPy's side of the property test.

`make DIR SEED` writes random tensors and views of them, with what each view must hold.
`check DIR` loads the .npy and .txt files that were made of those views.
"""

import json
import sys
from pathlib import Path

import ml_dtypes
import numpy as np
import scipy.sparse

CASES = 2000
TARGETS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]]
FLOAT8 = [f"float8_{name}" for name in ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]]
TYPES = ["bool", *INTEGERS, *TARGETS, *FLOAT8, "complex64", "complex128"]


def pick(choices):
    return choices[rng.integers(len(choices))]


def noise(name, count):
    if name == "bool":
        return rng.random(count) < 0.5
    if name in TARGETS and rng.random() < 0.5:
        return (rng.standard_normal(count) * 10.0 ** rng.integers(-8, 6)).astype(name)
    return np.frombuffer(rng.bytes(count * np.dtype(name).itemsize), name)


def append(data):
    blob.extend(bytes(rng.integers(4)) + data)
    return {"Offset": len(blob) - len(data), "Length": len(data)}


def store(flat, shape, strides=None):
    big = flat.dtype.name not in ["bfloat16", *FLOAT8] and rng.random() < 0.2
    data = append((flat.byteswap() if big else flat).tobytes())
    return {"Type": flat.dtype.name, "Shape": shape, "Strides": strides, "BigEndian": big, "Data": data}


def random_shape(rank):
    longest = pick([3, 6, int(3000 ** (1 / max(rank, 1)))])
    return [int(rng.integers(rng.random() > 0.03, longest + 1)) for _ in range(rank)]


def dense():
    name, shape = pick(TYPES), random_shape(rng.integers(6))
    layout = pick(["c", "c", "permuted", "any"])
    if layout == "c":
        flat = noise(name, int(np.prod(shape)))
        return store(flat, shape), flat.reshape(shape)
    strides, step = [int(rng.integers(12)) for _ in shape], 1
    if layout == "permuted":
        for axis in rng.permutation(len(shape)):
            strides[axis] = step
            step *= shape[axis] + pick([0, 0, 1])
    flat = noise(name, 1 + sum(max(n - 1, 0) * s for n, s in zip(shape, strides, strict=True)))
    array = np.ndarray(shape, flat.dtype, flat.view("u1"), strides=[s * flat.itemsize for s in strides])
    return store(flat, shape, strides), array


def index(values):
    return store(values.astype(pick(["int32", "int64", "uint32", "uint16"])), [len(values)])


def row_sparse():
    name, shape = pick(TARGETS + INTEGERS), random_shape(rng.integers(1, 4))
    if rng.random() < 0.05:
        shape = [12000, 2]  # several batches of indices
    rows = np.flatnonzero(rng.random(shape[0]) < rng.random())
    stored = [len(rows), *shape[1:]]
    values, array = noise(name, int(np.prod(stored))), np.zeros(shape, name)
    array[rows] = values.reshape(stored)
    return {"Type": name, "Shape": shape, "Values": store(values, stored), "Indices": index(rows)}, array


def csr():
    shape = [6000, 4] if rng.random() < 0.05 else random_shape(2)
    mask = rng.random(shape) < rng.random()
    columns = np.concatenate([np.zeros(0, int)] + [rng.permutation(np.flatnonzero(row)) for row in mask])
    starts = np.append(0, np.cumsum(mask.sum(axis=1)))
    values = rng.integers(1, 100, len(columns)).astype(pick(["float32", "float64", "int8", "int64"]))
    parts = {"Values": store(values, [len(values)]), "Indices": index(columns), "Indptr": index(starts)}
    array = scipy.sparse.csr_array((values, columns, starts), shape).toarray()
    return {"Type": values.dtype.name, "Shape": shape, **parts}, array


def subscript(length):
    if length > 0 and rng.random() < 0.2:
        return str(rng.integers(-length, length))
    bounds = [str(pick(["", "", "", rng.integers(-length - 2, length + 3)])) for _ in range(2)]
    step = [pick(["", "1", "-1", "2", "-2", "3", "-7"])] if rng.random() < 0.6 else []
    return ":".join(bounds + step)


def sliced(array, op):
    parts = [[int(n) if n else None for n in part.split(":")] for part in op.split(",")]
    return array[(*(slice(*part) if len(part) > 1 else part[0] for part in parts), ...)]


def cast(array, target):
    if array.dtype == "f8" and target == "bfloat16":  # ml_dtypes would round twice
        spacing = np.ldexp(1.0, np.maximum(np.frexp(array)[1], -125) - 8)
        return np.asarray(np.rint(array / spacing) * spacing).astype(ml_dtypes.bfloat16)
    return array.astype(target)


def make_case():
    tensor, array = pick([dense, dense, dense, dense, row_sparse, csr])()
    ops = []
    for _ in range(rng.integers(5)):
        if array.ndim > 0 and rng.random() < 0.6:
            ops.append(",".join(subscript(n) for n in array.shape[: rng.integers(array.ndim) + 1]))
            array = sliced(array, ops[-1])
        elif array.dtype.kind != "c":
            ops.append(pick(TARGETS))
            array = cast(array, ops[-1])
    return {"Tensor": tensor, "Ops": ops, "Want": {"Type": array.dtype.name, "Shape": array.shape}} | {
        "Bytes": append(array.tobytes())
    }


def same(got, want):
    bits = f"V{want.itemsize}"
    return np.all((got.view(bits) == want.view(bits)) | (got != got) & (want != want))


def check(number, case):
    dtype, shape, span = np.dtype(case["Want"]["Type"]), tuple(case["Want"]["Shape"]), case["Bytes"]
    want = np.frombuffer(blob[span["Offset"] :][: span["Length"]], dtype)
    got = np.load(folder / f"{number}.npy")
    in_numpy = dtype.name not in ["bfloat16", *FLOAT8]
    assert got.dtype == (dtype if in_numpy else f"V{dtype.itemsize}"), case
    assert got.shape == shape and same(got.ravel().view(dtype), want), case
    if dtype.kind != "c" and want.size > 0:
        lines = (folder / f"{number}.txt").read_text().splitlines()
        assert len({len(line) for line in lines}) == 1, case
        text = np.loadtxt(lines, dtype if in_numpy else "float32", ndmin=2)
        assert text.shape[1] == (shape[-1] if shape else 1), case
        assert same(text.ravel(), want.astype(text.dtype)), case


np.seterr(all="ignore")
folder = Path(sys.argv[2])
if sys.argv[1] == "make":
    rng, blob = np.random.default_rng(int(sys.argv[3])), bytearray()
    (folder / "cases.json").write_text(json.dumps([make_case() for _ in range(CASES)]))
    (folder / "blob").write_bytes(blob)
else:
    blob = memoryview((folder / "blob").read_bytes())
    for number, case in enumerate(json.loads((folder / "cases.json").read_text())):
        check(number, case)
