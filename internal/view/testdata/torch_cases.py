"""Random quantized and sparse tensors, with what PyTorch says that they hold.

Each function takes one that stores an array, and returns a tensor's description and its elements.
"""

import warnings

import numpy as np
import torch
from judge import noise, pick, random_shape, rng

warnings.simplefilter("ignore")
torch.set_num_threads(1)


def to_torch(array):
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view("i2").copy()).view(torch.bfloat16)
    return torch.from_numpy(array.copy())


def to_numpy(tensor):
    if tensor.dtype == torch.bfloat16:
        return tensor.view(torch.int16).numpy().view("bfloat16")
    return tensor.numpy()


def quantized(store):
    """Returns the stored integers too, before the real numbers."""
    name, shape = pick(["int8", "uint8", "int32"]), random_shape(rng.integers(5))
    codes, limits = noise(name, int(np.prod(shape))).reshape(shape), np.iinfo(name)
    if not shape or codes.size == 0 or rng.random() < 0.4:
        scale, zero = rng.random(), int(rng.integers(limits.min, limits.max))
        tensor = torch._make_per_tensor_quantized_tensor(to_torch(codes), scale, zero)
        parameters = {"Quantization": {"Scale": scale, "ZeroPoint": zero}}
    else:
        axis = int(rng.integers(len(shape)))
        scales, zeros = rng.random(shape[axis]), rng.integers(limits.min, limits.max, shape[axis])
        if name != "int32" and rng.random() < 0.4:
            scales, zeros = scales.astype("f4"), (zeros * rng.random()).astype("f4")
        tensor = torch._make_per_channel_quantized_tensor(*map(to_torch, [codes, scales, zeros]), axis)
        parameters = {"Quantization": {"Axis": axis}, "Scales": store(scales), "ZeroPoints": store(zeros)}
    return store(codes) | parameters, codes, tensor.dequantize().numpy()


def narrow(store):
    """Rows need not end on a byte. The elements are the real numbers."""
    name, dtype = pick([("uint4", torch.quint4x2), ("uint2", torch.quint2x4)])
    shape = [max(n, 1) for n in random_shape(rng.integers(1, 4))]
    floats = torch.from_numpy(rng.standard_normal(shape, "f4"))
    if rng.random() < 0.5:
        scale, zero = rng.random() + 0.1, int(rng.integers(4))
        tensor = torch.quantize_per_tensor(floats, scale, zero, dtype)
        parameters = {"Quantization": {"Scale": scale, "ZeroPoint": zero}}
    else:
        axis = int(rng.integers(len(shape)))
        scales, zeros = rng.random(shape[axis], "f4") + 0.1, 3 * rng.random(shape[axis], "f4")
        tensor = torch.quantize_per_channel(floats, to_torch(scales), to_torch(zeros), axis, dtype)
        parameters = {"Quantization": {"Axis": axis}, "Scales": store(scales), "ZeroPoints": store(zeros)}
    described = store(tensor.int_repr().numpy()) | {"Type": name, "Shape": shape, "Strides": None}
    return described | parameters, tensor.dequantize().numpy()


def values_of(shape, names):
    name = pick([*names, "bool", "int8", "int32", "int64", "float32", "float64", "complex64"])
    if "float" in name or "complex" in name:
        parts = rng.standard_normal([2, *shape]) * (rng.random(shape) < 0.9)  # with zeros of both signs
        return np.asarray(parts[0] + 1j * parts[1] if "complex" in name else parts[0]).astype(name)
    return noise(name, int(np.prod(shape))).reshape(shape)


def small_shape(most):
    return [int(n) for n in rng.integers(1, 4, rng.integers(most + 1))]


def coo(store):
    large = rng.random() < 0.1  # several batches of indices
    shape, dense = [150, 90] if large else random_shape(rng.integers(4)), small_shape(2)
    count = int(rng.integers(15000 if large else 2 * np.prod(shape) + 1))
    indices = np.array([rng.integers(max(n, 1), size=count) for n in shape], "i8").reshape(len(shape), count)
    if shape and rng.random() < 0.4:
        indices = indices[:, np.lexsort(indices[::-1])]
    values = values_of([count, *dense], ["float16", "bfloat16"])
    tensor = torch.sparse_coo_tensor(to_torch(indices), to_torch(values), shape + dense)
    parts = {"Layout": "coo", "Values": store(values), "Indices": store(indices)}
    return {"Type": values.dtype.name, "Shape": shape + dense, **parts}, to_numpy(tensor.to_dense())


def compressed(store):
    layout, batch, dense = pick(["csr", "csc", "bsr", "bsc"]), small_shape(2), small_shape(1)
    block = [int(n) for n in rng.integers(1, 4, 2)] if layout[0] == "b" else []
    lines, length = pick([[5000, 3], [3, 5000]]) if rng.random() < 0.1 else rng.integers(1, 9, 2).tolist()
    count = int(rng.integers(min(lines * length, 6000) + 1))
    indptr, indices = np.zeros([*batch, lines + 1], pick(["i4", "i8"])), np.zeros([*batch, count], "i8")
    for matrix in np.ndindex(*batch):
        places = np.sort(rng.choice(lines * length, count, replace=not block and rng.random() < 0.3))
        indptr[matrix] = np.searchsorted(places, length * np.arange(lines + 1))
        indices[matrix] = places % length
    indices, values = indices.astype(indptr.dtype), values_of([*batch, count, *block, *dense], ["bfloat16"])
    matrix = np.multiply([lines, length] if layout[2] == "r" else [length, lines], block or 1).tolist()
    shape = batch + matrix + dense
    tensor = torch.sparse_compressed_tensor(
        *map(to_torch, [indptr, indices, values]), shape, layout=getattr(torch, f"sparse_{layout}")
    )
    parts = {"Layout": layout, "Values": store(values), "Indices": store(indices), "Indptr": store(indptr)}
    return {"Type": values.dtype.name, "Shape": shape, **parts}, to_numpy(tensor.to_dense())
