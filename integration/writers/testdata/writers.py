"""Real writers, which know nothing of ndfs.

save_X(folder, version) writes, and at once loads. load_X(folder, version) fails unless the folder
holds that version. Version 2 is saved over version 1, and is smaller.
"""

import contextlib
import io
import multiprocessing
import os
import runpy
import signal
import sys
import tempfile
import warnings

import numpy as np
import safetensors.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor
from transformers import GPT2Config, GPT2LMHeadModel
from transformers.utils import logging

# Children are forked, which saves them the imports. They cannot inherit a pool of threads.
torch.set_num_threads(1)
forking = multiprocessing.get_context("fork")
logging.disable_progress_bar()
warnings.filterwarnings("ignore", "Detected an existing checkpoint|torch.distributed is disabled")


def arrays(version):
    """Version 1 takes more than one part of an upload to S3, and many blocks of HDFS."""
    random = np.random.default_rng(version)
    rows = {1: 1000, 2: 100}[version]
    return {f"w{i}": random.random((rows, 1000), np.float32) for i in range(3)}


def tensors(version):
    return {name: torch.from_numpy(array) for name, array in arrays(version).items()}


def assert_equal(got, want):
    torch.testing.assert_close(dict(got), dict(want), rtol=0, atol=0)


def save_torch(folder, version):
    torch.save(tensors(version), f"{folder}/model.pt")
    load_torch(folder, version)


def load_torch(folder, version):
    for mmap in False, True:
        assert_equal(torch.load(f"{folder}/model.pt", mmap=mmap), tensors(version))


def save_safetensors(folder, version):
    safetensors.torch.save_file(tensors(version), f"{folder}/model.safetensors")
    load_safetensors(folder, version)


def load_safetensors(folder, version):
    assert_equal(safetensors.torch.load_file(f"{folder}/model.safetensors"), tensors(version))


def save_npy(folder, version):
    np.save(f"{folder}/w0.npy", arrays(version)["w0"])
    load_npy(folder, version)


def load_npy(folder, version):
    for mode in None, "r":
        np.testing.assert_array_equal(np.load(f"{folder}/w0.npy", mmap_mode=mode), arrays(version)["w0"])


def save_npz(folder, version):
    np.savez(f"{folder}/model.npz", **arrays(version))
    load_npz(folder, version)


def load_npz(folder, version):
    with np.load(f"{folder}/model.npz") as loaded:
        np.testing.assert_equal(dict(loaded), arrays(version))


def language_model(version):
    torch.manual_seed(version)
    sizes = {
        "n_embd": 64,
        "n_head": 2,
        "n_layer": {1: 3, 2: 2}[version],
        "n_positions": 16,
        "vocab_size": 500,
    }
    return GPT2LMHeadModel(GPT2Config(**sizes, bos_token_id=0, eos_token_id=0))


def save_pretrained(folder, version):
    """The versions have different numbers of shards, so the second deletes those of the first."""
    language_model(version).save_pretrained(folder, max_shard_size="250KB")
    load_pretrained(folder, version)


def load_pretrained(folder, version):
    assert os.path.exists(f"{folder}/model.safetensors.index.json"), "it is not sharded"
    assert_equal(GPT2LMHeadModel.from_pretrained(folder).state_dict(), language_model(version).state_dict())


def run_children(*children):
    """Returns how each ended: its status, or minus its signal."""
    for child in children:
        child.start()
    for child in children:
        child.join(120)
        child.kill()
    return [child.exitcode for child in children]


def save_dcp(folder, version):
    def run_rank(rank, meeting):
        os.environ["GLOO_SOCKET_IFNAME"] = "lo"
        dist.init_process_group("gloo", init_method=f"file://{meeting}/ranks", rank=rank, world_size=2)
        mesh = init_device_mesh("cpu", (2,))
        state = {name: distribute_tensor(t, mesh, [Shard(0)]) for name, t in tensors(version).items()}
        dcp.save(state, checkpoint_id=folder)
        dist.destroy_process_group()

    with tempfile.TemporaryDirectory() as meeting:
        ended = run_children(*(forking.Process(target=run_rank, args=(rank, meeting)) for rank in range(2)))
    assert ended == [0, 0], ended
    load_dcp(folder, version)


def load_dcp(folder, version):
    want = tensors(version)
    state = {name: torch.zeros_like(t) for name, t in want.items()}
    dcp.load(state, checkpoint_id=folder, no_dist=True)
    assert_equal(state, want)


logs = {}


def log_epochs(path, epochs):
    """Each epoch forks workers, which inherit the log and exit. The log stays open."""
    log = logs[path] = open(path, "a")  # noqa: SIM115
    batches = torch.utils.data.DataLoader(
        range(4), batch_size=2, num_workers=2, multiprocessing_context=forking
    )
    for epoch in range(epochs):
        for batch in batches:
            print(epoch, batch.tolist(), file=log, flush=True)


def close_log(path):
    logs.pop(path).close()


class DyingFile(io.FileIO):
    """Its process is killed in the middle of the first large write."""

    def write(self, data):
        if len(data) > 10_000:
            super().write(memoryview(data)[: len(data) // 2])
            os.kill(os.getpid(), signal.SIGKILL)
        return super().write(data)


def run_script(arguments, fatal_path):
    """Returns how it ended and what it printed. It is killed while torch.save writes fatal_path."""
    torch.optim.Adam([torch.zeros(1)])  # its slow imports, once for all children

    def run(output):
        save = torch.save
        torch.save = lambda state, path: save(
            state, DyingFile(path, "w") if str(path) == fatal_path else path
        )
        sys.argv = arguments
        with open(output, "w", buffering=1) as printed, contextlib.redirect_stdout(printed):
            runpy.run_path(arguments[0], run_name="__main__")

    with tempfile.NamedTemporaryFile("r") as output:
        (status,) = run_children(forking.Process(target=run, args=(output.name,)))
        return {"status": status, "printed": output.read()}
