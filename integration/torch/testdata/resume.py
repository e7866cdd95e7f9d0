"""Rebuilds a model from a mounted checkpoint with NumPy alone, and compares it with torch.load's."""

import json
import sys
from pathlib import Path

import numpy as np
import torch

source, mounted = map(Path, sys.argv[1:])


def model_of(weights):
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4)).eval()
    model.load_state_dict({name.split("layers.")[1]: tensor for name, tensor in weights.items()})
    return model


prefix = "state_dict.layers."
index = json.loads((mounted / "lightning.ckpt/.ndfs/index.json").read_text())
files = {entry["name"]: mounted / "lightning.ckpt" / entry["file"] for entry in index["tensors"]}
ours = {name: torch.tensor(np.load(file)) for name, file in files.items() if name.startswith(prefix)}
theirs = torch.load(source / "lightning.ckpt")["state_dict"]
batch = torch.randn(8, 3)
assert torch.equal(model_of(ours)(batch), model_of(theirs)(batch))

# PyTorch maps the uninterpreted file, and NumPy each tensor of it.
for file in mounted / "views-zip-2.pt/.ndfs/source", mounted / ".ndfs/files/views-zip-2.pt":
    for key, tensor in torch.load(file, mmap=True).items():
        if key not in ("parameters", "random"):
            array = np.load(mounted / "views-zip-2.pt" / f"{key}.npy", mmap_mode="r")
            assert array.shape == tensor.shape and array.tobytes() == tensor.numpy().tobytes(), key
