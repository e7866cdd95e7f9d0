"""`job.py MOUNT WANT REPLACE...` reads a mount while the command REPLACE replaces its daemon ten times.

WANT is a folder with the bytes of each tensor of model.params. The job prints what it saw as JSON.
"""

import collections
import json
import mmap
import os
import subprocess
import sys
import threading
import time

import ndfs

REPLACEMENTS = 10
PATIENCE = 60

mount, folder, replace = sys.argv[1], sys.argv[2], sys.argv[3:]
container = f"{mount}/model.params"
want = {}
for name in os.listdir(folder):
    with open(f"{folder}/{name}", "rb") as file:
        want[name] = file.read()

held, on_gpu, daemons = [], [], []
counts, failures, done = collections.Counter(), collections.Counter(), threading.Event()


def is_alive(pid):
    try:
        with open(f"/proc/{pid}/stat") as stat:
            return ") Z " not in stat.read()
    except (FileNotFoundError, ProcessLookupError):
        return False


def hold(name):
    """Map a tensor through the present daemon, and share a GPU copy that it has staged."""
    daemons.append(json.loads(subprocess.check_output(["ndfs", "status", "--json", mount]))["pid"])
    descriptor = os.open(f"{container}/{name}.raw", os.O_RDONLY)
    held.append((name, descriptor, mmap.mmap(descriptor, 0, prot=mmap.PROT_READ)))
    subprocess.run(["ndfs", "stage", container, "--device=cuda:0"], check=True, stdout=subprocess.DEVNULL)
    on_gpu.append(ndfs.share(container, device="cuda:0"))
    assert all(map(ndfs.is_shared, on_gpu[-1].values()))


def read_held():
    for name, descriptor, mapping in list(held):
        # Without its cached pages, each read needs the daemon through which the file was opened.
        mapping.madvise(mmap.MADV_DONTNEED)
        os.posix_fadvise(descriptor, 0, 0, os.POSIX_FADV_DONTNEED)
        assert mapping[:] == want[name], "wrong bytes"
        assert os.pread(descriptor, len(want[name]), 0) == want[name], "wrong bytes"


def open_new():
    for name, content in want.items():
        with open(f"{container}/{name}.raw", "rb") as file:
            assert file.read() == content, "wrong bytes"


def load():
    assert {name: array.tobytes() for name, array in ndfs.load(container).items()} == want, "wrong bytes"


def repeat(work):
    while not done.is_set():
        try:
            work()
            counts[work.__name__] += 1
        except Exception as error:
            failures[f"{work.__name__}: {error!r}"] += 1


names = sorted(want)
hold(names[0])
threads = [threading.Thread(target=repeat, args=(work,), daemon=True) for work in (read_held, open_new, load)]
for thread in threads:
    thread.start()
for turn in range(1, REPLACEMENTS + 1):
    subprocess.run(replace, check=True)
    hold(names[turn % len(names)])
done.set()
for thread in threads:
    thread.join()
read_held()
serving = sum(map(is_alive, set(daemons)))

for _, descriptor, mapping in held:
    mapping.close()
    os.close(descriptor)
deadline = time.monotonic() + PATIENCE
while any(map(is_alive, daemons[:-1])) and time.monotonic() < deadline:
    time.sleep(0.02)
for arrays in on_gpu:
    assert {name: array.tobytes() for name, array in arrays.items()} == want, "wrong bytes on the GPU"

left = sum(map(is_alive, set(daemons)))
print(json.dumps({"rounds": counts, "failures": failures, "serving": serving, "left": left}))
