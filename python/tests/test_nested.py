import argparse
import collections
import enum
import json
import math
import os
import pathlib
import random
import subprocess
import warnings

import ml_dtypes
import numpy
import pytest
import safetensors
import safetensors.numpy
import safetensors.torch
import torch
import torch.distributed.checkpoint as dcp
from samples import described

import ndfs

# Each file was saved by the release that brought its version, and is never edited.
COMPAT = pathlib.Path(__file__).parents[2] / "integration/compat/testdata/nested"


def spelled(value):
    """A value with all its types, orders and bits, in a form that == can compare."""
    if isinstance(value, torch.Tensor | numpy.ndarray | numpy.generic):
        return type(value), described(value)
    if isinstance(value, dict):
        items = [(spelled(key), spelled(item)) for key, item in value.items()]
        return type(value), items, spelled(getattr(value, "_metadata", None))
    if isinstance(value, list | tuple):
        return type(value), [spelled(item) for item in value]
    return type(value), repr(value) if isinstance(value, float | complex) else value


def load(path, **options):
    return ndfs.load(path, nested=True, framework="torch", **options)


def command(*args):
    return subprocess.run(["ndfs", *args], check=True, capture_output=True, text=True).stderr


def awkward():
    tied, array = torch.arange(6.0).reshape(2, 3), numpy.arange(3)
    return {
        "tied": [tied, tied.detach(), tied.T, tied[0], array, array],
        "a.b": torch.ones(1),
        "a": {"b": torch.zeros(1), "b~1": torch.full([1], 2.0)},
        1: torch.tensor(1),
        "1": torch.tensor(2, dtype=torch.uint8),
        (0, "x"): {None: True, 2.5: None, b"key": (), False: [], "": {}},
        "floats": [0.1, -0.0, 1.0, 1e300, 5e-324, math.inf, -math.inf, math.nan, 1 - 2j],
        "integers": [0, -1, 2**53 + 1, 2**64 - 1, -(2**130)],
        "text": ["", 'é"\\\n<😀', "\udc80", "tensor", b"", b"\x00\xff" * 1000],
        "sets": [{1, "two"}, frozenset([(3,)]), set()],
        "torch": [torch.bfloat16, torch.qint8, torch.device("cuda", 1), torch.Size([2, 3])],
        "counter": collections.Counter([30, 30, 80]),
        "ordered": collections.OrderedDict(z=1, a=torch.zeros(0, 2)),
        "module": torch.nn.BatchNorm1d(2).state_dict(),
        "generators": [random.Random(1).getstate(), numpy.random.RandomState(1).get_state()],
        "pcg": numpy.random.default_rng(1).bit_generator.state,
    }


WRITERS = {
    "nested.safetensors": lambda state, path: ndfs.save(path, state),
    "zip.pt": torch.save,
    "protocol4.pt": lambda state, path: torch.save(state, path, pickle_protocol=4),
    "legacy.pt": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
}


@pytest.mark.parametrize("file", WRITERS)
def test_values_come_back_as_they_were_saved(mount, bare_mount, source, name, file):
    state = awkward()
    WRITERS[file](state, source / f"{name}{file}")
    for folder in (source, mount, bare_mount):
        for read in (ndfs.load, ndfs.share):
            with warnings.catch_warnings(action="ignore", category=ndfs.SharingWarning):
                got = read(folder / f"{name}{file}", nested=True, framework="torch", strict=True)
            assert spelled(got) == spelled(state)
            assert got["tied"][0] is got["tied"][1] and got["tied"][4] is got["tied"][5]


def test_a_nested_save_is_an_ordinary_file(tmp_path):
    path, state = tmp_path / "state.safetensors", awkward()
    ndfs.save(path, state, metadata={"run": "42"})
    flat = safetensors.torch.load_file(path)
    assert [flat[name].item() for name in ("a.b", "a.b~1", "a.b~2", "1", "1~1")] == [1, 2, 0, 1, 2]
    assert torch.equal(flat["tied.1"], state["tied"][0]) and "module.running_mean" in flat
    assert ndfs.load(path).keys() == flat.keys()
    with safetensors.safe_open(path, "np") as opened:
        assert sorted(opened.metadata()) == ["format", "ndfs.nested.v1", "run"]

    ndfs.save(path, {"w": numpy.ones(1)}, metadata={"format": "np"}, force=True)
    with safetensors.safe_open(path, "np") as opened:
        assert opened.metadata() == {"format": "np"}
    assert spelled(ndfs.load(path, nested=True)) == spelled({"w": numpy.ones(1)})


