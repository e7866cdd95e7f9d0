"""Writes ONNX models into the current folder, and notes what onnx reads from them.

write_onnx.py HUB_CACHE
"""

import sys
from pathlib import Path

import manifest
import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

rng = np.random.default_rng(1)


def described(name, proto):
    """A type of under a byte is served as ONNX packs it."""
    array = numpy_helper.to_array(proto)
    if array.dtype.name in ("int4", "uint4", "int2", "uint2", "float4_e2m1fn"):
        packed = np.frombuffer(numpy_helper.from_array(array).raw_data, np.uint8)
        return manifest.tensor(name, packed, array.dtype.name, array.shape)
    if array.dtype.kind not in "biufc":
        return manifest.tensor(name, np.frombuffer(array.tobytes(), np.uint8), array.dtype.name, array.shape)
    return manifest.tensor(name, array)


def flat(model):
    graph = model.graph
    constants = [described(n.output[0], n.attribute[0].t) for n in graph.node if n.op_type == "Constant"]
    return [described(t.name, t) for t in graph.initializer] + constants


def model_of(initializers=(), nodes=(), outputs=(), **more):
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    return helper.make_model(
        helper.make_graph(nodes, "g", [], results, initializers, **more), producer_name="test"
    )


def floats(name, *shape):
    return numpy_helper.from_array(rng.standard_normal(shape, np.float32), name)


def every_type():
    tensors = []
    for code in range(1, 27):
        if code == TensorProto.STRING:
            continue
        dtype, name = helper.tensor_dtype_to_np_dtype(code), TensorProto.DataType.Name(code)
        if dtype.kind in "iu":
            values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, (3, 5), dtype, endpoint=True)
        else:
            values = (
                rng.integers(0, 3, (3, 5)) if "INT" in name or name == "BOOL" else rng.random((3, 5)) * 4
            ).astype(dtype)
        tensors.append(numpy_helper.from_array(values, f"raw {name}"))
        tensors.append(helper.make_tensor(f"field {name}", code, values.shape, values.flatten()))
    tensors.append(
        helper.make_tensor(
            "many varints", TensorProto.INT64, [300, 100], rng.integers(-(2**62), 2**62, 30_000)
        )
    )
    tensors.append(helper.make_tensor("scalar", TensorProto.INT32, [], [-7]))
    tensors.append(helper.make_tensor("empty", TensorProto.INT64, [0, 3], []))
    model = model_of([*tensors, helper.make_tensor("strings", TensorProto.STRING, [1], [b"a"])])
    helper.set_model_props(model, {"author": "größe"})
    onnx.save(model, "types.onnx")
    read = [described(t.name, t) for t in onnx.load("types.onnx").graph.initializer[:-1]]
    manifest.add(
        "types.onnx",
        "onnx",
        [*read, manifest.refused("strings")],
        metadata={"author": "größe", "producer_name": "test"},
    )


def external():
    for folder, options in {
        "one": {"location": "model.onnx_data"},
        "each": {"all_tensors_to_one_file": False},
    }.items():
        nodes = [helper.make_node("Constant", [], ["c"], value=floats("c_value", 40, 9))]
        model = model_of([floats("small", 3), *(floats(f"w{i}", 50, 30 + i) for i in range(5))], nodes)
        Path(folder).mkdir()
        path = f"{folder}/model.onnx"
        onnx.save(model, path, save_as_external_data=True, convert_attribute=True, **options)
        manifest.add(path, "onnx", flat(onnx.load(path)))


def constants():
    values = {
        "value_float": 1.5,
        "value_floats": [1.0, -2.0, 3.0],
        "value_int": -3,
        "value_ints": [5, -(2**40), 0],
    }
    nodes = [helper.make_node("Constant", [], [name], **{name: value}) for name, value in values.items()]
    model = model_of(nodes=nodes, outputs=values)
    onnx.save(model, "CONSTANTS.ONNX")
    results = ReferenceEvaluator(model).run(None, {})
    manifest.add(
        "CONSTANTS.ONNX", "onnx", [manifest.tensor(*pair) for pair in zip(values, results, strict=True)]
    )


def subgraphs():
    outer, first, second, inner = floats("w", 2), floats("w", 3), floats("w", 4), floats("", 5)
    constant = helper.make_node("Constant", [], ["c"], value=inner)
    branches = {
        "else_branch": helper.make_graph([constant], "else", [], [], [second]),
        "then_branch": helper.make_graph([], "then", [], [], [first]),
    }
    onnx.save(
        model_of([outer], [helper.make_node("If", ["x"], ["y"], name="choice", **branches)]), "branches.onnx"
    )
    names = {
        "w": outer,
        "choice.else_branch.w": second,
        "choice.then_branch.w": first,
        "choice.else_branch.c": inner,
    }
    manifest.add("branches.onnx", "onnx", [described(*pair) for pair in names.items()])


def sparse():
    dense = rng.standard_normal((4, 5), np.float32) * (rng.random((4, 5)) < 0.4) + np.float32(0)
    stored = []
    for name, indices in {"positions": np.flatnonzero(dense), "coordinates": np.argwhere(dense)}.items():
        values = numpy_helper.from_array(dense[dense != 0], name)
        stored.append(
            helper.make_sparse_tensor(
                values,
                helper.make_tensor("", TensorProto.INT64, indices.shape, indices.flatten()),
                dense.shape,
            )
        )
    onnx.save(model_of(sparse_initializer=stored), "sparse.onnx")
    manifest.add(
        "sparse.onnx", "onnx", [manifest.tensor(name, dense) for name in ("positions", "coordinates")]
    )


def published():
    for path in sorted(Path(sys.argv[1]).glob("models--Xenova--all-MiniLM-L6-v2/snapshots/*/onnx/*.onnx")):
        Path(path.name).symlink_to(path)
        manifest.add(path.name, "onnx", flat(onnx.load(path)))


for write in (every_type, external, constants, subgraphs, sparse, published):
    write()
manifest.save()
