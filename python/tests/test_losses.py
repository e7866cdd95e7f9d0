"""Whatever a result lacks of its checkpoint is told, by the client and by the commands."""

import errno
import json
import struct
import subprocess
import warnings

import huggingface_hub
import numpy
import onnx
import pytest
import safetensors.torch
import torch
import torch.distributed.checkpoint
from samples import assert_same
from torch.distributed.tensor import DeviceMesh, DTensor, Replicate, Shard
from torch.testing._internal.distributed.fake_pg import FakeStore

import ndfs

both_calls = pytest.mark.parametrize("read", [ndfs.load, ndfs.share])
WEIGHT = torch.arange(24.0).reshape(4, 6) / 7


def told(read, path, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        warnings.simplefilter("ignore", ndfs.SharingWarning)
        result = read(path, **options)
    assert {(warning.category, warning.filename) for warning in caught} <= {
        (ndfs.CheckpointWarning, __file__)
    }
    return result, [str(warning.message) for warning in caught]


def command(*arguments):
    return subprocess.run(["ndfs", *arguments], capture_output=True, text=True, check=True)


def write_types(path, **types):
    entries = {name: {"dtype": dtype, "shape": [0], "data_offsets": [0, 0]} for name, dtype in types.items()}
    header = json.dumps(entries).encode()
    path.write_bytes(struct.pack("<Q", len(header)) + header)


@pytest.fixture(scope="module", autouse=True)
def skipping(source):
    write_types(source / "some.safetensors", w="F32", new="F128", newer="F256")
    write_types(source / "none.safetensors", new="F128")


@pytest.fixture(scope="module")
def quantized(source):
    with warnings.catch_warnings(action="ignore"):  # quantization is deprecated
        tensors = {
            "one": torch.quantize_per_tensor(WEIGHT, 0.125, 3, torch.qint8),
            "each": torch.quantize_per_channel(
                WEIGHT, torch.arange(1, 5) / 9, torch.arange(4), 0, torch.quint8
            ),
        }
    torch.save(tensors, source / "quantized.pt")
    return tensors


@both_calls
def test_each_skipped_entry_is_a_warning(any_mount, read):
    got, said = told(read, any_mount / "some.safetensors")
    assert list(got) == ["w"]
    assert len(said) == 2 and "leaving out 'new'" in said[0] and "F256" in said[1]
    assert told(read, any_mount / "some.safetensors", names=["w"], strict=True)[1] == []


@both_calls
@pytest.mark.parametrize(("file", "strict", "reason"), [("some", True, "strict"), ("none", False, "is left")])
def test_a_skipped_tensor_can_be_an_error(any_mount, read, file, strict, reason):
    with pytest.raises(ndfs.Error, match=f"{reason}.*new.*F128") as caught:
        read(any_mount / f"{file}.safetensors", strict=strict)
    assert (caught.value.errno, caught.value.kind) == (errno.EIO, "unsupported")


def test_a_gpu_copy_is_no_exception(mount):
    assert len(told(ndfs.share, mount / "some.safetensors", device=0)[1]) == 2
    with pytest.raises(ndfs.Error, match="strict"):
        ndfs.share(mount / "some.safetensors", device="cuda", strict=True)


def test_an_older_daemon_serves_all_but_strict(mount, monkeypatch):
    def receive_less(connection, receive=ndfs._wire.Connection.receive):
        message = receive(connection)
        for key in "skipped", "warnings":
            message.body.get("listing", {}).pop(key, None)
        return message

    monkeypatch.setattr("ndfs._wire.Connection.receive", receive_less)
    assert list(ndfs.load(mount / "some.safetensors")) == ["w"]
    with pytest.raises(ndfs.Error, match="too old"):
        ndfs.load(mount / "some.safetensors", strict=True)


@both_calls
def test_quantized_integers_are_told(any_mount, read, quantized):
    path = any_mount / "quantized.pt"
    got, said = told(read, path, strict=True)
    assert_same(got, {name: t.int_repr() for name, t in quantized.items()})
    assert len(said) == 1 and "'one', 'each': quantized" in said[0]
    assert len(told(read, path / "each@1:.npy")[1]) == 1
    got, said = told(read, path, names=["one@float32", "each@1:@float32"])
    assert_same(got, {"one": quantized["one"].dequantize(), "each": quantized["each"].dequantize()[1:]})
    assert said == []


def test_commands_on_quantized_tensors(any_mount, source, tmp_path, quantized):
    real = {name: t.dequantize() for name, t in quantized.items()}
    out = tmp_path / "out.safetensors"
    for path in source / "quantized.pt", any_mount / "quantized.pt":
        assert [t["quantization"] for t in json.loads(command("ls", "--json", path).stdout)["tensors"]] == [
            {"scheme": "per_tensor_affine", "scale": 0.125, "zero_point": 3},
            {"scheme": "per_channel_affine", "axis": 0},
        ]
        assert "(quantized: per_channel_affine, axis 0)" in command("ls", path).stdout
        for report in json.loads(command("show", "--json", path).stdout)["tensors"]:
            assert report["statistics"]["mean"] == pytest.approx(real[report["name"]].mean().item())
        for stored in path, path / ".ndfs/as.safetensors":
            assert "stored integers" in command("save", "--force", out, stored).stderr
            assert_same(
                safetensors.torch.load_file(out), {name: t.int_repr() for name, t in quantized.items()}
            )
        for casts in [path / ".ndfs/as@float32.safetensors"], [path / f"{name}@float32.npy" for name in real]:
            assert command("save", "--force", out, *casts).stderr == ""
            assert_same(safetensors.torch.load_file(out), real)


@pytest.fixture(scope="module")
def distributed(source):
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=0, world_size=2)
    mesh = DeviceMesh("cpu", [0, 1])
    placements = {"shard": Shard(0), "whole": Replicate()}
    torch.save({k: DTensor.from_local(WEIGHT, mesh, [p]) for k, p in placements.items()}, source / "rank0.pt")
    torch.distributed.destroy_process_group()


