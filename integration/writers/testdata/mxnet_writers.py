"""As writers.py, for the interpreter that has MXNet."""

import mxnet as mx
import numpy as np


def arrays(version):
    random = np.random.default_rng(version)
    return {f"arg:w{i}": random.random((300 + version, 1000), np.float32) for i in range(3)}


def save_mxnet(folder, version):
    mx.nd.save(f"{folder}/model.params", {name: mx.nd.array(a) for name, a in arrays(version).items()})
    load_mxnet(folder, version)


def load_mxnet(folder, version):
    loaded = mx.nd.load(f"{folder}/model.params")
    np.testing.assert_equal({name: a.asnumpy() for name, a in loaded.items()}, arrays(version))
