"""Records of local files, judged by MXNet. integration/training has remote ones, and a DataLoader."""

import gc
import json
import os
import pickle
import shutil
import subprocess
import zlib
from pathlib import Path

import numpy
import pytest

import ndfs

ROOT = Path(__file__).parents[2]
COUNT = 300


@pytest.fixture(scope="module")
def want(source):
    (source / "records").mkdir()
    script = ROOT / "integration/training/testdata/write_records.py"
    subprocess.run(
        [ROOT / ".tools/mxnet/bin/python", script, source / "records/a", str(COUNT), "40"], check=True
    )
    return json.loads((source / "records/a.json").read_text())


@pytest.fixture
def copy(want, source, tmp_path):
    shutil.copy(source / "records/a.idx", tmp_path)
    return Path(shutil.copy(source / "records/a.rec", tmp_path))


@pytest.fixture(params=["directly", "through the daemon"])
def either_way(request, monkeypatch):
    if request.param != "directly":
        monkeypatch.setattr("ndfs._recordio._Session.local_file", lambda *_: None)


def check(records, want):
    assert len(records) == len(want)
    assert [zlib.crc32(record) for record in records] == [each["crc"] for each in want]


def test_records_labels_and_pictures(want, copy, either_way):
    records = ndfs.Records(copy)
    check(records, want)
    assert records.keys.tolist() == [each["key"] for each in want]
    for i, each in enumerate(want):
        assert (records.label(i).dtype, records.label(i).tolist()) == ("f4", each["labels"])
        assert zlib.crc32(records.image(i)) == each["picture"]
    check(records.__getitems__([-1, numpy.int64(5), 5]), [want[-1], want[5], want[5]])
    check(records[10:0:-3], want[10:0:-3])
    assert records.__getitems__([]) == []
    for index, error in [(COUNT, IndexError), (-COUNT - 1, IndexError), ("1", TypeError), (1.0, TypeError)]:
        with pytest.raises(error):
            records[index]


def test_a_subclass_may_have_its_own_length(want, copy):
    class Twice(ndfs.Records):
        def __len__(self):
            return 2 * COUNT

        def __getitem__(self, i):
            return i, zlib.crc32(super().__getitem__(i % COUNT))

    indices = [3, COUNT + 4, -1]
    assert Twice(copy).__getitems__(indices) == [(i, want[i % COUNT]["crc"]) for i in indices]


def test_any_way_to_name_the_file(want, any_mount, mount, monkeypatch):
    monkeypatch.chdir(any_mount.directory)
    opened = [
        ndfs.Records("records/a.rec"),
        ndfs.Records("records"),
        ndfs.Records("records", socket=mount.socket),
    ]
    monkeypatch.chdir("/")
    for records in opened:
        check(records, want)
        check(pickle.loads(pickle.dumps(records)), want)
        assert records[5] == (any_mount / "records/a.rec/16.bin").read_bytes()


def test_a_daemon_that_is_too_old(want, mount, monkeypatch):
    def ask(connection, op, path, names, real=ndfs._recordio.ask):
        real(connection, op if path.startswith(b"/") else "newer", path, names)

    monkeypatch.setattr("ndfs._recordio.ask", ask)
    check(ndfs.Records(mount / "records/a.rec"), want)
    with pytest.raises(ndfs.Error, match="too old"):
        ndfs.Records("records/a.rec", socket=mount.socket)


def test_an_idx_in_any_order_or_none(want, copy, either_way):
    lines = copy.with_suffix(".idx").read_text().splitlines()
    copy.with_suffix(".idx").write_text("".join(f"k{line}\r\n" for line in lines[200::-7]))
    records = ndfs.Records(copy)
    check(records, want[200::-7])
    assert records.keys.tolist() == [f"k{each['key']}" for each in want[200::-7]]
    copy.with_suffix(".idx").unlink()
    records = ndfs.Records(copy)
    check(records, want)
    assert records.keys.tolist() == list(range(COUNT))


def test_records_that_are_no_pictures(tmp_path, either_way):
    payloads = [b"", b"abc", 24 * b"\xff"]
    parts = (b"\x0a\x23\xd7\xce" + len(p).to_bytes(4, "little") + p + bytes(-len(p) % 4) for p in payloads)
    (tmp_path / "a.rec").write_bytes(b"".join(parts))
    records = ndfs.Records(tmp_path / "a.rec")
    assert list(records) == [records[i] for i in range(3)] == payloads
    for i in range(3):
        with pytest.raises(ValueError, match=f"record {i} has no image header"):
            records.label(i)


@pytest.mark.parametrize(
    ("position", "at", "damage"),
    [(6, 0, b"junk"), (6, 7, b"\x1f"), (6, 7, b"\x40"), (5, 4, b"\x19"), (5, 39, b"\0")],
)
def test_a_damaged_record_fails_alone(want, copy, either_way, position, at, damage):
    with open(copy, "r+b") as file:
        file.seek(int(copy.with_suffix(".idx").read_text().split()[2 * position + 1]) + at)
        file.write(damage)
    records = ndfs.Records(copy)
    with pytest.raises(ndfs.Error, match=r"a\.rec.*record") as caught:
        records.__getitems__([0, position])
    assert caught.value.kind == "corrupt"
    check(records[7:9], want[7:9])


def test_one_version(want, copy, either_way):
    records = ndfs.Records(copy)
    os.link(copy, copy.with_name("old"))
    os.replace(shutil.copy(copy, copy.with_name("new")), copy)
    check(records, want)
    os.truncate(copy.with_name("old"), 100)
    for read in lambda: records[0], lambda: records[-1], lambda: pickle.loads(pickle.dumps(records)):
        with pytest.raises(ndfs.Error) as caught:
            read()
        assert caught.value.kind == "changed"


def test_what_holds_no_records(want, copy, tmp_path):
    numpy.save(tmp_path / "w.npy", numpy.ones(2))
    for path, reason in (
        ("w.npy", "holds tensors"),
        ("b.rec", "b.rec"),
        ("a.rec/1.bin", "RecordIO file itself"),
    ):
        with pytest.raises(ndfs.Error, match=reason):
            ndfs.Records(tmp_path / path)


def test_nothing_leaks(want, copy, either_way):
    def use():
        records = ndfs.Records(copy)
        assert records[0] and len(records.keys)
        del records
        gc.collect()
        return len(os.listdir("/proc/self/fd"))

    assert use() == use()
