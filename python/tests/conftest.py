"""The tests run the real binary, from `make build`, and the test double, from `make fakecuda`."""

import ctypes
import json
import os
import signal
import subprocess
import time
from pathlib import Path

import pytest

BUILD = Path(__file__).parents[2] / "build"


@pytest.fixture(scope="session", autouse=True)
def environment(tmp_path_factory):
    assert (BUILD / "ndfs").exists(), "run `make build`"
    os.environ.update(
        PATH=f"{BUILD}:{os.environ['PATH']}",
        LD_LIBRARY_PATH=str(BUILD / "fakecuda"),
        FAKECUDA_STATE=str(tmp_path_factory.mktemp("fakecuda")),
        XDG_CACHE_HOME=str(tmp_path_factory.mktemp("cache")),
        XDG_RUNTIME_DIR=str(tmp_path_factory.mktemp("run")),
    )
    # In a shell's background job it is ignored, which the tests' programs would inherit.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # This process has read LD_LIBRARY_PATH already, but will find a library that is loaded.
    ctypes.CDLL(str(BUILD / "fakecuda" / "libcuda.so.1"))


@pytest.fixture(scope="session")
def source(tmp_path_factory):
    return tmp_path_factory.mktemp("source")


class Mount:
    def __init__(self, source, directory):
        self.directory = directory
        subprocess.run(["ndfs", "mount", source, directory, "--metadata-ttl=0s"], check=True)
        self.socket = os.getxattr(directory, "user.ndfs.socket").decode()

    def __truediv__(self, name):
        return self.directory / name

    def staged(self, path):
        status = json.loads((self / ".ndfs/status.json").read_text())
        return [copy for copy in status["staged"] if copy["path"] == path]

    def await_jobs(self, path, count):
        deadline = time.monotonic() + 30
        while sum(copy["jobs"] for copy in self.staged(path)) != count:
            assert time.monotonic() < deadline
            time.sleep(0.01)


def mounted(source, tmp_path_factory):
    mount = Mount(source, tmp_path_factory.mktemp("mount"))
    yield mount
    subprocess.run(["ndfs", "unmount", "--force", mount.directory], check=True)


@pytest.fixture(scope="session")
def mount(source, tmp_path_factory):
    yield from mounted(source, tmp_path_factory)


@pytest.fixture(scope="session")
def bare_mount(source, tmp_path_factory):
    """A mount as a container sees it when the socket is not passed in."""
    for mount in mounted(source, tmp_path_factory):
        os.unlink(mount.socket)
        yield mount


@pytest.fixture(params=["mount", "bare_mount"])
def any_mount(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def name(request):
    """A file name that no other test uses."""
    return "".join(c if c.isalnum() else "_" for c in request.node.nodeid)
