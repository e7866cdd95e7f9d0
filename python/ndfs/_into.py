"""load_into. It imports torch only when it is called."""

import os
import sys
from collections.abc import Mapping
from typing import Any

from ._connect import Path, retried, shown
from ._losses import Losses
from ._offers import offer_of


@retried
def load_into(
    model: Any,
    path: Path,
    *,
    prefix: str = "",
    strict: bool = True,
    shard: Mapping[str, int] | None = None,
    rank: int = 0,
    world: int = 1,
    socket: Path | None = None,
) -> Any:
    """Fill the parameters and buffers of a torch module from a checkpoint, with no second copy.

    path, socket: as for `load`.
    prefix: what the checkpoint's names have before the model's, such as "model.". Others are ignored.
    strict: whether a missing or an unexpected name is an error.
    shard: globs of the model's names, each with the axis along which `torch.chunk` splits the stored
        tensor into `world` parts. The model holds part `rank`. A DTensor needs no entry.

    Values are cast to the model's types, and a tied weight needs only one of its names. Tensors on the
    meta device are replaced by ones on torch's default device.

    The result has `missing_keys` and `unexpected_keys`, as that of `load_state_dict` does. Names and
    shapes are checked before the model is touched. If a read fails later, the model is partly filled.
    """
    if "torch" not in sys.modules or not isinstance(model, sys.modules["torch"].nn.Module):
        raise TypeError(f"model is a torch.nn.Module, not {type(model).__name__}")
    if not isinstance(prefix, str):
        raise TypeError(f"prefix is a string, not {prefix!r}")
    from ._filling import fill
    from ._shards import Sharding

    path, sharding = os.fsdecode(path), Sharding(shard, rank, world)
    losses = Losses(shown(path), strict)
    with offer_of(path, socket) as offer:
        result = fill(model, offer, shown(path), prefix, strict, sharding, losses)
    losses.warn(stacklevel=3)
    return result
