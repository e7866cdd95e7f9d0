"""The gguf package's side of the benchmarks. It answers as reference.py does.

The tensors have rows of 4096, as in a model of 7 billion parameters, and dequantize to 1 GiB.
"""

import sys
import time

import gguf
import numpy as np

ROWS, COLUMNS = 65536, 4096

writer = gguf.GGUFWriter(sys.argv[1], "test")
tensors = {}
for name, scales in {"q4_k": 2, "q8_0": 1}.items():
    kind = gguf.GGMLQuantizationType[name.upper()]
    count, size = gguf.GGML_QUANT_SIZES[kind]
    rng = np.random.default_rng(0)
    blocks = rng.integers(256, size=(1024 * COLUMNS // count, size), dtype="u1")
    blocks[:, : 2 * scales] = rng.uniform(1e-4, 1e-3, (len(blocks), scales)).astype("f2").view("u1")
    tensors[name] = np.tile(blocks.reshape(1024, -1), (ROWS // 1024, 1)), kind
    writer.add_tensor(name, tensors[name][0], raw_dtype=kind)
writer.write_header_to_file()
writer.write_kv_data_to_file()
writer.write_tensors_to_file()
writer.close()
print(0, flush=True)
for line in sys.stdin:
    start = time.perf_counter()
    result = gguf.quants.dequantize(*tensors[line.split()[0]])
    print(time.perf_counter() - start, flush=True)
    del result
