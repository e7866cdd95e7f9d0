"""Matches a model's tensors with a checkpoint's, and finds all that is wrong before any is filled."""

import dataclasses
import itertools
import re
from collections.abc import Hashable
from typing import Any

import torch

from . import _meta
from ._dtypes import DTYPES, DType
from ._offers import Stored
from ._shards import Runs, Sharding, is_dtensor, local_of, runs_of_dtensor
from ._targets import can_cast, why_unfillable

# An error names this many of each kind of problem, and counts the rest.
_NAMED = 8


@dataclasses.dataclass
class Slot:
    """Elements of the model. Where weights are tied, they have several names and may be several objects."""

    # Why it cannot be filled, if so.
    unfillable: str | None
    names: list[str] = dataclasses.field(default_factory=list)
    tensors: list[Any] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Match:
    slot: Slot
    stored: Stored
    runs: Runs
    # The type in which the elements arrive. It differs from the stored one if they are dequantized.
    dtype: DType


class Matching:
    def __init__(self, model: torch.nn.Module, stored: list[Stored], prefix: str, sharding: Sharding) -> None:
        self._model, self._prefix, self._sharding, self._all_stored = model, prefix, sharding, stored
        self._stored = {t.name.removeprefix(prefix): t for t in stored if t.name.startswith(prefix)}
        self.matches: list[Match] = []
        # Meta tensors that get their values from elsewhere than the checkpoint.
        self.computed: list[tuple[Slot, torch.Tensor]] = []
        self._misfits: list[str] = []
        # Why each name is missing, if there is more to say than that the checkpoint lacks it.
        self._missing: dict[str, str | None] = {}
        # This comes first, since FSDP's hook puts the sharded parameters back.
        state, self._unsaved = model.state_dict(keep_vars=True), dict(_meta.unsaved_buffers(model))
        self._owned: dict[Hashable, Slot] = {}
        # The slots of the model's own objects, by id. The slots keep those alive.
        self._slots: dict[int, Slot] = {}
        for tensor in itertools.chain(model.parameters(), model.buffers()):
            unfillable = why_unfillable(tensor)
            identity = id(tensor) if unfillable else _identity(tensor)
            self._slots[id(tensor)] = self._owned.setdefault(identity, Slot(unfillable))
            self._slots[id(tensor)].tensors.append(tensor)
        self._match_state(state)
        self._match_unsaved()
        self.missing = [name for name in (state | self._unsaved) if name in self._missing]
        self.unexpected = [name for name in self._stored if name not in state]
        self.matches.sort(key=lambda match: match.stored.position)

    def _match_state(self, state: dict[str, Any]) -> None:
        for name, value in state.items():
            slot = self._slots.get(id(value))
            if not slot and isinstance(value, torch.Tensor) and not why_unfillable(value):
                slot = self._owned.get(_identity(value))
            # Filling a copy that a hook has made would change nothing.
            if reason := slot.unfillable if slot else "it is no parameter or buffer":
                self._missing[name] = f"{reason}: use load_state_dict"
            elif slot:
                slot.names.append(name)
        for slot in self._owned.values():
            if not slot.names or self._match(slot):
                continue
            if not slot.names[0].endswith("num_batches_tracked"):
                self._missing.update(dict.fromkeys(slot.names))
            elif slot.tensors[0].is_meta:  # batch norms accept checkpoints that are older than this counter
                self.computed.append((slot, torch.zeros((), device="cpu")))

    def _match_unsaved(self) -> None:
        slots = []
        for name, buffer in self._unsaved.items():
            if buffer.is_meta and not (slot := self._slots[id(buffer)]).names:
                slot.names.append(name)
                slots.append(slot)
        values = _meta.initial_values(self._model, [slot.names[0] for slot in slots])
        for slot in slots:
            if (name := slot.names[0]) in values and not is_dtensor(slot.tensors[0]):
                self.computed.append((slot, values[name]))
            elif not self._match(slot):
                self._missing[name] = "it is a non-persistent meta buffer that no reset_parameters() sets"

    def _match(self, slot: Slot) -> bool:
        """Return whether the checkpoint has the slot. Its last name wins, as in load_state_dict."""
        tensor, found = slot.tensors[0], [name for name in slot.names if name in self._stored]
        axis = None if is_dtensor(tensor) else self._sharding.axis_of(slot.names, tensor.ndim)
        matches = [self._fit(slot, name, axis) for name in found]
        if matches and matches[-1]:
            self.matches.append(matches[-1])
        return bool(found)

    def _fit(self, slot: Slot, name: str, axis: int | None) -> Match | None:
        tensor, stored = slot.tensors[0], self._stored[name]
        # Old versions of torch stored a scalar with one axis.
        shape = () if stored.shape == (1,) and tensor.ndim == 0 else stored.shape
        axis = axis if len(shape) == tensor.ndim else None
        runs = self._sharding.runs(shape, axis)
        ours = [len(run) for (run,) in runs]
        if ours != list(tensor.shape):
            misfit = f"{name!r} has the shape {list(tensor.shape)}, but is stored as {list(stored.shape)}"
            if axis is not None:
                misfit += f", of which rank {self._sharding.rank} of {self._sharding.world} gets {ours}"
            self._misfits.append(misfit)
            return None
        dtype = stored.dtype
        if dtype is None or (stored.quantized and str(tensor.dtype) != f"torch.{dtype.name}"):
            dtype = DTYPES["float32"]
        if not can_cast(dtype, tensor.dtype):
            self._misfits.append(
                f"{name!r} is stored as {dtype.name}, which cannot be cast to {tensor.dtype}"
            )
            return None
        if is_dtensor(tensor):
            runs = runs_of_dtensor(tensor)
            ours, local = [sum(map(len, axis)) for axis in runs], list(local_of(tensor).shape)
            if ours != local and not (0 in ours and 0 in local):
                self._misfits.append(f"{name!r} holds {local} on this rank, where its placements give {ours}")
                return None
        return Match(slot, stored, runs, dtype)

    def problems(self, strict: bool) -> list[str]:
        problems = [_some(self._misfits, "; ")] if self._misfits else []
        if not strict:
            return problems
        if absent := [name for name in self.missing if not self._missing[name]]:
            problems.append(
                f"it lacks {_some([repr(self._prefix + name) for name in absent])}{self._advice(absent[0])}"
            )
        if unfillable := [
            f"{name!r} cannot be filled, as {why}" for name, why in self._missing.items() if why
        ]:
            problems.append(_some(unfillable, "; "))
        if extra := [repr(self._prefix + name) for name in self.unexpected if not self._is_obsolete(name)]:
            problems.append(f"the model has no place for {_some(extra)}")
        return problems

    def _advice(self, name: str) -> str:
        starts = (t.name.removesuffix(name) for t in self._all_stored if t.name.endswith(name))
        return next((f" (try prefix={start!r})" for start in starts if start[-1:] in ".:/"), "")

    def _is_obsolete(self, name: str) -> bool:
        """Return whether the model says that it no longer saves this name, as transformers' models do."""
        patterns = getattr(self._model, "_keys_to_ignore_on_load_unexpected", None) or ()
        return name in self._unsaved or any(re.search(pattern, name) for pattern in patterns)


def _identity(tensor: Any) -> Hashable:
    """Return a key that is equal for two tensors if they are the same view of the same memory."""
    local = local_of(tensor)
    # Unlike an address, this tells apart storages that are empty or on the meta device.
    storage = local.untyped_storage()._cdata
    return storage, local.storage_offset(), local.shape, local.stride(), local.dtype


def _some(items: list[str], separator: str = ", ") -> str:
    more = f" and {len(items) - _NAMED} more" if len(items) > _NAMED else ""
    return separator.join(items[:_NAMED]) + more
