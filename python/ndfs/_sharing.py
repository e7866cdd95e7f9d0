"""Tells the caller of `share` when most of the result is a private copy after all."""

import collections
import shlex
import shutil
import warnings
from typing import Any

from ._arrays import Tensor
from ._errors import SharingWarning, escape

_SAVE = "`{ndfs} save NEW.safetensors {path}` writes a file that can be shared"

# The causes that a daemon gives, and NO_SOCKET, each with its cure.
NO_SOCKET = "no_socket"
_CAUSES = {
    "unaligned": f"they lie at offsets that are not multiples of their item sizes. {_SAVE}",
    "encoded": f"the file does not hold them as plain arrays. {_SAVE}",
    "no_room": "the cache has no room for them, or their file system cannot map files. "
    "Raise --cache-size, which for a path outside a mount is set in NDFS_OPTIONS",
    NO_SOCKET: "the socket of its mount cannot be reached. Bind it to the same path here, or pass socket=",
}

_warned: set[str] = set()


def warn_of_copies(path: str, tensors: list[Tensor], entries: list[dict[str, Any]], stacklevel: int) -> None:
    """Warn once for each path. A slice or a cast that needs a copy does not count."""
    total, count, copied = 0, 0, 0
    sizes: collections.Counter[str] = collections.Counter()
    for tensor, entry in zip(tensors, entries, strict=True):
        if tensor.same_as is None and tensor.size > 0:
            total, count = total + tensor.size, count + 1
            if entry.get("unshared") in _CAUSES:
                sizes[entry["unshared"]] += tensor.size
                copied += 1
    if 2 * sizes.total() <= total or path in _warned:
        return
    # A wheel keeps the command to itself.
    ndfs = "ndfs" if shutil.which("ndfs") else "python -m ndfs"
    cause = _CAUSES[max(sizes, key=sizes.__getitem__)].format(ndfs=ndfs, path=shlex.quote(path))
    message = f"{path}: share had to copy {copied} of {count} tensors into this process, because {cause}"
    warnings.warn(escape(message), SharingWarning, stacklevel + 1)
    _warned.add(path)
