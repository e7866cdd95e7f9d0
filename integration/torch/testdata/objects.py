"""Tensors within objects, every kind of tensor, and every kind of file."""

import argparse
import collections
import dataclasses
import functools
import io
import pickle
import struct
import tarfile
import zipfile

import ml_dtypes
import numpy as np
import torch
from expected import expect, folder, noise, rezip, save
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard
from torch.testing._internal.distributed.fake_pg import FakeStore
from torch.testing._internal.two_tensor import TwoTensor

Pair = collections.namedtuple("Pair", "mean std")


class OwnDict(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        self.__dict__ = self


class TwiceDict(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        vars(self).update(entries)


class Batch(list):
    pass


@dataclasses.dataclass(slots=True)
class Slots:
    weight: torch.Tensor


class Keywords:
    def __new__(cls, *, weight):
        return super().__new__(cls)

    def __init__(self, *, weight):
        self.weight = weight

    def __getnewargs_ex__(self):
        return (), {"weight": self.weight}

    def __getstate__(self):
        return None


class Call:
    """Pickles as the given call, as another release of PyTorch would have."""

    def __init__(self, *reduced):
        self.reduced = reduced

    def __reduce__(self):
        return self.reduced


def wrappers():
    t = [torch.randn(i + 1) for i in range(13)]
    parameter, tagged = torch.nn.Parameter(t[7]), t[9].clone()
    parameter.scale, parameter.note, tagged.parts = t[8], "plain", [t[10]]
    ordered = collections.OrderedDict(w=t[11])
    ordered.extra = t[12]
    shared = argparse.Namespace(rate=0.5, weights=t[4])
    value = {
        "own": OwnDict(w=t[0], inner=TwiceDict(w=t[1], n=1)),
        "pair": Pair(t[2], t[3]),
        "args": shared,
        "again": shared,
        "batch": Batch([t[5]]),
        "slots": Slots(t[6]),
        "p": parameter,
        "tagged": tagged,
        "ordered": ordered,
    }
    names = "own.w own.inner.w pair.0 pair.1 args.weights batch.0 slots.weight p p.scale tagged"
    listed = list(zip([*names.split(), "tagged.parts.0", "ordered.w", "ordered.extra"], t, strict=True))
    listed.insert(5, ("again.weights", t[4]))
    metadata = {"own": {"inner": {"n": 1}}, "args": {"rate": 0.5}, "again": {"rate": 0.5}}
    ties = {"again.weights": "args.weights"}
    save("wrappers", value, protocols=(2, 5), listed=dict(listed), ties=ties, metadata=metadata)
    save("namespace", shared, listed={"weights": t[4]}, metadata={"rate": 0.5})
    save("namedtuple", Pair(t[0], t[1]))
    save("attribute", parameter, listed={"data": t[7], "data.scale": t[8]})
    save("keywords", {"k": Keywords(weight=t[0])}, protocols=(4,), listed={"k.weight": t[0]})
    two = TwoTensor(t[1], -t[1])
    save("subclass", {"w": two}, listed={"w.a": two.a, "w.b": two.b}, skipped={"w": "TwoTensor"})
    ragged = np.empty(2, object)
    ragged[:] = [np.arange(2), np.arange(3)]
    save("ragged", {"rows": ragged}, listed={"rows": list(ragged)})


def optimizer():
    weight = torch.nn.Parameter(torch.randn(3))
    sgd = torch.optim.SGD([weight], lr=0.5, momentum=0.5)
    weight.sum().backward()
    sgd.step()
    listed = {
        "state.0.momentum_buffer": sgd.state[weight]["momentum_buffer"],
        "param_groups.0.params.0": weight,
    }
    save("optimizer", sgd, listed=listed, metadata={"defaults": sgd.defaults, "param_groups": [sgd.defaults]})


def arrays():
    random = np.random.default_rng(0)
    cube = random.random((9, 10, 11))
    codes = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16 >i2 >f8 >c8"
    value = {
        "small": {code: (cube[0, 0] * 200).astype(code) for code in codes.split()},
        "large": {code: (cube * 200).astype(code) for code in codes.split()},
        "fortran": [np.asfortranarray(cube), np.asfortranarray(cube[0, :2, :3])],
        "permuted": cube.transpose(1, 0, 2),
        "strided": cube[::2, 1::3],
        "bfloat16": cube.astype(ml_dtypes.bfloat16),
        "scalar": np.array(1.5),
        "empty": np.empty((0, 3)),
        "byte": np.array([ord("b")], "u1"),
        "b": torch.ones(2),
        "passed over": random.random(100_000),
    }
    save("arrays", value, protocols=(2, 3, 4, 5))
    rezip("arrays-zip-2.pt", "arrays-deflated.pt", compression=zipfile.ZIP_DEFLATED)
    save("array", cube, named=False)


def tpu():
    tensors = {
        str(dtype): torch.randn(40, 30).to(dtype) for dtype in (torch.float32, torch.int64, torch.bfloat16)
    }
    tensors |= {"transposed": tensors["torch.bfloat16"].T, "scalar": torch.tensor(1.5, dtype=torch.bfloat16)}
    rebuild = torch._utils._rebuild_device_tensor_from_numpy
    value = {
        name: Call(rebuild, ((t.float() if t.dtype == torch.bfloat16 else t).numpy(), t.dtype, "cpu", False))
        for name, t in tensors.items()
    }
    torch.save(value, folder / "tpu.pt")
    expect("tpu.pt", torch.load(folder / "tpu.pt", weights_only=False))


def quantized():
    w, scales = torch.randn(6, 8), torch.rand(8) / 10 + 0.01
    by_row = functools.partial(torch.quantize_per_channel, w, scales[:6], torch.rand(6) * 3, 0)
    value = {
        "qint8": torch.quantize_per_tensor(w, 0.03, -2, torch.qint8),
        "quint8": torch.quantize_per_tensor(w, 0.02, 128, torch.quint8),
        "qint32": torch.quantize_per_tensor(w, 1e-6, 5, torch.qint32),
        "quint4x2": torch.quantize_per_tensor(w, 0.3, 8, torch.quint4x2),
        "quint2x4": torch.quantize_per_tensor(w, 0.9, 2, torch.quint2x4),
        "odd": torch.quantize_per_tensor(w[:3, :5].contiguous(), 0.3, 8, torch.quint4x2),
        "columns": torch.quantize_per_channel(w, scales.double(), torch.arange(8), 1, torch.qint8),
        "rows": [by_row(dtype) for dtype in (torch.quint8, torch.quint4x2, torch.quint2x4)],
    }
    value |= {"view": value["qint8"][1:, ::2].T, "same": value["columns"]}
    save("quantized", value, ties={"same": "columns"})
    rezip(
        "quantized-zip-2.pt",
        "quantized-deflated.pt",
        compression=zipfile.ZIP_DEFLATED,
        ties={"same": "columns"},
    )
    rebuild, args = value["columns"].__reduce_ex__(2)
    lists = (torch.per_channel_affine, scales.tolist(), list(range(8)), 1)
    torch.save({"w": Call(rebuild, (*args[:4], lists, *args[5:]))}, folder / "lists.pt")
    expect("lists.pt", torch.load(folder / "lists.pt", weights_only=False))


def sparse():
    w, hybrid = torch.randn(4, 6).relu(), torch.randn(4, 6, 1).relu() * torch.randn(3)
    batch = torch.stack([w, 2 * w])
    csr = w.to_sparse_csr()
    value = {
        "coo": [w.to_sparse(), hybrid.to_sparse(2), torch.zeros(2, 3).to_sparse(), w.bfloat16().to_sparse()],
        "repeated": torch.sparse_coo_tensor([[2, 0, 2], [1, 3, 1]], [1.0, 2.0, 4.0], (3, 4)),
        "int32": torch.sparse_csr_tensor(
            csr.crow_indices().int(), csr.col_indices().int(), -csr.values(), w.shape
        ),
    }
    for name, block in {"csr": None, "csc": None, "bsr": (2, 3), "bsc": (2, 3)}.items():
        options = {"layout": getattr(torch, f"sparse_{name}"), "blocksize": block}
        value[name] = [
            w.to_sparse(**options),
            batch.to_sparse(**options),
            hybrid.to_sparse(**options, dense_dim=1),
        ]
    save("sparse", value)


def distributed():
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=1, world_size=6)
    mesh = init_device_mesh("cpu", (2, 3, 1))
    value = {}
    for name, placements, names in (
        ("rows", [Shard(0), Replicate(), Replicate()], ["Shard(0)", "Replicate", "Replicate"]),
        ("term", [Replicate(), Partial(), Replicate()], ["Replicate", "Partial(sum)", "Replicate"]),
        ("whole", [Replicate(), Replicate(), Shard(1)], ["Replicate", "Replicate", "Shard(1)"]),
    ):
        value[name] = DTensor.from_local(torch.randn(2, 3), mesh, placements)
        value[name].placement_names = names
    save("distributed", value, warned={"rows": "not the whole", "term": "not the whole"})
    torch.distributed.destroy_process_group()


def dumped():
    base = noise(torch.float32, 30, 40)
    value = {
        "epoch": 3,
        "large": base,
        "view": base[3:, ::2].T,
        "small": noise(torch.int16, 3),
        "float8": noise(torch.float8_e5m2, 2000),
        "quantized": torch.quantize_per_tensor(torch.randn(4), 0.1, 0, torch.qint8),
        "module": torch.nn.Linear(2, 2),
        "array": np.arange(500),
    }
    for protocol in 2, 3, 4, 5:
        (folder / f"dumped-{protocol}.pt").write_bytes(pickle.dumps(value, protocol))
        expect(f"dumped-{protocol}.pt", value, metadata={"epoch": 3})
    (folder / "pickle.bin").write_bytes(pickle.dumps(value))
    (folder / "settings.pt").write_bytes(pickle.dumps({"rate": 0.1, "args": argparse.Namespace(a=1)}))


def old_tar():
    """Writes the layout of PyTorch 0.1, which torch.load still reads."""
    dumps = functools.partial(pickle.dumps, protocol=2)
    storages = dumps(2)
    for key, kind, data in (1, torch.FloatStorage, torch.randn(24)), (2, torch.LongStorage, torch.arange(5)):
        storages += dumps((key, "cpu", kind)) + struct.pack("<q", len(data)) + data.numpy().tobytes()
    storages += dumps([(3, 1, 20, 4)])
    views = {11: (1, [2, 3], [1, 4], 2), 12: (2, [5], [1], 0), 13: (3, [3], [1], 1)}
    tensors = dumps(len(views))
    for key, (storage, shape, strides, offset) in views.items():
        numbers = struct.pack(f"<ii{2 * len(shape) + 1}q", len(shape), -1, *shape, *strides, offset)
        tensors += dumps((key, storage, torch.FloatTensor)) + numbers

    class Pickler(pickle.Pickler):
        def persistent_id(self, value):
            return str(value) if isinstance(value, int) and value in views else None

    stream = io.BytesIO()
    parameter = Call(torch.nn.Parameter, (), (11, None, None, True, False))
    Pickler(stream, 2).dump(collections.OrderedDict(weight=parameter, steps=12, part=13))
    members = {"sys_info": dumps({}), "pickle": stream.getvalue(), "tensors": tensors, "storages": storages}
    with tarfile.open(folder / "old.pth", "w", format=tarfile.PAX_FORMAT) as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(data), 1.5
            archive.addfile(info, io.BytesIO(data))
    expect("old.pth", torch.load(folder / "old.pth", weights_only=False))


def several():
    first, second = {"first": torch.ones(3)}, {"second": torch.zeros(5)}
    legacy = functools.partial(torch.save, _use_new_zipfile_serialization=False)

    def savez(value, file):
        np.savez(file, **value)

    for name, save_first, save_second, value in (
        ("zip-zip.pt", torch.save, torch.save, second),
        ("zip-same.pt", torch.save, torch.save, {"first": torch.zeros(3)}),
        ("zip-legacy.pt", torch.save, legacy, second),
        ("zip-long.pt", torch.save, legacy, {"second": torch.zeros(50_000)}),
        ("npz-npz.npz", savez, savez, second),
        ("legacy-legacy.pt", legacy, legacy, second),
        ("legacy-zip.pt", legacy, torch.save, second),
        ("pickle-pickle.pt", pickle.dump, pickle.dump, second),
    ):
        with open(folder / name, "wb") as file:
            save_first(first, file)
            end = file.tell()
            save_second(value, file)
        if save_first in (legacy, pickle.dump):
            expect(name, first, skipped={f"offset {end}": "several saves"})


def write():
    for case in wrappers, optimizer, arrays, tpu, quantized, sparse, distributed, dumped, old_tar, several:
        case()
