"""Saves distributed checkpoints into the current folder, and notes what torch loads from them.

write_dcp.py HUB_CACHE
"""

import pickle
import sys
from pathlib import Path

import manifest
import numpy
import ranks
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.filesystem import SerializationFormat
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor

torch.set_num_threads(1)
torch.manual_seed(1)
[published] = Path(sys.argv[1]).glob("models--distilbert--distilgpt2/snapshots/*/model.safetensors")
gpt2 = load_file(published)

# Each tensor, and its placement on a mesh of 2 by 2.
small = {
    "rows": (torch.randn(7, 5), [Shard(0), Shard(0)]),
    "columns": (torch.randn(3, 9).to(torch.bfloat16), [Shard(1), Replicate()]),
    "tiles": (torch.randint(-(2**40), 2**40, (5, 3, 7)), [Shard(0), Shard(2)]),
    "one row": (torch.randn(1, 4) > 0, [Shard(0), Shard(0)]),
    "large": (torch.randn(2048, 512), [Shard(0), Shard(0)]),
    "whole": (torch.randn(6).to(torch.float8_e4m3fn), None),
    "scalar": (torch.tensor(2.5, dtype=torch.float64), None),
    "empty": (torch.zeros(0, 3), None),
}
strided = {
    "transposed": torch.randn(4, 6).t(),
    "channels last": torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
}
values = {
    "step": 10,
    "pair": (torch.ones(2), 1),
    "betas": (0.9, numpy.float64(0.999)),
    "params": [f"model.layers.{i}.weight" for i in range(300)],
    "random": numpy.random.RandomState(1).get_state(),
}


def save_small(_):
    mesh = init_device_mesh("cpu", (2, 2))
    model = {
        name: distribute_tensor(t, mesh, placed, src_data_rank=None) if placed else t
        for name, (t, placed) in small.items()
    }
    state = {"model": model | strided, **values}
    dcp.save(state, checkpoint_id="plain")
    dcp.save(state, storage_writer=dcp.FileSystemWriter("apart", single_file_per_rank=False))
    dcp.save(state, storage_writer=dcp.FileSystemWriter("zstd", _extensions=[ZStandard()]))
    dcp.save(state, checkpoint_id="ranks", use_collectives=False)
    dcp.save(
        {"model": model, **values},
        storage_writer=dcp.FileSystemWriter("blobs", serialization_format=SerializationFormat.SAFETENSORS),
    )


def save_gpt2(mesh):
    dcp.save(
        {name: distribute_tensor(t, mesh, [Shard(0)], src_data_rank=None) for name, t in gpt2.items()},
        checkpoint_id="gpt2",
    )


def save_trained():
    model = torch.nn.Sequential(*[torch.nn.Linear(2, 2) for _ in range(40)])
    optimizer = torch.optim.AdamW(model.parameters())
    model(torch.ones(2)).sum().backward()
    optimizer.step()
    dcp.save(
        dict(zip(("model", "optimizer"), get_state_dict(model, optimizer), strict=True)),
        checkpoint_id="trained",
    )


def loaded(folder):
    stored = dcp.FileSystemReader(folder).read_metadata().state_dict_metadata
    state = {
        name: torch.empty(t.size, dtype=t.properties.dtype)
        for name, t in stored.items()
        if hasattr(t, "size")
    }
    dcp.load(state, checkpoint_id=folder)
    return state


def add(folder, state, refused=(), **more):
    files = sorted(Path(folder).glob("*.metadata"))
    order = [name for file in files for name in pickle.loads(file.read_bytes()).state_dict_metadata]
    refused = sorted(refused, key=order.index)
    manifest.add(
        f"{folder}/dcp",
        "dcp",
        manifest.torch_tensors(state) + [manifest.refused(name) for name in refused],
        any_order=True,
        **more,
    )


ranks.run(4, save_small)
ranks.run(2, save_gpt2)
save_trained()
plain = loaded("plain")
views = manifest.torch_tensors(
    {
        "model.tiles@1:4,:,2:6": plain["model.tiles"][1:4, :, 2:6],
        "model.rows@::2@float64": plain["model.rows"][::2].double(),
    }
)
for folder in ("plain", "apart", "zstd"):
    add(folder, loaded(folder), values, views=views)
# One process of torch cannot load these two, which hold the same state.
add("ranks", plain, values, views=views)
add(
    "blobs",
    {name: t for name, t in plain.items() if name.removeprefix("model.") in small},
    values,
    views=views,
)
add("gpt2", loaded("gpt2"))
manifest.save()
