"""Has a release of ndfs save small containers: save_containers.py NDFS DIR.

Writes DIR/containers and DIR/manifest.json. The manifest comes from the inputs and from the rules in
docs/saving.md and docs/views.md. Nothing in it is read back from ndfs.
"""

import hashlib
import json
import math
import os
import struct
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

# The bits of an element, and its code in safetensors if it has one.
TYPES = {
    "bool": (8, "BOOL"),
    **{f"int{bits}": (bits, f"I{bits}") for bits in (8, 16, 32, 64)},
    **{f"uint{bits}": (bits, f"U{bits}") for bits in (8, 16, 32, 64)},
    **{f"float{bits}": (bits, f"F{bits}") for bits in (16, 32, 64)},
    "bfloat16": (16, "BF16"),
    "float8_e4m3fn": (8, "F8_E4M3"),
    "float8_e4m3fnuz": (8, "F8_E4M3FNUZ"),
    "float8_e5m2": (8, "F8_E5M2"),
    "float8_e5m2fnuz": (8, "F8_E5M2FNUZ"),
    "float8_e8m0fnu": (8, "F8_E8M0"),
    "complex32": (32, None),
    "complex64": (64, "C64"),
    "complex128": (128, None),
    "float4_e2m1fn": (4, "F4"),
    "float6_e2m3fn": (6, "F6_E2M3"),
    "float6_e3m2fn": (6, "F6_E3M2"),
}
SAFETENSORS_TYPES = [name for name, (_, code) in TYPES.items() if code]
NUMPY_TYPES = [name for name, (bits, _) in TYPES.items() if bits >= 8]
MXNET_TYPES = [name for name in NUMPY_TYPES if not name.startswith(("float8", "complex"))]

FORMATS = {".safetensors": "safetensors", ".params": "mxnet"}
METADATA = {"format": "pt", "epoch": "12", "größe": 'a "quoted"\nline <&>', "": ""}
ODD_NAMES = ["arg:w", "a/b", "50%@~", ".hidden", "..", "a b\t\n", 'q"\\<', "größe.重み", "w.npy", "W.npy", ""]
MAX_STEM_BYTES = 200


class Tensor(NamedTuple):
    name: str
    dtype: str
    shape: list[int]

    @property
    def data(self):
        size = math.prod(self.shape) * TYPES[self.dtype][0] // 8
        noise = hashlib.shake_128(repr((self.name, self.dtype)).encode()).digest(size)
        return bytes(byte & 1 for byte in noise) if self.dtype == "bool" else noise


def write_input(path, tensor, metadata):
    """Writes one tensor without the help of ndfs, named after the path, and returns the file."""
    if code := TYPES[tensor.dtype][1]:
        entry = {"dtype": code, "shape": tensor.shape, "data_offsets": [0, len(tensor.data)]}
        header = json.dumps({"__metadata__": metadata, path.name: entry}).encode()
        path, start = path.with_suffix(".safetensors"), struct.pack("<Q", len(header))
    else:
        descr = "<c16" if tensor.dtype == "complex128" else "|V4"
        fields = {"descr": descr, "fortran_order": False, "shape": tuple(tensor.shape)}
        header = f"{fields} # {tensor.dtype}\n".encode()
        path, start = path.with_suffix(".npy"), b"\x93NUMPY\x01\x00" + struct.pack("<H", len(header))
    path.write_bytes(start + header + tensor.data)
    return path


def file_of(name, position):
    """Returns the name under which a mount lists a tensor."""
    stem = ""
    for i, char in enumerate(name):
        invalid = "\udc80" <= char <= "\udcff"
        escaped = invalid or char in "%/@~" or char < " " or (i == 0 and char == ".")
        stem += f"%{os.fsencode(char)[0]:02X}" if escaped else char
    if not stem or len(stem.encode()) > MAX_STEM_BYTES:
        stem = (stem or "_")[: MAX_STEM_BYTES - len(f"~{position}")] + f"~{position}"
    return stem + ".npy"


