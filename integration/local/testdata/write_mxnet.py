"""Has real MXNet write containers into a directory, each with what it holds beside it."""

import sys
from pathlib import Path

import mxnet as mx
import numpy as np

out = Path(sys.argv[1])
rng = np.random.default_rng(0)


def expect(name, arrays):
    pairs = arrays.items() if isinstance(arrays, dict) else enumerate(arrays)
    np.savez(out / f"{name}.expected", **{str(key): array.asnumpy() for key, array in pairs})


def save(name, arrays):
    mx.nd.save(str(out / name), arrays)
    expect(name, arrays)


def sample(dtype, *shape):
    return mx.nd.array(rng.uniform(0, 100, shape).astype(dtype), dtype=dtype)


# Odd lengths of narrow types put what follows them off alignment.
types = ["uint8", "float32", "int8", "float64", "float16", "int32", "int64"]
save("types.params", {name: sample(name, 3, 5) for name in types})
save("list.nd", [sample("float32", 4), sample("float64", 2, 3, 4, 5), sample("int32", 1)])
save("nothing.params", [])
save("large.params", {"arg:w": sample("float32", 1500, 1000), "aux:mean": sample("float32", 7)})
save("cifar_mean.bin", {"mean_img": sample("float32", 3, 28, 28)})

with mx.util.np_shape():
    flags = mx.np.array([True, False, True], dtype=bool).as_nd_ndarray()
    save(
        "v3.params",
        {"scalar": mx.np.array(2.5).as_nd_ndarray(), "empty": mx.nd.zeros((0, 3)), "flags": flags},
    )

lone = sample("float32", 2, 3)
(out / "lone.ndarray").write_bytes(bytes(lone.__getstate__()["handle"]))
expect("lone.ndarray", {"data": lone})

net = mx.gluon.nn.HybridSequential()
net.add(mx.gluon.nn.Conv2D(4, 3), mx.gluon.nn.BatchNorm(), mx.gluon.nn.Dense(5))
net.initialize()
net.hybridize()
net(mx.nd.ones((1, 3, 8, 8)))
net.save_parameters(str(out / "gluon.params"))
net.export(str(out / "exported"))
for name in ["gluon.params", "exported-0000.params"]:
    expect(name, mx.nd.load(str(out / name)))
