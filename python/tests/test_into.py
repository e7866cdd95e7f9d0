"""load_into, judged by load_state_dict and torch.chunk. integration/web compares it with transformers."""

import copy
import json
import os
import struct
import subprocess
import sys
from pathlib import Path

import gguf
import numpy
import pytest
import safetensors.torch
import torch
from huggingface_hub import save_torch_state_dict
from samples import assert_same, every_type, noise
from torch import nn

import ndfs
from ndfs import _filling
from ndfs._arrays import Tensor
from ndfs._dtypes import DTYPES
from ndfs._memory import Source
from ndfs._offers import View, offer_of
from ndfs._targets import Targets
from ndfs._workers import copiers


def holder(tensors, **options):
    module = nn.Module()
    for key, tensor in tensors.items():
        module.register_buffer(f"{key}_", tensor, **options)
    return module


def stored_names(tensors):
    return {f"{key}_": tensor for key, tensor in tensors.items()}


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed, self.norm = nn.Embedding(11, 6), nn.BatchNorm1d(6)
        self.rnn, self.head = nn.GRU(6, 6), nn.Linear(6, 11)
        self.head.weight = self.embed.weight
        self.head.bias.requires_grad_(False)

    def forward(self, tokens):
        return self.head(self.rnn(self.norm(self.embed(tokens)))[0])


@pytest.fixture
def saved(source, name):
    """Return a function that saves a state, and gives the file's name."""

    def save(state):
        torch.save(state, source / f"{name}.new")
        os.rename(source / f"{name}.new", source / f"{name}.pt")
        return f"{name}.pt"

    return save


@pytest.mark.filterwarnings("ignore:ComplexHalf")
def test_every_type_goes_into_the_models_own_memory(any_mount, saved):
    model = holder({key: torch.empty_like(tensor) for key, tensor in every_type().items()})
    addresses = [buffer.data_ptr() for buffer in model.buffers()]
    result = ndfs.load_into(model, any_mount / saved(stored_names(every_type())))
    assert repr(result) == "<All keys matched successfully>"
    assert_same(model.state_dict(), stored_names(every_type()))
    assert [buffer.data_ptr() for buffer in model.buffers()] == addresses


def test_any_path_and_a_socket(mount, source, saved):
    want = Net().state_dict()
    for path, socket in ((source / saved(want), None), (saved(want), mount.socket)):
        ndfs.load_into(model := Net(), path, socket=socket)
        assert_same(model.state_dict(), want)


def test_casts_and_layouts_give_the_bits_of_load_state_dict(any_mount, source, name):
    def model():
        return holder(
            {
                "narrower": torch.zeros(1500, 1001, dtype=torch.bfloat16),
                "turned": torch.zeros(1001, 1500).T,
                "filters": torch.zeros(40, 30, 31, 33, dtype=torch.float64).to(
                    memory_format=torch.channels_last
                ),
                "stepped": torch.zeros(20)[::2],
                "counts": torch.zeros(5),
                "flags": torch.zeros(5, dtype=torch.bool),
                "conjugate": torch.zeros(3, dtype=torch.complex64).conj(),
                "scalar": torch.zeros(()),
            }
        )

    state = {key: torch.randn(value.shape) for key, value in model().state_dict().items()}
    state |= {"counts_": torch.arange(5), "conjugate_": torch.randn(3, dtype=torch.complex64)}
    state |= {"scalar_": torch.ones(1), "narrower_": state["narrower_"].double()}
    safetensors.torch.save_file(state, source / f"{name}.safetensors")
    got, want, threads = model(), model(), torch.get_num_threads()
    ndfs.load_into(got, any_mount / f"{name}.safetensors")
    with copiers() as pool:
        assert torch.get_num_threads() == pool.submit(torch.get_num_threads).result() == threads
    want.load_state_dict(state)
    for ours, theirs in zip(got.buffers(), want.buffers(), strict=True):
        assert ours.equal(theirs) and (ours.dtype, ours.stride()) == (theirs.dtype, theirs.stride())


def test_a_large_local_file_comes_in_long_chunks(tmp_path, monkeypatch):
    state, lengths, fill = {"w_": torch.arange(26_000_001, dtype=torch.int32)}, [], Tensor.fill
    safetensors.torch.save_file(state, tmp_path / "m.safetensors")
    monkeypatch.setattr(Tensor, "fill", lambda *call: (lengths.append(call[2].left), fill(*call)))
    for dtype in (torch.int32, torch.int64):
        model = holder({"w": torch.empty_like(state["w_"], dtype=dtype)})
        ndfs.load_into(model, tmp_path / "m.safetensors")
        assert model.w_.equal(state["w_"].to(dtype))
    assert max(lengths) > 4 << 20


