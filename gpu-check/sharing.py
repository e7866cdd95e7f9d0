"""Checks of share and of the daemon's copies."""

import contextlib
import functools
import http.server
import importlib.util
import os
import threading
import time
import zlib
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import safetensors.torch
import torch
from host import LARGE, MIB, Host, bytes_of
from rig import Failed, NotRun, eventually, expect

import ndfs


def bytes_of_every_type(host: Host) -> str:
    with host.serve() as daemon:
        daemon.command("stage", "types.pt", "--device", host.device, "--verify")
        for read in (ndfs.share, ndfs.load):
            arrays = read("types.pt", device=host.device, socket=daemon.socket)
            for name, tensor in host.types.items():
                expect(bytes_of(arrays[name]) == bytes_of(tensor), f"{read.__name__} of {name} differs")
    return f"{len(host.types)} types"


def slices_and_casts(host: Host) -> str:
    weight = host.weight
    views = {"w@5:900": weight[5:900], "w@:,3::7": weight[:, 3::7], "w@bfloat16": weight.bfloat16()}
    with host.serve() as daemon:
        for read in (ndfs.share, ndfs.load):
            for view, want in views.items():
                got = read("a.safetensors", device=host.device, names=[view], socket=daemon.socket)["w"]
                expect(bytes_of(got) == bytes_of(want), f"{read.__name__} of {view} differs")
    return ", ".join(views)


class _QuietHandler(http.server.SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):  # a reader may want only the start
            super().handle()


@contextlib.contextmanager
def _web_server(host: Host) -> Iterator[str]:
    handler = functools.partial(_QuietHandler, directory=str(host.source))
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,)).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def a_remote_source(host: Host) -> str:
    with _web_server(host) as url, host.serve(source=f"{url}/{LARGE}") as daemon:
        for read in (ndfs.share, ndfs.load):
            host.expect_large(read(".", device=host.device, socket=daemon.socket))
    return "from a web server on this host, through the cache"


def torch_takes_every_type(host: Host) -> str:
    host.need_torch()
    with host.serve() as daemon:
        tensors = daemon.share("types.pt", framework="torch")
        for name, want in host.types.items():
            got = tensors[name]
            expect(got.is_cuda and got.dtype == want.dtype and ndfs.is_shared(got), f"{name} is not shared")
            expect(bytes_of(got.view(torch.uint8) + 0) == bytes_of(want), f"a kernel misreads {name}")
        ndfs.save(host.source / "saved.safetensors", {"w": tensors["bfloat16"]})
        saved = safetensors.torch.load_file(host.source / "saved.safetensors")["w"]
        expect(bytes_of(saved) == bytes_of(host.types["bfloat16"]), "a tensor saved from the GPU differs")
    return "through DLPack, and back through ndfs.save"


def _library_takes_it(host: Host, library: str) -> str:
    if not host.real or not importlib.util.find_spec(library):
        raise NotRun(f"it needs {library} and a real GPU")
    with host.serve() as daemon:
        found = daemon.job(library, "a.safetensors")
    expect(found["sum"] == zlib.crc32(bytes_of(2 * host.weight)), "its kernel gives wrong values")
    return "through DLPack"


def cupy_takes_it(host: Host) -> str:
    return _library_takes_it(host, "cupy")


def jax_takes_it(host: Host) -> str:
    return _library_takes_it(host, "jax")


def two_processes_share_one_copy(host: Host) -> str:
    with host.serve() as daemon:
        ours = daemon.share(LARGE)
        theirs = daemon.job("attach", LARGE)
        host.expect_large(ours)
        expect(theirs["sums"] == host.sums, "the second job has wrong bytes")
        expect(len(daemon.staged()) == 1, "there are two copies")
        expect(theirs["new_bytes"] < host.size / 8, f"attaching took {theirs['new_bytes']} bytes")
    return f"attaching took {theirs['new_bytes']} bytes of the device"


def a_job_that_numbers_gpus_otherwise(host: Host) -> str:
    host.need_two_gpus()
    count = host.gpu.count
    visible = os.environ.get("CUDA_VISIBLE_DEVICES", ",".join(map(str, range(count)))).split(",")[:count]
    turned, device = ",".join(visible[1:] + visible[:1]), f"cuda:{(host.gpu.ordinal - 1) % count}"
    with host.serve() as daemon:
        daemon.command("stage", LARGE, "--device", host.device)
        theirs = daemon.job("attach", LARGE, device, CUDA_VISIBLE_DEVICES=turned)
        expect(theirs["sums"] == host.sums and len(daemon.staged()) == 1, "it did not get the same copy")
    return f"CUDA_VISIBLE_DEVICES={turned}"


