"""Has each library raise in the middle of a save over a good file, in a mount and its source."""

import sys
from pathlib import Path

import numpy
import torch

mount, source = Path(sys.argv[1]), Path(sys.argv[2])


class Unsavable:
    def __reduce__(self):
        raise RuntimeError("cannot be saved")

    def __array__(self, *args, **kwargs):
        raise RuntimeError("cannot be saved")


weights = numpy.arange(100_000.0)
objects = numpy.empty(1, dtype=object)
objects[0] = Unsavable()
CASES = [
    ("m.pt", lambda path, value: torch.save({"w": torch.ones(9), "x": value}, path), Unsavable()),
    ("pytorch_model.bin", lambda path, value: torch.save({"w": torch.ones(9), "x": value}, path), Unsavable()),
    ("old.pt", lambda path, value: torch.save([torch.ones(9), value], path, _use_new_zipfile_serialization=False), Unsavable()),
    ("first.npz", lambda path, value: numpy.savez(path, x=value, w=weights), Unsavable()),
    ("m.npy", numpy.save, Unsavable()),
    ("objects.npy", numpy.save, objects),
]
for name, save, bad in CASES:
    save(mount / name, weights)
    good = (source / name).read_bytes()
    try:
        save(mount / name, bad)
    except (RuntimeError, OSError):
        assert (source / name).read_bytes() == good, name
    else:
        raise AssertionError(f"{name} was saved")
print("all are whole")
