"""Loads a checkpoint once, and checks every byte of it afterwards.

Usage: load.py LOADER PATH THREADS ORIGINAL
It prints a line after its imports, and waits for one. Then it loads, and prints the time taken.
When its input ends, it compares the tensors with those of the safetensors file ORIGINAL.
"""

import json
import mmap
import os
import random
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy

Tensors = dict[str, Any]
Load = Callable[[], Tensors]


def in_threads(threads: int, work: Callable[[Any], Any], items: Iterable[Any]) -> list[Any]:
    if threads == 1:
        return [work(item) for item in items]
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, items))


def tensor_files(folder: str) -> list[str]:
    return [name for name in os.listdir(folder) if name.endswith(".npy")]


def by_stem(names: list[str], arrays: list[Any]) -> Tensors:
    return {name.removesuffix(".npy"): array for name, array in zip(names, arrays, strict=True)}


def with_numpy(folder: str, threads: int) -> Load:
    def load() -> Tensors:
        names = tensor_files(folder)
        return by_stem(names, in_threads(threads, lambda name: numpy.load(f"{folder}/{name}"), names))

    return load


def with_mmap(folder: str, threads: int) -> Load:
    shuffle = random.Random(1).shuffle

    def touch_each_page(name: str) -> Any:
        array = numpy.load(f"{folder}/{name}", mmap_mode="r")
        data = numpy.asarray(array).reshape(-1).view(numpy.uint8)
        # Unlike indexing, a reduction lets the other threads run during a page fault.
        data[:: mmap.PAGESIZE].max()
        data[-1024:].max()
        return array

    def load() -> Tensors:
        names = sorted(tensor_files(folder))
        shuffle(names)
        return by_stem(names, in_threads(threads, touch_each_page, names))

    return load


def with_parts(path: str, threads: int) -> Load:
    """Each thread opens the file, and reads its own part a MiB at a time."""

    def load() -> Tensors:
        data = numpy.empty(os.path.getsize(path), numpy.uint8)

        def read(part: int) -> None:
            start, end = len(data) * part // threads, len(data) * (part + 1) // threads
            with open(path, "rb") as file:
                file.seek(start)
                for offset in range(start, end, 1 << 20):
                    file.readinto(data[offset : min(offset + (1 << 20), end)].data)

        in_threads(threads, read, range(threads))
        return tensors_in(data)

    return load


def with_ndfs(folder: str, _threads: int) -> Load:
    import ndfs

    return lambda: ndfs.load(folder)


def with_torch(path: str, _threads: int) -> Load:
    from safetensors.torch import load_file

    return lambda: {name: tensor.clone() for name, tensor in load_file(path).items()}


def with_runai(url: str, _threads: int) -> Load:
    from runai_model_streamer import SafetensorsStreamer

    def load() -> Tensors:
        with SafetensorsStreamer() as streamer:
            streamer.stream_file(url)
            # Its tensors lie in a buffer that it uses again.
            return {name: tensor.clone() for name, tensor in streamer.get_tensors()}

    return load


LOADERS = {
    "numpy": with_numpy,
    "mmap": with_mmap,
    "parts": with_parts,
    "ndfs": with_ndfs,
    "torch": with_torch,
    "runai": with_runai,
}


def tensors_in(data: Any) -> Tensors:
    """The tensors of a safetensors file's bytes, all of which are float32."""
    start = 8 + int(data[:8].view("<u8")[0])
    return {
        name: data[start:][slice(*entry["data_offsets"])].view("<f4").reshape(entry["shape"])
        for name, entry in json.loads(data[8:start].tobytes()).items()
    }


def check(loaded: Tensors, original: str) -> None:
    wanted = tensors_in(numpy.memmap(original, mode="r"))
    if loaded.keys() != wanted.keys():
        sys.exit(f"these names are missing or extra: {sorted(loaded.keys() ^ wanted.keys())}")
    for name, want in wanted.items():
        # As integers, since random bits include NaNs.
        if not numpy.array_equal(numpy.asarray(loaded[name]).view("<u4"), want.view("<u4")):
            sys.exit(f"{name} is wrong")


def main() -> None:
    loader, path, threads, original = sys.argv[1:]
    load = LOADERS[loader](path, int(threads))
    print("ready", flush=True)
    sys.stdin.readline()
    start = time.perf_counter()
    loaded = load()
    print(f"{time.perf_counter() - start:.6f}s", flush=True)
    sys.stdin.read()
    check(loaded, original)


if __name__ == "__main__":
    main()
