"""Notes what a library reads from a file, in the layout of the corpus's manifest."""

import hashlib
import json
from pathlib import Path

import numpy as np

entries = []


def digest(data):
    return hashlib.sha256(data).hexdigest()


def tensor(name, array, dtype=None, shape=None):
    """Describes an array, or the bytes of a tensor whose type NumPy lacks."""
    array = np.asarray(array)
    if array.dtype.kind in "SU":
        dtype, size = ("bytes", 1) if array.dtype.kind == "S" else ("str", 4)
        shape = [*array.shape, array.itemsize // size]
    return {
        "name": name,
        "dtype": dtype or array.dtype.name,
        "shape": [int(size) for size in (array.shape if shape is None else shape)],
        "sha256": digest(array.astype(array.dtype.newbyteorder("<")).tobytes()),
    }


def torch_tensors(tensors):
    import torch

    return [
        tensor(
            name,
            t.contiguous().reshape(-1).view(torch.uint8).numpy(),
            str(t.dtype).removeprefix("torch."),
            t.shape,
        )
        for name, t in tensors.items()
    ]


def refused(name):
    return {"name": name, "refuse": "not an array of numbers"}


def add(file, format, tensors, **more):
    entries.append({"file": str(file), "format": format, "tensors": tensors, **more})


def save():
    Path("manifest.json").write_text(json.dumps(entries))
