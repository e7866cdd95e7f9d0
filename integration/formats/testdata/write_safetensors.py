"""Writes safetensors files and shard sets into the current folder."""

import json
import struct
from pathlib import Path

import manifest
import torch
from huggingface_hub import save_torch_state_dict
from manifest import add, tensor, torch_tensors
from safetensors import safe_open
from safetensors.torch import load_file, save_file

torch.manual_seed(1)
TYPES = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)]
TYPES += ["float16", "bfloat16", "float32", "float64", "complex64"]
TYPES += [f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]


def noise(name, rows, columns):
    dtype = getattr(torch, name)
    return torch.randint(256, (rows, columns * dtype.itemsize), dtype=torch.uint8).view(dtype)


def as_stored(path):
    with safe_open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.offset_keys()}


def write_files():
    tensors = {name: noise(name, 3, 5) for name in TYPES}
    tensors |= {"bool": torch.rand(7) < 0.5, "scalar": torch.tensor(1.5), "empty": torch.zeros(0, 2)}
    metadata = {"format": "pt", "note": "größe <1>"}
    save_file(tensors, "types.safetensors", metadata)
    add("types.safetensors", "safetensors", torch_tensors(as_stored("types.safetensors")), metadata=metadata)

    pairs = noise("float4_e2m1fn_x2", 3, 4)
    save_file({"w": pairs}, "float4.safetensors")
    add(
        "float4.safetensors",
        "safetensors",
        [tensor("w", pairs.view(torch.uint8).numpy(), "float4_e2m1fn", [3, 8])],
    )

    # Early releases did not pad the header.
    data = Path("types.safetensors").read_bytes()
    (length,) = struct.unpack_from("<Q", data)
    Path("unaligned.safetensors").write_bytes(
        struct.pack("<Q", length + 1) + data[8 : 8 + length] + b" " + data[8 + length :]
    )
    add("unaligned.safetensors", "safetensors", torch_tensors(as_stored("unaligned.safetensors")))

    Path("annotated.safetensors").write_bytes(data + b"added by a download site\n")
    add("annotated.safetensors", "safetensors", torch_tensors(as_stored("types.safetensors")))


def write_shards():
    tensors = {f"layer.{i}.weight": noise("bfloat16", 10, 10 + i) for i in range(12)}
    for safe, name, format, load in [
        (True, "model.safetensors", "safetensors", load_file),
        (False, "pytorch_model.bin", "torch", torch.load),
    ]:
        folder = Path(format)
        folder.mkdir()
        save_torch_state_dict(tensors, folder, max_shard_size=1000, safe_serialization=safe)
        shards = sorted(set(json.loads((folder / f"{name}.index.json").read_text())["weight_map"].values()))
        assert len(shards) > 2
        loaded = {key: t for shard in shards for key, t in load(folder / shard).items()}
        add(
            folder / name,
            format,
            torch_tensors(loaded),
            any_order=True,
            metadata={"total_size": sum(t.nbytes for t in loaded.values())}
            | ({"format": "pt"} if safe else {}),
        )


write_files()
write_shards()
manifest.save()