def two_gpus_at_once(host: Host) -> str:
    host.need_two_gpus()
    other = f"cuda:{(host.gpu.ordinal + 1) % host.gpu.count}"
    with host.serve() as daemon, ThreadPoolExecutor() as pool:
        share = functools.partial(ndfs.share, LARGE, socket=daemon.socket)
        for arrays in list(pool.map(lambda device: share(device=device), (host.device, other))):
            host.expect_large(arrays)
        expect(len({copy["device"] for copy in daemon.staged()}) == 2, "there is no copy on each")
    return f"{host.device} and {other}"


def a_peer_reads_it(host: Host) -> str:
    if not host.gpu.peers:
        raise NotRun("no other GPU can reach this one")
    with host.serve() as daemon:
        # The double runs no kernel, and a real driver may let a copy pass where a kernel faults.
        action = "peer_kernel" if torch.cuda.is_available() else "peer_copy"
        expect(daemon.job(action, "a.safetensors")["sum"] == zlib.crc32(bytes_of(host.weight)), "wrong bytes")
    return f"by a {action.removeprefix('peer_')} on cuda:{host.gpu.peers[0]}"


def _write_is_refused(host: Host, action: str) -> str:
    with host.serve() as daemon:
        ours = daemon.share(LARGE)
        refusal = daemon.job(action, LARGE)["refusal"]
        expect(refusal, "a write to shared memory succeeded")
        host.expect_large(ours)
    return str(refusal).splitlines()[0]


def a_job_cannot_write(host: Host) -> str:
    return _write_is_refused(host, "write")


def a_kernel_cannot_write(host: Host) -> str:
    host.need_torch()
    return _write_is_refused(host, "write_kernel")


def memory_survives_the_daemon(host: Host) -> str:
    with host.serve() as daemon:
        arrays = daemon.share(LARGE)
        daemon.process.kill()
        daemon.process.wait()
    time.sleep(2)  # for its helper to exit too
    # Were the memory freed, this would be likely to take it and change it.
    host.gpu.pinned_copy_seconds(host.size)
    host.expect_large(arrays)
    return "after SIGKILL"


def memory_comes_back(host: Host) -> str:
    def taken() -> int:
        return free - host.gpu.free_bytes()

    with host.serve() as daemon:
        free, slack = host.gpu.free_bytes(), min(host.size // 2, 32 * MIB)
        daemon.command("stage", LARGE, "--device", host.device)
        eventually(lambda: not daemon.has_helper(), "the idle helper stays")
        eventually(lambda: abs(taken() - host.size) < slack, "the idle daemon does not hold just the copy")
        # Only the daemon's descriptor keeps the copy now.
        host.gpu.pinned_copy_seconds(host.size)
        expect(daemon.job("attach", LARGE)["sums"] == host.sums, "the copy did not outlive the helper")
        daemon.command("unstage", LARGE)
        eventually(lambda: taken() < slack, "memory stays taken after unstage")
        return f"{taken()} bytes stay"


def the_budget_holds(host: Host) -> str:
    with host.serve("--device-memory=40M") as daemon:
        held = [daemon.share("a.safetensors"), daemon.share("b.safetensors")]
        try:
            daemon.share("c.safetensors")
            raise Failed("48 MiB were staged within 40")
        except ndfs.Error as error:
            expect("budget" in str(error), str(error))
        del held[0]
        eventually(lambda: daemon.staged()[0]["jobs"] == 0, "a lease outlived its mapping")
        held.append(daemon.share("c.safetensors"))
        paths = [copy["path"] for copy in daemon.staged()]
        expect(paths == ["b.safetensors", "c.safetensors"], f"after an eviction there are {paths}")
    return "it refuses, and evicts what is idle"


def a_device_that_others_have_filled(host: Host) -> str:
    if not host.real and host.gpu.free_bytes() > 512 * MIB:
        raise NotRun("the double's memory is the host's: set FAKECUDA_MEMORY")
    with host.serve() as daemon:
        with host.gpu.filled(leaving=host.size // 2):
            try:
                daemon.share(LARGE)
                raise Failed("it staged more than was free")
            except ndfs.Error as error:
                expect("free" in str(error), str(error))
        host.expect_large(daemon.share(LARGE))
    return "it refuses, and stages once there is room"


CHECKS = (
    bytes_of_every_type,
    slices_and_casts,
    a_remote_source,
    torch_takes_every_type,
    cupy_takes_it,
    jax_takes_it,
    two_processes_share_one_copy,
    a_job_that_numbers_gpus_otherwise,
    two_gpus_at_once,
    a_peer_reads_it,
    a_job_cannot_write,
    a_kernel_cannot_write,
    memory_survives_the_daemon,
    memory_comes_back,
    the_budget_holds,
    a_device_that_others_have_filled,
)
