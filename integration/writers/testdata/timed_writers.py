"""What the benchmarks time."""

import os

import torch


def make_weights():
    """A transformer with an embedding and 24 layers of 16 tensors: 705 MB."""
    width = 768
    shapes = dict.fromkeys("qkvo", (width, width))
    shapes |= {"norm1": (width,), "up": (4 * width, width), "down": (width, 4 * width), "norm2": (width,)}
    weights = {"embed": torch.rand(8192, width)}
    for layer in range(24):
        for part, shape in shapes.items():
            weights[f"l{layer}.{part}.weight"] = torch.rand(shape)
            weights[f"l{layer}.{part}.bias"] = torch.rand(shape[:1])
    return weights


weights = make_weights()


def save(path):
    torch.save(weights, path)


def save_and_sync(path):
    save(path)
    with open(path) as file:
        os.fsync(file.fileno())
