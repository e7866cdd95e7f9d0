"""The main job: `job.py MOUNT` reads model.params with NumPy and the installed client, and saves a copy."""

import sys

import numpy as np

import ndfs

assert ndfs.__file__.startswith(sys.prefix), ndfs.__file__
container = f"{sys.argv[1]}/model.params"
want = np.fromfile("t1.raw", "float32").reshape(64, 32)

assert np.load(f"{container}/t1.npy", mmap_mode="r").tobytes() == want.tobytes()
assert ndfs.load(container)["t1"].tobytes() == want.tobytes()
rows = ndfs.share(container, names=["t1@8:16"])["t1"]
assert ndfs.is_shared(rows) and rows.tobytes() == want[8:16].tobytes()

ndfs.save("copy.npz", {"rows": rows})
assert np.load("copy.npz")["rows"].tobytes() == rows.tobytes()
print("the job is done")
