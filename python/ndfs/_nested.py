"""Puts tensors back among the values that they were saved with, for `nested=True`.

The daemon gives one form of structure for a nested save, a PyTorch file and a distributed
checkpoint. It names only kinds of value, and never a class to import or a function to call.
"""

import base64
import collections
import sys
from collections.abc import Callable
from typing import Any

import numpy

from ._arrays import DeviceArray, Framework, Tensor, is_torch
from ._dtypes import DTYPES
from ._errors import Error, failure
from ._losses import Losses, some
from ._save import have_same_bytes

_VERSION = 1
_DICTS: dict[str, Callable[[], Any]] = {
    "dict": dict,
    "OrderedDict": collections.OrderedDict,
    "Counter": collections.Counter,
    "state_dict": collections.OrderedDict,
}


class Nesting(Losses):
    """What one call with `nested=True` leaves out, and the places of what it gives."""

    nested = True

    def check(self, listing: dict[str, Any], names: list[str]) -> None:
        structure = listing.get("structure")
        if structure is None:
            raise Error(
                f"{self._path}: the daemon is too old for nested=True: restart it with the ndfs of this "
                "client's release"
            )
        if structure["version"] != _VERSION:
            raise self._unreadable(
                "unsupported", f"it has version {structure['version']}: upgrade this client"
            )
        if "error" in structure:
            raise self._unreadable("unsupported", structure["error"])
        self._structure, self._names = structure, names
        if "value" in structure:
            # The structure has those entries, or else says by itself that it lacks them.
            restored = set(structure.get("restored", ()))
            skipped = [
                s for s in listing["skipped"] or () if not (s.get("no_tensor") or s["name"] in restored)
            ]
            listing = {**listing, "skipped": skipped}
        super().check(listing, names)

    def restore(self, arrays: list[Any], maker: Framework, flat: Any) -> Any:
        """Return the nested values, given the arrays in the order of the listing."""
        if "value" not in self._structure:
            return flat
        builder = _Builder(self._names, arrays, maker)
        try:
            state = builder.value(self._structure["value"], "")
        except RecursionError:
            raise self._unreadable("limit", "it is nested too deep for Python") from None
        except (ValueError, TypeError, LookupError) as error:
            raise self._unreadable("corrupt", str(error)) from error
        if unplaced := [name for position, name in enumerate(self._names) if position not in builder.placed]:
            if self._strict:
                raise self._unreadable("unsupported", f"it has no place for {some(unplaced)}")
            self._lines.append(f"leaving out {some(unplaced)}: a tensor that has no place in the nesting")
        self._lines += [f"giving None for {some(names)}: {why}" for why, names in builder.missing.items()]
        return state

    def _unreadable(self, kind: str, reason: str) -> Error:
        return failure(
            kind, f"{self._path}: its nesting cannot be read: {reason}. Its tensors load without nested=True"
        )


class _Builder:
    def __init__(self, names: list[str], arrays: list[Any], maker: Framework) -> None:
        self._positions = {name: position for position, name in enumerate(names)}
        self._arrays, self._maker = arrays, maker
        self._ties: dict[int, Any] = {}
        # Each result of _to_numpy, by the identity of its tensor, so that ties stay ties.
        self._converted: dict[int, Any] = {}
        self.placed: set[int] = set()
        # The paths of the values that the structure lacks, by the reason.
        self.missing: dict[str, list[str]] = {}

    def value(self, node: Any, path: str) -> Any:
        """Build a value. Its path ends in a dot."""
        torch = self._maker.torch
        match node:
            case None | bool() | int() | float() | str():
                return node
            case ["tensor" | "array" | "scalar" as kind, int() | str() as which, *tie]:
                return self._as(kind, self._tensor(which, *tie))
            case ["state_dict", versions, *entries]:
                state = self.value(["OrderedDict", *entries], path)
                state._metadata = self.value(versions, f"{path}_metadata.")
                return state
            case [str(kind), *entries] if kind in _DICTS:
                mapping = _DICTS[kind]()
                for key, item in zip(entries[::2], entries[1::2], strict=True):
                    key = self.value(key, path)
                    mapping[key] = self.value(item, f"{path}{key}.")
                return mapping
            case ["list" | "tuple" | "set" | "frozenset" | "Size" as kind, *nodes]:
                items = [self.value(item, f"{path}{position}.") for position, item in enumerate(nodes)]
                if kind in ("tuple", "Size"):
                    return torch.Size(items) if torch and kind == "Size" else tuple(items)
                return items if kind == "list" else _as_set(kind, items)
            case ["int", str(digits)]:
                return int(digits, 16)
            case ["float", str(text)]:
                return float(text)
            case ["complex", real, imaginary]:
                return complex(self.value(real, path), self.value(imaginary, path))
            case ["bytes", str(encoded)]:
                return base64.b64decode(encoded)
            case ["text", str(encoded)]:
                return _as_text(base64.b64decode(encoded))
            case ["dtype", str(name)]:
                dtype = vars(torch).get(name) if torch else None
                return dtype if torch and isinstance(dtype, torch.dtype) else f"torch.{name}"
            case ["device", str(name)]:
                return _as_device(torch, name)
            case ["elements", str(kind), str(type_name), list(shape), strides, str(encoded)]:
                memory = numpy.frombuffer(bytearray(base64.b64decode(encoded)), numpy.uint8)
                tensor = Tensor(path, DTYPES[type_name], tuple(shape), memory=memory, strides=strides)
                return self._as(kind, self._maker.array(tensor, writable=True))
            case ["missing", str(reason)]:
                self.missing.setdefault(reason, []).append(path[:-1])
                return None
        raise ValueError(f"{path[:-1]!r} is a value of no known kind, {str(node)[:40]}")

    def _tensor(self, which: int | str, tie: int | None = None) -> Any:
        position = self._positions.get(which, -1) if isinstance(which, str) else which
        if not 0 <= position < len(self._arrays):
            raise ValueError(f"it needs the tensor {which!r}, which the file lacks")
        self.placed.add(position)
        array = self._arrays[position]
        if tie is None:
            return array
        # Each name has its own bytes in the file, and another program may have changed one of them.
        first = self._ties.setdefault(tie, array)
        return first if first is array or have_same_bytes(first, array) else array

    def _as(self, kind: str, array: Any) -> Any:
        """Give what was NumPy's back to NumPy, such as the state of its generator."""
        if kind == "tensor":
            return array
        if id(array) not in self._converted:
            self._converted[id(array)] = (_to_numpy(array), array)  # which keeps that identity in use
        converted = self._converted[id(array)][0]
        return converted[()] if kind == "scalar" else converted


def _to_numpy(array: Any) -> Any:
    if isinstance(array, DeviceArray):
        return array.numpy()
    if not is_torch(array):
        return array
    dtype = DTYPES[str(array.dtype).removeprefix("torch.")]
    if not dtype.in_numpy:
        array = array.view(getattr(sys.modules["torch"], dtype.carrier.name))
    return array.cpu().numpy().view(dtype.to_numpy())


def _as_set(kind: str, items: list[Any]) -> Any:
    try:
        return set(items) if kind == "set" else frozenset(items)
    except TypeError:  # it held objects, which are now dicts
        return items


def _as_text(encoded: bytes) -> str:
    try:
        return encoded.decode(errors="surrogatepass")
    except UnicodeDecodeError:  # a string of Python 2
        return encoded.decode("latin-1")


def _as_device(torch: Any, name: str) -> Any:
    try:
        return torch.device(name) if torch else name
    except RuntimeError:  # that of a plugin which is not loaded
        return name
