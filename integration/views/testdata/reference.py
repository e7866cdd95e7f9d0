"""NumPy's side of the benchmarks.

`reference.py FILE` writes a safetensors file with 1 GiB of each of three types, and prints a line.
For each line `TYPE JOB` that it then reads, it prints the seconds that the job takes on that
tensor. The tensor is already in memory, and the interpreter already started.
"""

import sys
import time

import ml_dtypes
import numpy as np
import safetensors.numpy

COLUMNS = 8192


def weights(dtype):
    block = (np.random.default_rng(0).standard_normal((1024, COLUMNS), "float32") * 0.02).astype(dtype)
    return np.tile(block, ((1 << 30) // block.nbytes, 1))


def figures(a):
    """Nothing is masked or widened, so this is less work than ndfs does."""
    return a.min(), a.max(), a.mean(), a.std(), np.count_nonzero(np.isnan(a)), np.count_nonzero(np.isinf(a))


def run(a, job):
    if job == "figures":
        return figures(a)
    if job == "histogram":
        return np.histogram(a, 16, figures(a)[:2])
    return a.astype(job)


tensors = {np.dtype(dtype).name: weights(dtype) for dtype in [np.float32, np.float16, ml_dtypes.bfloat16]}
safetensors.numpy.save_file(tensors, sys.argv[1])
print(0, flush=True)
for line in sys.stdin:
    name, job = line.split()
    start = time.perf_counter()
    result = run(tensors[name], job)
    print(time.perf_counter() - start, flush=True)
    del result
