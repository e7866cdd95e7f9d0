"""write FOLDER: saves a checkpoint. compare CHECKPOINT FILE...: loads each FILE with its own library."""

import json
import sys
from pathlib import Path

import numpy as np
import safetensors
import torch

TYPES = [
    *["bool", "int8", "float64", "uint8", "int16", "float32", "uint16", "int32", "uint32", "int64", "uint64"],
    *["float8_e4m3fn", "float16", "float8_e5m2", "bfloat16", "complex64"],
]


def write(folder):
    torch.manual_seed(0)
    tensors = {name: (100 * torch.rand(3, 5)).to(getattr(torch, name)) for name in TYPES}
    w = torch.randn(700, 1001)
    tensors |= {"w": w, "tied": w, "a/b é": w.T[::2], "step": torch.tensor(0.1), "none": torch.zeros(0, 3)}
    torch.save(tensors | {"epoch": 3, "run": "x", "betas": [0.9, 0.99]}, folder / "model.pt")


def bytes_of(tensor):
    return tensor.flatten().clone().view(torch.uint8).numpy().tobytes()


def load_safetensors(file):
    with safetensors.safe_open(file, "pt") as opened:
        metadata = opened.metadata()
        assert (metadata.pop("run"), metadata.pop("format")) == ("x", "pt"), file
        assert {k: json.loads(v) for k, v in metadata.items()} == {"epoch": 3, "betas": [0.9, 0.99]}, file
        tensors = {name: opened.get_tensor(name) for name in opened.offset_keys()}
        assert torch.equal(opened.get_slice("w")[5:9, 1:], tensors["w"][5:9, 1:]), file
    assert str(Path(file).resolve()) in Path("/proc/self/maps").read_text(), f"{file} is not mapped"
    for name, tensor in tensors.items():
        assert tensor.data_ptr() % tensor.element_size() == 0, f"{file}: {name} is not aligned"
    return tensors


def load_npz(file, want):
    tensors = {}
    for name, array in np.load(file).items():
        if array.dtype.kind == "V":  # a type that NumPy lacks
            tensors[name] = torch.from_numpy(array.view(f"u{array.itemsize}")).view(want[name].dtype)
        else:
            tensors[name] = torch.from_numpy(array)
    assert list(tensors) == list(want), file
    return tensors


def compare(checkpoint, files):
    stored = {k: v for k, v in torch.load(checkpoint).items() if isinstance(v, torch.Tensor)}
    for file in files:
        want = stored
        if "@bfloat16" in file:
            want = {k: v.bfloat16() if v.is_floating_point() and v.ndim else v for k, v in stored.items()}
        got = load_npz(file, want) if file.endswith(".npz") else load_safetensors(file)
        assert sorted(got) == sorted(want), (file, list(got))
        for name, tensor in want.items():
            assert (got[name].dtype, got[name].shape) == (tensor.dtype, tensor.shape), (file, name)
            assert bytes_of(got[name]) == bytes_of(tensor), (file, name)


if sys.argv[1] == "write":
    write(Path(sys.argv[2]))
else:
    compare(sys.argv[2], sys.argv[3:])
