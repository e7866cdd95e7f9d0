"""GPU memory, against the test double of the driver."""

import gc
import os
import pickle
import struct
import weakref
from pathlib import Path

import numpy
import pytest
import safetensors.torch
import torch
from samples import assert_same, described, every_type, noise

import ndfs
from ndfs import _dlpack
from ndfs._dtypes import DTYPES


@pytest.fixture(autouse=True)
def no_leaks():
    yield
    gc.collect()
    counters = Path(os.environ["FAKECUDA_STATE"], f"counters.{os.getpid()}")
    if counters.exists():
        assert struct.unpack_from("7q", counters.read_bytes()) == 7 * (0,)


@pytest.fixture
def path(source, name):
    torch.save(every_type(), source / f"{name}.pt")
    return f"{name}.pt"


@pytest.mark.parametrize("read", [ndfs.load, ndfs.share])
def test_every_type(any_mount, mount, path, read):
    got = read(any_mount / path, device="cuda:1")
    assert_same(got, every_type())
    assert described(got["bfloat16"].numpy()) == described(every_type()["bfloat16"])
    assert {(array.device, array.address % 256) for array in got.values()} == {("cuda:1", 0)}
    assert {ndfs.is_shared(array) for array in got.values()} == {read is ndfs.share and any_mount is mount}


@pytest.mark.parametrize("read", [ndfs.load, ndfs.share])
def test_views_ties_and_large_tensors(any_mount, source, name, read):
    weight = noise("int32", 1500, 1501)
    torch.save({"w": weight, "tied": weight, "turned": weight.T}, source / f"{name}.pt")
    got = read(any_mount / f"{name}.pt", device=torch.device("cuda:0"), names=["w", "tied", "turned@:9"])
    assert got["tied"] is got["w"]
    assert_same(got, {"w": weight, "tied": weight, "turned": weight.T[:9]})


def test_some_tensors_attach_to_a_copy_of_all(mount, path):
    everything = ndfs.share(mount / path, device="cuda:0")
    some = ndfs.share(mount / path, device="cuda:0", names=["int64", "bool"])
    assert_same(some, {key: everything[key] for key in ("int64", "bool")})
    assert [copy["jobs"] for copy in mount.staged(path)] == [2]


def test_a_capsule_describes_the_tensor_and_keeps_the_lease(mount, path):
    array = ndfs.share(mount / path, device="cuda:1")["bfloat16"]
    capsule = array.__dlpack__(stream=1, max_version=(1, 1))
    head = _dlpack.head_of(capsule)
    assert (head.device_type, head.device_id) == array.__dlpack_device__() == (2, 1)
    assert (head.data, head.ndim, head.code, head.bits) == (array.address, 2, 4, 16)
    with pytest.raises(BufferError):
        array.__dlpack__(dl_device=(1, 0))
    with pytest.raises(TypeError, match="each process"):
        pickle.dumps(array)
    del array
    gc.collect()
    mount.await_jobs(path, 1)
    del capsule
    mount.await_jobs(path, 0)


@pytest.mark.filterwarnings("ignore:ComplexHalf")
@pytest.mark.parametrize("key", every_type())
def test_torch_takes_our_capsules(key):
    # In host memory, since this torch knows no GPU.
    type_name, shape, content = described(every_type()[key])
    memory = numpy.frombuffer(content + b" ", numpy.uint8)
    alive = weakref.ref(memory)
    capsule = _dlpack.export(memory, memory.ctypes.data, DTYPES[type_name], shape, (_dlpack.CPU, 0))
    tensor = torch.from_dlpack(capsule)
    del memory, capsule
    assert alive() is not None and described(tensor) == (type_name, shape, content)
    del tensor
    assert alive() is None


@pytest.mark.parametrize(
    "symbol", ["cuMemImportFromShareableHandle", "cuMemAddressReserve", "cuMemMap", "cuMemSetAccess"]
)
def test_a_failed_attach_gives_everything_back(mount, path, symbol):
    ndfs.share(mount / path, device="cuda:0")  # so that the fault is ours and not the helper's
    Path(os.environ["FAKECUDA_STATE"], f"fail.{symbol}").write_text("999 0\n")
    with pytest.raises(ndfs.Error, match=f"{symbol}: CUDA_ERROR_UNKNOWN"):
        ndfs.share(mount / path, device="cuda:0")
    mount.await_jobs(path, 0)


def test_a_failed_copy_ends_the_load(any_mount, path):
    Path(os.environ["FAKECUDA_STATE"], "fail.cuMemcpyHtoD_v2").write_text("999 0\n")
    with pytest.raises(ndfs.Error, match="cuMemcpyHtoD_v2: CUDA_ERROR_UNKNOWN"):
        ndfs.load(any_mount / path, device="cuda:0")


def test_a_bad_device_number(mount, path):
    with pytest.raises(ndfs.Error, match="no cuda:2: this process sees 2 GPUs"):
        ndfs.share(mount / path, device="cuda:2")


@pytest.mark.filterwarnings("ignore:.*multi-threaded")
def test_a_forked_child_is_refused_and_harms_nothing(mount, path):
    arrays = ndfs.share(mount / path, device="cuda:0")
    if (child := os.fork()) == 0:
        try:
            arrays.clear()
            ndfs.share(mount / path, device="cuda:0")
        except ndfs.Error as error:
            os._exit("spawn" not in str(error))
        finally:
            os._exit(1)
    assert os.waitpid(child, 0)[1] == 0
    assert [copy["jobs"] for copy in mount.staged(path)] == [1]
    assert_same(arrays, every_type())


def test_save_from_the_device(mount, path, tmp_path):
    names = ["bfloat16", "scalar", "empty"]
    ndfs.save(tmp_path / "out.safetensors", ndfs.share(mount / path, device="cuda:0", names=names))
    assert_same(
        safetensors.torch.load_file(tmp_path / "out.safetensors"), {n: every_type()[n] for n in names}
    )