Pair = collections.namedtuple("Pair", "a b")


class Level(enum.IntEnum):
    HIGH = 3


@pytest.mark.parametrize(
    ("state", "want"),
    [
        ({"epoch": 3}, None),
        (7, None),
        ([numpy.ones(1, "i1"), numpy.ones(1)], None),
        (numpy.ones(2), None),
        ((numpy.float64(0.5), numpy.bool_(True), numpy.ones(2, ml_dtypes.bfloat16), 10**5000), None),
        (collections.defaultdict(list, {numpy.int64(1): Level.HIGH}), {1: 3}),
        ([torch.__version__, numpy.str_("s"), bytearray(b"b")], [f"{torch.__version__}", "s", b"b"]),
        (Pair(1, 2), (1, 2)),
    ],
    ids=range(8),
)
def test_any_value_may_be_the_top(tmp_path, state, want):
    ndfs.save(tmp_path / "state.safetensors", state)
    assert spelled(load(tmp_path / "state.safetensors")) == spelled(want or state)


def test_without_torch_or_on_a_gpu(tmp_path):
    state = {"w": torch.ones(2), "rng": numpy.arange(2), "about": [torch.float16, torch.Size([2])]}
    ndfs.save(tmp_path / "state.safetensors", state)
    want = {"w": numpy.ones(2, "f4"), "rng": numpy.arange(2), "about": ["torch.float16", (2,)]}
    assert spelled(ndfs.load(tmp_path / "state.safetensors", nested=True)) == spelled(want)
    on_gpu = ndfs.load(tmp_path / "state.safetensors", nested=True, device=0)
    assert spelled(on_gpu | {"w": on_gpu["w"].numpy()}) == spelled(want)


class Job:
    """Training in which every kind of state changes the result."""

    def __init__(self, seed):
        torch.manual_seed(seed)
        random.seed(seed)
        numpy.random.seed(seed)
        self.generator = numpy.random.default_rng(seed)
        nn, schedules = torch.nn, torch.optim.lr_scheduler
        self.model = nn.Sequential(nn.Linear(4, 4), nn.BatchNorm1d(4), nn.Dropout(0.3), nn.Linear(4, 4))
        self.model[3].weight = self.model[0].weight
        self.optimizer = torch.optim.AdamW(self.model.parameters(), lr=0.01, amsgrad=True)
        stages = [schedules.LinearLR(self.optimizer), schedules.MultiStepLR(self.optimizer, [3, 5, 5])]
        self.schedule = schedules.SequentialLR(self.optimizer, stages, [2])
        self.plateau = schedules.ReduceLROnPlateau(self.optimizer, patience=1)
        self.scaler = torch.amp.GradScaler("cpu", growth_interval=3)
        self.parts = {k: getattr(self, k) for k in ("model", "optimizer", "schedule", "plateau", "scaler")}

    def train(self, steps):
        for _ in range(steps):
            batch = torch.randn(8, 4) * random.gauss(1, 1) + numpy.random.normal() + self.generator.random()
            loss = self.model(batch).square().mean()
            self.optimizer.zero_grad()
            self.scaler.scale(loss).backward()
            self.scaler.step(self.optimizer)
            self.scaler.update()
            self.schedule.step()
            self.plateau.step(loss.item())
        return {name: part.state_dict() for name, part in self.parts.items()} | {
            "torch": torch.get_rng_state(),
            "python": random.getstate(),
            "numpy": numpy.random.get_state(),
            "generator": self.generator.bit_generator.state,
        }

    def resume(self, state):
        for name, part in self.parts.items():
            part.load_state_dict(state[name])
        torch.set_rng_state(state["torch"])
        random.setstate(state["python"])
        numpy.random.set_state(state["numpy"])
        self.generator.bit_generator.state = state["generator"]


@pytest.mark.parametrize("file", ["nested.safetensors", "zip.pt"])
def test_resumed_training_gives_the_same_bits(tmp_path, file):
    want = spelled(Job(1).train(10))
    WRITERS[file](Job(1).train(5), tmp_path / file)
    job = Job(2)
    job.resume(load(tmp_path / file, strict=True))
    assert spelled(job.train(5)) == want


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (self.path,)


