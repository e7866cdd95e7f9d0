"""GPU memory, against the test double of the driver."""

import gc
import os
import pickle
import struct
import weakref
from ctypes import byref, c_size_t, c_ubyte, c_uint64, c_void_p
from pathlib import Path

import numpy
import pytest
import safetensors.torch
import torch
from samples import assert_same, described, every_type, noise

import ndfs
from ndfs import _dlpack
from ndfs._cuda import Device, DeviceMemory
from ndfs._dtypes import DTYPES


@pytest.fixture(autouse=True)
def no_leaks_and_no_unpinned_copies():
    yield
    gc.collect()
    counters = Path(os.environ["FAKECUDA_STATE"], f"counters.{os.getpid()}")
    if counters.exists():
        *live, _, unpinned_copies = struct.unpack("9q", counters.read_bytes())
        assert (live, unpinned_copies) == (7 * [0], 0)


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


@pytest.mark.parametrize(
    "symbol",
    [
        "cuMemHostAlloc",
        "cuStreamCreate",
        "cuEventCreate",
        "cuMemcpyHtoDAsync_v2",
        "cuEventRecord",
        "cuEventSynchronize",
    ],
)
def test_a_failed_copy_ends_the_load(any_mount, source, name, symbol):
    torch.save({"w": torch.ones(3)}, source / f"{name}.pt")
    Path(os.environ["FAKECUDA_STATE"], f"fail.{symbol}").write_text("999 0\n")
    with pytest.raises(ndfs.Error, match=f"{symbol}: CUDA_ERROR_UNKNOWN"):
        ndfs.load(any_mount / f"{name}.pt", device="cuda:0")


def test_a_peer_reads_shared_memory(mount, path):
    array = ndfs.share(mount / path, device="cuda:1")["int64"]
    assert DeviceMemory(Device(0), array.address).read(0, array.nbytes).tobytes() == array.tobytes()
    Path(os.environ["FAKECUDA_STATE"], "fail.cuMemSetAccess").write_text("801 1\n")  # the peer's
    assert_same(ndfs.share(mount / path, device="cuda:1"), every_type())
    assert not Path(os.environ["FAKECUDA_STATE"], "fail.cuMemSetAccess").exists()


class TorchOnTheDouble:
    """This torch has no CUDA, so a CPU tensor says that it is on cuda:1, and gives an address there.

    As with torch's allocator, a kernel that writes to new memory is still queued on some stream.
    """

    def __init__(self):
        self.gpu, self.stream, self.memories = Device(1), c_void_p(), {}
        self.gpu.run("cuStreamCreate", byref(self.stream), 1)
        memories = self.memories

        class Tensor(torch.Tensor):
            device = torch.device("cuda:1")

            def data_ptr(self):
                start = memories[self.untyped_storage().data_ptr()].address
                return start + self.storage_offset() * self.itemsize

        self.tensor_class = Tensor

    def adopt(self, tensor):
        size = tensor.untyped_storage().nbytes()
        memory = self.memories[tensor.untyped_storage().data_ptr()] = self.gpu.allocate(size)
        if size:
            self.gpu.run("cuMemsetD8Async", c_uint64(memory.address), c_ubyte(7), c_size_t(size), self.stream)
        return tensor.as_subclass(self.tensor_class)

    def fetch(self, tensor):
        """Return what the device has."""
        content = DeviceMemory(self.gpu, tensor.data_ptr()).read(0, tensor.nbytes)
        return str(tensor.dtype).removeprefix("torch."), tuple(tensor.shape), content.tobytes()


@pytest.fixture
def double(monkeypatch):
    double, empty, to = TorchOnTheDouble(), torch.empty, torch.Tensor.to

    def empty_anywhere(*shape, device=None, **options):
        if device == "cuda:1":
            return double.adopt(empty(*shape, **options))
        return empty(*shape, device=device, **options)

    def to_anywhere(tensor, where):
        if where != torch.device("cuda:1"):
            return to(tensor, where)
        # The double takes only pinned memory here, and only on a thread that has a context.
        scratch = double.gpu.allocate(tensor.nbytes)
        source, size = c_void_p(tensor.data_ptr()), c_size_t(tensor.nbytes)
        double.gpu.call("cuMemcpyHtoDAsync_v2", c_uint64(scratch.address), source, size, double.stream)
        return torch.from_numpy(scratch.read(0, tensor.nbytes)).view(tensor.dtype)

    with monkeypatch.context() as patches:
        patches.setattr(torch, "empty", empty_anywhere)
        patches.setattr(torch.Tensor, "to", to_anywhere)
        patches.setattr(torch.cuda, "is_available", lambda: True)
        yield double
    double.gpu.undo("cuStreamDestroy_v2", double.stream)
    double.memories.clear()
    vars(double).clear()


def test_torch_gets_its_own_memory_after_its_queued_work(any_mount, source, name, double):
    want = {**every_type(), "large": noise("int32", 1500, 1501)}
    torch.save(want, source / f"{name}.pt")
    got = ndfs.load(any_mount / f"{name}.pt", framework="torch", device="cuda:1")
    assert {type(tensor) for tensor in got.values()} == {double.tensor_class}
    assert {key: double.fetch(got[key]) for key in got} == {key: described(want[key]) for key in want}


def test_load_into_a_model_on_a_gpu(any_mount, source, name, double):
    want = {"w": noise("int32", 1500, 1501), "rows": noise("int16", 6, 2), "cast": torch.randn(1100, 1001)}
    torch.save(want, source / f"{name}.pt")
    model = torch.nn.Module()
    model.register_buffer("w", double.adopt(torch.zeros_like(want["w"])))
    model.register_buffer("rows", double.adopt(torch.zeros(5, 2, dtype=torch.int16))[2:])
    model.register_buffer("cast", double.adopt(torch.zeros(1001, 1100, dtype=torch.float16).T))
    ndfs.load_into(model, any_mount / f"{name}.pt", shard={"rows": 0}, rank=1, world=2)
    assert double.fetch(model.w) == described(want["w"])
    assert double.fetch(model.rows) == described(want["rows"][3:])
    assert model.cast.equal(want["cast"].half())  # torch's own kernels run on the host here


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
