import errno
import gc
import os
import pickle
import shutil
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
import pytest
import safetensors.torch
import torch
from samples import assert_same, every_type, noise

import ndfs

both_calls = pytest.mark.parametrize("read", [ndfs.load, ndfs.share])


@pytest.fixture(scope="module", autouse=True)
def model(source):
    torch.save(every_type(), source / "types.pt")
    weight = torch.arange(24.0).reshape(4, 6)
    tensors = {"w": weight, "tied": weight, "turned": weight.T, "a/b@c": torch.ones(2)}
    torch.save(tensors, source / "model.pt")
    return tensors


@both_calls
@pytest.mark.parametrize("framework", ["numpy", "torch"])
def test_every_type(any_mount, mount, read, framework):
    want = {name: t for name, t in every_type().items() if framework == "torch" or name != "complex32"}
    got = read(any_mount / "types.pt", framework=framework, names=want)
    assert list(got) == list(want)
    assert_same(got, want)
    assert {ndfs.is_shared(array) for array in got.values()} == {read is ndfs.share and any_mount is mount}


@both_calls
def test_names_ties_and_strides(any_mount, read, model):
    got = read(any_mount / "model.pt")
    assert list(got) == list(model)
    assert_same(got, model)
    assert got["tied"] is got["w"]
    sliced = read(any_mount / "model.pt", names=["tied@1:", "w@1:", "a%2Fb%40c"])
    assert list(sliced) == ["tied", "w", "a/b@c"]
    assert sliced["tied"] is sliced["w"]
    assert read(any_mount / "model.pt", names=[]) == {}


@both_calls
@pytest.mark.parametrize(
    ("operations", "judge", "shareable"),
    [
        ("1:3", lambda w: w[1:3], True),
        (":,::2", lambda w: w[:, ::2], True),
        ("2,3", lambda w: w[2, 3], True),
        ("::-1", lambda w: w.flip(0), False),
        ("1:@bfloat16", lambda w: w[1:].bfloat16(), False),
    ],
)
def test_views(any_mount, mount, read, model, operations, judge, shareable):
    want = {"w": judge(model["w"])}
    got = read(any_mount / "model.pt", names=[f"w@{operations}"])
    assert_same(got, want)
    assert ndfs.is_shared(got["w"]) == (shareable and read is ndfs.share and any_mount is mount)
    assert got["w"].flags.writeable == (read is ndfs.load)
    assert_same(read(any_mount / f"model.pt/w@{operations}.npy"), want)


def test_no_tensor_is_lost_to_a_repeated_name(any_mount, model):
    got = ndfs.load(any_mount / "model.pt", names=["w@0", "w@1", "w@1"])
    assert_same(got, {"w": model["w"][0], "w@1": model["w"][1], "w@1~2": model["w"][1]})


@both_calls
def test_a_container_without_names_is_a_list(any_mount, source, name, read):
    ndfs.save(source / f"{name}.params", [numpy.ones(2, "f4"), numpy.zeros(3, "f4")])
    assert [array.tolist() for array in read(any_mount / f"{name}.params")] == [[1, 1], [0, 0, 0]]


def test_what_is_misaligned_or_compressed(mount, source, name):
    want = {"odd": numpy.arange(3, dtype="u1"), "wide": numpy.arange(5, dtype="f8")}
    ndfs.save(source / f"{name}.params", want)
    got = ndfs.share(mount / f"{name}.params")
    assert_same(got, want)
    assert [ndfs.is_shared(array) for array in got.values()] == [True, False]
    assert got["wide"].flags.aligned
    numpy.savez_compressed(source / f"{name}.npz", **want)
    assert_same(ndfs.share(mount / f"{name}.npz"), want)


@both_calls
def test_more_shards_than_one_message_holds(mount, source, name, read):
    want = {f"t{i}": torch.full([3], i) for i in range(70)}
    (source / name).mkdir()
    for key, tensor in want.items():
        safetensors.torch.save_file({key: tensor}, source / name / f"{key}.safetensors")
    shards = ",".join(f'"{key}":"{key}.safetensors"' for key in want)
    (source / name / "m.safetensors.index.json").write_text(f'{{"weight_map":{{{shards}}}}}')
    assert_same(read(mount / name / "m.safetensors"), want)


def test_tensors_that_span_chunks(any_mount, source, name):
    want = {"small": noise("uint8", 100), "large": noise("int32", 5_000_001), "last": noise("int8", 7)}
    torch.save(want, source / f"{name}.pt")
    assert_same(ndfs.load(any_mount / f"{name}.pt"), want)
    turned = ndfs.share(any_mount / f"{name}.pt", names=["large@::-1"])
    assert_same(turned, {"large": want["large"].flip(0)})


def test_writes_reach_nobody_else(mount, model):
    with pytest.raises(ValueError, match="WRITEABLE"):
        ndfs.share(mount / "model.pt")["w"].flags.writeable = True
    ndfs.share(mount / "model.pt", framework="torch")["w"].zero_()
    ndfs.load(mount / "model.pt")["w"][:] = 0
    assert_same(ndfs.share(mount / "model.pt"), model)