def test_objects_come_as_dicts_and_nothing_is_run(tmp_path):
    model = torch.nn.Sequential(torch.nn.Linear(2, 2), torch.nn.ReLU(), torch.nn.BatchNorm1d(2))
    loop = []
    loop.append(loop)
    state = {
        "args": argparse.Namespace(
            lr=0.1, data=pathlib.Path("/data/train"), inner=argparse.Namespace(n=(1,))
        ),
        "holder": argparse.Namespace(w=torch.ones(1), best=numpy.float32(0.5), version=torch.__version__),
        "model": model,
        "trap": Trap(str(tmp_path / "ran")),
        "by class": {Level.HIGH: 1},
        "loop": loop,
        "long": bytes(100_000),
        "meta": torch.ones(1, device="meta"),
    }
    torch.save(state, tmp_path / "objects.pt")
    with pytest.warns(ndfs.CheckpointWarning) as caught:
        got = load(tmp_path / "objects.pt")
    want = {
        "args": {"lr": 0.1, "data": "/data/train", "inner": {"n": (1,)}},
        "holder": {"w": torch.ones(1), "best": 0.5, "version": f"{torch.__version__}"},
        "model": dict(model.state_dict()),
        "trap": {0: str(tmp_path / "ran")},
        "by class": {"<test_nested.Level 0>": 1},
        "loop": [None],
        "long": None,
        "meta": None,
    }
    assert spelled(got) == spelled(want) and not (tmp_path / "ran").exists()
    assert [str(warning.message).split("'")[1] for warning in caught] == ["meta", "loop.0", "long"]
    with pytest.raises(ndfs.Error, match="'meta'"):
        load(tmp_path / "objects.pt", strict=True)


def test_a_distributed_checkpoint(tmp_path):
    state = {
        "model": {"fc.weight": torch.randn(3, 2), "layers": [torch.ones(1), {"b": torch.zeros(2)}]},
        "optim": {"groups": [{"lr": 0.1, "betas": (0.9, 0.99), "params": ["fc.weight"], "fused": None}]},
        "step": 2**70,
        "numpy": numpy.random.RandomState(1).get_state(),
        "pair": (torch.arange(12).reshape(3, 4).T[1:], torch.ones(0), numpy.arange(2, dtype="u1")),
    }
    with warnings.catch_warnings(action="ignore"):  # that there is only one process
        dcp.save(state, checkpoint_id=tmp_path / "step")
    assert spelled(load(tmp_path / "step", strict=True)) == spelled(state)