def test_one_ranks_shard_is_told(any_mount, tmp_path, distributed):
    path = any_mount / "rank0.pt"
    for names, count in (None, 1), (["shard@1:"], 1), (["whole"], 0):
        said = told(ndfs.load, path, names=names)[1]
        assert len(said) == count and all("'shard'" in line and "'whole'" not in line for line in said)
    for part in path, path / "shard.npy":
        assert '"shard"' in command("save", "--force", tmp_path / "out.npz", part).stderr
    index = json.loads(command("ls", "--json", path).stdout)
    assert index["tensors"][0]["placement"] == {"shape": [8, 6], "mesh": [2], "placements": ["Shard(0)"]}
    assert [warning["name"] for warning in index["warnings"]] == ["shard"]
    assert "(DTensor of [8, 6]: Shard(0) on mesh [2])" in command("ls", path).stdout


@pytest.mark.filterwarnings("ignore:Sparse")
def test_every_sparse_layout_is_shown_and_saved_as_dense(any_mount, source, tmp_path, name):
    dense = torch.zeros(4, 6, 2)
    dense[0, 1], dense[3, 2, 0], dense[2, 5, 1] = 3, -1, torch.nan
    tensors = {
        "coo": dense.to_sparse(2),
        "csr": dense.to_sparse_csr(1),
        "csc": dense.to_sparse_csc(1),
        "bsr": dense.to_sparse_bsr((2, 3), 1),
        "bsc": dense.to_sparse_bsc((2, 3), 1),
        "batch": torch.stack([dense[..., 1].nan_to_num(5), dense[..., 1]]).to_sparse_csc(),
        "repeats": torch.sparse_coo_tensor([[2, 1, 1, 0]], [torch.nan, 2, 3, torch.nan], [9]),
    }
    torch.save(tensors, source / f"{name}.pt")
    want = {key: t.to_dense().numpy() for key, t in tensors.items()}
    for path in source / f"{name}.pt", any_mount / f"{name}.pt":
        layouts = [t["sparse"] for t in json.loads(command("ls", "--json", path).stdout)["tensors"]]
        assert layouts == ["coo", "csr", "csc", "bsr", "bsc", "csc", "coo"]
        for report in json.loads(command("show", "--json", path).stdout)["tensors"]:
            array, figures = want[report["name"]], report["statistics"]
            assert figures["first_nan"] == numpy.argwhere(numpy.isnan(array))[0].tolist(), report["name"]
            assert (figures["max"], figures["std"]) == pytest.approx(
                (numpy.nanmax(array), numpy.nanstd(array))
            )
        command("save", "--force", tmp_path / "out.npz", path)
        numpy.testing.assert_equal(dict(numpy.load(tmp_path / "out.npz")), want)