def test_load_survives_a_rewrite_in_place(mount, source, name, model):
    shutil.copy(source / "model.pt", source / f"{name}.pt")
    got = ndfs.load(mount / f"{name}.pt")
    os.truncate(source / f"{name}.pt", 0)
    assert_same(got, model)


def test_versions_are_never_mixed_through_the_mount(bare_mount, source, name, monkeypatch):
    def write(value):
        ndfs.save(source / f"{name}.params", {key: numpy.full(3, value, "f4") for key in "ab"}, force=True)

    def fill_then_replace(*arguments, fill=ndfs._arrays.Tensor.fill):
        fill(*arguments)
        write(2)

    write(1)
    monkeypatch.setattr("ndfs._workers.copy_threads", lambda: 1)
    monkeypatch.setattr("ndfs._arrays.Tensor.fill", fill_then_replace)
    with pytest.raises(ndfs.Error, match="replaced"):
        ndfs.load(bare_mount / f"{name}.params")


def test_names_that_are_repeated_or_not_text(any_mount, source, name):
    path = source / f"{name}.params"
    ndfs.save(path, {key: numpy.full(1, i, "f4") for i, key in enumerate(["same", "SAME", "bytes"])})
    path.write_bytes(path.read_bytes().replace(b"SAME", b"same").replace(b"bytes", b"byte\xff"))
    got = ndfs.load(any_mount / path.name)
    assert {key: array[0] for key, array in got.items()} == {"same~0": 0, "same": 1, "byte\udcff": 2}
    assert numpy.load(any_mount / path.name / "same.npy") == got["same"]
    for names in ["same~0", "same"], ["same", "same~0"]:
        chosen = ndfs.load(any_mount / path.name, names=names)
        assert {key: array[0] for key, array in chosen.items()} == {"same~0": 0, "same": 1}


def test_is_shared_follows_views_and_not_copies(mount):
    array = ndfs.share(mount / "model.pt")["w"]
    assert ndfs.is_shared(array[1:].T) and not ndfs.is_shared(array.copy())
    with pytest.raises(TypeError, match="not dict"):
        ndfs.is_shared({})


@both_calls
def test_nothing_leaks(any_mount, read):
    def holdings():
        gc.collect()
        maps = Path("/proc/self/maps").read_text()
        return len(os.listdir("/proc/self/fd")), threading.active_count(), maps.count("model.pt")

    before = holdings()
    arrays = [read(any_mount / "model.pt", names=["w", "w@float16"]) for _ in range(20)]
    with pytest.raises(ndfs.Error):
        read(any_mount / "model.pt", names=["w", "absent"])
    assert holdings()[:2] == before[:2]
    del arrays
    assert holdings() == before


def test_each_loaded_tensor_is_freed_by_itself(mount, source, name):
    def resident():
        return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE")

    want = {
        "before": noise("uint8", 300_001),
        "large": noise("uint8", 32 << 20),
        "after": noise("int8", 300_001),
    }
    torch.save(want, source / f"{name}.pt")
    got = ndfs.load(mount / f"{name}.pt", framework="torch")
    tail = got.pop("large")[-5:]
    assert torch.equal(tail, want["large"][-5:])
    before = resident()
    del tail
    assert before - resident() > 24 << 20
    assert_same(got, {key: want[key] for key in ("before", "after")})


def test_a_tensor_too_large_for_memory(any_mount, source, name):
    torch.save({"w": torch.ones(1).expand(1 << 50)}, source / f"{name}.pt")
    with pytest.raises(MemoryError):
        ndfs.load(any_mount / f"{name}.pt")


def test_threads(mount, model):
    with ThreadPoolExecutor(8) as pool:
        for got in pool.map(lambda read: read(mount / "model.pt"), 16 * [ndfs.load, ndfs.share]):
            assert_same(got, model)


class Rows(torch.utils.data.Dataset):
    def __init__(self, path):
        self.path = path

    def __len__(self):
        return 4

    def __getitem__(self, row):
        shared = ndfs.share(self.path, framework="torch")["w"]
        return ndfs.is_shared(shared), shared[row] + ndfs.load(self.path, framework="torch")["w"][row]


@pytest.mark.parametrize("method", ["fork", "spawn"])
@pytest.mark.filterwarnings("ignore:.*multi-threaded", "ignore:This DataLoader will create")
def test_data_loader_workers(mount, model, method):
    dataset = Rows(mount / "model.pt")
    rows = list(torch.utils.data.DataLoader(dataset, 2, num_workers=2, multiprocessing_context=method))
    assert torch.cat([shared for shared, _ in rows]).all()
    assert torch.equal(torch.cat([values for _, values in rows]), 2 * model["w"])


