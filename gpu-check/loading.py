"""Checks of load and load_into with torch."""

import torch
from host import LARGE, MIB, Host, bytes_of
from rig import expect

import ndfs

# About a second of a GPU's clock, which is far longer than these loads take to begin.
DELAY_CYCLES = 2 * 10**9


def torch_loads_every_type_into_its_own_memory(host: Host) -> str:
    host.need_torch()
    with host.serve() as daemon:
        for name, got in daemon.load("types.pt").items():
            want = host.types[name]
            expect((got.dtype, bytes_of(got)) == (want.dtype, bytes_of(want)), f"{name} differs")
        before = torch.cuda.memory_allocated(host.device)
        tensors = daemon.load(LARGE)
        counted = torch.cuda.memory_allocated(host.device) - before
        host.expect_large(tensors)
        expect(counted >= host.size - MIB, f"torch counts {counted} bytes of {host.size}")
    return f"torch counts {counted} bytes"


def load_uses_what_torch_has_freed(host: Host) -> str:
    host.need_torch()
    torch.empty(2 * host.size, dtype=torch.uint8, device=host.device)
    with host.serve() as daemon, host.gpu.filled(leaving=host.size // 2):
        host.expect_large(daemon.load(LARGE))
    return "on a device that is otherwise full"


def _overwrite_later(host: Host, model: torch.nn.Module) -> None:
    with torch.cuda.device(host.device):
        torch.cuda._sleep(DELAY_CYCLES)
        for buffer in model.buffers():
            buffer.zero_()


def loads_wait_for_queued_kernels(host: Host) -> str:
    host.need_torch()
    with host.serve() as daemon:
        # The model is freed at once, and load is given its blocks.
        _overwrite_later(host, host.large_model())
        tensors = daemon.load(LARGE)
        torch.cuda.synchronize(host.device)
        host.expect_large(tensors)
        model = host.large_model()
        with torch.cuda.stream(torch.cuda.Stream(host.device)):
            _overwrite_later(host, model)
        ndfs.load_into(model, LARGE, socket=daemon.socket)
        torch.cuda.synchronize(host.device)
        host.expect_large(model.state_dict())
    return "on the current stream, and on another"


def load_into_casts_and_shards(host: Host) -> str:
    host.need_torch()
    want = host.weight.chunk(2, 1)[1]
    targets = {
        "as stored": torch.empty(want.shape, device=host.device),
        "cast": torch.empty(want.shape, dtype=torch.bfloat16, device=host.device),
        "transposed": torch.empty(want.T.shape, device=host.device).T,
        "meta": torch.empty(want.shape, dtype=torch.float16, device="meta"),
    }
    with host.serve() as daemon:
        for kind, target in targets.items():
            model = torch.nn.ParameterDict({"w": target})
            with torch.device(host.device):
                ndfs.load_into(model, "a.safetensors", shard={"w": 1}, rank=1, world=2, socket=daemon.socket)
            # No stream has to wait for the load.
            with torch.cuda.stream(torch.cuda.Stream(host.device)):
                got = model["w"].detach().cpu()
            expect(str(model["w"].device) == host.device, f"{kind}: it is on {model['w'].device}")
            expect(got.equal(want.to(target.dtype)), f"{kind}: wrong values")
    return ", ".join(targets)


def load_into_holds_no_second_copy(host: Host) -> str:
    host.need_torch()
    model = host.large_model().half()
    with host.serve() as daemon:
        torch.cuda.reset_peak_memory_stats(host.device)
        ndfs.load_into(model, LARGE, socket=daemon.socket)
    extra = torch.cuda.max_memory_allocated(host.device) - torch.cuda.memory_allocated(host.device)
    expect(extra <= 128 * MIB, f"a load that casts took {extra} more bytes")
    return f"a load that casts took {extra} more bytes"


CHECKS = (
    torch_loads_every_type_into_its_own_memory,
    load_uses_what_torch_has_freed,
    loads_wait_for_queued_kernels,
    load_into_casts_and_shards,
    load_into_holds_no_second_copy,
)
