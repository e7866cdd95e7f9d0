"""A second job: job.py attach|write SOCKET PATH DEVICE. It prints what it found, as JSON."""

import ctypes
import json
import sys
import time
import zlib

from rig import Gpu

import ndfs


def main(action: str, socket: str, path: str, device: str) -> None:
    gpu = Gpu(int(device.removeprefix("cuda:")))  # CUDA's own start-up
    free, start = gpu.free_bytes(), time.perf_counter()
    arrays = ndfs.share(path, device=device, socket=socket)
    found = {"seconds": time.perf_counter() - start, "new_bytes": free - gpu.free_bytes()}
    if action == "attach":
        sums = {name: zlib.crc32(array.tobytes()) for name, array in arrays.items()}
        print(json.dumps({**found, "sums": sums}))
        return
    try:
        target = ctypes.c_uint64(next(iter(arrays.values())).address)
        gpu.run("cuMemcpyHtoD_v2", target, b"overwritten", ctypes.c_size_t(11))
        gpu.synchronize()
        print(json.dumps({"refusal": None}))
    except ndfs.Error as error:
        print(json.dumps({"refusal": str(error)}))


if __name__ == "__main__":
    main(*sys.argv[1:])
