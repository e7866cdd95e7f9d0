"""NDFS FOLDER MOUNT: runs diff and the flags of save, and judges them by NumPy, torch and transformers."""

import json
import os
import subprocess
import sys
import warnings
from pathlib import Path

import gguf
import numpy as np
import safetensors
import torch
import transformers
from safetensors.torch import load_file, save_file

NDFS, FOLDER, MOUNT = sys.argv[1:]
os.chdir(FOLDER)
torch.manual_seed(0)


def ndfs(args, status=0):
    done = subprocess.run([NDFS, *args.split()], capture_output=True, text=True)
    assert done.returncode == status, (args, done)
    return done


def assert_same(got, want):
    assert sorted(got) == sorted(want), (list(got), list(want))
    for name, tensor in want.items():
        torch.testing.assert_close(got[name], tensor, rtol=0, atol=0, equal_nan=True, msg=name)


def metadata_of(file):
    with safetensors.safe_open(file, "pt") as opened:
        return opened.metadata()


def state(step):
    w = torch.randn(300, 1001)
    return {
        "w": w,
        "tied": w,
        "turned": torch.randn(5, 7).T,
        "half": torch.randn(33).half(),
        # The sum of these overflows their own type.
        "large": torch.full([3], 60000.0 + 32 * step).half(),
        "brain": torch.randn(9).bfloat16(),
        "double": torch.tensor([1 / 3 + step, float("nan")], dtype=torch.float64),
        "complex": torch.randn(4, dtype=torch.complex64),
        "scale": torch.tensor(0.1 * step),
        "none": torch.zeros(0, 3),
        "ids": torch.tensor([2**62 + 1, -3]),
        "mask": torch.tensor([True, False]),
        "batches": torch.tensor(100 * step),
    }


def check_mean():
    states = [state(step) for step in (1, 2, 3)]
    for step, tensors in enumerate(states):
        torch.save(tensors | {"epoch": step}, f"{step}.pt")
    ndfs("save 1.safetensors 1.pt")

    def mean(name, dtype=None):
        first = states[0][name]
        if first.is_complex():
            parts = sum(torch.view_as_real(s[name]).double() for s in states) / 3
            return torch.view_as_complex(parts.float())
        if not first.is_floating_point():
            return first
        exact = sum(s[name].double() for s in states) / 3
        dtype = dtype if dtype and first.ndim else first.dtype
        # torch rounds to float16 twice, and NumPy once.
        return torch.from_numpy(exact.numpy().astype("f2")) if dtype == torch.float16 else exact.to(dtype)

    said = ndfs(f"save mean.safetensors --mean 0.pt 1.safetensors {MOUNT}/2.pt").stderr
    assert said.count("\n") == 1 and '"batches": not averaged' in said, said
    assert_same(load_file("mean.safetensors"), {name: mean(name) for name in states[0]})
    assert metadata_of("mean.safetensors")["epoch"] == "0"
    assert not ndfs("save wide.safetensors --mean --dtype float64 --exclude batches 0.pt 1.pt 2.pt").stderr
    want = {name: mean(name, torch.float64) for name in states[0] if name != "batches"}
    assert_same(load_file("wide.safetensors"), want)

    ndfs("save cast.safetensors 0.pt --dtype bfloat16")
    want = {k: v.bfloat16() if v.is_floating_point() and v.ndim else v for k, v in states[0].items()}
    assert_same(load_file("cast.safetensors"), want)


def check_diff():
    a = torch.randn(600, 1001)
    b = a * (1 + 1e-3 * torch.randn_like(a))
    torch.save({"w": a.T.contiguous().T}, "a.pt")
    np.savez_compressed("b.npz", w=b.numpy())
    x, y = a.double().numpy(), b.double().numpy()
    at = np.unravel_index(np.abs(x - y).argmax(), x.shape)
    for folder, atol, rtol in [(".", 0, 0), (MOUNT, 1e-3, 0), (".", 1e-4, 1e-3), (".", 0, 0.1)]:
        differing = int((~np.isclose(x, y, rtol, atol)).sum())
        command = f"diff {folder}/a.pt {folder}/b.npz --json --atol {atol} --rtol {rtol}"
        found = json.loads(ndfs(command, min(differing, 1)).stdout)
        assert found["equal"] == (differing == 0) and found["tensors"] == 1, found
        assert sum(d["differing"] for d in found["differences"]) == differing, found
        largest = found["largest"]
        assert (largest["difference"], largest["index"]) == (abs(x - y)[at], list(at)), found
        assert (np.float32(largest["a"]), np.float32(largest["b"])) == (x[at], y[at]), found
    ndfs("diff 1.pt 1.safetensors")


