import functools
import warnings

import torch

from ndfs._dtypes import DTYPES


def noise(type_name, *shape):
    dtype = getattr(torch, type_name)
    data = torch.randint(2 if dtype == torch.bool else 256, (*shape, dtype.itemsize), dtype=torch.uint8)
    with warnings.catch_warnings(action="ignore"):  # complex32 is experimental
        return data.view(dtype).reshape(shape)


@functools.cache
def every_type():
    torch.manual_seed(0)
    tensors = {name: noise(name, 5, 3) for name in DTYPES}
    return {**tensors, "scalar": noise("float32"), "empty": noise("int16", 0, 4)}


def described(array):
    """The type, shape and bytes of any kind of array."""
    if isinstance(array, torch.Tensor):
        flat = array.detach().contiguous().as_strided([array.numel()], [1])
        content = flat.view(torch.uint8).numpy().tobytes()
    else:
        content = array.tobytes()
    return str(array.dtype).removeprefix("torch."), tuple(array.shape), content


def assert_same(got, want):
    assert set(got) == set(want), (list(got), list(want))
    for name, array in got.items():
        assert described(array) == described(want[name]), name
