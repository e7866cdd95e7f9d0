"""Runs a function on several ranks, which talk over loopback."""

import multiprocessing
import os
import tempfile

import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh


def run(count, work):
    """Calls work(mesh) in count forked processes, so that torch is imported once."""
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    torch.set_num_threads(1)

    def main(rank, store):
        dist.init_process_group("gloo", init_method=f"file://{store}/ranks", rank=rank, world_size=count)
        work(init_device_mesh("cpu", (count,)))
        dist.barrier()
        dist.destroy_process_group()

    with tempfile.TemporaryDirectory() as store:
        ranks = [
            multiprocessing.get_context("fork").Process(target=main, args=(rank, store), daemon=True)
            for rank in range(count)
        ]
        for process in ranks:
            process.start()
        for process in ranks:
            process.join()
            assert process.exitcode == 0