def test_an_element_may_lie_in_two_ranges(tmp_path):
    values, target = torch.randn(4, 3), torch.zeros(3, 4, dtype=torch.float64).T
    (tmp_path / "raw").write_bytes(values.numpy().tobytes())
    with open(tmp_path / "raw") as file:
        tensor = Targets().of("w", DTYPES["float32"], target)
        sources = Source((file.fileno(), 20, 3), (file.fileno(), 23, 25)), Source((file.fileno(), 0, 20))
        with copiers() as pool:
            list(pool.map(tensor.fill, (20, 0), sources))
    assert target.equal(values.double())


@pytest.mark.filterwarnings("ignore:torch.quantize_per_tensor")
def test_quantized_and_sparse_tensors_give_their_values(any_mount, source, name, saved):
    blocks = gguf.quants.quantize(torch.randn(4, 64).numpy(), gguf.GGMLQuantizationType.Q8_0)
    writer = gguf.GGUFWriter(source / f"{name}.gguf", "test")
    writer.add_tensor("w_", blocks, raw_dtype=gguf.GGMLQuantizationType.Q8_0)
    writer.write_header_to_file(), writer.write_kv_data_to_file(), writer.write_tensors_to_file()
    writer.close()
    model = holder({"w": torch.zeros(4, 22)})
    ndfs.load_into(model, any_mount / f"{name}.gguf", shard={"w_": 1}, rank=1, world=3)
    values = gguf.quants.dequantize(blocks, gguf.GGMLQuantizationType.Q8_0)
    assert numpy.array_equal(model.w_, values[:, 22:44])

    quantized = torch.quantize_per_tensor(torch.randn(3, 3), 0.1, 2, torch.qint8)
    path = any_mount / saved({"q_": quantized, "s_": torch.eye(3).to_sparse()})
    ndfs.load_into(model := holder({"q": torch.zeros(3, 3), "s": torch.zeros(3, 3)}), path)
    assert model.q_.equal(quantized.dequantize()) and model.s_.equal(torch.eye(3))
    model.q_ = model.q_.to(torch.int8)
    with pytest.warns(ndfs.CheckpointWarning, match="'q_': quantized") as caught:
        ndfs.load_into(model, path)
    assert model.q_.equal(quantized.int_repr()) and caught[0].filename == __file__


@pytest.mark.parametrize("left_out", ["embed.weight", "head.weight", "norm.num_batches_tracked"])
@pytest.mark.parametrize("device", ["cpu", "meta"])
def test_ties_a_prefix_and_the_meta_device(any_mount, saved, left_out, device):
    want, tokens = Net().eval(), torch.arange(11)
    state = {key: value for key, value in want.state_dict().items() if key != left_out}
    path = any_mount / saved({"model": state, "optimizer": {"step": torch.ones(())}})
    with torch.device(device):
        model = Net().eval()
        model.embed.weight.no_decay = True
        assert ndfs.load_into(model, path, prefix="model.") == ([], [])
    assert_same(model.state_dict(), want.state_dict())
    assert model(tokens).equal(want(tokens))
    assert model.head.weight is model.embed.weight and model.head.weight.no_decay
    described = [[(key, type(p), p.requires_grad) for key, p in m.named_parameters()] for m in (model, want)]
    assert described[0] == described[1]


def test_ties_on_one_side_only(mount, saved):
    weight, other = torch.randn(2, 2), torch.randn(2, 2)
    model = holder({"a": torch.zeros(2, 2), "b": torch.zeros(2, 2)})
    ndfs.load_into(model, mount / saved({"a_": weight, "b_": weight}))
    assert model.a_.equal(weight) and model.b_.equal(weight)
    for device in ("cpu", "meta"):
        memory = torch.zeros(2, 2, device=device)
        model = holder({"a": memory, "b": memory.detach()})
        ndfs.load_into(model, mount / saved({"b_": other, "a_": weight}))
        assert model.a_.equal(other) and model.a_.data_ptr() == model.b_.data_ptr()


class Table(nn.Module):
    def __init__(self, reset):
        super().__init__()
        self.weight = nn.Parameter(torch.ones(2))
        self.register_buffer("table", torch.arange(3.0), persistent=False)
        self.reset = reset

    def reset_parameters(self):
        nn.init.zeros_(self.weight)
        self.reset(self.table)


