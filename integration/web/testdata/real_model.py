"""Loads distilgpt2 from a mount of its repository and from the Hub, and a file from a signed URL.

Usage: real_model.py SNAPSHOT MOUNT REPOSITORY URL QUERY RAW
"""

import sys
import traceback
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file
from transformers import GPT2LMHeadModel

import ndfs

snapshot, mount, repository, url, query, raw = sys.argv[1:]
original = load_file(f"{snapshot}/model.safetensors")

model, report = GPT2LMHeadModel.from_pretrained(mount, output_loading_info=True)
assert not report["missing_keys"], report
assert all(torch.equal(parameter, original[name]) for name, parameter in model.named_parameters())
del model

loaded = ndfs.load(repository, framework="torch")
assert loaded.keys() == original.keys()
assert all(torch.equal(tensor, original[name]) for name, tensor in loaded.items())

assert ndfs.load(url + query)["t0"].tobytes() == Path(raw).read_bytes()
for path, names in [(f"{url}.absent", None), (f"{url}/absent.npy", None), (url, ["absent"])]:
    with pytest.raises((OSError, KeyError)) as failure:
        ndfs.load(path + query, names=names)
    told = "".join(traceback.format_exception(failure.value)) + repr(failure.value)
    assert "absent" in told and query not in told, told
