"""Writes models of 400 initializers into the current folder."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

WIDTH = 384
# The 16 tensors of a layer of BERT.
LAYER = {
    **{f"attention.{part}": (WIDTH, WIDTH) for part in ("query", "key", "value", "output")},
    "attention.norm": (WIDTH,),
    "intermediate": (4 * WIDTH, WIDTH),
    "output": (WIDTH, 4 * WIDTH),
    "output.norm": (WIDTH,),
}


def save(path, shapes, **options):
    assert len(shapes) == 400
    initializers = [
        numpy_helper.from_array(np.ones(shape, np.float32), name) for name, shape in shapes.items()
    ]
    nodes = [
        helper.make_node("Add", [f"x{i}", name], [f"x{i + 1}"], name=f"/{name}/Add")
        for i, name in enumerate(shapes)
    ]
    onnx.save(helper.make_model(helper.make_graph(nodes, "g", [], [], initializers)), path, **options)


layers = {
    f"encoder.layer.{layer}.{name}.{kind}": shape if kind == "weight" else shape[:1]
    for layer in range(25)
    for name, shape in LAYER.items()
    for kind in ("weight", "bias")
}
save("layers.onnx", layers)
save("external.onnx", layers, save_as_external_data=True, location="external.onnx_data")
save("equal.onnx", {f"w{i}": (128, 1024) for i in range(400)})
save(
    "irregular.onnx",
    {f"w{i}": (int(rows), 1024) for i, rows in enumerate(np.random.default_rng(1).integers(64, 192, 400))},
)
