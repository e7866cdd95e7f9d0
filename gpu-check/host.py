"""The GPU that is checked, and the checkpoints that go to it."""

import contextlib
import zlib
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from rig import Daemon, Gpu, NotRun, expect, serve

from ndfs._dtypes import DTYPES

MIB = 1 << 20
LARGE = "large.safetensors"
LAYER_SHAPE = 256, 4096


def bytes_of(array: Any) -> bytes:
    if isinstance(array, torch.Tensor):
        return array.detach().cpu().reshape(-1).view(torch.uint8).numpy().tobytes()
    return bytes(array.tobytes())


def noise(dtype: torch.dtype, rows: int, columns: int) -> torch.Tensor:
    limit = 2 if dtype == torch.bool else 256
    return torch.randint(limit, (rows, columns * dtype.itemsize), dtype=torch.uint8).view(dtype)


class Host:
    def __init__(self, folder: Path, ordinal: int, mib: int) -> None:
        self.gpu, self.device, self.size = Gpu(ordinal), f"cuda:{ordinal}", mib * MIB
        self.real = not self.gpu.name.startswith("ndfs test double")
        self._folder, self.source = folder, folder / "source"
        self.source.mkdir()
        self.types = {name: noise(getattr(torch, name), 37, 19) for name in DTYPES if hasattr(torch, name)}
        torch.save(self.types, self.source / "types.pt")
        large = {f"layer{i}": noise(torch.float32, *LAYER_SHAPE) for i in range(mib // 4)}
        safetensors.torch.save_file(large, self.source / LARGE)
        self.sums = {name: zlib.crc32(bytes_of(tensor)) for name, tensor in large.items()}
        self.weight = torch.randn(2048, 2048)
        for name in "abc":
            safetensors.torch.save_file({"w": self.weight}, self.source / f"{name}.safetensors")

    def serve(self, *flags: str, source: str | None = None) -> contextlib.AbstractContextManager[Daemon]:
        return serve(source or str(self.source), self._folder, self.device, *flags)

    def need_torch(self) -> None:
        if not torch.cuda.is_available():
            raise NotRun("this torch cannot use a GPU")

    def need_two_gpus(self) -> None:
        if self.gpu.count < 2:
            raise NotRun("there is only one GPU")

    def expect_large(self, arrays: dict[str, Any]) -> None:
        sums = {name: zlib.crc32(bytes_of(array)) for name, array in arrays.items()}
        expect(sums == self.sums, "wrong bytes")

    def large_model(self) -> torch.nn.Module:
        model = torch.nn.Module()
        for name in self.sums:
            model.register_buffer(name, torch.empty(LAYER_SHAPE, device=self.device))
        return model
