"""Records what PyTorch says that each checkpoint in a folder holds, for expected.json."""

import hashlib
import json
import sys
import warnings
import zipfile
from pathlib import Path

import numpy as np
import torch

QUANTIZED = {"qint8": "int8", "quint8": "uint8", "qint32": "int32", "quint4x2": "uint4", "quint2x4": "uint2"}

folder = Path(sys.argv[1])
expected = []
torch.manual_seed(0)
warnings.simplefilter("ignore")


def noise(dtype, *shape):
    count = int(np.prod(shape)) * dtype.itemsize
    return (
        torch.randint(2 if dtype == torch.bool else 256, (count,), dtype=torch.uint8)
        .view(dtype)
        .reshape(shape)
    )


def tensors_of(value, path=()):
    if isinstance(value, torch.nn.Module):
        value = value.state_dict()
    if isinstance(value, torch.ScriptObject):
        value = value.__getstate__()[0]
    if isinstance(value, (torch.Tensor, np.ndarray)):
        yield ".".join(map(str, path)) if path else "data", value
    elif isinstance(value, (dict, list, tuple)):
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from tensors_of(item, (*path, key))


def digest(tensor):
    dense = torch.empty(tensor.shape, dtype=tensor.dtype).copy_(tensor.detach().to_dense())
    data = dense.reshape(-1).view(torch.uint8).numpy().tobytes() if dense.numel() else b""
    return hashlib.sha256(data).hexdigest()


def describe(tensor):
    shape = list(tensor.shape)
    if isinstance(tensor, np.ndarray):
        data = tensor.astype(tensor.dtype.newbyteorder("<")).tobytes()
        return {"dtype": tensor.dtype.name, "shape": shape, "sha256": hashlib.sha256(data).hexdigest()}
    dtype = str(tensor.dtype).removeprefix("torch.")
    if tensor.is_quantized:
        return {
            "dtype": QUANTIZED[dtype],
            "shape": shape,
            "sha256": digest(tensor.int_repr()),
            "dequantized": digest(tensor.dequantize()),
            "quantization": {"scheme": str(tensor.qscheme()).removeprefix("torch.")},
        }
    if hasattr(tensor, "placements"):
        placement = {"shape": shape, "mesh": tensor.device_mesh.shape, "placements": tensor.placement_names}
        return describe(tensor.to_local()) | {"placement": placement}
    if dtype == "float4_e2m1fn_x2":
        dtype, shape[-1] = "float4_e2m1fn", 2 * shape[-1]
    return {"dtype": dtype, "shape": shape, "sha256": digest(tensor)}


def expect(file, value, named=True, ties=None, skipped=None, no_tensor=(), warned=None, metadata=None):
    skipped = skipped or {}
    tensors = [
        describe(tensor) | {"name": name, "same_as": (ties or {}).get(name, "")}
        for name, tensor in tensors_of(value)
        if name not in skipped
    ]
    facts = {"skipped": skipped, "no_tensor": no_tensor, "warnings": warned, "metadata": metadata or {}}
    expected.append({"file": file, "named": named, "tensors": tensors} | facts)


def save(stem, value, protocols=(2,), listed=None, **facts):
    """Saves a value in both layouts. Its tensors are those of listed, if that is given."""
    for protocol in protocols:
        for layout in "zip", "legacy":
            file = f"{stem}-{layout}-{protocol}.pt"
            torch.save(
                value, folder / file, pickle_protocol=protocol, _use_new_zipfile_serialization=layout == "zip"
            )
            expect(file, value if listed is None else listed, **facts)


def save_script(file, module, **facts):
    module.save(folder / file)
    expect(file, torch.jit.load(folder / file), **facts)


def rezip(source, file, change=lambda name, data: data, compression=zipfile.ZIP_STORED, **facts):
    with zipfile.ZipFile(folder / source) as old, zipfile.ZipFile(folder / file, "w", compression) as new:
        for name in old.namelist():
            new.writestr(name, change(name.split("/", 1)[1], old.read(name)))
    expect(file, torch.load(folder / file, weights_only=False), **facts)


def finish():
    (folder / "expected.json").write_text(json.dumps(expected))
