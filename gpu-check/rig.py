"""What the checks share: a daemon, a second job, and a view of the device."""

import contextlib
import ctypes
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ndfs
from ndfs._cuda import Device


class Failed(Exception):
    pass


class NotRun(Exception):
    pass


def expect(condition: object, otherwise: str) -> None:
    if not condition:
        raise Failed(otherwise)


class Gpu(Device):
    @property
    def name(self) -> str:
        name, handle = ctypes.create_string_buffer(256), ctypes.c_int()
        self.call("cuDeviceGet", ctypes.byref(handle), self.ordinal)
        self.call("cuDeviceGetName", name, len(name) - 1, handle)
        return name.value.decode()

    def free_bytes(self) -> int:
        free = ctypes.c_size_t()
        self.run("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
        return free.value

    def pinned_copy_seconds(self, size: int) -> float:
        host, target = ctypes.c_void_p(), self.allocate(size)
        self.run("cuMemHostAlloc", ctypes.byref(host), ctypes.c_size_t(size), 0)
        ctypes.memset(host, 1, size)
        start = time.perf_counter()
        self.run("cuMemcpyHtoD_v2", ctypes.c_uint64(target.address), host, ctypes.c_size_t(size))
        self.synchronize()
        seconds = time.perf_counter() - start
        self.run("cuMemFreeHost", host)
        return seconds


class Daemon:
    def __init__(self, process: "subprocess.Popen[bytes]", socket: Path, device: str) -> None:
        self.process, self.socket, self.device = process, socket, device

    def command(self, *arguments: str) -> str:
        done = subprocess.run(["ndfs", *arguments, "--socket", self.socket], capture_output=True, text=True)
        expect(done.returncode == 0, done.stderr.strip())
        return done.stdout

    def staged(self) -> Any:
        return json.loads(self.command("status", "--json"))["staged"]

    def share(self, path: str, **options: Any) -> Any:
        return ndfs.share(path, device=self.device, socket=self.socket, **options)

    def job(self, action: str, path: str) -> Any:
        """Run job.py in a process of its own, and return its findings."""
        command = [sys.executable, str(Path(__file__).with_name("job.py")), action, str(self.socket), path]
        done = subprocess.run([*command, self.device], capture_output=True, text=True, timeout=300)
        expect(done.returncode == 0, done.stderr.strip())
        return json.loads(done.stdout)


@contextlib.contextmanager
def serve(source: Path, device: str, *flags: str) -> Iterator[Daemon]:
    socket = source.with_name("socket")
    socket.unlink(missing_ok=True)
    cache = source.with_name("cache")
    command = [
        "ndfs",
        "serve",
        str(source),
        f"--socket={socket}",
        f"--cache-dir={cache}",
        "--log-level=error",
    ]
    process = subprocess.Popen([*command, *flags])
    try:
        deadline = time.monotonic() + 30
        while not socket.exists():
            expect(process.poll() is None and time.monotonic() < deadline, "ndfs serve did not start")
            time.sleep(0.02)
        yield Daemon(process, socket, device)
    finally:
        process.terminate()
        process.wait()
