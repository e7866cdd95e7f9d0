"""names= chooses alike through a socket and through a mount's files."""

import numpy
import pytest
from samples import assert_same

import ndfs

NAMES = ["h.0.w", "h.0.b", "h.1.w", "h[0]", "h0", "*", "x", "x.npy", "a/b@c", "a/d", "50%"]
STORED = {name: numpy.full(3, position, "f4") for position, name in enumerate(NAMES)}


@pytest.fixture(scope="module", autouse=True)
def container(source):
    ndfs.save(source / "names.safetensors", STORED)


@pytest.mark.parametrize(
    ("names", "want"),
    [
        (["h.?.w"], ["h.0.w", "h.1.w"]),
        (["h.[!0].*", "*.b"], ["h.1.w", "h.0.b"]),
        (["h.0.*", "*.w", "h.0.w"], ["h.0.b", "h.1.w", "h.0.w"]),
        (["h.0.w.npy", "h.1.*.npy"], ["h.0.w", "h.1.w"]),
        (["h[0]", "*"], ["h[0]", "*"]),
        (["h[0-1]"], ["h0"]),
        (["x.npy"], ["x.npy"]),
        (["x", "x.npy.npy"], ["x", "x.npy"]),
        (["a/b@c", "a%2Fd.npy", "50%"], ["a/b@c", "a/d", "50%"]),
        (["a/*"], ["a/b@c", "a/d"]),
        (["a%2F*"], ["a/b@c", "a/d"]),
    ],
)
def test_names_stems_and_globs(any_mount, names, want):
    got = ndfs.load(any_mount / "names.safetensors", names=iter(names))
    assert list(got) == want
    assert_same(got, {name: STORED[name] for name in want})


def test_operations(any_mount):
    got = ndfs.load(any_mount / "names.safetensors", names=["*.w@1:@float16", "a/d@0.npy", "h.1.*"])
    want = {name: STORED[name][1:].astype("f2") for name in ("h.0.w", "h.1.w")}
    assert_same(got, {**want, "a/d": STORED["a/d"][0], "h.1.w~3": STORED["h.1.w"]})


@pytest.mark.parametrize("name", ["g.*", "H.*", "h.0", "*.w@9", "x@../x"])
def test_a_name_that_chooses_nothing(any_mount, name):
    with pytest.raises(ndfs.Error) as caught:
        ndfs.load(any_mount / "names.safetensors", names=["x", name])
    assert caught.value.kind == "not_found" and name.lstrip("*") in str(caught.value)


def test_a_glob_tells_what_it_leaves_out(any_mount, source, name):
    numpy.savez(source / f"{name}.npz", aw=numpy.ones(2), atext=numpy.array(["a"]), aobject=numpy.array([{}]))
    with pytest.warns(ndfs.CheckpointWarning) as told:
        assert list(ndfs.load(any_mount / f"{name}.npz", names=["a*", "*t"], framework="torch")) == ["aw"]
    assert sorted(str(warning.message).split("'")[1] for warning in told) == ["aobject", "atext"]
    assert list(ndfs.load(any_mount / f"{name}.npz", names=["*w"], strict=True)) == ["aw"]
