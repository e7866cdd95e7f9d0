"""Fills a model from a checkpoint. This module and those that only it uses import torch."""

from typing import Any

import torch

from . import _meta
from ._arrays import Tensor
from ._errors import Error
from ._losses import Losses
from ._matching import Match, Matching, Slot
from ._offers import Offer, View
from ._shards import Box, Sharding, boxes_of, local_of
from ._targets import Targets


def fill(
    model: torch.nn.Module,
    offer: Offer,
    path: str,
    prefix: str,
    strict: bool,
    sharding: Sharding,
    losses: Losses,
) -> Any:
    matching = Matching(model, offer.tensors, prefix, sharding)
    _check_losses(offer, prefix, matching.matches, losses)
    if problems := matching.problems(strict):
        raise Error(f"{path} does not fit the model: {'; '.join(problems)}")
    pieces = [(match, box) for match in matching.matches for box in boxes_of(match.runs)]
    offer.choose([_view(match, box) for match, box in pieces])

    # Meta tensors get twins that have memory, and the model takes those once they are full.
    twins: dict[int, Any] = {}
    for slot in [match.slot for match in matching.matches] + [slot for slot, _ in matching.computed]:
        if slot.tensors[0].is_meta:
            twins |= _meta.twins_of(slot.tensors)

    def memory_of(slot: Slot) -> Any:
        return local_of(twins.get(id(slot.tensors[0]), slot.tensors[0]))

    for slot, values in matching.computed:
        memory_of(slot).copy_(values)
    targets = Targets()
    tensors: list[Tensor] = [
        targets.of(match.stored.name, match.dtype, memory_of(match.slot)[box.local]) for match, box in pieces
    ]
    for match in matching.matches:
        for tensor in match.slot.tensors:
            # A backward pass that needs the old values must fail, as after any other change in place.
            if not tensor.is_meta and not tensor.is_inference():
                torch.autograd.graph.increment_version(tensor)
    targets.synchronize()  # kernels may still be using the old values
    offer.fill(tensors)
    targets.synchronize()  # the casts may still be running
    _meta.replace(model, twins)
    return torch.nn.modules.module._IncompatibleKeys(matching.missing, matching.unexpected)


def _view(match: Match, box: Box) -> View:
    operations = [] if match.dtype == match.stored.dtype else [match.dtype.name]
    if box.stored and tuple(map(len, box.stored)) != match.stored.shape:
        operations.append(",".join(f"{run.start}:{run.stop}" for run in box.stored))
    return View(match.stored, operations)


def _check_losses(offer: Offer, prefix: str, matches: list[Match], losses: Losses) -> None:
    """Only what lies under the prefix counts. A quantized tensor loses nothing if it is dequantized."""
    listing = {
        key: [entry for entry in offer.listing.get(key) or () if entry["name"].startswith(prefix)]
        for key in ("skipped", "warnings")
    }
    tensors = [stored for stored in offer.tensors if stored.name.startswith(prefix)]
    as_stored = {match.stored for match in matches if match.dtype == match.stored.dtype}
    listing["tensors"] = [{"quantization": stored.quantized and stored in as_stored} for stored in tensors]
    losses.check(listing, [stored.name for stored in tensors])