def expect(ending, tensors, as_list):
    """Returns what a reader must find in a saved container."""
    lone = ending in (".npy", ".mshadow")
    names = [tensor.name for tensor in tensors]
    if lone:
        names = ["data"]
    elif as_list:
        names = [f"arr_{i}" if ending == ".npz" else str(i) for i in range(len(tensors))]
    stored = list(zip(names, tensors, strict=True))
    if ending == ".safetensors":
        stored.sort(key=lambda pair: -max(TYPES[pair[1].dtype][0], 8))
    return {
        "format": FORMATS.get(ending, ending[1:]),
        "named": not lone and not (as_list and ending == ".params"),
        "metadata": METADATA if ending == ".safetensors" else {},
        "tensors": [
            {
                "name": os.fsencode(name).decode(errors="replace"),
                "file": file_of(name, position),
                "dtype": tensor.dtype,
                "shape": tensor.shape,
                "hex": tensor.data.hex(),
            }
            for position, (name, tensor) in enumerate(stored)
        ],
    }


def save(ndfs, dest, tensors):
    as_list = dest.stem == "list"
    with tempfile.TemporaryDirectory() as scratch:
        command = [ndfs, "save", dest, "--cache-dir", f"{scratch}/cache", *(["--list"] if as_list else [])]
        for i, tensor in enumerate(tensors):
            command.append(write_input(Path(scratch, f"t{i}"), tensor, METADATA))
            if not as_list:
                command.append(f"--rename=t{i}={tensor.name}")
        subprocess.run(command, check=True)
    return expect(dest.suffix, tensors, as_list)


def containers():
    """Yields each file's name and tensors."""
    empty = [Tensor("empty", "float32", [0]), Tensor("no_columns", "int64", [3, 0])]
    scalar, deep = Tensor("scalar", "float64", []), Tensor("deep", "uint8", [2, 1, 3, 1, 2])
    odd = [Tensor(name, "int16", [2]) for name in [*ODD_NAMES, "long" * 60]]
    for ending, types in {
        "safetensors": SAFETENSORS_TYPES,
        "params": MXNET_TYPES,
        "npz": NUMPY_TYPES,
    }.items():
        typed = [Tensor(name, name, [2, 4] if TYPES[name][0] < 8 else [2, 1]) for name in types]
        yield f"types.{ending}", [*typed, deep, *empty]
        # A scalar changes the version of every record in an MXNet file.
        yield f"scalar.{ending}", [deep, scalar, *empty]
        # More than ten tensors, so that the order of their numbers is not the order of their names.
        yield f"list.{ending}", [*typed[:10], scalar, *empty]
        yield f"names.{ending}", odd
    yield "not_utf8.params", [Tensor("a\udcffb", "int16", [2])]
    for tensor in [*(Tensor(name, name, [2, 1]) for name in NUMPY_TYPES), scalar, deep, *empty]:
        yield f"{tensor.name}.npy", [tensor]
    for shape in [5], [2, 3], [2, 3, 2]:
        yield f"rank{len(shape)}.mshadow", [Tensor("w", "float32", shape)]


def manifest_text(manifest):
    """Returns JSON with a line for each container and for each tensor."""
    entries = []
    for file, index in manifest.items():
        head = json.dumps({key: value for key, value in index.items() if key != "tensors"})
        rows = ",\n".join("  " + json.dumps(tensor) for tensor in index["tensors"])
        entries.append(f'"{file}": {head[:-1]}, "tensors": [\n{rows}]}}')
    return "{\n" + ",\n".join(entries) + "\n}\n"


def main(ndfs, release):
    folder = Path(release, "containers")
    folder.mkdir(parents=True)
    manifest = {file: save(ndfs, folder / file, tensors) for file, tensors in containers()}
    Path(release, "manifest.json").write_text(manifest_text(manifest))


if __name__ == "__main__":
    main(*sys.argv[1:])
