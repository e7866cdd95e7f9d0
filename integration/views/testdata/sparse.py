"""`sparse.py SOURCE MOUNT` has MXNet write sparse tensors, and judges their views in the mount."""

import struct
import sys
from pathlib import Path

import mxnet as mx
import numpy as np


def save(name, tensors):
    mx.nd.waitall()  # or MXNet may write a sparse tensor's shape before it has computed it
    mx.nd.save(str(source / name), tensors)


source, mount = map(Path, sys.argv[1:])
rng = np.random.default_rng(1)
dense = rng.standard_normal((3000, 200)).astype("float32")
tensors = {
    "csr": mx.nd.array(dense * (rng.random(dense.shape) < 0.05) + 0).tostype("csr"),
    "rows": mx.nd.array(dense * (rng.random((3000, 1)) < 0.1) + 0).tostype("row_sparse"),
    "empty_csr": mx.nd.sparse.zeros("csr", (9, 4)),
    "empty_rows": mx.nd.sparse.zeros("row_sparse", (9, 4)),
}
save("sparse.params", tensors)

for name, tensor in tensors.items():
    array = tensor.asnumpy()
    views = {
        "": array,
        "@7": array[7],
        "@5:2900:3,::-2": array[5:2900:3, ::-2],
        "@float16": array.astype("f2"),
    }
    if array.any():
        views["@values"] = tensor.data.asnumpy()
        views["@indices@::-1"] = tensor.indices.asnumpy()[::-1]
        if tensor.stype == "csr":
            views["@indptr"] = tensor.indptr.asnumpy()
    for ops, want in views.items():
        got = np.load(mount / "sparse.params" / f"{name}{ops}.npy")
        assert (got.dtype, got.shape, got.tobytes()) == (want.dtype, want.shape, want.tobytes()), name + ops
print(len(tensors), "tensors agree")

bad = source / "bad.params"
save(bad.name, {"rows": mx.nd.sparse.row_sparse_array((np.ones((2, 5)), [1, 3]), shape=(4, 5))})
bad.write_bytes(bad.read_bytes().replace(struct.pack("<2q", 1, 3), struct.pack("<2q", 1, 99)))
