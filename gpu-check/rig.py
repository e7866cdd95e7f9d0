"""What the checks share: a daemon, a second job, and a view of the device."""

import contextlib
import ctypes
import json
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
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


def eventually(condition: Callable[[], object], otherwise: str) -> None:
    deadline = time.monotonic() + 30
    while not condition():
        expect(time.monotonic() < deadline, otherwise)
        time.sleep(0.02)


class Gpu(Device):
    @property
    def count(self) -> int:
        return self._visible

    @property
    def peers(self) -> list[int]:
        return list(self._peers())

    @property
    def name(self) -> str:
        name = ctypes.create_string_buffer(256)
        self.call("cuDeviceGetName", name, len(name) - 1, self._handle)
        return name.value.decode()

    def free_bytes(self) -> int:
        free = ctypes.c_size_t()
        self.run("cuMemGetInfo_v2", ctypes.byref(free), ctypes.byref(ctypes.c_size_t()))
        return free.value

    @contextlib.contextmanager
    def filled(self, leaving: int) -> Iterator[None]:
        """Take the free memory, as other programs would. The last of it can be had only in small pieces."""
        taken = []
        with contextlib.suppress(ndfs.Error):
            while (spare := self.free_bytes() - leaving) > 0:
                taken.append(self.allocate(max(spare // 2, 1 << 20)))
        try:
            yield
        finally:
            taken.clear()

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

    def load(self, path: str) -> Any:
        return ndfs.load(path, framework="torch", device=self.device, socket=self.socket)

    def has_helper(self) -> bool:
        def parent_of(status: Path) -> int:
            try:
                return int(status.read_text().rpartition(")")[2].split()[1])
            except OSError:  # it has ended
                return 0

        return self.process.pid in map(parent_of, Path("/proc").glob("[0-9]*/stat"))

    def job(self, action: str, path: str, device: str | None = None, **variables: str) -> Any:
        """Run job.py in a process of its own, and return its findings."""
        script = str(Path(__file__).with_name("job.py"))
        command = [sys.executable, script, action, str(self.socket), path, device or self.device]
        done = subprocess.run(
            command, env=os.environ | variables, capture_output=True, text=True, timeout=300
        )
        expect(done.returncode == 0, done.stderr.strip())
        return json.loads(done.stdout)


@contextlib.contextmanager
def serve(source: str, folder: Path, device: str, *flags: str) -> Iterator[Daemon]:
    socket = folder / "socket"
    socket.unlink(missing_ok=True)
    options = [f"--socket={socket}", f"--cache-dir={folder / 'cache'}", "--log-level=error", *flags]
    process = subprocess.Popen(["ndfs", "serve", source, *options])
    try:
        eventually(lambda: socket.exists() or process.poll() is not None, "ndfs serve did not start")
        expect(process.poll() is None, "ndfs serve did not start")
        yield Daemon(process, socket, device)
    finally:
        process.terminate()
        process.wait()
