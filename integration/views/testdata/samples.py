"""`samples.py DIR` writes small containers whose figures are plain to see."""

import os
import sys

import gguf
import numpy as np

os.chdir(sys.argv[1])

w = np.zeros((2, 4, 10), "int8")
w.flat[0], w.flat[-1] = 1, 2
np.savez("small.npz", w=w, z=np.array([3 - 4j], "complex64"))
np.save("lone.npy", np.array([[0, 255], [255, 0]], "uint8"))

diverged = np.array([[1, np.nan], [np.inf, np.nan]], "float32")
np.savez("diverged.npz", **{"good": np.array([1, 3], "float32"), "\x1b[2J": diverged})

np.savez_compressed("torn.npz", torn=np.random.default_rng(0).random(50_000), good=np.ones(2))
with open("torn.npz", "r+b") as file:
    file.seek(200_000)
    file.write(b"damage")

np.savez("labels.npz", classes=["cat", "dog"])

q8_0 = gguf.GGMLQuantizationType.Q8_0
for name, order in {"packed.gguf": gguf.GGUFEndian.LITTLE, "big-endian.gguf": gguf.GGUFEndian.BIG}.items():
    writer = gguf.GGUFWriter(name, "test", endianess=order)
    writer.add_tensor(
        "q", gguf.quantize(np.arange(128, dtype="float32").reshape(2, 64), q8_0), raw_dtype=q8_0
    )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