@both_calls
def test_strings_go_only_where_they_can_be_held(any_mount, source, tmp_path, name, read):
    arrays = {"w": WEIGHT.numpy(), "classes": numpy.array([["cat", "é"]]), "ids": numpy.array([b"ab", b""])}
    numpy.savez(source / f"{name}.npz", **arrays)
    path = any_mount / f"{name}.npz"
    assert_same(read(path), arrays)
    got, said = told(read, path, framework="torch", strict=True)
    assert list(got) == ["w"] and len(said) == 2
    with pytest.raises(ndfs.Error, match="holds strings"):
        read(path, framework="torch", names=["classes"])
    assert command("save", tmp_path / "out.npz", path).stderr == ""
    assert_same(dict(numpy.load(tmp_path / "out.npz")), arrays)
    assert '"classes"' in command("save", "--strict", tmp_path / "out.safetensors", path).stderr
    assert (tmp_path / "out.safetensors").read_bytes() == (path / ".ndfs/as.safetensors").read_bytes()


def test_huggingface_hub_takes_what_is_converted(mount, source, tmp_path, name):
    torch.save({"w": WEIGHT, "epoch": 3}, source / f"{name}.pt")
    command("save", tmp_path / "out.safetensors", source / f"{name}.pt")
    for path in tmp_path / "out.safetensors", mount / f"{name}.pt/.ndfs/as.safetensors":
        assert_same(huggingface_hub.load_state_dict_from_file(path), {"w": WEIGHT})
    safetensors.torch.save_file({"w": WEIGHT}, source / f"{name}.safetensors", {"format": "flax"})
    with safetensors.safe_open(mount / f"{name}.safetensors/.ndfs/as.safetensors", "pt") as file:
        assert file.metadata() == {"format": "flax"}


@both_calls
@pytest.mark.filterwarnings("ignore:torch.distributed is")
def test_folders_and_plain_files(any_mount, source, name, read):
    root, want = source / name, {"w": WEIGHT}
    for folder in "hub", "onnx", "two":
        (root / folder).mkdir(parents=True)
    safetensors.torch.save_file(want, root / "hub/model.safetensors")
    for other in "hub/optimizer.pt", "two/a.pt", "two/b.pt":
        torch.save({"other": WEIGHT}, root / other)
    torch.save(want, root / "best.pth.tar")
    graph = onnx.helper.make_graph([], "g", [], [], [onnx.numpy_helper.from_array(WEIGHT.numpy(), "w")])
    onnx.save(onnx.helper.make_model(graph), root / "onnx/m.onnx")
    torch.distributed.checkpoint.save(want, checkpoint_id=root / "step")
    for path in "hub", "best.pth.tar", "onnx", "onnx/m.onnx", "onnx/m.onnx/w.npy", "onnx/m.onnx.d", "step":
        assert_same(read(any_mount / name / path), want)
        assert "w  " in command("show", any_mount / name / path).stdout
    sparse = onnx.helper.make_sparse_tensor(
        onnx.numpy_helper.from_array(numpy.float32([1, numpy.nan]), "s"),
        onnx.numpy_helper.from_array(numpy.int64([2, 15])),
        [4, 6],
    )
    graph = onnx.helper.make_graph([], "g", [], [], sparse_initializer=[sparse])
    onnx.save(onnx.helper.make_model(graph), root / "sparse.onnx")
    assert "first NaN at [2, 3]" in command("show", any_mount / name / "sparse.onnx").stdout
    assert_same(read(any_mount / name / "step", names=["w@1:3,::2"]), {"w": WEIGHT[1:3, ::2]})
    with pytest.raises(ndfs.Error, match=r"a\.pt|several") as caught:
        read(any_mount / name / "two")
    assert (caught.value.errno, caught.value.kind) == (errno.EISDIR, "directory")
