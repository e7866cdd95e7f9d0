"""Fails if one process's open or mapping of a file drops pages that another has mapped.

The files named must not have been opened before.
"""

import mmap
import os
import subprocess
import sys

HOLD = """
import mmap, os, re, sys
mapped = mmap.mmap(os.open(sys.argv[1], os.O_RDONLY), 0, access=mmap.ACCESS_READ)
mapped[::mmap.PAGESIZE]
while True:
    smaps = open("/proc/self/smaps").read()
    print(re.search(re.escape(sys.argv[1]) + r".*?Rss: +(\\d+)", smaps, re.DOTALL)[1], flush=True)
    if not sys.stdin.readline():
        break
"""


def check(path: str) -> None:
    # The first open is the one that reads directly. It stays open throughout.
    first = os.open(path, os.O_RDONLY)
    mmap.mmap(first, 0, access=mmap.ACCESS_READ)[0]
    command = [sys.executable, "-c", HOLD, path]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as holder:
        assert holder.stdin and holder.stdout
        before = int(holder.stdout.readline())
        assert before * 1024 >= os.fstat(first).st_size, f"only {before} KiB were mapped"
        for descriptor in first, os.open(path, os.O_RDONLY):
            for access in mmap.ACCESS_READ, mmap.ACCESS_COPY:
                mmap.mmap(descriptor, 0, access=access).close()
        print(file=holder.stdin, flush=True)
        after = int(holder.stdout.readline())
        assert after == before, f"{path}: {before} KiB were resident, and {after} KiB are"


for name in sys.argv[1:]:
    check(name)
