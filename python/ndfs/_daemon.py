"""Gets tensors from the daemon: as mappings, as copies, or as GPU memory."""

import base64
import contextlib
from typing import Any

import numpy
from numpy.typing import NDArray

from ._arrays import Tensor, give_memory
from ._copying import Copying
from ._cuda import Device
from ._dtypes import DTYPES
from ._errors import Error
from ._losses import Losses
from ._memory import NOTHING, map_file
from ._wire import VERSION, Connection


def ask(connection: Connection, op: str, path: bytes, names: list[str] | None, **more: object) -> None:
    connection.send(
        {"version": VERSION, "op": op, "path": base64.b64encode(path).decode(), "names": names, **more}
    )


def describe(entry: dict[str, Any]) -> Tensor:
    if entry["dtype"] not in DTYPES:
        raise Error(f"this client is older than the daemon, and does not know the type {entry['dtype']}")
    name = base64.b64decode(entry["name"]).decode(errors="surrogateescape")
    dtype, shape = DTYPES[entry["dtype"]], tuple(entry["shape"])
    return Tensor(name, dtype, shape, entry.get("same_as"), strings="strings" in entry)


def _tensors_of(listing: dict[str, Any], losses: Losses) -> list[Tensor]:
    tensors = [describe(entry) for entry in listing["tensors"]]
    losses.check(listing, [tensor.name for tensor in tensors])
    return tensors


def attach(
    connection: Connection, path: bytes, names: list[str] | None, device: Device, losses: Losses
) -> tuple[bool, list[Tensor]]:
    """Map the daemon's copy on a GPU. The connection is the lease, and closes with the mapping."""
    try:
        ask(connection, "attach", path, names, device=device.uuid, nested=losses.nested)
        with connection.receive() as message:
            listing = message.body["listing"]
            tensors = _tensors_of(listing, losses)
            memory = device.attach(message.descriptors[0], listing["bytes"], connection.close)
    except BaseException:
        connection.close()
        raise
    for tensor, entry in zip(tensors, listing["tensors"], strict=True):
        tensor.memory, tensor.offset = memory, entry["at"]
    return listing["named"], tensors


def read(
    connection: Connection,
    path: bytes,
    names: list[str] | None,
    device: Device | None,
    losses: Losses,
    *,
    share: bool,
    copy_on_write: bool,
    strings: bool,
) -> tuple[bool, list[Tensor]]:
    """Map what is to be shared and can be, and copy the rest."""
    with contextlib.closing(connection):
        ask(connection, "share" if share else "load", path, names, strings=strings, nested=losses.nested)
        listing, mappings = _receive_listing(connection, copy_on_write)
        tensors = _tensors_of(listing, losses)
        copied: list[tuple[int, Tensor]] = []
        for tensor, entry in zip(tensors, listing["tensors"], strict=True):
            if tensor.same_as is not None:
                continue
            if "mapping" in entry:
                tensor.memory = mappings[entry["mapping"]]
                tensor.offset, tensor.strides = entry["at"], entry.get("strides")
            elif share and tensor.size == 0:
                tensor.memory = NOTHING
            else:
                copied.append((entry["at"], tensor))
        give_memory([tensor for _, tensor in copied], device)
        Copying(connection, {at: tensor for at, tensor in copied if tensor.size > 0}).run()
        return listing["named"], tensors


def _receive_listing(connection: Connection, copy_on_write: bool) -> tuple[Any, list[NDArray[numpy.uint8]]]:
    mappings: list[NDArray[numpy.uint8]] = []
    while True:
        with connection.receive() as message:
            if "listing" in message.body:
                return message.body["listing"], mappings
            for descriptor, (start, end) in zip(message.descriptors, message.body["map"], strict=True):
                mappings.append(map_file(descriptor, start, end, copy_on_write))
