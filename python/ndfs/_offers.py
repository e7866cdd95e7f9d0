"""Lists one version of a checkpoint, and then reads the views that the caller chooses."""

import contextlib
import errno
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

from . import _daemon, _mount
from ._arrays import Tensor
from ._connect import Path, absolute, connect
from ._copying import Copying
from ._dtypes import DTYPES, DType
from ._errors import Error
from ._memory import Source
from ._names import stem_of
from ._wire import Connection
from ._workers import copiers

_STRING_TYPES = ("bytes", "str")


class Stored(NamedTuple):
    """A tensor of the checkpoint."""

    position: int
    name: str
    # None for blocks and for elements of under a byte, which have values only after a cast.
    dtype: DType | None
    shape: tuple[int, ...]
    quantized: bool


class View(NamedTuple):
    of: Stored
    operations: list[str]


class _DaemonOffer:
    def __init__(self, connection: Connection, path: bytes) -> None:
        self._connection = connection
        _daemon.ask(connection, "choose", path, None)
        with connection.receive() as message:
            self._call, self.listing = message.call, message.body["listing"]
        self.tensors = [self._stored(*numbered) for numbered in enumerate(self.listing["tensors"])]

    @staticmethod
    def _stored(position: int, entry: dict[str, Any]) -> Stored:
        tensor = _daemon.describe(entry)
        if "packed_shape" in entry:
            return Stored(position, tensor.name, None, tuple(entry["packed_shape"]), True)
        return Stored(position, tensor.name, tensor.dtype, tensor.shape, "quantization" in entry)

    def choose(self, views: list[View]) -> None:
        """Fail unless all these views exist."""
        choice = [{"tensor": view.of.position, "ops": view.operations} for view in views]
        self._connection.send({"views": choice}, self._call)
        with self._connection.receive() as message:
            self._starts = [entry["at"] for entry in message.body["listing"]["tensors"]]

    def fill(self, tensors: list[Tensor]) -> None:
        """Read each chosen view into its tensor. None may be empty."""
        Copying(self._connection, dict(zip(self._starts, tensors, strict=True))).run()


class _MountOffer:
    """The same, through the files of a mount whose socket cannot be reached."""

    def __init__(self, path: str) -> None:
        if not os.path.exists(path):
            raise Error(errno.ENOENT, f"{path} does not exist")
        self._directory = _mount.directory_of(path)
        self._container = _mount.Container(self._directory)
        self._version, self.listing = self._container.index()
        self.tensors = [
            Stored(
                position, entry["name"], dtype, tuple(entry["shape"]), not dtype or "quantization" in entry
            )
            for position, entry in enumerate(self.listing["tensors"])
            if (dtype := DTYPES.get(entry["dtype"])) or entry["dtype"] not in _STRING_TYPES
        ]

    def choose(self, views: list[View]) -> None:
        stems = [stem_of(entry) for entry in self.listing["tensors"]]
        self._names = ["@".join([stems[view.of.position], *view.operations]) for view in views]
        for name in self._names:
            with self._file_of(name) as path:
                os.stat(path)
        self._check_version()

    def fill(self, tensors: list[Tensor]) -> None:
        with copiers() as pool:
            list(pool.map(self._fill, self._names, tensors))
        self._check_version()

    def _fill(self, name: str, tensor: Tensor) -> None:
        with self._file_of(name) as path, open(path, "rb", buffering=0) as file:
            tensor.fill(0, Source((file.fileno(), 0, tensor.size)))

    @contextlib.contextmanager
    def _file_of(self, name: str) -> Iterator[str]:
        try:
            yield f"{self._directory}/{name}.raw"
        except OSError as error:
            self._check_version()
            if isinstance(error, Error):
                raise
            raise self._container.explained(
                error, f"there is no view {name!r}: `ndfs cat` says why"
            ) from error

    def _check_version(self) -> None:
        # Each file is opened at the version of its moment, and a new version has new inodes.
        if self._container.index()[0] != self._version:
            raise Error(errno.ESTALE, f"{self._directory}: it was replaced while it was read")


Offer = _DaemonOffer | _MountOffer


@contextlib.contextmanager
def offer_of(path: str, socket: Path | None) -> Iterator[Offer]:
    connection, within = connect(path, socket)
    if connection is None:
        yield _MountOffer(absolute(path))
        return
    with contextlib.closing(connection):
        yield _DaemonOffer(connection, within)
