"""Writes npy, npz, IDX and mshadow files into the current folder."""

import gzip
import io
import struct
import zipfile
from pathlib import Path

import manifest
import numpy as np
import scipy.sparse
from manifest import add, refused, tensor

rng = np.random.default_rng(1)
CODES = ["i1", "i2", "i4", "i8", "u1", "u2", "u4", "u8", "f2", "f4", "f8", "c8", "c16"]


def noise(dtype, *shape):
    """Random bits, so that NaNs of every kind have to survive."""
    return np.frombuffer(rng.bytes(np.dtype(dtype).itemsize * int(np.prod(shape))), dtype).reshape(shape)


def npy_bytes(array, version=None):
    out = io.BytesIO()
    np.lib.format.write_array(out, np.asanyarray(array), version)
    return out.getvalue()


def write_npy():
    array = np.asfortranarray(noise(">f8", 3, 4, 5))
    files = {f"v{major}.npy": npy_bytes(array, (major, 0)) for major in (1, 2, 3)}
    files["python2.npy"] = files["v1.npy"].replace(b"(3, 4, 5), }   ", b"(3L, 4L, 5L), }")
    assert files["python2.npy"] != files["v1.npy"]
    for name, data in files.items():
        Path(name).write_bytes(data)
        add(name, "npy", [tensor("data", np.load(name))])


def write_npz():
    arrays = {order + code: noise(order + code, 3, 5) for code in CODES for order in "<>"}
    arrays |= {
        "bool": rng.random((4, 3)) < 0.5,
        "scalar": np.float32(2.5),
        "empty": np.zeros((0, 3)),
        "fortran": np.asfortranarray(noise("<i4", 7, 3, 2)),
        "layer/0/größe": noise("<f4", 2),
        "long": np.arange(700_000, dtype=np.int32),
        "text": np.array([["cat", "naïve"], ["", "猫"]], ">U6", order="F"),
        "bytes": np.array([b"a", b"bcd"]),
    }
    others = {"objects": np.array([{}, None]), "dates": np.zeros(2, "M8[s]"), "records": np.zeros(2, "i4,f4")}
    for name, write in {"stored.npz": np.savez, "deflated.npz": np.savez_compressed}.items():
        write(name, **arrays, **others)
        loaded = np.load(name)
        add(name, "npz", [tensor(key, loaded[key]) for key in arrays] + [refused(key) for key in others])

    # With this limit lowered, zipfile writes every offset and size as it would past 4 GiB.
    limit, zipfile.ZIP64_LIMIT = zipfile.ZIP64_LIMIT, 10
    np.savez("zip64.npz", a=arrays["<f4"], b=arrays[">i2"])
    zipfile.ZIP64_LIMIT = limit
    assert b"PK\x06\x06" in Path("zip64.npz").read_bytes()
    add("zip64.npz", "npz", [tensor(key, array) for key, array in np.load("zip64.npz").items()])


def write_sparse():
    matrix = scipy.sparse.random(40, 30, 0.1, "csr", np.float32, rng=rng)
    views = [
        tensor(f"data@{part}", a)
        for part, a in [("values", matrix.data), ("indices", matrix.indices), ("indptr", matrix.indptr)]
    ]
    scipy.sparse.save_npz("scipy-csr.npz", matrix)
    add(
        "scipy-csr.npz",
        "npz",
        [tensor("data", scipy.sparse.load_npz("scipy-csr.npz").toarray())],
        views=views,
    )
    scipy.sparse.save_npz("scipy-csc.npz", matrix.tocsc())
    loaded = np.load("scipy-csc.npz")
    add("scipy-csc.npz", "npz", [tensor(key, loaded[key]) for key in loaded])
    for name, values in {"scipy-array.npz": matrix, "scipy-vector.npz": matrix.toarray().ravel()}.items():
        scipy.sparse.save_npz(name, scipy.sparse.csr_array(values))
        add(name, "npz", [tensor("data", scipy.sparse.load_npz(name).toarray())])

    # MXNet 2 has no release to install, so its folders are put together here.
    rows, kept = noise("<f4", 2, 3), np.array([1, 4])
    dense = np.zeros((6, 3), "<f4")
    dense[kept] = rows
    folders = {
        "csr": {
            "data": matrix.data,
            "indptr": matrix.indptr.astype("i8"),
            "indices": matrix.indices.astype("i8"),
            "shape": matrix.shape,
        },
        "row_sparse": {"data": rows, "indices": kept, "shape": dense.shape},
    }
    garbled = b"{'descr': '|s{'descr': '|s3', 'fortran_order': False, 'shape': (), }".ljust(117) + b"\n"
    with zipfile.ZipFile("mxnet2.params", "w") as archive:
        for layout, parts in folders.items():
            for part, array in parts.items():
                archive.writestr(f"{layout}/{part}.npy", npy_bytes(array))
            archive.writestr(
                f"{layout}/format.npy",
                b"\x93NUMPY\x01\x00" + struct.pack("<H", len(garbled)) + garbled + layout.encode(),
            )
    add("mxnet2.params", "npz", [tensor("csr", matrix.toarray()), tensor("row_sparse", dense)])


def write_idx():
    for code, dtype in {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}.items():
        array = noise(dtype, 5, 4, 3)
        data = struct.pack(">HBB3I", 0, code, 3, *array.shape) + array.tobytes()
        stem = f"{array.dtype.name}-idx3-ubyte"
        joined = gzip.compress(data[:30]) + gzip.compress(data[30:])
        for name, content in {
            stem: data,
            f"{stem}.gz": gzip.compress(data),
            f"joined-{stem}.gz": joined,
        }.items():
            Path(name).write_bytes(content)
            add(name, "idx", [tensor("data", array)])


def write_mshadow():
    array = noise("<f4", 3, 4, 5)
    Path("mean.mshadow").write_bytes(struct.pack("<3I", 5, 4, 3) + array.tobytes())
    add("mean.mshadow", "mshadow", [tensor("data", array)])


write_npy()
write_npz()
write_sparse()
write_idx()
write_mshadow()
manifest.save()