def check_quantized():
    values = torch.randn(4, 64)
    with warnings.catch_warnings(action="ignore"):  # torch deprecates these
        fine = torch.quantize_per_tensor(values, 0.1, 0, torch.qint8)
        coarse = torch._make_per_tensor_quantized_tensor(fine.int_repr(), 0.2, 0)
        torch.save({"w": fine}, "fine.pt")
        torch.save({"w": coarse}, "coarse.pt")
    for folder in (".", MOUNT):
        ndfs(f"diff {folder}/fine.pt {folder}/coarse.pt", 1)  # although their integers agree
        assert not ndfs(f"save real.safetensors {folder}/fine.pt --dtype float32 --force").stderr
        assert_same(load_file("real.safetensors"), {"w": fine.dequantize()})
        ndfs(f"save real.safetensors {folder}/fine.pt coarse.pt --mean --dtype float32 --force")
        want = (fine.dequantize().double() + coarse.dequantize().double()) / 2
        assert_same(load_file("real.safetensors"), {"w": want.float()})
    assert "is quantized in input 1" in ndfs("save no.npz --mean fine.pt coarse.pt", 1).stderr

    kind = gguf.GGMLQuantizationType.Q8_0
    blocks = gguf.quants.quantize(values.numpy(), kind)
    writer = gguf.GGUFWriter("blocks.gguf", "llama")
    writer.add_tensor("w", blocks, raw_dtype=kind)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    save_file({"w": torch.from_numpy(gguf.quants.dequantize(blocks, kind))}, "decoded.safetensors")
    said = ndfs("diff blocks.gguf decoded.safetensors", 1).stdout
    assert said.startswith("w: type q8_0 against float32; the same values\n"), said


def check_transformers():
    config = transformers.GPT2Config(n_layer=2, n_head=2, n_embd=32, vocab_size=500, n_positions=16)
    model, tokens = transformers.GPT2LMHeadModel(config).eval(), torch.tensor([[1, 2, 3]])
    model.save_pretrained("theirs", max_shard_size="30KB")
    config.save_pretrained("ours")
    trained = {f"model.{name}": tensor for name, tensor in model.state_dict().items()}
    torch.save(trained | {"optimizer": {"state": {0: torch.ones(3)}}}, "last.ckpt")

    def check(variant=None):
        loaded, info = transformers.GPT2LMHeadModel.from_pretrained(
            "ours", variant=variant, output_loading_info=True
        )
        assert not any(info.values()), info
        assert torch.equal(loaded.eval()(tokens).logits, model(tokens).logits)

    ndfs("save ours/model.safetensors theirs --max-shard-size 30KB --metadata run=a,b=c")
    check()
    index = json.loads(Path("ours/model.safetensors.index.json").read_text())
    theirs = json.loads(Path("theirs/model.safetensors.index.json").read_text())
    assert index["metadata"] == {"total_size": theirs["metadata"]["total_size"]}, index
    for shard in set(index["weight_map"].values()):
        tensors = load_file(f"ours/{shard}")
        assert sorted(tensors) == sorted(name for name, file in index["weight_map"].items() if file == shard)
        assert len(tensors) == 1 or sum(t.nbytes for t in tensors.values()) <= 30_000
        assert metadata_of(f"ours/{shard}") == {"format": "pt", "run": "a,b=c"}
    ndfs("diff ours theirs")

    pick = "last.ckpt --include model.* --strip-prefix model. --max-shard-size 100K"
    ndfs(f"save ours/model.safetensors {pick} --force")
    check()
    ndfs(f"save ours/model.fp32.safetensors {pick}")
    check("fp32")
    ndfs("diff ours/model.fp32.safetensors ours")


check_mean()
check_diff()
check_quantized()
check_transformers()