def test_non_persistent_buffers(mount, saved):
    def on_meta(reset):
        with torch.device("meta"):
            return nn.Sequential(Table(reset))

    path = mount / saved(state := {"0.weight": torch.randn(2)})
    ndfs.load_into(model := on_meta(lambda table: table.copy_(torch.arange(3))), path)
    assert model[0].table.tolist() == [0, 1, 2]
    assert_same(model.state_dict(), state)

    for reset in (lambda table: None, lambda table: table[:2].zero_(), lambda table: 1 / 0, nn.init.normal_):
        with pytest.raises(ndfs.Error, match=r"'0.table' cannot be filled.*non-persistent"):
            ndfs.load_into(model := on_meta(reset), path)
        assert model[0].weight.is_meta
        assert ndfs.load_into(model, path, strict=False) == (["0.table"], [])
        assert model[0].table.is_meta and not model[0].weight.is_meta

    path = mount / saved(state | {"0.table": torch.ones(3)})
    ndfs.load_into(model := on_meta(lambda table: None), path)
    assert model[0].table.tolist() == [1, 1, 1]
    model = nn.Sequential(Table(None))
    assert ndfs.load_into(model, path) == ([], ["0.table"])
    assert model[0].table.tolist() == [0, 1, 2]


@pytest.mark.parametrize("world", [1, 3, 4, 7])
def test_each_rank_gets_its_chunk(any_mount, saved, world):
    state = {"rows": noise("int16", 9, 5), "columns": noise("int32", 3, 4, 5), "whole": noise("int8", 2)}
    path, axes = any_mount / saved(stored_names(state)), {"rows": 0, "columns": -1}
    for rank in range(world):
        want = dict(state)
        for key, axis in axes.items():
            chunks = [*state[key].chunk(world, axis), *world * [state[key].narrow(axis, 0, 0)]]
            want[key] = chunks[rank]
        model = holder({key: torch.zeros_like(tensor) for key, tensor in want.items()})
        ndfs.load_into(model, path, shard={"r*": 0, "*s_": -1, "absent": 5}, rank=rank, world=world)
        assert_same(model.state_dict(), stored_names(want))


def test_two_gloo_ranks(tmp_path):
    command = [sys.executable, Path(__file__).with_name("ranks.py"), tmp_path]
    environment = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1]), "GLOO_SOCKET_IFNAME": "lo"}
    done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0 and done.stdout.count("passed") == 2, done.stdout + done.stderr


def test_missing_and_unexpected_names_are_those_of_load_state_dict(any_mount, saved):
    state = {**Net().state_dict(), "extra": torch.ones(1), "norm.extra": torch.ones(1)}
    del state["norm.bias"], state["rnn.bias_hh_l0"]
    want = copy.deepcopy(model := Net())
    assert ndfs.load_into(model, any_mount / saved(state), strict=False) == want.load_state_dict(state, False)
    assert_same(model.state_dict(), want.state_dict())


WRONG_CALLS = {
    r"lacks 'norm.bias'": ({"norm.bias": None}, {}),
    r"lacks 'embed.weight', 'head.weight'": ({"embed.weight": None, "head.weight": None}, {}),
    r"no place for 'extra'": ({"extra": torch.ones(1)}, {}),
    r"lacks 'x.embed.weight'.* and 3 more \(try prefix=''\)": ({}, {"prefix": "x."}),
    r"'head.bias' has the shape \[11\], but is stored as \[12\]": (
        {"head.bias": torch.ones(12)},
        {"strict": False},
    ),
    r"'embed.weight' has the shape": ({"embed.weight": torch.ones(66)}, {}),
    r"'norm.bias' is stored as complex64": ({"norm.bias": torch.ones(6, dtype=torch.complex64)}, {}),
    r"'head.bias' .* rank 1 of 2 gets \[5\]": ({}, {"shard": {"head.bias": 0}, "rank": 1, "world": 2}),
    r"'norm.bias' along axis 1, but it has 1": ({}, {"shard": {"norm.bias": 1}}),
    r"'embed.weight' and 'head.weight' along different": ({}, {"shard": {"embed.*": 0, "head.w*": 1}}),
    r"rank 2 is out of range for world=2": ({}, {"rank": 2, "world": 2}),
    r"rank -1 is out of range": ({}, {"rank": -1}),
    r"rank and world are integers, not '0'": ({}, {"rank": "0"}),
    r"shard maps a glob to an axis, not 'a' to None": ({}, {"shard": {"a": None}}),
    r"shard is a dict": ({}, {"shard": ["a"]}),
    r"prefix is a string": ({}, {"prefix": None}),
}


@pytest.mark.parametrize("message", WRONG_CALLS)
def test_a_wrong_call_is_named_and_touches_nothing(tmp_path, message):
    changes, options = WRONG_CALLS[message]
    state = {key: value for key, value in (Net().state_dict() | changes).items() if value is not None}
    torch.save(state, tmp_path / "m.pt")
    before = copy.deepcopy((model := Net()).state_dict())
    with pytest.raises((ndfs.Error, ValueError, TypeError), match=message):
        ndfs.load_into(model, tmp_path / "m.pt", **options)
    assert_same(model.state_dict(), before)


