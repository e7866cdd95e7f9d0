"""Saves 400 tensors from 8 ranks, each with some rows of every tensor, or times a load.

large_dcp.py save ROWS | torch FOLDER | ndfs FOLDER
"""

import sys
import time

import ranks
import torch
import torch.distributed.checkpoint as dcp
from torch.distributed.tensor import DTensor, Shard

COUNT, RANKS, COLUMNS = 400, 8, 1024
action, argument = sys.argv[1:]


def save(mesh):
    def part(i):
        return torch.full((int(argument) // RANKS, COLUMNS), float(i * RANKS + mesh.get_rank()))

    state = {f"model.layers.{i}.weight": DTensor.from_local(part(i), mesh, [Shard(0)]) for i in range(COUNT)}
    # A listing reads these, and they go into all the files.
    settings = {f"setting {i}": i for i in range(4 * RANKS)}
    dcp.save(state | settings, checkpoint_id="step")


def load_by_torch():
    stored = dcp.FileSystemReader(argument).read_metadata().state_dict_metadata
    state = {
        name: torch.empty(t.size, dtype=t.properties.dtype)
        for name, t in stored.items()
        if hasattr(t, "size")
    }
    start = time.perf_counter()  # a job has its tensors already
    dcp.load(state, checkpoint_id=argument)
    return state, start


def load_by_ndfs():
    import ndfs

    start = time.perf_counter()
    return ndfs.load(argument, framework="torch"), start


if action == "save":
    ranks.run(RANKS, save)
else:
    state, start = {"torch": load_by_torch, "ndfs": load_by_ndfs}[action]()
    print(time.perf_counter() - start)
    for i in range(COUNT):
        parts = state[f"model.layers.{i}.weight"].reshape(RANKS, -1)
        assert (parts == torch.arange(i * RANKS, (i + 1) * RANKS)[:, None]).all()
