"""Saves checkpoints on request, each in a process of its own that stops half way.

It first writes versions 0 and 1 in each style into the folder that it is given. A request is
a line: STYLE VERSION PATH FRACTION. The saver prints its PID once that fraction is written, and
waits for "go" or "raise". The last line of each request is "saved", "killed" or "failed: WHY".
"""

import os
import sys

import safetensors.torch
import torch

torch.set_num_threads(1)
STATES = [
    {f"w{i}": torch.arange(1 << 18, dtype=torch.float32) + i + 100 * v for i in range(14)} for v in (0, 1)
]
SIZE = 14 << 20


def say(text):
    os.write(1, f"{text}\n".encode())


def hear():
    line = b""
    while (byte := os.read(0, 1)) not in (b"\n", b""):
        line += byte
    return line.decode()


class Pausing:
    def __init__(self, file, fraction):
        self.file, self.left = file, None if fraction is None else int(fraction * SIZE)

    def write(self, data):
        data = memoryview(data).cast("B")
        if self.left is not None and self.left < len(data):
            cut, self.left = self.left, None
            self.file.write(data[:cut])
            self.file.flush()
            say(os.getpid())
            if hear() == "raise":
                raise RuntimeError("asked to")
            return cut + self.file.write(data[cut:])
        if self.left is not None:
            self.left -= len(data)
        return self.file.write(data)

    def flush(self):
        self.file.flush()


def in_place(state, path, fraction):
    with open(path, "wb") as file:
        torch.save(state, Pausing(file, fraction))


def by_rename(state, path, fraction):
    """Make the calls of safetensors' save_file, which cannot itself be made to stop."""
    data, temporary = safetensors.torch.save(state), os.path.join(os.path.dirname(path), ".tmpsave")
    with open(temporary, "xb") as file:
        try:
            file.truncate(len(data))
            Pausing(file, fraction).write(data)
            file.flush()
            os.rename(temporary, path)
        except Exception:
            os.unlink(temporary)
            raise


STYLES = {"model.pt": in_place, "model.safetensors": by_rename}

for style, save in STYLES.items():
    for version, state in enumerate(STATES):
        save(state, f"{sys.argv[1]}/{version}-{style}", None)
say("ready")
while request := hear():
    style, version, path, fraction = request.split()
    if (child := os.fork()) == 0:
        try:
            STYLES[style](STATES[int(version)], path, float(fraction))
            say("saved")
        except Exception as error:
            say(f"failed: {error!r} after {error.__context__!r}")
        os._exit(0)
    if os.WIFSIGNALED(os.waitpid(child, 0)[1]):
        say("killed")