def test_surgery_on_a_nested_save(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def state(w, tied, epoch, step=5):
        optimizer = {"state": {0: {"step": torch.tensor(step), "m": w * 2}}, "betas": (0.9, 0.99)}
        return {"model": {"w": w, "tied": tied}, "optimizer": optimizer, "epoch": epoch}

    one, three = torch.ones(4), torch.full([4], 3.0)
    ndfs.save("a.safetensors", state(one, one, 1))
    ndfs.save("b.safetensors", state(three, one, 2))

    def after(*args):
        assert command("save", "out.safetensors", "--force", *args) == ""
        return load("out.safetensors", strict=True)

    assert spelled(after("a.safetensors", "--dtype=float16")) == spelled(state(one.half(), one.half(), 1))
    assert spelled(after("a.safetensors", "b.safetensors", "--mean")) == spelled(state(one * 2, one, 1))
    picked = after("a.safetensors", "--exclude=optimizer.*", "--exclude=model.w")
    assert spelled(picked) == spelled({"model": {"tied": one}, "epoch": 1})
    sharded = after("a.safetensors", "--max-shard-size=16")
    assert spelled(sharded) == spelled(state(one, one, 1)) and not os.path.exists("out.safetensors")
    assert sharded["model"]["w"] is sharded["model"]["tied"]
    assert list(load("out-00002-of-00004.safetensors")) == ["model.w"]
    command("save", "whole.safetensors", "out.safetensors")
    assert spelled(load("whole.safetensors")) == spelled(sharded)
    assert spelled(load("a.safetensors/.ndfs/as.safetensors")) == spelled(sharded)

    for dest, flags, names in [
        ("flat.safetensors", ["--strip-prefix=model."], ["w", "tied"]),
        ("flat.npz", [], ["model.w", "model.tied"]),
    ]:
        assert "leaving out the nesting" in command(
            "save", dest, "a.safetensors", "--include=model.*", *flags
        )
        assert list(load(dest)) == names


@pytest.mark.parametrize(
    ("key", "structure", "reason"),
    [
        ("ndfs.nested.v2", "?", "saved as ndfs.nested.v2.*upgrade ndfs"),
        ("ndfs.nested.v1", '["list", ["tensor", "w"]', "not valid JSON"),
        ("ndfs.nested.v1", '["list", ["tensor", "gone"]]', "'gone', which the file lacks"),
        ("ndfs.nested.v1", '["dict", "x", ["call", "os.system"]]', "'x' is a value of no known kind"),
        ("ndfs.nested.v1", '["dict", ["list"], 1]', "unhashable"),
        ("ndfs.nested.v1", '["list"]', "no place for 'w'"),
        ("ndfs.nested.v1", '["list",' * 1100 + "1" + "]" * 1100, "deep"),
    ],
    ids=range(7),
)
def test_a_structure_that_cannot_be_followed(tmp_path, key, structure, reason):
    safetensors.numpy.save_file({"w": numpy.ones(1)}, tmp_path / "odd.safetensors", {key: structure})
    with pytest.raises(ndfs.Error, match=reason):
        load(tmp_path / "odd.safetensors", strict=True)
    assert list(ndfs.load(tmp_path / "odd.safetensors")) == ["w"]


def test_names_cannot_be_combined(tmp_path):
    with pytest.raises(ValueError, match="names"):
        load(tmp_path / "any.safetensors", names=["w"])


def holding_itself():
    state = {"history": []}
    state["history"].append(state)
    return state


@pytest.mark.parametrize(
    ("dest", "state", "metadata", "error", "reason"),
    [
        ("a.safetensors", {"optim": [{"fn": len}]}, None, TypeError, "'optim.0.fn' is of type builtin"),
        (
            "a.safetensors",
            {"state": {torch.ones(1): 1}},
            None,
            TypeError,
            "key .* in 'state' is of type Tensor",
        ),
        ("a.safetensors", {"a": [numpy.array(["s"])]}, None, TypeError, "'a.0': the type"),
        ("a.safetensors", {"a": [torch.eye(2).to_sparse()]}, None, TypeError, "'a.0': only a dense"),
        (
            "a.safetensors",
            holding_itself(),
            None,
            ValueError,
            "'history.0' is a collection that holds itself",
        ),
        ("a.safetensors", json.loads("[" * 101 + "]" * 101), None, ValueError, "more than 100 deep"),
        ("a.safetensors", {}, {"epoch": 3}, TypeError, "'epoch'"),
        ("a.safetensors", {}, {"ndfs.nested.v1": "1"}, ValueError, "ndfs itself"),
        ("a.npz", {"epoch": 3}, None, TypeError, "'epoch'.*only a .safetensors"),
        ("a.npz", {}, {"run": "42"}, ValueError, "only a .safetensors"),
    ],
    ids=range(10),
)
def test_what_cannot_be_saved_is_named(tmp_path, dest, state, metadata, error, reason):
    with pytest.raises(error, match=reason):
        ndfs.save(tmp_path / dest, state, metadata=metadata)
    assert os.listdir(tmp_path) == []


def version_1():
    tied, module = torch.arange(4.0), collections.OrderedDict(b=torch.ones(1, dtype=torch.bfloat16))
    module._metadata = {"": {"version": 2}}
    return {
        "a.b": tied,
        "a": {"b": tied},
        0: [None, True, 1.0, -math.inf, 2**100, 1j, "é", "\udc80", b"\xff"],
        (1, 2): (numpy.arange(2, dtype="u4"), numpy.float32(0.5), {1}, frozenset([2])),
        "dicts": [module, collections.OrderedDict(x=1), collections.Counter([5])],
        "torch": [torch.float16, torch.device("cpu"), torch.Size([1])],
    }


def test_a_save_of_version_1_still_loads():
    got = load(COMPAT / "v1.safetensors", strict=True)
    assert spelled(got) == spelled(version_1()) and got["a.b"] is got["a"]["b"]
