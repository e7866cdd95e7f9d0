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
from ._losses import Losses
from ._memory import Source
from ._names import pick, stem_of
from ._sharing import NO_SOCKET
from ._workers import copiers

_NPY_PREAMBLE = struct.Struct("<8xH")
_REPLACED = "it was replaced while it was read"
_STRING_TYPES = ("bytes", "str")


def read(
    path: str, names: list[str] | None, device: Device | None, losses: Losses, strings: bool
) -> tuple[bool, list[Tensor]]:
    parent, file = os.path.split(path)
    if os.path.isfile(parent):
        path = f"{directory_of(parent)}/{file}"
    if not os.path.exists(path):
        raise Error(errno.ENOENT, f"{path} does not exist: `ndfs cat` of it says why")
    if "user.ndfs.dtype" in os.listxattr(path):
        if names is not None:
            raise Error(f"{path} is one tensor, and names select from a container")
        path, file = os.path.split(os.path.realpath(path))
        names = [file.rpartition(".")[0]]
    return Container(directory_of(path)).read(names, device, losses, strings)


def directory_of(path: str) -> str:
    """Return the directory of tensors that a plain file, a folder or a container stands for."""
    if not os.path.isdir(path):
        beside = f"{os.path.realpath(path)}.d"
        if not os.path.exists(f"{beside}/.ndfs") or _is_folder(beside):
            raise Error(f"{path} cannot be read as a container through the mount: `ndfs ls` of it says why")
        return beside
    if not _is_folder(path):
        return path
    if not os.path.isdir(checkpoint := f"{path}/.ndfs/checkpoint"):
        raise Error(
            errno.EISDIR, f"{path} is a folder with no container, or with several: `ndfs ls` lists them"
        )
    return checkpoint


def _is_folder(directory: str) -> bool:
    # The root of a mount of one container has .ndfs/files too.
    files, index, error = (f"{directory}/.ndfs/{name}" for name in ("files", "index.json", "error"))
    return os.path.isdir(files) and not os.path.exists(index) and not os.path.exists(error)


def _listing_of(index: dict[str, Any], names: list[str] | None, strings: bool) -> dict[str, Any]:
    """Return what the daemon would list."""
    if names is None:
        entries = [{**entry, "spec": stem_of(entry), "by_pattern": True} for entry in index["tensors"]]
        listing = index
    else:
        entries, skipped = pick(index, names)
        stored = {entry["name"] for entry in entries}
        warnings = [warning for warning in index.get("warnings", ()) if warning["name"] in stored]
        listing = {"skipped": skipped, "warnings": warnings}
    kept, skipped = [], [*listing["skipped"]]
    for entry in entries:
        if any(operation in DTYPES for operation in entry["spec"].split("@")[1:]):
            entry["quantization"] = None  # a cast gives the real values
        if strings or entry["dtype"] not in _STRING_TYPES or not entry["by_pattern"]:
            kept.append({**entry, "unshared": None if "@" in entry["spec"] else NO_SOCKET})
        else:
            reason = "only NumPy on the CPU has strings"
            skipped.append({"name": entry["name"], "reason": reason, "no_tensor": True})
    return {**listing, "skipped": skipped, "tensors": kept}


class Container:
    def __init__(self, path: str) -> None:
        self._path = path

    def read(
        self, names: list[str] | None, device: Device | None, losses: Losses, strings: bool
    ) -> tuple[bool, list[Tensor]]:
        version, index = self.index()
        try:
            listing = _listing_of(index, names, strings)
        except KeyError as missing:
            raise Error(errno.ENOENT, f"{self._path} has no tensor {missing}") from None
        if losses.nested:
            listing["structure"] = self._structure(whole=names is None)
        losses.check(listing, [entry["name"] for entry in listing["tensors"]])
        stems = {entry["name"]: stem_of(entry) for entry in reversed(index["tensors"])}
        firsts: dict[tuple[str, str], int] = {}
        with copiers() as pool:
            jobs = []
            for position, entry in enumerate(listing["tensors"]):
                stem, _, operations = entry["spec"].partition("@")
                original = stems.get(entry.get("same_as"), stem)
                first = firsts.setdefault((original, operations), position)
                same_as = None if first == position else first
                jobs.append(
                    pool.submit(self._tensor, entry["spec"], _stored_name(stem, entry), same_as, device)
                )
            tensors = [job.result() for job in jobs]
        # Each file was opened at the version of its moment, and a new version has new inodes.
        if self.index()[0] != version:
            raise Error(errno.ESTALE, f"{self._path}: {_REPLACED}")
        return index["named"], tensors

    def index(self) -> tuple[int, Any]:
        try:
            with open(f"{self._path}/.ndfs/index.json", "rb") as file:
                version, index = os.fstat(file.fileno()).st_ino, json.load(file)
        except OSError as error:
            raise self.explained(error, "it is not a container") from error
        if "records" in index:
            raise Error(f"{self._path} holds records, not tensors")
        return version, index

    def _structure(self, whole: bool) -> Any:
        try:
            with open(f"{self._path}/.ndfs/structure.json", "rb") as file:
                structure = json.load(file)
        except OSError as error:
            raise self.explained(error, "the daemon of its mount is too old for nested=True") from error
        return structure if whole else {"version": structure["version"]}

    def _tensor(self, name: str, stored_name: str, same_as: int | None, device: Device | None) -> Tensor:
        try:
            with open(f"{self._path}/{name}.npy", "rb", buffering=0) as file:
                (length,) = _NPY_PREAMBLE.unpack(file.read(_NPY_PREAMBLE.size))
                text, _, comment = file.read(length).decode().partition("#")
                header = ast.literal_eval(text)
                dtype, shape = numpy.dtype(header["descr"]), header["shape"]
                type_name = comment.strip() if dtype.kind == "V" else dtype.name
                if strings := dtype.kind in "SU":
                    type_name = "uint8" if dtype.kind == "S" else "uint32"
                    shape += (dtype.itemsize // DTYPES[type_name].size,)
                tensor = Tensor(stored_name, DTYPES[type_name], shape, same_as, strings=strings)
                if same_as is None:
                    give_memory([tensor], device)
                    tensor.fill(0, Source((file.fileno(), file.tell(), tensor.size)))
                return tensor
        except Error:
            raise
        except OSError as error:
            raise self.explained(error, f"there is no view {name!r}: `ndfs cat` of it says why") from error

    def explained(self, error: OSError, if_missing: str) -> Error:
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
