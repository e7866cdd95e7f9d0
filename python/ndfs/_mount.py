"""Reads tensors as files, where the mount is visible and its socket is not.

They are always copied: a mapping of the mount would not survive the daemon.
"""

import ast
import errno
import json
import os
import struct
import urllib.parse
from typing import Any

import numpy

from ._arrays import Tensor, give_memory
from ._cuda import Device
from ._dtypes import DTYPES
from ._errors import Error
from ._workers import copiers

_NPY_PREAMBLE = struct.Struct("<8xH")
_REPLACED = "it was replaced while it was read"


def read(path: str, names: list[str] | None, device: Device | None) -> tuple[bool, list[Tensor]]:
    if not os.path.exists(path):
        raise Error(errno.ENOENT, f"{path} does not exist: `ndfs cat` of it says why")
    if not os.path.isdir(path):
        if names is not None:
            raise Error(f"{path} is one tensor, and names select from a container")
        path, file = os.path.split(os.path.realpath(path))
        names = [file.rpartition(".")[0]]
    return _Container(path).read(names, device)


class _Container:
    def __init__(self, path: str) -> None:
        self._path = path

    def read(self, names: list[str] | None, device: Device | None) -> tuple[bool, list[Tensor]]:
        version, index = self._index()
        entries = {entry["file"].removesuffix(".npy"): entry for entry in index["tensors"]}
        stems = {entry["name"]: stem for stem, entry in reversed(entries.items())}
        wanted = list(entries) if names is None else names
        firsts: dict[tuple[str, str], int] = {}
        with copiers() as pool:
            jobs = []
            for position, name in enumerate(wanted):
                stem, _, operations = name.partition("@")
                if stem not in entries or "/" in name:
                    raise Error(errno.ENOENT, f"{self._path} has no tensor {name!r}")
                original = stems.get(entries[stem].get("same_as"), stem)
                first = firsts.setdefault((original, operations), position)
                same_as = None if first == position else first
                jobs.append(
                    pool.submit(self._tensor, name, _stored_name(stem, entries[stem]), same_as, device)
                )
            tensors = [job.result() for job in jobs]
        # Each file was opened at the version of its moment, and a new version has new inodes.
        if self._index()[0] != version:
            raise Error(errno.ESTALE, f"{self._path}: {_REPLACED}")
        return index["named"], tensors

    def _index(self) -> tuple[int, Any]:
        try:
            with open(f"{self._path}/.ndfs/index.json", "rb") as file:
                version, index = os.fstat(file.fileno()).st_ino, json.load(file)
        except OSError as error:
            raise self._explained(error, "it is not a container") from error
        if "records" in index:
            raise Error(f"{self._path} holds records, not tensors")
        return version, index

    def _tensor(self, name: str, stored_name: str, same_as: int | None, device: Device | None) -> Tensor:
        try:
            with open(f"{self._path}/{name}.npy", "rb", buffering=0) as file:
                (length,) = _NPY_PREAMBLE.unpack(file.read(_NPY_PREAMBLE.size))
                text, _, comment = file.read(length).decode().partition("#")
                header = ast.literal_eval(text)
                dtype = DTYPES[
                    comment.strip() if "V" in header["descr"] else numpy.dtype(header["descr"]).name
                ]
                tensor = Tensor(stored_name, dtype, header["shape"], same_as)
                if same_as is None:
                    give_memory([tensor], device)
                    tensor.fill(0, file.fileno(), file.tell(), tensor.size)
                return tensor
        except Error:
            raise
        except OSError as error:
            raise self._explained(error, f"there is no view {name!r}: `ndfs cat` of it says why") from error

    def _explained(self, error: OSError, if_missing: str) -> Error:
        try:
            with open(f"{self._path}/.ndfs/error", errors="replace") as file:
                return Error(errno.EIO, f"{self._path}: {file.read().strip()}")
        except OSError:
            reasons = {errno.ENOENT: if_missing, errno.ESTALE: _REPLACED}
            reason = reasons.get(error.errno or 0, f"{error.strerror}: `ndfs status` says why")
            return Error(error.errno, f"{self._path}: {reason}")


def _stored_name(stem: str, entry: dict[str, Any]) -> str:
    # JSON cannot hold bytes that are not UTF-8, but the stem does.
    if "\ufffd" in entry["name"] and "~" not in stem:
        return urllib.parse.unquote(stem, errors="surrogateescape")
    return str(entry["name"])
