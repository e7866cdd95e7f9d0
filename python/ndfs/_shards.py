"""Says which elements of a stored tensor this rank holds."""

import fnmatch
import itertools
import numbers
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy
import torch

# For each axis, the runs of stored indices that a rank holds, in its own order.
Runs = list[list[range]]


class Box(NamedTuple):
    """A slice of a stored tensor, and the slice of the rank's own tensor that it fills."""

    stored: tuple[range, ...]
    local: tuple[slice, ...]


def boxes_of(runs: Runs) -> Iterator[Box]:
    """Yield the boxes that have elements."""
    axes = []
    for axis in runs:
        ends = itertools.accumulate(map(len, axis))
        axes.append([(run, slice(end - len(run), end)) for run, end in zip(axis, ends, strict=True) if run])
    for pairs in itertools.product(*axes):
        yield Box(tuple(run for run, _ in pairs), tuple(local for _, local in pairs))


def _is_integer(value: object) -> bool:
    return isinstance(value, numbers.Integral) and not isinstance(value, bool)


class Sharding:
    """The arguments `shard`, `rank` and `world` of load_into."""

    def __init__(self, axes: Mapping[str, int] | None, rank: int, world: int) -> None:
        axes = {} if axes is None else axes
        if not isinstance(axes, Mapping):
            raise TypeError(f"shard is a dict from globs to axes, not {axes!r}")
        for glob, axis in axes.items():
            if not isinstance(glob, str) or not _is_integer(axis):
                raise TypeError(f"shard maps a glob to an axis, not {glob!r} to {axis!r}")
        if not _is_integer(rank) or not _is_integer(world):
            raise TypeError(f"rank and world are integers, not {rank!r} and {world!r}")
        if not 0 <= rank < world:
            raise ValueError(f"rank {rank} is out of range for world={world}: ranks count from 0")
        self._axes, self.rank, self.world = axes, int(rank), int(world)

    def axis_of(self, names: list[str], ndim: int) -> int | None:
        """Return the axis along which the tensor with these tied names is split, if any."""
        found: dict[int, str] = {}
        for name in names:
            axis = next((axis for glob, axis in self._axes.items() if fnmatch.fnmatchcase(name, glob)), None)
            if axis is None:
                continue
            if not -ndim <= axis < ndim:
                raise ValueError(f"shard splits {name!r} along axis {axis}, but it has {ndim} axes")
            found[int(axis) % ndim] = name
        if len(found) > 1:
            first, second, *_ = found.values()
            raise ValueError(f"shard splits {first!r} and {second!r} along different axes, but they are tied")
        return next(iter(found), None)

    def runs(self, shape: tuple[int, ...], axis: int | None) -> Runs:
        """Split as torch.chunk does. A rank for which that has no chunk gets no elements."""
        runs = [[range(length)] for length in shape]
        if axis is not None:
            chunk = -(-shape[axis] // self.world)
            runs[axis] = [range(shape[axis])[self.rank * chunk : (self.rank + 1) * chunk]]
        return runs


def is_dtensor(tensor: Any) -> bool:
    return hasattr(tensor, "device_mesh")


def local_of(tensor: Any) -> Any:
    """Return the elements that this process holds, apart from autograd."""
    return tensor.detach().to_local() if is_dtensor(tensor) else tensor.detach()


def runs_of_dtensor(tensor: Any) -> Runs:
    """Have torch distribute each axis's indices, since placements nest and interleave in several ways."""
    from torch.distributed.tensor import Replicate, distribute_tensor

    if tensor.device_mesh.get_coordinate() is None:
        return [[]]
    runs = [[range(length)] for length in tensor.shape]
    for axis, length in enumerate(tensor.shape):
        placements = [p if getattr(p, "dim", None) == axis else Replicate() for p in tensor.placements]
        if all(placement.is_replicate() for placement in placements):
            continue
        shape = [length if other == axis else 1 for other in range(tensor.ndim)]
        indices = torch.arange(length, device="cpu").view(shape)
        # Without a source rank nothing is sent, so the ranks need not load at the same time.
        held = distribute_tensor(indices, tensor.device_mesh, placements, src_data_rank=None).to_local()
        ours = held.cpu().numpy().ravel()
        pieces = numpy.split(ours, numpy.flatnonzero(numpy.diff(ours) != 1) + 1)
        runs[axis] = [range(piece[0], piece[-1] + 1) for piece in pieces if piece.size]
    return runs
