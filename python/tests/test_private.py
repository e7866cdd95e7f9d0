"""The private daemon: what it serves, who shares it, and when it ends."""

import errno
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy
import pytest
from samples import assert_same

import ndfs

WANT = {"w": numpy.arange(6, dtype="f4").reshape(2, 3)}

PRELUDE = """
import os, signal, sys, threading, time, ndfs

def load():
    assert ndfs.load("m.npz")["w"].sum() == 15

def daemons():
    '''The living children of this process that are private daemons.'''
    found = []
    for pid in filter(str.isdigit, os.listdir("/proc")):
        try:
            with open(f"/proc/{pid}/stat") as stat, open(f"/proc/{pid}/cmdline") as command:
                parent = int(stat.read().rpartition(")")[2].split()[1])
                if parent == os.getpid() and "private-daemon" in command.read():
                    found.append(int(pid))
        except (OSError, UnicodeError):
            pass
    return found

def until(happened):
    while not happened():
        time.sleep(0.01)

def say(*words):
    print(*words, flush=True)
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    numpy.savez(tmp_path / "m.npz", **WANT)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def start():
    """Start a job in a session of its own, as a terminal's shell would."""
    jobs = []

    def start(script):
        environment = {**os.environ, "PYTHONPATH": str(Path(ndfs.__file__).parents[1])}
        # NumPy's threads would make a fork warn.
        environment["OPENBLAS_NUM_THREADS"] = environment["OMP_NUM_THREADS"] = "1"
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [sys.executable, "-W", "error", "-c", PRELUDE + script]
        jobs.append(subprocess.Popen(command, env=environment, text=True, start_new_session=True, **pipes))
        return jobs[-1]

    yield start
    for job in jobs:
        with job:
            job.kill()


def finish(job, status=0):
    printed, complaints = job.communicate(timeout=60)
    assert (job.returncode, complaints) == (status, "")
    return printed


