"""Chooses among the entries of an index.json, by the rules of internal/tree/names.go."""

import fnmatch
from typing import Any

Entry = dict[str, Any]


def stem_of(entry: Entry) -> str:
    return str(entry["file"]).removesuffix(".npy")


def pick(index: dict[str, Any], names: list[str]) -> tuple[list[Entry], list[Entry]]:
    """Return the entries that names choose, and the skipped ones that their patterns match.

    Each gains "spec", its file's name without .npy, and "by_pattern". A name that chooses
    nothing is a KeyError.
    """
    by_stem = {stem_of(entry): entry for entry in index["tensors"]}
    by_name = {entry["name"]: entry for entry in index["tensors"]}
    chosen: list[Entry] = []
    skipped: list[Entry] = []
    for name in names:
        start, bare = name.partition("@")[0], name.removesuffix(".npy")
        starts, operations = ([start, bare], "") if start == name else ([start], bare[len(start) :])
        exact = [
            (table[start], operations) for start in starts for table in (by_stem, by_name) if start in table
        ]
        if name in by_name:
            exact.append((by_name[name], ""))
        if exact:
            found, operations = [exact[0][0]], exact[0][1]
        else:
            found, lost = _match(index, starts)
            skipped += [entry for entry in lost if entry not in skipped]
        if "/" in operations:
            raise KeyError(name)
        chosen += [{**entry, "spec": stem_of(entry) + operations, "by_pattern": not exact} for entry in found]
    taken, kept = {entry["spec"] for entry in chosen if not entry["by_pattern"]}, []
    for entry in chosen:
        if not (entry["by_pattern"] and entry["spec"] in taken):
            kept.append(entry)
            taken.add(entry["spec"])
    return kept, skipped


def _match(index: dict[str, Any], patterns: list[str]) -> tuple[list[Entry], list[Entry]]:
    if all(entry["name"] != patterns[0] for entry in index["skipped"]):
        for pattern in patterns:
            found = [
                entry
                for entry in index["tensors"]
                if fnmatch.fnmatchcase(entry["name"], pattern) or fnmatch.fnmatchcase(stem_of(entry), pattern)
            ]
            lost = [entry for entry in index["skipped"] if fnmatch.fnmatchcase(entry["name"], pattern)]
            if found or lost:
                return found, lost
    raise KeyError(patterns[0])
