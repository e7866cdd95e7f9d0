"""Loads a safetensors file once, prints the time that it took, and then checks every byte.

Usage: timed_load.py LOADER SOURCE ORIGINAL
LOADER is a framework of ndfs.load, or "download" for the Hub's own client.
"""

import sys
import time

import numpy
import safetensors

import ndfs

loader, source, original = sys.argv[1:]
if loader != "numpy":
    from huggingface_hub import hf_hub_download
    from safetensors.torch import load_file

start = time.perf_counter()
if loader == "download":
    loaded = load_file(hf_hub_download(source.removeprefix("hf://"), "model.safetensors"))
else:
    loaded = ndfs.load(source, framework=loader)
print(f"{time.perf_counter() - start:.6f}s", end="")

with safetensors.safe_open(original, "numpy") as wanted:
    assert set(loaded) == set(wanted.keys())
    assert all(numpy.array_equal(tensor, wanted.get_tensor(name)) for name, tensor in loaded.items())