@both_calls
def test_errors_give_the_reason(any_mount, source, read):
    (source / "broken.params").write_bytes(b"version https://git-lfs.github.com/spec/v1\n")
    (source / "notes.txt").write_text("plain")
    for path, names, reason in [
        ("model.pt", ["absent"], "absent"),
        ("model.pt", ["w@9"], "@9"),
        ("model.pt/w@9.npy", None, "@9"),
        ("absent.pt", None, "absent.pt"),
    ]:
        with pytest.raises(ndfs.Error, match=reason) as caught:
            read(any_mount / path, names=names)
        assert (caught.value.errno, caught.value.kind) == (errno.ENOENT, "not_found")
    for path, reason in [("broken.params", "LFS"), ("notes.txt", "container"), (".", "container")]:
        with pytest.raises(ndfs.Error, match=reason):
            read(any_mount / path)


def test_errors_keep_their_kind_over_the_socket(mount, source, name):
    (source / f"{name}.params").write_bytes((source / "model.pt").read_bytes()[:100])
    for path, expected in [(f"{name}.params", (errno.EIO, "corrupt")), (".", (errno.EISDIR, "directory"))]:
        with pytest.raises(ndfs.Error) as caught:
            ndfs.load(mount / path)
        for error in caught.value, pickle.loads(pickle.dumps(caught.value)):
            assert (error.errno, error.kind) == expected


def test_a_source_rewritten_during_a_load_has_changed(mount, source, name, monkeypatch):
    def fill_then_rewrite(*arguments, fill=ndfs._arrays.Tensor.fill):
        fill(*arguments)
        with open(source / f"{name}.params", "ab") as file:
            file.write(b"more")

    ndfs.save(source / f"{name}.params", {"a": numpy.zeros(3, "f4")})
    monkeypatch.setattr("ndfs._arrays.Tensor.fill", fill_then_rewrite)
    with pytest.raises(ndfs.Error) as caught:
        ndfs.load(mount / f"{name}.params")
    assert (caught.value.errno, caught.value.kind) == (errno.ESTALE, "changed")


def test_wrong_calls(mount, source):
    for options, error, reason in [
        ({"framework": "jax"}, ValueError, "framework"),
        ({"device": "gpu"}, ValueError, "cuda:N"),
        ({"device": -1}, ValueError, "cuda:N"),
        ({"device": True}, ValueError, "cuda:N"),
        ({"names": "w"}, TypeError, "list of strings"),
        ({"socket": source / "absent"}, ndfs.Error, "no ndfs daemon"),
        ({"framework": "torch", "device": "cuda:0"}, ndfs.Error, "torch cannot use a GPU"),
    ]:
        with pytest.raises(error, match=reason):
            ndfs.load(mount / "model.pt", **options)
    with pytest.raises(ndfs.Error, match='framework="torch"'):
        ndfs.load(mount / "types.pt", names=["complex32"])


def test_a_device_is_spelled_as_in_torch(mount, model, monkeypatch):
    def place(device):
        got = ndfs.load(mount / "model.pt", device=device, names=["w"])
        assert_same(got, {"w": model["w"]})
        return got["w"].device

    assert {place(device) for device in ("cpu:0", torch.device("cpu"))} == {"cpu"}
    assert {place(device) for device in ("cuda", torch.device("cuda"), 0, numpy.int64(0))} == {"cuda:0"}
    monkeypatch.setattr("torch.cuda.is_initialized", lambda: True)
    monkeypatch.setattr("torch.cuda.current_device", lambda: 1)
    assert place("cuda") == place(1) == "cuda:1"


def test_a_path_relative_to_the_source(mount, source, model):
    assert_same(ndfs.share("model.pt", socket=mount.socket), model)
    for outside in (f"../{source.name}/model.pt", source / "model.pt"):
        with pytest.raises(ndfs.Error):
            ndfs.share(outside, socket=mount.socket)


def test_another_protocol_version_is_refused(mount, monkeypatch):
    monkeypatch.setattr("ndfs._daemon.VERSION", 0)
    with pytest.raises(ndfs.Error, match="protocol"):
        ndfs.load(mount / "model.pt")


def test_the_installed_package_needs_only_numpy(mount, tmp_path):
    package = shutil.copytree(Path(ndfs.__file__).parents[1], tmp_path / "package")
    pip = [
        sys.executable,
        "-m",
        "pip",
        "install",
        "--quiet",
        "--no-index",
        "--no-build-isolation",
        "--no-deps",
    ]
    subprocess.run([*pip, "--target", tmp_path / "site", package], check=True)
    assert (tmp_path / "site/ndfs/py.typed").exists() and not (tmp_path / "site/ndfs/bin").exists()
    script = f"""import sys
sys.modules.update(torch=None, ml_dtypes=None)
import ndfs
print(ndfs.__file__, ndfs.share("{mount / "model.pt"}")["w"].sum())
ndfs.load("{mount / "types.pt"}", names=["bfloat16"])"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path / "site", capture_output=True, text=True
    )
    assert done.stdout == f"{tmp_path}/site/ndfs/__init__.py 276.0\n"
    assert "NumPy has no bfloat16: use an ml_dtypes" in done.stderr
