"""Writes GGUF files and a split set into the current folder."""

import struct
from pathlib import Path

import gguf
import manifest
import numpy as np
from manifest import add, tensor

rng = np.random.default_rng(1)
PLAIN = {
    "F16": "float16",
    "F32": "float32",
    "F64": "float64",
    "I8": "int8",
    "I16": "int16",
    "I32": "int32",
    "I64": "int64",
}
METADATA = {
    "general.architecture": "llama",
    "count": 7,
    "rate": 0.5,
    "flag": True,
    "layers": [1, 2, 3],
    "name": "größe",
}


def write(name, blocks=False, alignment=None, **options):
    writer = gguf.GGUFWriter(name, "llama", **options)
    if alignment:
        writer.add_custom_alignment(alignment)
    writer.add_uint64("count", 7)
    writer.add_float32("rate", 0.5)
    writer.add_bool("flag", True)
    writer.add_array("layers", [1, 2, 3])
    writer.add_string("name", "größe")
    writer.add_token_list([f"token{i}" for i in range(1000)])
    for dtype in PLAIN.values():
        writer.add_tensor(dtype, rng.uniform(-100, 100, (2, 3, 5)).astype(dtype))
    for kind, (_, size) in gguf.GGML_QUANT_SIZES.items():
        if blocks and kind.name not in PLAIN:
            writer.add_tensor(
                kind.name, rng.integers(256, size=(3, 2 * size), dtype=np.uint8), raw_dtype=kind
            )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def read(name):
    def type_name(kind):
        # This package's q8_1 is not that of ggml.
        return (PLAIN | {"BF16": "bfloat16", "Q8_1": "q8_1_f32"}).get(kind.name, kind.name.lower())

    return [
        tensor(t.name, t.data, type_name(t.tensor_type), t.shape[::-1]) for t in gguf.GGUFReader(name).tensors
    ]


write("types.gguf", blocks=True)
write("big-endian.gguf", endianess=gguf.GGUFEndian.BIG)
write("aligned.gguf", alignment=256)
# Version 2 differs from 3 only in its number.
Path("v2.gguf").write_bytes(b"GGUF" + struct.pack("<I", 2) + Path("types.gguf").read_bytes()[8:])
for name in ["types.gguf", "big-endian.gguf", "aligned.gguf", "v2.gguf"]:
    add(name, "gguf", read(name), metadata=METADATA)

write("split.gguf", split_max_tensors=3, small_first_shard=True)
parts = sorted(Path().glob("split-*.gguf"))
assert len(parts) == 4
add("split", "gguf", [t for part in parts for t in read(part)], metadata=METADATA)
manifest.save()
