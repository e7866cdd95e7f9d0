"""Writes checkpoints with PyTorch into a folder, and what each holds into expected.json."""

import argparse
import collections
import os
import random
import shutil
import sys
import zipfile
from pathlib import Path
from unittest import mock

import modules
import numpy as np
import objects
import torch
from expected import expect, finish, folder, noise, rezip, save, tensors_of

COMMON = ["bool", "int8", "int16", "int32", "int64", "uint8", "float16", "float32", "float64", "bfloat16"]
FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
RARE = ["uint16", "uint32", "uint64", "complex32", "complex64", "complex128", "float4_e2m1fn_x2"]

random.seed(0)


def random_view():
    view = noise(
        getattr(torch, random.choice(COMMON)),
        *random.choices(range(2, 7), k=random.randint(1, 4)),
    )
    view = view[tuple(slice(random.randrange(n), None, random.randint(1, 3)) for n in view.shape)]
    return view.permute(random.sample(range(view.ndim), view.ndim))


def views():
    base = noise(torch.float32, 6, 8)
    tagged = base[4]
    tagged.note = "an attribute"
    parameter = torch.nn.Parameter(noise(torch.float64, 3))
    parameter.note = "another"
    value = {
        "base": base,
        "same": base,
        "alias": base.view(6, 8),
        "reshaped": base.view(8, 6),
        "transposed": base.T,
        "rows": base[2:5],
        "column": base[:, 3],
        "element": base[5, 7],
        "diagonal": base.diagonal(),
        "windows": base[0].unfold(0, 3, 1),
        "expanded": base[1].expand(3, 8),
        "empty": base[6:],
        "void": torch.empty(0, 3),
        "channels_last": noise(torch.float16, 2, 3, 4, 5).contiguous(memory_format=torch.channels_last),
        "tagged": tagged,
        "parameters": [torch.nn.Parameter(base), parameter],
        "random": [random_view() for _ in range(60)],
    }
    save("views", value, ties={"same": "base", "alias": "base", "parameters.0": "base"})


def training():
    model = torch.nn.Sequential(torch.nn.Linear(3, 4), torch.nn.BatchNorm1d(4))
    optimizer = torch.optim.Adam(model.parameters(), lr=1e-5)
    scheduler = torch.optim.lr_scheduler.MultiStepLR(optimizer, [2, 5])
    model(torch.randn(5, 3)).sum().backward()
    optimizer.step()
    plain = {
        "epoch": 3,
        "global_step": 2**40,
        "pytorch-lightning_version": "2.5.0",
        "loops": {"fit_loop": {"state_dict": {}, "done": False, "batches": [], "limit": None}},
        "lr_schedulers": [scheduler.state_dict()],
    }
    # As Lightning's class is pickled, without needing Lightning.
    module = "lightning.fabric.utilities.data"
    attribute_dict = type("AttributeDict", (dict,), {"__module__": module})
    value = plain | {
        "state_dict": model.state_dict(),
        "callbacks": {
            "ModelCheckpoint{'monitor': None}": {"best_model_score": torch.tensor(0.5), "dirpath": "runs/é"}
        },
        "optimizer_states": [optimizer.state_dict()],
        "hyper_parameters": attribute_dict(width=4),
    }
    metadata = plain | {
        "callbacks": {"ModelCheckpoint{'monitor': None}": {"dirpath": "runs/é"}},
        "optimizer_states": [{"param_groups": optimizer.state_dict()["param_groups"]}],
        "hyper_parameters": {"width": 4},
    }
    with mock.patch.dict(
        sys.modules, {module: mock.Mock(AttributeDict=attribute_dict), "lightning": mock.Mock()}
    ):
        save("training", value, protocols=(2, 3, 4, 5), metadata=metadata)


def plain_part(value):
    """The value without its tensors, and without the collections that held nothing else."""
    if isinstance(value, torch.Tensor):
        return ...
    if isinstance(value, dict) and value:
        parts = {str(key): plain_part(item) for key, item in value.items()}
        return {key: part for key, part in parts.items() if part is not ...} or ...
    return [plain_part(item) for item in value] if isinstance(value, (list, tuple)) else value


def lightning():
    file = shutil.copy(Path(__file__).with_name("lightning.ckpt"), folder)
    value = torch.load(file)
    best = next(key for key in value["callbacks"] if key.startswith("ModelCheckpoint"))
    scores = [name for name, _ in tensors_of(value["callbacks"][best], ("callbacks", best))]
    storages = [tensor.data_ptr() for _, tensor in tensors_of(value["callbacks"][best])]
    firsts = {name: scores[storages.index(storage)] for name, storage in zip(scores, storages, strict=True)}
    ties = {name: first for name, first in firsts.items() if name != first}
    expect("lightning.ckpt", value, ties=ties, metadata=plain_part(value))


