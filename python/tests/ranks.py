"""Loads into DTensors on two gloo ranks, and then on each rank of a mesh of two by two."""

import sys

import torch
import torch._dynamo  # or each fork would import it
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch import nn
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Shard, distribute_tensor, init_device_mesh
from torch.distributed.tensor._utils import compute_local_shape_and_global_offset
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard
from torch.testing._internal.distributed.fake_pg import FakeStore

import ndfs

FOLDER = sys.argv[1]
PATH = f"{FOLDER}/m.pt"
PLAN = {"0": ColwiseParallel(), "2": RowwiseParallel()}


def network(device="cpu", hidden=8):
    with torch.device(device):
        return nn.Sequential(nn.Linear(5, hidden), nn.ReLU(), nn.Linear(hidden, 7), nn.Linear(7, 1))


def check_whole(model):
    for name, tensor in model.state_dict().items():
        whole = tensor.full_tensor() if isinstance(tensor, DTensor) else tensor
        assert whole.equal(WANT.state_dict()[name].to(whole.dtype)), name


def on_gloo(rank):
    dist.init_process_group("gloo", f"file://{FOLDER}/store", rank=rank, world_size=2)
    mesh = init_device_mesh("cpu", (2,))
    for device in ("cpu", "meta"):
        for model in (
            parallelize_module(network(device), mesh, PLAN),
            fully_shard(network(device), mesh=mesh),
        ):
            ndfs.load_into(model, PATH)
            check_whole(model)
            output = model(INPUT)
            torch.testing.assert_close(output, WANT(INPUT))
            output.sum().backward()
            assert all(parameter.grad is not None for parameter in model.parameters())
            ndfs.load_into(model, PATH)
            check_whole(model)

    dcp.save(model.state_dict(), checkpoint_id=f"{FOLDER}/dcp")
    model = parallelize_module(network("meta"), mesh, PLAN)
    ndfs.load_into(model, f"{FOLDER}/dcp")
    check_whole(model)

    model = network(hidden=4)
    ndfs.load_into(model, PATH, shard={"0.*": 0, "2.weight": 1}, rank=rank, world=2)
    partial = model[:2](INPUT).detach() @ model[2].weight.detach().T
    dist.all_reduce(partial)
    torch.testing.assert_close(partial + model[2].bias, WANT[:3](INPUT))

    model = network().double()
    interleaved = [_StridedShard(0, split_factor=2)]
    model[0].weight = nn.Parameter(distribute_tensor(model[0].weight.detach(), mesh, interleaved))
    ndfs.load_into(model, PATH)
    assert model[0].weight.to_local().equal(WANT[0].weight[[[0, 1, 4, 5], [2, 3, 6, 7]][rank]].double())

    first_only = dist.DeviceMesh("cpu", [0])
    model[0].weight = nn.Parameter(distribute_tensor(torch.zeros(8, 5), first_only, [Shard(0)]))
    model[0].bias = nn.Parameter(DTensor.from_local(torch.zeros(8), mesh, [Partial()]))
    assert ndfs.load_into(model, PATH, strict=False).missing_keys == ["0.bias"]
    assert model[0].weight.to_local().equal(WANT[0].weight if rank == 0 else torch.zeros(0))
    dist.barrier()
    dist.destroy_process_group()


def on_two_by_two(rank):
    """A load sends nothing, so torch's stand-in for a process group will do."""
    dist.init_process_group("fake", store=FakeStore(), rank=rank, world_size=4)
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("data", "tensor"))
    model = fully_shard(parallelize_module(network("meta"), mesh["tensor"], PLAN), mesh=mesh["data"])
    ndfs.load_into(model, PATH)
    for name, tensor in model.state_dict().items():
        shape, start = compute_local_shape_and_global_offset(
            tensor.shape, tensor.device_mesh, tensor.placements
        )
        box = tuple(slice(first, first + length) for first, length in zip(start, shape, strict=True))
        assert tensor.to_local().equal(WANT.state_dict()[name][box]), name
    dist.destroy_process_group()


def in_forks(work, count):
    """torch is imported once, which takes longer than all the rest."""
    children = [
        torch.multiprocessing.get_context("fork").Process(target=work, args=(r,)) for r in range(count)
    ]
    for child in children:
        child.start()
    for child in children:
        child.join(120)
        child.kill()
    assert [child.exitcode for child in children] == count * [0]
    print("passed", flush=True)


torch.set_num_threads(1)
WANT, INPUT = network(), torch.randn(3, 5)
torch.save(WANT.state_dict(), PATH)
in_forks(on_gloo, 2)
in_forks(on_two_by_two, 4)
