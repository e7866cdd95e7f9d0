"""Reads byte ranges of files, and prints the seconds taken and their sum as 32-bit words.

Usage: read.py < [[path, offset, length], ...]
A negative offset counts from the file's end.
"""

import json
import sys
import time
from collections.abc import Iterator

import numpy as np

PIECE = 1 << 20
BUFFER = memoryview(bytearray(PIECE))


def pieces(path: str, offset: int, length: int) -> Iterator[memoryview]:
    with open(path, "rb") as file:
        file.seek(offset, 2 if offset < 0 else 0)
        for done in range(0, length, PIECE):
            yield BUFFER[: file.readinto(BUFFER[: length - done])]


def main() -> None:
    ranges = json.load(sys.stdin)
    start, total = time.perf_counter(), 0
    for piece in (piece for each in ranges for piece in pieces(*each)):
        total = (total + int(np.frombuffer(piece, "<u4").sum(dtype="u4"))) % 2**32
    print(time.perf_counter() - start, total)


if __name__ == "__main__":
    main()