def plain_values():
    pairs = {
        "huge": (-(2**100), -(2**100)),
        "floats": (
            [1.0, -2.5e-300, float("nan"), float("inf"), float("-inf")],
            [1.0, -2.5e-300, "nan", "inf", "-inf"],
        ),
        "numpy": (
            [np.float64(0.1), np.float32(0.5), np.int16(-200), np.uint64(2**64 - 1), np.bool_(True)],
            [0.1, 0.5, -200, 2**64 - 1, True],
        ),
        "torch": (
            [torch.bfloat16, torch.device("cuda", 1), torch.device("cpu"), torch.Size([2, 3])],
            ["torch.bfloat16", "cuda:1", "cpu", [2, 3]],
        ),
        "sets": ([{7}, frozenset([8]), set(), collections.deque([9], 4)], [[7], [8], [], [9]]),
        "counts": (collections.defaultdict(int, a=1), {"a": 1}),
        "keys": (
            {None: 1, True: 2, 0.5: 3, (4, 5): torch.ones(1), "": 6},
            {"None": 1, "True": 2, "0.5": 3, "": 6},
        ),
        "long": ({"é" * 2000: "ü" * 300_000}, {"é" * 2000: "ü" * 300_000}),
        "mixed": ([torch.ones(2), "x", (torch.zeros(1),)], [None, "x", None]),
    }
    value = {key: pair[0] for key, pair in pairs.items()}
    save("plain", value, protocols=(2, 3, 4, 5), metadata={key: pair[1] for key, pair in pairs.items()})


class Trap:
    def __reduce__(self):
        return os.mkdir, (str(folder / "executed"),)


def strangers():
    pairs = {
        "args": (argparse.Namespace(rate=0.1), "argparse.Namespace"),
        "trap": (Trap(), "posix.mkdir"),
        "loss": (torch.nn.MSELoss(), "MSELoss"),
        "names": (np.array(["cat", "dog"]), '"U3"'),
        "bytes": (b"\xff", "bytes"),
        "long bytes": (bytes(100_000), "bytes"),
        "records": (np.zeros(2, "i1,i1"), '"V2"'),
        "masked": (np.ma.array([1.0]), "masked"),
        "nested": (torch.nested.nested_tensor([torch.ones(2), torch.ones(3)]), "nested"),
        "meta": (torch.empty(2, device="meta"), "meta"),
        "conjugate": (torch.ones(2, dtype=torch.complex64).conj(), "conjugation"),
        "bits": (noise(torch.bits16, 2), "torch.bits16"),
    }
    value = {key: pair[0] for key, pair in pairs.items()} | {"w": noise(torch.float32, 5)}
    skipped = {key: pair[1] for key, pair in pairs.items()}
    harmless = ["args", "trap", "loss", "names", "bytes", "long bytes"]
    save("strangers", value, protocols=(2, 5), skipped=skipped, no_tensor=harmless)


def archives():
    value = {
        "a": noise(torch.float32, 4, 5).T,
        "b": noise(torch.complex64, 3),
        "c": noise(torch.int16, 9)[2:],
    }
    save("small", value)
    for name in "UPPER.PTH", "wrong.safetensors", "pytorch_model.bin":
        shutil.copy(folder / "small-zip-2.pt", folder / name)
        expect(name, value)
    rezip("small-zip-2.pt", "deflated.pt", compression=zipfile.ZIP_DEFLATED)
    rezip("small-zip-2.pt", "big-endian.pt", lambda name, data: b"big" if name == "byteorder" else data)
    torch.serialization.set_crc32_options(False)
    torch.save(value, folder / "no-crc.pt")
    torch.serialization.set_crc32_options(True)
    expect("no-crc.pt", value)


save("types", {name: noise(getattr(torch, name), 3, 4) for name in COMMON + FLOAT8 + RARE})
save("lone", noise(torch.int64, 2, 3), named=False)
save("list", [noise(torch.float32, 2), noise(torch.uint8, 3)], named=False)
save("nested", [[torch.ones(1)], {"w": torch.zeros(2)}])
save("nothing", {})
save(
    "layers",
    {f"model.layers.{i}.self_attn.q_proj.weight": noise(torch.float32, 128, 128) for i in range(400)},
)
views()
training()
lightning()
plain_values()
strangers()
archives()
objects.write()
modules.write()
finish()
