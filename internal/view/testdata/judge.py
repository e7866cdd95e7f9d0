"""Random tensors and views, and what NumPy and ml_dtypes say that each must hold."""

import ml_dtypes
import numpy as np

TARGETS = ["float16", "bfloat16", "float32", "float64"]
INTEGERS = [f"{sign}int{bits}" for sign in ["", "u"] for bits in [8, 16, 32, 64]]
FLOAT8 = [f"float8_{name}" for name in ["e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu"]]
TYPES = ["bool", *INTEGERS, *TARGETS, *FLOAT8, "complex64", "complex128"]

np.seterr(all="ignore")
rng = np.random.default_rng(0)


def seed(number):
    rng.bit_generator.state = np.random.PCG64(int(number)).state


def pick(choices):
    return choices[rng.integers(len(choices))]


def in_numpy(dtype):
    return dtype.name not in ["bfloat16", *FLOAT8]


def noise(name, count):
    if name == "bool":
        return rng.random(count) < 0.5
    if name in TARGETS and rng.random() < 0.5:
        return (rng.standard_normal(count) * 10.0 ** rng.integers(-8, 6)).astype(name)
    return np.frombuffer(rng.bytes(count * np.dtype(name).itemsize), name)


def random_shape(rank):
    longest = pick([3, 6, int(3000 ** (1 / max(rank, 1)))])
    return [int(rng.integers(rng.random() > 0.03, longest + 1)) for _ in range(rank)]


def strided(name, shape):
    """Returns a storage, strides in elements, and the array that they make."""
    strides, step = [int(rng.integers(12)) for _ in shape], 1
    if rng.random() < 0.5:
        for axis in rng.permutation(len(shape)):
            strides[axis] = step
            step *= shape[axis] + pick([0, 0, 1])
    flat = noise(name, 1 + sum(max(n - 1, 0) * s for n, s in zip(shape, strides, strict=True)))
    return (
        flat,
        strides,
        np.ndarray(shape, flat.dtype, flat.view("u1"), strides=[s * flat.itemsize for s in strides]),
    )


def subscript(length):
    if length > 0 and rng.random() < 0.2:
        return str(rng.integers(-length, length))
    bounds = [str(pick(["", "", "", rng.integers(-length - 2, length + 3)])) for _ in range(2)]
    step = [pick(["", "1", "-1", "2", "-2", "3", "-7"])] if rng.random() < 0.6 else []
    return ":".join(bounds + step)


def sliced(array, op):
    parts = [[int(n) if n else None for n in part.split(":")] for part in op.split(",")]
    return array[(*(slice(*part) if len(part) > 1 else part[0] for part in parts), ...)]


def cast(array, target):
    if array.dtype == "f8" and target == "bfloat16":  # ml_dtypes would round twice
        spacing = np.ldexp(1.0, np.maximum(np.frexp(array)[1], -125) - 8)
        return np.asarray(np.rint(array / spacing) * spacing).astype(ml_dtypes.bfloat16)
    return array.astype(target)


def random_view(array, real=None):
    """Returns some operations, and the array after them. A cast starts from `real`, if that is given."""
    ops = []
    for _ in range(rng.integers(5)):
        if array.ndim > 0 and rng.random() < 0.6:
            ops.append(",".join(subscript(n) for n in array.shape[: rng.integers(array.ndim) + 1]))
            array, real = sliced(array, ops[-1]), None if real is None else sliced(real, ops[-1])
        elif array.dtype.kind != "c":
            ops.append(pick(TARGETS))
            array, real = cast(array if real is None else real, ops[-1]), None
    return ops, array


def same(got, want):
    """Compares bit for bit, except that any NaN equals any NaN."""
    got, want, bits = got.ravel(), want.ravel(), f"V{want.itemsize}"
    return got.size == want.size and np.all(
        (got.view(bits) == want.view(bits)) | (got != got) & (want != want)
    )


def is_npy_of(file, want):
    got = np.load(file)
    dtype = want.dtype if in_numpy(want.dtype) else f"V{want.itemsize}"
    return got.dtype == dtype and got.shape == want.shape and same(got.ravel().view(want.dtype), want)


def is_text_of(text, want):
    lines = text.splitlines()
    if want.size == 0:
        return not lines
    got = np.loadtxt(lines, want.dtype if in_numpy(want.dtype) else "float32", ndmin=2)
    fixed_width, row = len({len(line) for line in lines}) == 1, want.shape[-1] if want.shape else 1
    return fixed_width and got.shape[1] == row and same(got, want.astype(got.dtype))
