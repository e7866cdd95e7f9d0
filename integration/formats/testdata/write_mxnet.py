"""Writes sparse arrays and RecordIO files into the current folder, with MXNet."""

import json
import struct
from pathlib import Path

import manifest
import mxnet as mx
import numpy as np
from manifest import add, digest, tensor

rng = np.random.default_rng(1)
MAGIC = struct.pack("<I", 0xCED7230A)


def save(name, arrays):
    # MXNet writes a sparse array's stored shape without waiting for the array.
    mx.nd.waitall()
    mx.nd.save(name, arrays)


def write_sparse():
    def thinned(dtype, *shape):
        array = rng.integers(1, 100, shape) * (rng.random(shape) < 0.3)
        array[::3] = 0
        return mx.nd.array(array, dtype=dtype)

    arrays = {
        f"{stype}_{dtype}": thinned(dtype, 20, 7).tostype(stype)
        for stype in ("csr", "row_sparse")
        for dtype in ("float32", "float64", "int32")
    }
    arrays |= {"cube": thinned("float16", 9, 3, 2).tostype("row_sparse"), "dense": thinned("uint8", 3)}
    arrays |= {f"zero_{stype}": mx.nd.sparse.zeros(stype, (4, 5)) for stype in ("csr", "row_sparse")}
    save("sparse.params", arrays)
    loaded = mx.nd.load("sparse.params")
    views = [tensor("csr_float32@indptr", loaded["csr_float32"].indptr.asnumpy())]
    for name in ("csr_float32", "row_sparse_int32"):
        array = loaded[name]
        views += [
            tensor(f"{name}@values", array.data.asnumpy()),
            tensor(f"{name}@indices", array.indices.asnumpy()),
        ]
        views += [tensor(f"{name}@::-2,1:5", array.asnumpy()[::-2, 1:5])]
    add(
        "sparse.params",
        "mxnet",
        [tensor(name, array.asnumpy()) for name, array in loaded.items()],
        views=views,
    )

    # Four terabytes when dense.
    rows = rng.random((2, 1000), np.float32)
    save("vast.params", {"w": mx.nd.sparse.row_sparse_array((rows, [5, 999_999_999]), shape=(10**9, 1000))})
    Path("vast-last-row.raw").write_bytes(rows[1].tobytes())


def image(label, picture):
    return mx.recordio.pack(mx.recordio.IRHeader(0, label, 1, 0), picture)


def describe(key, payload):
    """What MXNet makes of a record."""
    record = {"key": str(key), "sha256": digest(payload)}
    try:
        header, picture = mx.recordio.unpack(payload)
        labels = np.atleast_1d(header.label).tolist()
        return record | {"picture": digest(picture), "labels": labels}
    except (ValueError, struct.error):
        return record


def write_records():
    payloads = {
        40: image(3.0, b"\xff\xd8 a picture"),
        7: image([1.0, 2.5, -4.0], rng.bytes(100_001)),
        -2: image([8.0, 9.0], MAGIC + b"four" + MAGIC + MAGIC + b"x" + MAGIC),
        1000: b"\x0a\xff\xff\x7f a protobuf message, which has no header",
        3: b"",
        2**40: MAGIC,
        5: image(0.5, b""),
    }
    writer = mx.recordio.MXIndexedRecordIO("keyed.idx", "keyed.rec", "w")
    for key, payload in payloads.items():
        writer.write_idx(key, payload)
    writer.close()
    reader = mx.recordio.MXIndexedRecordIO("keyed.idx", "keyed.rec", "r")
    read = {key: reader.read_idx(key) or b"" for key in reader.keys}
    assert read == payloads
    Path("plain.rec").write_bytes(Path("keyed.rec").read_bytes())
    expected = {
        "keyed.rec": [describe(*pair) for pair in read.items()],
        "plain.rec": [describe(*pair) for pair in enumerate(read.values())],
    }
    Path("records.json").write_text(json.dumps(expected))


write_sparse()
write_records()
manifest.save()
