"""NumPy's side of the property test.

`make DIR SEED` writes random tensors and views of them, with what each view must hold.
`check DIR` loads the .npy and .txt files that were made of those views.
"""

import json
import sys
from pathlib import Path

import judge
import numpy as np
import scipy.sparse
from judge import INTEGERS, TARGETS, TYPES, noise, pick, random_shape, rng

CASES = 2500


def append(data):
    blob.extend(bytes(rng.integers(4)) + data)
    return {"Offset": len(blob) - len(data), "Length": len(data)}


def store(flat, shape, strides=None):
    big = judge.in_numpy(flat.dtype) and rng.random() < 0.2
    data = append((flat.byteswap() if big else flat).tobytes())
    return {"Type": flat.dtype.name, "Shape": shape, "Strides": strides, "BigEndian": big, "Data": data}


def dense():
    name, shape = pick(TYPES), random_shape(rng.integers(6))
    if rng.random() < 0.5:
        flat = noise(name, int(np.prod(shape)))
        return store(flat, shape), flat.reshape(shape)
    flat, strides, array = judge.strided(name, shape)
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


def store_array(array):
    """Stores an array with its axes in any order."""
    stored = array.transpose(order := rng.permutation(array.ndim)).copy()
    strides = [stored.strides[i] // array.itemsize for i in np.argsort(order)]
    return store(stored.ravel(), array.shape, None if sorted(order) == list(order) else strides)


def boxes(start, shape, axes, depth=4):
    """Cuts a box in two along one of the axes, and each part again."""
    if depth == 0 or not axes or rng.random() < 0.15:
        return [(start, shape)]
    axis = pick(axes)
    cut, unit = rng.integers(shape[axis] + 1), np.arange(len(shape)) == axis
    first, second = (start, np.where(unit, cut, shape)), (start + cut * unit, shape - cut * unit)
    return boxes(*first, axes, depth - 1) + boxes(*second, axes, depth - 1)


def chunked():
    name, shape = pick(TYPES), random_shape(rng.integers(5))
    array = noise(name, int(np.prod(shape))).reshape(shape)
    big, axes = judge.in_numpy(array.dtype) and rng.random() < 0.2, list(range(len(shape)))
    chunks = []
    for start, size in boxes(np.zeros(len(shape), int), np.array(shape, int), pick([axes, axes, axes[:1]])):
        part = array[(*map(slice, start, start + size), ...)]
        data = append((part.byteswap() if big else part).tobytes())
        chunks.insert(
            rng.integers(len(chunks) + 1), {"Start": start.tolist(), "Shape": part.shape, "Data": data}
        )
    return {"Type": name, "Shape": shape, "BigEndian": big, "Chunks": chunks}, array


def make_case():
    import torch_cases  # slow, and `check` has no need of it

    if rng.random() < 0.35:
        make = pick([torch_cases.quantized, torch_cases.narrow, torch_cases.coo, torch_cases.compressed])
        tensor, *arrays = make(store_array)
    else:
        tensor, *arrays = pick([dense, dense, dense, dense, chunked, chunked, row_sparse, csr])()
    ops = []
    if tensor["Type"] in ["uint4", "uint2"]:
        ops = [pick(TARGETS)]
        arrays = [judge.cast(arrays[0], ops[0])]
    more, array = judge.random_view(*arrays)
    ops += more
    want = {"Type": array.dtype.name, "Shape": array.shape}
    return {"Tensor": tensor, "Ops": ops, "Want": want, "Bytes": append(array.tobytes())}


def check(number, case):
    span = case["Bytes"]
    want = np.frombuffer(blob[span["Offset"] :][: span["Length"]], case["Want"]["Type"]).reshape(
        case["Want"]["Shape"]
    )
    assert judge.is_npy_of(folder / f"{number}.npy", want), case
    assert want.dtype.kind == "c" or judge.is_text_of((folder / f"{number}.txt").read_text(), want), case


folder = Path(sys.argv[2])
if sys.argv[1] == "make":
    judge.seed(sys.argv[3])
    blob = bytearray()
    (folder / "cases.json").write_text(json.dumps([make_case() for _ in range(CASES)]))
    (folder / "blob").write_bytes(blob)
else:
    blob = memoryview((folder / "blob").read_bytes())
    for number, case in enumerate(json.loads((folder / "cases.json").read_text())):
        check(number, case)
