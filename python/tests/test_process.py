"""Calls in a process that forks, ignores its children, or has outlived its main thread."""

import os
import subprocess
import sys


def run(script, directory):
    """Return what a script prints."""
    variables = {"PYTHONPATH": os.path.dirname(os.path.dirname(__file__)), "OPENBLAS_NUM_THREADS": "1"}
    command = [sys.executable, "-c", f"import os, ndfs, numpy\n{script}"]
    return subprocess.check_output(command, cwd=directory, env=os.environ | variables, text=True, timeout=60)


def test_a_save_does_not_wait_for_a_fork_that_was_made_during_it(tmp_path):
    script = """
pieces = ndfs._save._pieces

def forking(tensor):
    reading, writing = os.pipe()
    if os.fork() == 0:
        os.close(writing)
        os.read(reading, 1)  # until the parent has ended
        os._exit(0)
    return pieces(tensor)

ndfs._save._pieces = forking
ndfs.save("a.safetensors", {"a": numpy.arange(3)})
print(ndfs.load("a.safetensors")["a"])
"""
    assert run(script, tmp_path) == "[0 1 2]\n"


def test_a_failed_save_is_an_error_although_sigchld_is_ignored(tmp_path):
    script = """
import signal
signal.signal(signal.SIGCHLD, signal.SIG_IGN)
ndfs.save("a.safetensors", {"a": numpy.arange(3)})
try:
    ndfs.save("a.safetensors", {"a": numpy.arange(4)})
except ndfs.Error as error:
    print(error)
"""
    assert "exists" in run(script, tmp_path)


def test_a_save_outlasts_a_signal_that_the_job_catches(tmp_path):
    script = """
import signal
os.setsid()
signal.signal(signal.SIGTERM, lambda *_: None)
pieces = ndfs._save._pieces

def signalling(tensor):
    os.killpg(0, signal.SIGTERM)
    return pieces(tensor)

ndfs._save._pieces = signalling
ndfs.save("a.safetensors", {"a": numpy.arange(3)})
print(ndfs.load("a.safetensors")["a"])
"""
    assert run(script, tmp_path) == "[0 1 2]\n"


def test_a_thread_loads_after_the_main_one_has_returned(tmp_path):
    script = """
import threading
ndfs.save("a.safetensors", {"a": numpy.arange(3)})

def serve():
    threading.main_thread().join()
    print(ndfs.load("a.safetensors")["a"])

threading.Thread(target=serve).start()
"""
    assert run(script, tmp_path) == "[0 1 2]\n"
