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


def interrupt(save, function, calls):
    """Return a save that, given anything but an array, gets Ctrl-C at some call of a C function."""

    def interrupted(path, value):
        left = calls

        def watch(frame, event, called):
            nonlocal left
            if event == "c_call" and called.__name__ == function and (left := left - 1) == 0:
                raise KeyboardInterrupt

        sys.setprofile(None if value is weights else watch)
        try:
            save(path)
        finally:
            sys.setprofile(None)

    return interrupted


weights = numpy.arange(100_000.0)
objects = numpy.empty(1, dtype=object)
objects[0] = Unsavable()
CASES = [
    ("m.pt", lambda path, value: torch.save({"w": torch.ones(9), "x": value}, path), Unsavable()),
    (
        "pytorch_model.bin",
        lambda path, value: torch.save({"w": torch.ones(9), "x": value}, path),
        Unsavable(),
    ),
    (
        "old.pt",
        lambda path, value: torch.save([torch.ones(9), value], path, _use_new_zipfile_serialization=False),
        Unsavable(),
    ),
    ("first.npz", lambda path, value: numpy.savez(path, x=value, w=weights), Unsavable()),
    (
        "late.pt",
        interrupt(lambda path: torch.save([torch.ones(9) for _ in range(20)], path), "write_record", 15),
        None,
    ),
    ("late.npz", interrupt(lambda path: numpy.savez(path, a=weights, b=weights), "tobytes", 2), None),
    ("m.npy", numpy.save, Unsavable()),
    ("objects.npy", numpy.save, objects),
]
for name, save, bad in CASES:
    save(mount / name, weights)
    good = (source / name).read_bytes()
    try:
        save(mount / name, bad)
    except (RuntimeError, KeyboardInterrupt, OSError):
        assert (source / name).read_bytes() == good, name
    else:
        raise AssertionError(f"{name} was saved")
torch.save({}, mount / "m.pt")
assert torch.load(source / "m.pt") == {}
print("all are whole")
