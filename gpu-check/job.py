"""A second job: job.py ACTION SOCKET PATH DEVICE. It prints what it found, as JSON.

What may fault runs here, since a fault ends a process's use of CUDA.
"""

import ctypes
import importlib
import json
import os
import sys
import time
import zlib
from typing import Any

import numpy
from rig import Gpu

import ndfs
from ndfs._cuda import DeviceMemory
from ndfs._dtypes import DTYPES


def write(gpu: Gpu, array: ndfs.DeviceArray) -> dict[str, Any]:
    try:
        gpu.run("cuMemcpyHtoD_v2", ctypes.c_uint64(array.address), b"overwritten", ctypes.c_size_t(11))
        gpu.synchronize()
    except ndfs.Error as error:
        return {"refusal": str(error)}
    return {"refusal": None}


def write_kernel(gpu: Gpu, array: ndfs.DeviceArray) -> dict[str, Any]:
    torch = importlib.import_module("torch")
    tensor = torch.from_dlpack(array).view(torch.int32)
    (tensor + 1).cpu()  # so that a failure below is the write's
    try:
        tensor.add_(1)
        torch.cuda.synchronize(gpu.ordinal)
    except RuntimeError as error:
        return {"refusal": str(error)}
    return {"refusal": None}


def peer_copy(gpu: Gpu, array: ndfs.DeviceArray) -> dict[str, Any]:
    return {"sum": zlib.crc32(_seen_from_peer(gpu, array).tobytes())}


def peer_kernel(gpu: Gpu, array: ndfs.DeviceArray) -> dict[str, Any]:
    tensor = importlib.import_module("torch").from_dlpack(_seen_from_peer(gpu, array))
    return {"sum": zlib.crc32((tensor + 0).cpu().numpy().tobytes())}


def _seen_from_peer(gpu: Gpu, array: ndfs.DeviceArray) -> ndfs.DeviceArray:
    memory = DeviceMemory(Gpu(gpu.peers[0]), array.address)
    return ndfs.DeviceArray(memory, 0, DTYPES["uint8"], (array.nbytes,))


def cupy(gpu: Gpu, array: ndfs.DeviceArray) -> dict[str, Any]:
    library = importlib.import_module("cupy")
    with library.cuda.Device(gpu.ordinal):
        return {"sum": zlib.crc32((2 * library.from_dlpack(array)).get().tobytes())}


def jax(gpu: Gpu, array: ndfs.DeviceArray) -> dict[str, Any]:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    doubled = 2 * importlib.import_module("jax.dlpack").from_dlpack(array)
    return {"sum": zlib.crc32(numpy.asarray(doubled).tobytes())}


ACTIONS = {action.__name__: action for action in (write, write_kernel, peer_copy, peer_kernel, cupy, jax)}


def main(action: str, socket: str, path: str, device: str) -> None:
    gpu = Gpu(int(device.removeprefix("cuda:")))  # CUDA's own start-up
    free, start = gpu.free_bytes(), time.perf_counter()
    arrays = ndfs.share(path, device=device, socket=socket)
    found: dict[str, Any] = {"seconds": time.perf_counter() - start, "new_bytes": free - gpu.free_bytes()}
    if action == "attach":
        found["sums"] = {name: zlib.crc32(array.tobytes()) for name, array in arrays.items()}
    else:
        found |= ACTIONS[action](gpu, next(iter(arrays.values())))
    print(json.dumps(found), flush=True)
    os._exit(0)  # after a fault, a library's own cleanup may abort


if __name__ == "__main__":
    main(*sys.argv[1:])
