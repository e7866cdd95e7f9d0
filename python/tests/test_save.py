import os
import subprocess

import ml_dtypes
import numpy
import pytest
import safetensors.numpy
import safetensors.torch
import torch
from samples import assert_same, every_type, noise

import ndfs


def test_every_type_of_torch(mount, source, name):
    want = {key: t for key, t in every_type().items() if key not in ("complex32", "complex128")}
    ndfs.save(source / f"{name}.safetensors", want)
    assert_same(safetensors.torch.load_file(source / f"{name}.safetensors"), want)
    assert all(map(ndfs.is_shared, ndfs.share(mount / f"{name}.safetensors").values()))


def test_awkward_layouts(tmp_path):
    large = noise("int32", 2, 4_500_000)
    tensors = {
        "trainable": torch.nn.Parameter(torch.ones(3)),
        "turned": large.T,
        "long rows": large.numpy()[::-1],
        "conjugate": torch.tensor([1 + 2j, 3 - 4j]).conj(),
        "one of many": torch.arange(6.0)[::6],
        "big-endian": numpy.arange(4, dtype=">f4"),
        "number": numpy.float32(2.5),
        "bfloat16": numpy.arange(3).astype(ml_dtypes.bfloat16),
        "ünïcode/@": numpy.asfortranarray(numpy.arange(6).reshape(2, 3)),
    }
    ndfs.save(tmp_path / "out.safetensors", tensors)
    plain = {"conjugate": torch.tensor([1 - 2j, 3 + 4j]), "big-endian": numpy.arange(4, dtype="<f4")}
    assert_same(safetensors.torch.load_file(tmp_path / "out.safetensors"), tensors | plain)


def test_a_dict_a_list_and_one_array(tmp_path):
    arrays = [numpy.full(2, i, "f4") for i in range(12)]
    ndfs.save(tmp_path / "dict.npz", {"z": arrays[1], "a": arrays[2]})
    with numpy.load(tmp_path / "dict.npz") as saved:
        assert [(key, value[0]) for key, value in saved.items()] == [("z", 1), ("a", 2)]
    ndfs.save(tmp_path / "list.npz", arrays)
    with numpy.load(tmp_path / "list.npz") as saved:
        assert [value[0] for value in saved.values()] == list(range(12))
    ndfs.save(tmp_path / "one.npy", torch.eye(2))
    assert numpy.load(tmp_path / "one.npy").tolist() == [[1, 0], [0, 1]]


def test_only_force_replaces(tmp_path):
    dest = tmp_path / "out.npy"
    ndfs.save(dest, numpy.zeros(1))
    with pytest.raises(ndfs.Error, match="exists"):
        ndfs.save(dest, numpy.ones(1_000_000))
    assert numpy.load(dest).tolist() == [0]
    ndfs.save(dest, numpy.ones(1), force=True)
    assert numpy.load(dest).tolist() == [1]


def test_saving_over_what_is_shared(mount, source, name):
    ndfs.save(source / f"{name}.safetensors", {"w": numpy.arange(100_000)})
    shared = ndfs.share(mount / f"{name}.safetensors")["w"]
    ndfs.save(source / f"{name}.safetensors", {"w": shared[::-1]}, force=True)
    assert shared[0] == 0 and safetensors.numpy.load_file(source / f"{name}.safetensors")["w"][-1] == 0


@pytest.mark.parametrize(
    ("dest", "tensors", "error", "reason"),
    [
        ("a.npz", {"w": [1, 2]}, TypeError, "'w': list is neither"),
        ("a.npz", {1: numpy.ones(1)}, TypeError, "string"),
        ("a.npz", {"__metadata__": numpy.ones(1)}, ValueError, "that name"),
        ("a.npz", {"w": numpy.array(["text"])}, TypeError, "cannot be saved"),
        ("a.npz", {"w": numpy.ma.ones(1)}, TypeError, "mask"),
        ("a.npz", {"w": torch.ones(1, device="meta")}, TypeError, "dense"),
        ("a.zip", numpy.ones(1), ndfs.Error, "safetensors"),
        ("absent/a.npz", numpy.ones(1), ndfs.Error, "absent"),
    ],
)
def test_refusals_write_nothing(tmp_path, dest, tensors, error, reason):
    with pytest.raises(error, match=reason):
        ndfs.save(tmp_path / dest, tensors)
    assert os.listdir(tmp_path) == []


def test_an_interruption_writes_nothing(tmp_path, monkeypatch):
    def pieces(tensor):
        yield bytes(tensor.nbytes // 2)
        raise KeyboardInterrupt

    monkeypatch.setattr("ndfs._save._pieces", pieces)
    with pytest.raises(KeyboardInterrupt):
        ndfs.save(tmp_path / "out.params", numpy.ones(1_000_000))
    assert os.listdir(tmp_path) == []


def test_without_the_command(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(ndfs.Error, match="on PATH"):
        ndfs.save(tmp_path / "out.npy", numpy.ones(1))


def test_saving_through_a_mount(mount, tmp_path):
    with pytest.raises(ndfs.Error, match="--writable"):
        ndfs.save(mount / "state.safetensors", {"epoch": 1})
    source, writable = tmp_path / "source", tmp_path / "writable"
    source.mkdir()
    writable.mkdir()
    subprocess.run(["ndfs", "mount", "--writable", source, writable], check=True)
    try:
        for epoch in range(3):
            ndfs.save(writable / "state.safetensors", {"w": numpy.full(2, epoch), "epoch": epoch}, force=True)
            assert ndfs.load(writable / "state.safetensors", nested=True)["epoch"] == epoch
            assert safetensors.numpy.load_file(source / "state.safetensors")["w"][0] == epoch
            assert os.listdir(source) == os.listdir(writable) == ["state.safetensors"]
    finally:
        subprocess.run(["ndfs", "unmount", "--force", writable], check=True)
