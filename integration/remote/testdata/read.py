"""Reads byte ranges of files, and prints the seconds taken and their sum as 32-bit words.

Usage: read.py read|mmap LIMIT < [[path, offset, length], ...]
A negative offset counts from the file's end. After LIMIT seconds it stops, and prints a sum of -1.
"""

import json
import mmap
import sys
import time
from collections.abc import Iterator

import numpy as np

PIECE = 1 << 20
BUFFER = memoryview(bytearray(PIECE))


def by_read(path: str, offset: int, length: int) -> Iterator[memoryview]:
    with open(path, "rb") as file:
        file.seek(offset, 2 if offset < 0 else 0)
        for done in range(0, length, PIECE):
            yield BUFFER[: file.readinto(BUFFER[: length - done])]


def by_mmap(path: str, offset: int, length: int) -> Iterator[memoryview]:
    with open(path, "rb") as file:
        mapped = memoryview(mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ))[offset:][:length]
        for done in range(0, length, PIECE):
            yield mapped[done : done + PIECE]


def main() -> None:
    pieces = {"read": by_read, "mmap": by_mmap}[sys.argv[1]]
    ranges = json.load(sys.stdin)
    start, total = time.perf_counter(), 0
    for piece in (piece for each in ranges for piece in pieces(*each)):
        total = (total + int(np.frombuffer(piece, "<u4").sum(dtype="u4"))) % 2**32
        if time.perf_counter() - start > float(sys.argv[2]):
            total = -1
            break
    print(time.perf_counter() - start, total)


if __name__ == "__main__":
    main()