def lives(pid):
    try:
        return Path(f"/proc/{int(pid)}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def await_end(pid):
    deadline = time.monotonic() + 30
    while lives(pid):
        assert time.monotonic() < deadline
        time.sleep(0.01)


@pytest.mark.parametrize("read", [ndfs.load, ndfs.share])
def test_any_local_path(read, tmp_path):
    os.makedirs("a b/c")
    os.symlink("a b/c", "link")
    os.link("m.npz", b"a b/\xff.npz")
    with open("m.npz", "rb") as file:
        paths = ["m.npz", tmp_path / "m.npz", ".", "m.npz/w.npy", "a b", "link/../\udcff.npz"]
        for path in *paths, f"file://{tmp_path}/a%20b/%FF.npz", f"/dev/fd/{file.fileno()}":
            assert_same(read(path), WANT)
    assert_same(read("m.npz/w@1.npy"), {"w": WANT["w"][1]})


def test_errors_name_the_path_and_keep_their_kind(tmp_path):
    Path("cut.npz").write_bytes(Path("m.npz").read_bytes()[:100])
    for path, kind in [
        ("absent/m.npz", "not_found"),
        ("m.npz/absent.npy", "not_found"),
        ("cut.npz", "corrupt"),
        (".", "directory"),
    ]:
        with pytest.raises(ndfs.Error) as caught:
            ndfs.load(path)
        assert caught.value.kind == kind and str(tmp_path) in str(caught.value)
    with pytest.raises(ndfs.Error, match="ftp:// is not a known kind") as caught:
        ndfs.load("ftp://host/m.npz")
    assert caught.value.errno == errno.EINVAL


def test_links_into_a_mount_and_out_of_one(any_mount, source, tmp_path, name):
    os.link("m.npz", source / f"{name}.npz")
    os.symlink(any_mount / f"{name}.npz", "into")
    os.symlink(tmp_path, source / name)
    for path in "into", any_mount / name / "m.npz":
        assert_same(ndfs.load(path), WANT)


def test_the_working_directory_may_change_or_go(monkeypatch, tmp_path):
    assert_same(ndfs.load("m.npz"), WANT)
    os.mkdir("other")
    monkeypatch.chdir("other")
    numpy.savez("m.npz", w=WANT["w"] + 1)
    assert_same(ndfs.load("m.npz"), {"w": WANT["w"] + 1})
    os.remove("m.npz")
    os.rmdir("../other")
    with pytest.raises(ndfs.Error, match="working directory"):
        ndfs.load("m.npz")
    assert_same(ndfs.load(tmp_path / "m.npz"), WANT)


def test_threads_and_forks_share_one_that_ends_with_the_job(start):
    job = start("""
threads = [threading.Thread(target=load) for _ in range(8)]
[thread.start() for thread in threads], [thread.join() for thread in threads]
until(lambda: len(os.listdir("/proc/self/task")) == 1)
[first] = daemons()
time.sleep(0.3)  # the thread that started it has ended
for _ in range(2):
    if os.fork() == 0:
        load()
        sys.exit(len(daemons()))
    assert os.wait()[1] == 0
os.environ["MASTER_PORT"] = "1"
load()
assert daemons() == [first]
say(first, os.readlink(f"/proc/{first}/cwd"))
""")
    daemon, directory = finish(job).split()
    assert not lives(daemon) and directory == "/"


@pytest.mark.parametrize("end", ["os.kill(os.getpid(), 9)", "os._exit(0)", "sys.exit()"])
def test_it_ends_with_its_process_and_a_fork_goes_on(start, end):
    job = start(f"""
load()
ndfs.save("m.safetensors", ndfs.load("m.npz"))
shared = ndfs.share("m.safetensors")["w"]
say(*daemons())
if os.fork():
    {end}
until(lambda: load() or daemons())
say(*daemons(), shared.sum())
sys.stdin.read()
""")
    await_end(job.stdout.readline().strip())
    second, total = job.stdout.readline().split()
    assert lives(second) and total == "15.0"
    finish(job, -signal.SIGKILL if "kill" in end else 0)
    await_end(second)


def test_it_ends_at_an_exec(start):
    job = start("load(); say(*daemons()); os.execlp('cat', 'cat')")
    await_end(job.stdout.readline().strip())
    assert job.poll() is None


def test_ctrl_c_does_not_reach_it(start):
    job = start("""
load()
before = daemons()
try:
    os.killpg(0, signal.SIGINT)
    time.sleep(60)
except KeyboardInterrupt:
    time.sleep(0.3)
    load()
say(daemons() == before)
""")
    assert finish(job) == "True\n"


def test_one_that_dies_is_replaced_even_during_a_call(start):
    job = start("""
def kill_then_fill(*arguments, fill=ndfs._arrays.Tensor.fill):
    if deaths:
        os.kill(*daemons(), deaths.pop())
        until(lambda: not daemons())
    fill(*arguments)

load()
for number in signal.SIGKILL, signal.SIGTERM:
    os.kill(*daemons(), number)
    load()
ndfs._arrays.Tensor.fill = kill_then_fill
deaths = [signal.SIGKILL]
load()
deaths = [signal.SIGQUIT, signal.SIGKILL]
try:
    load()
except ndfs.Error as error:
    say(error)
load()
""")
    assert "the private ndfs daemon ended before it had answered: SIGQUIT" in finish(job)


def test_new_settings_get_a_new_one_and_the_old_one_finishes(start):
    job = start("""
def change_then_fill(*arguments, fill=ndfs._arrays.Tensor.fill):
    ndfs._arrays.Tensor.fill = fill
    os.environ["AWS_PROFILE"] = "other"
    load()
    time.sleep(0.3)
    say(len(daemons()))
    fill(*arguments)

load()
[first] = daemons()
ndfs._arrays.Tensor.fill = change_then_fill
load()
until(lambda: first not in daemons())
say(len(daemons()))
""")
    assert finish(job) == "2\n1\n"


def test_options_come_from_the_environment(monkeypatch, tmp_path):
    numpy.savez_compressed("small.npz", **WANT)
    monkeypatch.setenv("NDFS_OPTIONS", f"--cache-dir '{tmp_path}/the cache'")
    assert_same(ndfs.load("small.npz"), WANT)
    assert os.listdir("the cache")
    for options, reason in [("--cache-size=much", "expected a size"), ("--x", "--x"), ("'", "NDFS_OPTIONS")]:
        monkeypatch.setenv("NDFS_OPTIONS", options)
        with pytest.raises(ndfs.Error, match=reason):
            ndfs.load("m.npz")


def test_a_command_that_is_missing_or_too_old(any_mount, source, monkeypatch, tmp_path, name):
    os.link("m.npz", source / f"{name}.npz")
    monkeypatch.setenv("NDFS_OPTIONS", "--timeout=29")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert_same(ndfs.load(any_mount / f"{name}.npz"), WANT)
    with pytest.raises(ndfs.Error, match="needs the ndfs command"):
        ndfs.load("m.npz")
    Path("ndfs").write_text("""#!/bin/sh\necho 'ndfs: unknown command "private-daemon"' >&2; exit 2\n""")
    os.chmod("ndfs", 0o755)
    with pytest.raises(ndfs.Error, match="older than this client"):
        ndfs.load("m.npz")
