"""`decoded.py SEED SOURCE MOUNT NDFS` judges views of quantized GGUF tensors and of strings.

It writes containers into SOURCE, reads them through MOUNT, and prints how many views it judged.
"""

import io
import subprocess
import sys
from pathlib import Path

import gguf
import judge
import numpy as np
from judge import TARGETS, pick, rng

judge.seed(sys.argv[1])
source, mount, ndfs = Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4]
judged = 0


def ways_to(name):
    """The file in the mount, and now and then what the command reads with and without the daemon."""
    global judged
    judged += 1
    yield mount / name
    for root in [source, mount] if judged % 20 == 0 else []:
        yield io.BytesIO(subprocess.check_output([ndfs, "cat", root / name]))


writer = gguf.GGUFWriter(source / "quantized.gguf", "test")
for kind in gguf.quants._type_traits:
    count, size = gguf.GGML_QUANT_SIZES[kind]
    if count > 1:
        writer.add_tensor(kind.name, rng.integers(256, size=(2, 5, 3 * size), dtype="u1"), raw_dtype=kind)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()

strings = {
    "classes": np.array(["cat", "naïve", "", "猫🐈"]),
    "ids": np.array([b"a", b"b\0d"]),
    "one": np.array("alone"),
    "none": np.array([], str),
    "table": np.arange(95, 107).reshape(3, 4).astype(">U4", order="F"),
}
np.savez(source / "strings.npz", **strings)
np.savez_compressed(source / "deflated.npz", **strings)
np.save(source / "lone.npy", strings["table"])

for tensor in gguf.GGUFReader(source / "quantized.gguf").tensors:
    real = gguf.quants.dequantize(tensor.data, tensor.tensor_type)
    block = real.shape[-1] // 3
    for blocks in [":", "::-1,1:4", f"1,:,{block}:", f":,::2,:{block}"] * 3:
        first = [blocks, pick(TARGETS)]
        ops, want = judge.random_view(judge.cast(judge.sliced(real, first[0]), first[1]))
        name = "@".join([f"quantized.gguf/{tensor.name}", *first, *ops]) + ".npy"
        assert all(judge.is_npy_of(file, want) for file in ways_to(name)), name

views = {f"{file}/{key}": a for file in ["strings.npz", "deflated.npz"] for key, a in strings.items()}
views["lone.npy/data"] = strings["table"]
for name, array in list(views.items()):
    if array.size > 1:
        views |= {f"{name}@{op}": judge.sliced(array, op) for op in ["1", "::-1"]}
for name, want in views.items():
    for got in map(np.load, ways_to(name + ".npy")):
        assert got.dtype == want.dtype.newbyteorder("<") and np.array_equal(got, want), name
print(judged)
