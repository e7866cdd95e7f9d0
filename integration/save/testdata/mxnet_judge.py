"""write FOLDER: saves arrays with MXNet and NumPy. compare WANT FILE...: loads each FILE with MXNet."""

import sys
from pathlib import Path

import mxnet as mx
import numpy as np

TYPES = ["float32", "float64", "float16", "uint8", "int32", "int8", "int64"]
SHAPES = [(3, 5), (7,), (2, 3, 4, 5), (1,), (300, 1000), (3, 1, 3), (2, 2)]


def write(folder):
    random = np.random.RandomState(0)
    arrays = {f"arg:{t}": (100 * random.rand(*shape)).astype(t) for t, shape in zip(TYPES, SHAPES)}  # noqa: B905
    for name, array in arrays.items():
        np.save(folder / f"{name}.npy", array)
    np.savez(folder / "dict.npz", **arrays)
    dense = {name: mx.nd.array(array, dtype=array.dtype) for name, array in arrays.items()}
    mx.nd.save(str(folder / "dict.params"), dense)
    mx.nd.save(str(folder / "list.params"), list(dense.values()))
    mx.nd.save(str(folder / "twice.params"), 2 * list(dense.values()))
    mx.nd.save(str(folder / "nothing.params"), [])

    w = dense["arg:float32"]
    mx.nd.save(str(folder / "joined.params"), {"all": mx.nd.concat(w, w[1:3], w[::-1], dim=0)})
    mx.nd.save(str(folder / "renamed.params"), {"w": w[0:2].astype("float16"), "b=c": dense["arg:uint8"]})
    holes = w * (w > 50)
    sparse = {kind: holes.tostype(kind) for kind in ("csr", "row_sparse")}
    mx.nd.waitall()  # or save writes the shapes of parts that are not yet computed
    mx.nd.save(str(folder / "sparse.params"), sparse)
    mx.nd.save(str(folder / "densified.params"), {"csr": holes, "row_sparse": holes})

    mx.npx.set_np()
    odd = {"step": np.array(7, "int64"), "none": np.zeros((0, 3), "float32"), "mask": np.array([True, False])}
    np.savez(folder / "scalar.npz", **odd)
    mx.npx.save(str(folder / "scalar.params"), {k: mx.np.array(v, dtype=v.dtype) for k, v in odd.items()})


def compare(want, files):
    want = np.load(want)
    for file in files:
        got = mx.nd.load(file)
        assert sorted(got) == sorted(want), (file, list(got))
        cast = np.float16 if "@float16" in file else None
        for name, array in want.items():
            expected = array.astype(cast) if cast and array.dtype.kind == "f" else array
            np.testing.assert_array_equal(got[name].asnumpy(), expected, f"{file} {name}")
            assert got[name].dtype == expected.dtype, (file, name)


if sys.argv[1] == "write":
    write(Path(sys.argv[2]))
else:
    compare(sys.argv[2], sys.argv[3:])
