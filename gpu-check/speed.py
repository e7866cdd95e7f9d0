"""Measurements, each against its target."""

import statistics
import time
from collections.abc import Callable

import safetensors.torch
import torch
from host import LARGE, Host
from rig import Daemon, NotRun, eventually, expect

import ndfs

ROUNDS = 5


def _seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _verdict(host: Host, figure: str, met: bool) -> str:
    if not host.real:
        raise NotRun("the test double has no speed")
    expect(met, f"target missed: {figure}")
    return figure


def _compare(
    host: Host, ours: Callable[[Daemon], float], peer: Callable[[], float], peer_name: str, target: float
) -> str:
    with host.serve() as daemon:
        # The first round starts the helper, and has torch allocate.
        rounds = [(ours(daemon), peer()) for _ in range(ROUNDS + 1)][1:]
    mine, theirs = (statistics.median(column) for column in zip(*rounds, strict=True))
    figure = f"{host.size / mine / 1e9:.1f} GB/s, {theirs / mine:.2f} of {peer_name} (at least {target})"
    return _verdict(host, figure, theirs / mine >= target)


def _staging(daemon: Daemon) -> float:
    # A job's request, since the command would add CUDA's start-up, which it needs to number devices.
    taken = _seconds(lambda: daemon.share(LARGE))
    daemon.command("unstage", LARGE)
    eventually(lambda: not daemon.staged(), "a copy outlived unstage")
    return taken


def _against_safetensors(
    host: Host, ours: Callable[[Daemon], float], target: float, model: torch.nn.Module | None = None
) -> str:
    def load() -> None:
        if model:
            model.load_state_dict(safetensors.torch.load_file(host.source / LARGE))
        else:
            safetensors.torch.load_file(host.source / LARGE, device=host.device)
        torch.cuda.synchronize(host.device)

    name = "load_file and load_state_dict" if model else "safetensors.torch.load_file"
    return _compare(host, ours, lambda: _seconds(load), name, target)


def staging_against_a_pinned_copy(host: Host) -> str:
    return _compare(host, _staging, lambda: host.gpu.pinned_copy_seconds(host.size), "a pinned copy", 0.7)


def staging_against_safetensors(host: Host) -> str:
    host.need_torch()
    return _against_safetensors(host, _staging, 2)


def load_against_safetensors(host: Host) -> str:
    host.need_torch()
    return _against_safetensors(host, lambda daemon: _seconds(lambda: daemon.load(LARGE)), 1)


def load_into_against_load_state_dict(host: Host) -> str:
    def load_into(daemon: Daemon) -> float:
        return _seconds(lambda: ndfs.load_into(model, LARGE, socket=daemon.socket))

    host.need_torch()
    model = host.large_model()
    return _against_safetensors(host, load_into, 1.5, model)


def a_second_job_attaches_at_once(host: Host) -> str:
    with host.serve() as daemon:
        daemon.command("stage", LARGE, "--device", host.device)
        taken = statistics.median(daemon.job("attach", LARGE)["seconds"] for _ in range(3))
    return _verdict(host, f"{1000 * taken:.0f} ms (under 100)", taken < 0.1)


CHECKS = (
    staging_against_a_pinned_copy,
    staging_against_safetensors,
    load_against_safetensors,
    load_into_against_load_state_dict,
    a_second_job_attaches_at_once,
)
