"""share says when it has shared little, and its cure works."""

import re
import subprocess
import warnings
from pathlib import Path

import numpy
import pytest
import torch

import ndfs

DISTILGPT2 = Path(__file__).parents[2] / ".tools/models/models--distilbert--distilgpt2/snapshots"


def told(path, **options):
    with warnings.catch_warnings(record=True, action="always") as caught:
        arrays = ndfs.share(path, **options)
    assert all((warning.category, warning.filename) == (ndfs.SharingWarning, __file__) for warning in caught)
    return sum(map(ndfs.is_shared, arrays.values())), [str(warning.message) for warning in caught]


def cured(message, folder):
    subprocess.run(re.search("`(.*)`", message)[1], shell=True, cwd=folder, check=True)
    return told(folder / "NEW.safetensors")


def test_distilgpt2_is_unaligned(tmp_path):
    [folder] = DISTILGPT2.iterdir()
    shared, [message] = told(folder)
    assert shared == 0 and "82 of 82 tensors" in message and "item sizes" in message
    assert told(folder, names=["*.ln_f.*"]) == (0, [])
    assert cured(message, tmp_path) == (82, [])
    (tmp_path / "NEW.safetensors").unlink()


def test_only_most_of_a_checkpoint_counts(tmp_path):
    ndfs.save(tmp_path / "m.params", {"odd": numpy.ones(99, "u1"), "wide": numpy.ones(5, "f8")})
    assert told(tmp_path / "m.params") == (1, [])
    assert told(tmp_path / "m.params", names=["*@float16"]) == (0, [])
    _, [message] = told(tmp_path / "m.params", names=["wide"])
    assert cured(message, tmp_path) == (2, [])


def test_other_causes(mount, bare_mount, source, tmp_path, monkeypatch, name):
    torch.save({"w": torch.eye(3).to_sparse()}, source / f"{name} a.pt")
    _, [message] = told(source / f"{name} a.pt")
    assert "plain arrays" in message and cured(message, tmp_path) == (1, [])
    with monkeypatch.context() as patched:
        patched.setenv("PATH", "")
        assert "`python -m ndfs save " in told(mount / f"{name} a.pt")[1][0]
    assert "socket" in told(bare_mount / f"{name} a.pt")[1][0]

    numpy.savez_compressed(tmp_path / "m.npz", w=numpy.ones(1 << 20))
    monkeypatch.setenv("NDFS_OPTIONS", f"--cache-dir={tmp_path} --cache-size=4M")
    assert "Raise --cache-size" in told(tmp_path / "m.npz")[1][0]


def test_a_warning_that_is_an_error_is_one_each_time(tmp_path):
    torch.save({"w": torch.eye(3).to_sparse()}, tmp_path / "m.pt")
    for _ in range(2):
        with warnings.catch_warnings(action="error"), pytest.raises(ndfs.SharingWarning):
            ndfs.share(tmp_path / "m.pt")
