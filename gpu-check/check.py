"""Check GPU staging on this host, and measure it. Use a GPU that nothing else is using.

The exit status is 0 if all passed on a real GPU, 1 if a check failed or a target was missed,
and 3 if all that ran passed but something could not run.
"""

import argparse
import contextlib
import os
import statistics
import sys
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from rig import Daemon, Failed, Gpu, NotRun, expect, serve

import ndfs
from ndfs._dtypes import DTYPES

MIB = 1 << 20
ROUNDS = 5


def bytes_of(tensor: torch.Tensor) -> bytes:
    return tensor.cpu().reshape(-1).view(torch.uint8).numpy().tobytes()


def noise(dtype: torch.dtype, rows: int, columns: int) -> torch.Tensor:
    limit = 2 if dtype == torch.bool else 256
    return torch.randint(limit, (rows, columns * dtype.itemsize), dtype=torch.uint8).view(dtype)


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


class Checks:
    def __init__(self, folder: Path, ordinal: int, mib: int) -> None:
        self.gpu, self.device, self.size = Gpu(ordinal), f"cuda:{ordinal}", mib * MIB
        self.real = not self.gpu.name.startswith("ndfs test double")
        self.source = folder / "source"
        self.source.mkdir()
        self.types = {name: noise(getattr(torch, name), 37, 19) for name in DTYPES if hasattr(torch, name)}
        torch.save(self.types, self.source / "types.pt")
        large = {f"layer{i}": noise(torch.float32, 256, 4096) for i in range(mib // 4)}
        safetensors.torch.save_file(large, self.source / "large.safetensors")
        self.sums = {name: zlib.crc32(bytes_of(tensor)) for name, tensor in large.items()}
        for name in "abc":
            safetensors.torch.save_file({"w": torch.ones(4 * MIB)}, self.source / f"{name}.safetensors")

    def serve(self, *flags: str) -> contextlib.AbstractContextManager[Daemon]:
        return serve(self.source, self.device, *flags)

    def need_torch(self) -> None:
        if not torch.cuda.is_available():
            raise NotRun("this torch cannot use a GPU")

    def expect_large(self, arrays: dict[str, Any]) -> None:
        expect(
            {name: zlib.crc32(array.tobytes()) for name, array in arrays.items()} == self.sums, "wrong bytes"
        )

    def verdict(self, figure: str, met: bool) -> str:
        if not self.real:
            raise NotRun("the test double has no speed")
        expect(met, f"target missed: {figure}")
        return figure

    def bytes_of_every_type(self) -> str:
        with self.serve() as daemon:
            daemon.command("stage", "types.pt", "--device", self.device, "--verify")
            for read in (ndfs.share, ndfs.load):
                arrays = read("types.pt", device=self.device, socket=daemon.socket)
                for name, tensor in self.types.items():
                    expect(arrays[name].tobytes() == bytes_of(tensor), f"{read.__name__} of {name} differs")
        return f"{len(self.types)} types"

    def torch_takes_every_type(self) -> str:
        self.need_torch()
        with self.serve() as daemon:
            tensors = daemon.share("types.pt", framework="torch")
            for name, want in self.types.items():
                got = tensors[name]
                expect(
                    got.is_cuda and got.dtype == want.dtype and ndfs.is_shared(got), f"{name} is not shared"
                )
                expect(bytes_of(got.view(torch.uint8).clone()) == bytes_of(want), f"a kernel misreads {name}")
            ndfs.save(self.source / "saved.safetensors", {"w": tensors["bfloat16"]})
            saved = safetensors.torch.load_file(self.source / "saved.safetensors")["w"]
            expect(bytes_of(saved) == bytes_of(self.types["bfloat16"]), "a tensor saved from the GPU differs")
        return "through DLPack, and back through ndfs.save"

    def two_processes_share_one_copy(self) -> str:
        with self.serve() as daemon:
            ours = daemon.share("large.safetensors")
            theirs = daemon.job("attach", "large.safetensors")
            self.expect_large(ours)
            expect(theirs["sums"] == self.sums, "the second job has wrong bytes")
            expect(len(daemon.staged()) == 1, "there are two copies")
            expect(theirs["new_bytes"] < self.size / 8, f"attaching took {theirs['new_bytes']} bytes")
        return f"attaching took {theirs['new_bytes']} bytes of the device"

    def a_job_cannot_write(self) -> str:
        with self.serve() as daemon:
            ours = daemon.share("large.safetensors")
            refusal = daemon.job("write", "large.safetensors")["refusal"]
            expect(refusal, "a write to shared memory succeeded")
            self.expect_large(ours)
        return str(refusal)

    def memory_survives_the_daemon(self) -> str:
        with self.serve() as daemon:
            arrays = daemon.share("large.safetensors")
            daemon.process.kill()
            daemon.process.wait()
        time.sleep(2)  # for its helper to exit too
        # Were the memory freed, this would be likely to take it and change it.
        self.gpu.pinned_copy_seconds(self.size)
        self.expect_large(arrays)
        return "after SIGKILL"

    def the_budget_holds(self) -> str:
        with self.serve("--device-memory=40M") as daemon:
            held = [daemon.share("a.safetensors"), daemon.share("b.safetensors")]
            try:
                daemon.share("c.safetensors")
                raise Failed("48 MiB were staged within 40")
            except ndfs.Error as error:
                expect("budget" in str(error), str(error))
            del held[0]
            deadline = time.monotonic() + 10
            while daemon.staged()[0]["jobs"] > 0:
                expect(time.monotonic() < deadline, "a lease outlived its mapping")
            held.append(daemon.share("c.safetensors"))
            paths = [copy["path"] for copy in daemon.staged()]
            expect(paths == ["b.safetensors", "c.safetensors"], f"after an eviction there are {paths}")
        return "it refuses, and evicts what is idle"

    def staging_seconds(self, daemon: Daemon) -> float:
        # A job's request, since the command would add CUDA's start-up, which it needs to number devices.
        taken = seconds(lambda: daemon.share("large.safetensors"))
        daemon.command("unstage", "large.safetensors")
        while daemon.staged():
            time.sleep(0.01)
        return taken

    def speed_ratio(self, peer: Callable[[], float], peer_name: str, target: float) -> str:
        with self.serve() as daemon:
            # The first round starts the helper and pins its buffers.
            rounds = [(self.staging_seconds(daemon), peer()) for _ in range(ROUNDS + 1)][1:]
        ours, theirs = (statistics.median(column) for column in zip(*rounds, strict=True))
        figure = f"{self.size / ours / 1e9:.1f} GB/s, {theirs / ours:.2f} of {peer_name} (at least {target})"
        return self.verdict(figure, theirs / ours >= target)

    def staging_against_a_pinned_copy(self) -> str:
        return self.speed_ratio(lambda: self.gpu.pinned_copy_seconds(self.size), "a pinned copy", 0.7)

    def staging_against_safetensors(self) -> str:
        def load() -> None:
            safetensors.torch.load_file(self.source / "large.safetensors", device=self.device)
            torch.cuda.synchronize(self.device)

        self.need_torch()
        return self.speed_ratio(lambda: seconds(load), "safetensors.torch.load_file", 2)

    def a_second_job_attaches_at_once(self) -> str:
        with self.serve() as daemon:
            daemon.command("stage", "large.safetensors", "--device", self.device)
            taken = statistics.median(daemon.job("attach", "large.safetensors")["seconds"] for _ in range(3))
        return self.verdict(f"{1000 * taken:.0f} ms (under 100)", taken < 0.1)

    def run(self) -> int:
        outcomes = set()
        for check in (
            self.bytes_of_every_type,
            self.torch_takes_every_type,
            self.two_processes_share_one_copy,
            self.a_job_cannot_write,
            self.memory_survives_the_daemon,
            self.the_budget_holds,
            self.staging_against_a_pinned_copy,
            self.staging_against_safetensors,
            self.a_second_job_attaches_at_once,
        ):
            try:
                outcome, detail = "passed", check()
            except NotRun as reason:
                outcome, detail = "NOT RUN", str(reason)
            except (Failed, OSError, RuntimeError) as error:
                outcome, detail = "FAILED", str(error)
            outcomes.add(outcome)
            print(f"{outcome:8}{check.__name__.replace('_', ' ')}: {detail}", flush=True)
        return 1 if "FAILED" in outcomes else 3 if "NOT RUN" in outcomes else 0


def main() -> int:
    parser = argparse.ArgumentParser(
        "run", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--device", type=int, default=0, help="the N of cuda:N")
    parser.add_argument(
        "--mib", type=int, default=1024, help="the size of the large checkpoint, a multiple of 4"
    )
    options = parser.parse_args()
    if options.mib < 4 or options.mib % 4:
        parser.error("--mib is a positive multiple of 4")
    with tempfile.TemporaryDirectory() as folder:
        try:
            checks = Checks(Path(folder), options.device, options.mib)
        except ndfs.Error as error:
            sys.exit(f"gpu-check: {error}")
        print(f"{checks.gpu.name}; {os.cpu_count()} cores; torch {torch.__version__}; {options.mib} MiB")
        return checks.run()


if __name__ == "__main__":
    sys.exit(main())
