"""Compares published models, and one saved again in shards, with their mounts.

models.py CACHE MOUNTED_CACHE SHARDS MOUNTED_SHARDS
"""

import sys
from pathlib import Path

import numpy as np
import torch
from safetensors.numpy import load_file
from transformers import AutoModelForCausalLM


def check_folder(folder, wanted):
    assert sorted(path.stem for path in folder.iterdir()) == sorted(wanted), folder
    for name, want in wanted.items():
        got = np.load(folder / f"{name}.npy")
        assert (got.dtype, got.shape) == (want.dtype, want.shape) and got.tobytes() == want.tobytes(), name
    print(len(wanted))


def compare(cache, mounted_cache, shards, mounted_shards):
    (snapshot,) = cache.glob("*distilgpt2/snapshots/*")
    model = AutoModelForCausalLM.from_pretrained(snapshot)
    model.save_pretrained(shards, max_shard_size="60MB")

    for path in sorted(cache.glob("*/snapshots/*/model.safetensors")):
        assert path.is_symlink()
        check_folder(mounted_cache / path.relative_to(cache), load_file(path))
    check_folder(
        mounted_shards / "model.safetensors",
        {name: a for path in shards.glob("*.safetensors") for name, a in load_file(path).items()},
    )

    tokens = torch.tensor([[464, 2068, 7586, 21831]])
    for folder in (mounted_cache / snapshot.relative_to(cache), mounted_shards):
        through = AutoModelForCausalLM.from_pretrained(folder / ".ndfs/files")
        torch.testing.assert_close(through.state_dict(), model.state_dict(), rtol=0, atol=0)
        torch.testing.assert_close(through(tokens).logits, model(tokens).logits)


compare(*map(Path, sys.argv[1:]))
