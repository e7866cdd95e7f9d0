"""Judges the views of real containers by NumPy.

`views.py SEED SOURCE MOUNT BINARY` writes containers into the folder SOURCE, checks random
views of them through its MOUNT and through `BINARY cat`, and prints how many.
"""

import io
import os
import subprocess
import sys
from pathlib import Path

import judge
import numpy as np
import safetensors.torch
import torch
from judge import pick, rng

VIEWS_A_TENSOR = 4
# Several of the kernel's requests, and of the daemon's windows.
LARGE = [[700, 1100], [3, 400_001]]


def random_array(name, shape=None):
    shape = shape or judge.random_shape(rng.integers(5))
    return judge.noise(name, int(np.prod(shape))).reshape(shape)


def as_torch(array):
    # torch cannot take a buffer that is empty.
    data = torch.frombuffer(bytearray(array.tobytes() + bytes(array.itemsize)), dtype=torch.uint8)
    return data.view(getattr(torch, array.dtype.name))[: array.size].reshape(array.shape)


def write_torch(path):
    arrays, tensors = {}, {}
    for i, name in enumerate(judge.TYPES * 4):
        flat, strides, arrays[f"t{i}"] = judge.strided(name, judge.random_shape(rng.integers(5)))
        tensors[f"t{i}"] = as_torch(flat).as_strided(arrays[f"t{i}"].shape, strides)
    torch.save(tensors, path)
    return arrays


def write_safetensors(path):
    arrays = {name: random_array(name) for name in ["bool", *judge.INTEGERS, *judge.TARGETS, "float8_e4m3fn"]}
    arrays |= {f"large{i}": random_array(pick(judge.TARGETS), shape) for i, shape in enumerate(LARGE)}
    for name in ["float16", "bfloat16"]:
        arrays[f"every_{name}"] = np.arange(1 << 16, dtype="u2").view(name)
    safetensors.torch.save_file({name: as_torch(array) for name, array in arrays.items()}, path)
    return arrays


def write_npz(path):
    arrays = {name: random_array(name) for name in judge.TYPES if judge.in_numpy(np.dtype(name))}
    arrays["large"] = random_array("int16", LARGE[0])
    stored = {
        name: a.astype(a.dtype.newbyteorder(pick("<>")), order=pick("CF")) for name, a in arrays.items()
    }
    (np.savez_compressed if "deflated" in path.name else np.savez)(path, **stored)
    return arrays


def read_scattered(path):
    """Reads a file in shuffled pieces, each of which reaches the daemon as it is."""
    size = os.stat(path).st_size
    cuts = sorted([0, size, *rng.integers(size + 1, size=rng.integers(6))])
    data, fd = bytearray(size), os.open(path, os.O_RDONLY | pick([0, os.O_DIRECT]))
    for i in rng.permutation(len(cuts) - 1):
        assert os.preadv(fd, [memoryview(data)[cuts[i] : cuts[i + 1]]], cuts[i]) == cuts[i + 1] - cuts[i], (
            path
        )
    assert os.pread(fd, 1, size) == b"", path
    os.close(fd)
    return bytes(data)


def check(stem, want):
    """Returns the files that it has judged, with their content."""
    files = {ext: read_scattered(f"{mount}/{stem}.{ext}") for ext in ["npy", "raw"]}
    assert judge.is_npy_of(io.BytesIO(files["npy"]), want), stem
    assert judge.same(np.frombuffer(files["raw"], want.dtype), want), stem
    assert (len(files["npy"]) - want.nbytes) % 64 == 0, stem
    assert os.getxattr(f"{mount}/{stem}.npy", "user.ndfs.dtype").decode() == want.dtype.name, stem
    if want.dtype.kind != "c" and want.size <= 1 << 16:
        files["txt"] = read_scattered(f"{mount}/{stem}.txt")
        assert judge.is_text_of(files["txt"].decode(), want), stem
    return {f"{source}/{stem}.{ext}": data for ext, data in files.items()}


def views_of(name, array):
    if name.startswith("every_"):
        return [([target], judge.cast(array, target)) for target in judge.TARGETS]
    return [judge.random_view(array) for _ in range(VIEWS_A_TENSOR)]


judge.seed(sys.argv[1])
source, mount, binary = map(Path, sys.argv[2:])
writers = {
    "a.pt": write_torch,
    "b.safetensors": write_safetensors,
    "c.npz": write_npz,
    "deflated.npz": write_npz,
}
containers = {name: write(source / name) for name, write in writers.items()}
views = 0
for container, arrays in containers.items():
    files = {}
    for name, array in arrays.items():
        for ops, want in views_of(name, array):
            files |= check("@".join([f"{container}/{name}", *ops]), want)
            views += 1
    printed = subprocess.run([binary, "cat", *files], stdout=subprocess.PIPE, check=True).stdout
    assert printed == b"".join(files.values()), f"ndfs cat and the mount differ in {container}"
print(views)
