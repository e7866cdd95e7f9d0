"""Tells the caller what a result lacks, by the rules of internal/tree/losses.go."""

import warnings
from typing import Any

from ._errors import CheckpointWarning, Error, escape, failure

# A warning names this many entries, and counts the rest.
_NAMED = 3


class Losses:
    """What one call of `load` or `share` leaves out."""

    # Whether `check` needs the listing's "structure".
    nested = False

    def __init__(self, path: str, strict: bool) -> None:
        self._path, self._strict = path, strict
        self._lines: list[str] = []
        # The entries of the listing, for each tensor of the result.
        self.entries: list[dict[str, Any]] = []

    def check(self, listing: dict[str, Any], names: list[str]) -> None:
        """Take note of a daemon's listing or an index.json, before the tensors in it are read."""
        if self._strict and "skipped" not in listing:
            raise Error(
                f"{self._path}: the daemon is too old to say what it skips, which strict=True needs: "
                "restart it with the ndfs of this client's release"
            )
        skipped, warned = listing.get("skipped") or [], listing.get("warnings") or []
        lost = [entry for entry in skipped if not entry.get("no_tensor")]
        if lost and (self._strict or not names):
            cause = "strict=True refuses it" if names else "no tensor is left"
            raise self._refusal(f"{cause}, because ndfs cannot read", lost)
        if warned and not names:
            raise self._refusal("it has no tensor to give, and there is a warning about", warned)
        self._lines += [f"leaving out {entry['name']!r}: {entry['reason']}" for entry in skipped]
        by_reason: dict[str, list[str]] = {}
        for entry in warned:
            by_reason.setdefault(entry["reason"], []).append(entry["name"])
        self._lines += [f"{some(alike)}: {reason}" for reason, alike in by_reason.items()]
        self.entries = listing["tensors"]
        entries = zip(names, self.entries, strict=True)
        if quantized := [name for name, entry in entries if entry.get("quantization")]:
            self._lines.append(
                f"{some(quantized)}: quantized, and given as the stored integers, without their scale; "
                'names=["NAME@float32"] gives the real values'
            )

    def _refusal(self, start: str, entries: list[dict[str, Any]]) -> Error:
        names = some([entry["name"] for entry in entries])
        return failure("unsupported", f"{self._path}: {start} {names}: {entries[0]['reason']}")

    def warn(self, stacklevel: int) -> None:
        for line in self._lines:
            warnings.warn(escape(f"{self._path}: {line}"), CheckpointWarning, stacklevel + 1)


def some(names: list[str]) -> str:
    more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
    return ", ".join(map(repr, names[:_NAMED])) + more
