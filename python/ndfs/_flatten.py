"""Splits nested values into tensors with dotted names, and a structure that _nested.py reads."""

import base64
import collections
import json
import math
import sys
from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy

from ._arrays import DeviceArray, is_torch

# The key of the metadata that holds the structure. docs/saving.md describes this version.
KEY_PREFIX = "ndfs.nested.v"
KEY = f"{KEY_PREFIX}1"
# Deeper values would exhaust Python's stack when they are loaded.
_MAX_DEPTH = 100


def is_tensor(value: object) -> bool:
    is_numpy = isinstance(value, numpy.ndarray | numpy.generic) and not isinstance(value, str | bytes)
    return is_numpy or isinstance(value, DeviceArray) or is_torch(value)


def flatten(state: Any, check: Callable[[str, Any], object]) -> tuple[dict[str, Any], str]:
    """Return the tensors by name, and the structure as JSON. That is empty if the names say it all.

    check gets each name and tensor, and refuses one that cannot be saved.
    """
    walk = _Walk()
    structure = walk.value(state, ())
    # A name goes to the first tensor that has it. The others must not take another's.
    taken = {node[1] for node, _ in walk.found}
    tensors: dict[str, Any] = {}
    places: dict[Hashable, list[list[Any]]] = {}
    for node, tensor in walk.found:
        wanted, number = node[1], 0
        while node[1] in tensors or (number and node[1] in taken):
            number += 1
            node[1] = f"{wanted}~{number}"
        check(wanted, tensor)
        tensors[node[1]] = tensor
        if (place := _place(tensor)) is not None:
            places.setdefault(place, []).append(node)
    ties = [nodes for nodes in places.values() if len(nodes) > 1]
    for number, nodes in enumerate(ties):
        for node in nodes:
            node.append(number)
    is_flat = isinstance(state, Mapping) and all(
        isinstance(k, str) and is_tensor(v) for k, v in state.items()
    )
    return tensors, "" if is_flat and not ties else json.dumps(structure, separators=(",", ":"))


def _place(tensor: Any) -> Hashable:
    """Return a value that is equal for the same view of the same memory, or None."""
    details: tuple[Any, ...]
    if isinstance(tensor, DeviceArray):
        address, details = tensor.address, (tensor.device,)
    elif isinstance(tensor, numpy.ndarray):
        address, details = tensor.ctypes.data, tensor.strides
    elif is_torch(tensor):
        address = tensor.data_ptr()
        details = (tensor.device, tensor.is_conj(), tensor.is_neg(), *tensor.stride())
    else:
        return None
    return (
        (address, str(tensor.dtype), tuple(tensor.shape), details) if address and all(tensor.shape) else None
    )


class _Walk:
    def __init__(self) -> None:
        # Each tensor, with its part of the structure.
        self.found: list[tuple[list[Any], Any]] = []
        self._open: set[int] = set()

    def value(self, value: Any, path: tuple[str, ...], is_key: bool = False) -> Any:
        torch = sys.modules.get("torch")
        if is_key and isinstance(value, numpy.number | numpy.bool_):
            value = value.item()
        if is_tensor(value) and not is_key:
            kind = "array" if isinstance(value, numpy.ndarray) else "tensor"
            node = ["scalar" if isinstance(value, numpy.generic) else kind, ".".join(path) if path else "0"]
            self.found.append((node, value))
            return node
        if value is None or isinstance(value, bool | int | float | complex | str | bytes | bytearray):
            return _plain(value)
        if torch and isinstance(value, torch.dtype | torch.device):
            return [type(value).__name__, str(value).removeprefix("torch.")]
        if not isinstance(value, Mapping | list | tuple | set | frozenset):
            where = "a key or a set's item in" if is_key else "the value"
            raise TypeError(
                f"{where} {_shown(path)} is of type {type(value).__name__}, which cannot be saved: give "
                "tensors, numbers, strings, bytes and None, in dicts, lists, tuples and sets"
            )
        if id(value) in self._open:
            raise ValueError(f"the value {_shown(path)} is a collection that holds itself")
        if len(self._open) == _MAX_DEPTH:
            raise ValueError(f"the value {_shown(path)} is nested more than {_MAX_DEPTH} deep")
        self._open.add(id(value))
        node = self._mapping(value, path) if isinstance(value, Mapping) else self._items(value, path, is_key)
        self._open.remove(id(value))
        return node

    def _mapping(self, mapping: Mapping[Any, Any], path: tuple[str, ...]) -> list[Any]:
        node: list[Any] = ["dict"]
        if isinstance(mapping, collections.Counter):
            node = ["Counter"]
        elif isinstance(mapping, collections.OrderedDict):
            # load_state_dict takes the version of each module from this attribute.
            versions = vars(mapping).get("_metadata")
            node = ["state_dict", self.value(versions, (*path, "_metadata"))] if versions else ["OrderedDict"]
        for key, item in mapping.items():
            node.append(self.value(key, path, is_key=True))
            node.append(self.value(item, (*path, str.__str__(key) if isinstance(key, str) else str(key))))
        return node

    def _items(self, items: Any, path: tuple[str, ...], is_key: bool) -> list[Any]:
        node: list[Any] = [kind.__name__ for kind in (list, tuple, set, frozenset) if isinstance(items, kind)]
        if "torch" in sys.modules and isinstance(items, sys.modules["torch"].Size):
            node = ["Size"]
        is_key = is_key or isinstance(items, set | frozenset)
        for position, item in enumerate(items):
            node.append(self.value(item, path if is_key else (*path, str(position)), is_key))
        return node


def _plain(value: Any) -> Any:
    if isinstance(value, str):
        encoded = str.encode(value, errors="surrogatepass")
        is_utf8 = encoded == str.encode(value, errors="replace")
        return encoded.decode() if is_utf8 else ["text", base64.b64encode(encoded).decode()]
    if isinstance(value, bytes | bytearray):
        return ["bytes", base64.b64encode(value).decode()]
    if isinstance(value, complex):
        return ["complex", _plain(value.real), _plain(value.imag)]
    if isinstance(value, float) and not math.isfinite(value):
        return ["float", str(float(value))]
    if isinstance(value, int) and value.bit_length() > 64:
        return ["int", f"{value:x}"]  # Python refuses a long decimal number
    return value


def _shown(path: tuple[str, ...]) -> str:
    return repr(".".join(path)) if path else "that was given"