def test_what_cannot_be_filled(mount, saved):
    with pytest.raises(TypeError, match=r"torch.nn.Module, not dict"):
        ndfs.load_into({}, mount / "absent")
    freed, hooked = torch.zeros(2, 2), holder({"w": torch.zeros(2, 2)})
    freed.untyped_storage().resize_(0)
    hooked.register_state_dict_post_hook(lambda _, state, *rest: state.update(w_=state["w_"].clone()))
    path = mount / saved({"w_": torch.ones(2, 2)})
    for reason, model in {
        "sparse": holder({"w": torch.eye(2).to_sparse()}),
        "expanded": holder({"w": torch.zeros(2).expand(2, 2)}),
        "freed": holder({"w": freed}),
        "no shape": holder({"w": nn.UninitializedBuffer()}),
        "no parameter or buffer": hooked,
    }.items():
        with pytest.raises(ndfs.Error, match=f"'w_' cannot be filled.*{reason}"):
            ndfs.load_into(model, path)
        assert ndfs.load_into(model, path, strict=False) == (["w_"], [])


def test_autograd_sees_the_change_and_inference_tensors_are_filled(mount, saved):
    path, model = mount / saved(want := nn.Linear(2, 2).state_dict()), nn.Linear(2, 2)
    loss = model(torch.ones(2, requires_grad=True)).sum()
    ndfs.load_into(model, path)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()
    with torch.inference_mode():
        model = nn.Linear(2, 2).double()
    ndfs.load_into(model, path)
    assert model.weight.equal(want["weight"].double())


def test_a_checkpoint_that_is_replaced_after_its_listing(any_mount, mount, saved, monkeypatch):
    first, second = Net().state_dict(), Net().state_dict()
    path, fill = any_mount / saved(first), _filling.fill
    monkeypatch.setattr(_filling, "fill", lambda *arguments: saved(second) and fill(*arguments))
    before = copy.deepcopy((model := Net()).state_dict())
    try:
        ndfs.load_into(model, path)
        assert_same(model.state_dict(), first)
    except ndfs.Error as error:
        assert error.kind == "changed"
        assert_same(model.state_dict(), before)


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_model_and_a_shard_set(any_mount, source, name):
    want = nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)).state_dict()
    (source / name).mkdir()
    save_torch_state_dict(dict(want), source / name, max_shard_size=64)
    model = torch.jit.script(nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4)))
    ndfs.load_into(model, any_mount / name)
    assert_same(model.state_dict(), want)


def test_the_daemon_refuses_a_wrong_choice(any_mount, mount, saved):
    path = str(any_mount / saved({"w": torch.ones(2)}))
    with offer_of(path, None) as offer, pytest.raises(ndfs.Error, match="@0:1,0:1"):
        offer.choose([View(offer.tensors[0], ["0:1,0:1"])])
    if any_mount is mount:
        with offer_of(path, None) as offer, pytest.raises(ndfs.Error, match="tensor 1 of 1"):
            offer.choose([View(offer.tensors[0]._replace(position=1), [])])


def test_a_nested_save(tmp_path):
    want = Net().state_dict()
    ndfs.save(tmp_path / "m.safetensors", {"model": want, "epoch": 3})
    ndfs.load_into(model := Net(), tmp_path / "m.safetensors", prefix="model.")
    assert_same(model.state_dict(), want)


def test_a_tensor_that_ndfs_skips(any_mount, source, name):
    header = json.dumps(
        {
            "model.w_": {"dtype": "U8", "shape": [1], "data_offsets": [0, 1]},
            "other.odd_": {"dtype": "X9", "shape": [1], "data_offsets": [1, 2]},
            "other.w_": {"dtype": "U8", "shape": [1], "data_offsets": [2, 3]},
        }
    ).encode()
    (source / f"{name}.safetensors").write_bytes(struct.pack("<Q", len(header)) + header + b"123")
    path, model = any_mount / f"{name}.safetensors", holder({"w": torch.zeros(1)})
    ndfs.load_into(model, path, prefix="model.")
    model.register_buffer("odd_", torch.zeros(1))
    with pytest.raises(ndfs.Error, match=r"cannot read 'other.odd_'.*X9"):
        ndfs.load_into(model, path, prefix="other.")
    assert model.w_.item() == ord("1")
    with pytest.warns(ndfs.CheckpointWarning, match="other.odd_"):
        assert ndfs.load_into(model, path, prefix="other.", strict=False) == (["odd_"], [])
