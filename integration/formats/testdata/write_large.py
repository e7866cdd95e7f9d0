"""Writes the same tensors in each format into the current folder.

write_large.py COUNT ELEMENTS
"""

import sys

import gguf
import numpy as np
import safetensors.numpy
import torch

count, elements = map(int, sys.argv[1:])
rng = np.random.default_rng(1)
arrays = {f"model.layers.{i}.weight": rng.random(elements, np.float32) for i in range(count)}
tensors = {name: torch.from_numpy(array) for name, array in arrays.items()}

np.savez("w.npz", **arrays)
safetensors.numpy.save_file(arrays, "w.safetensors")
torch.save(tensors, "w.pt")
torch.save(tensors, "legacy.pt", _use_new_zipfile_serialization=False)

writer = gguf.GGUFWriter("w.gguf", "llama")
writer.add_token_list([f"token{i}" for i in range(32_000)])
for name, array in arrays.items():
    writer.add_tensor(name, array)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
