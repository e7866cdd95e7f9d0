"""Finds the ndfs command."""

import os
import shlex
import shutil

from ._errors import Error

# A wheel holds the command here.
_BUNDLED = os.path.join(os.path.dirname(os.path.abspath(__file__)), "bin", "ndfs")


def program() -> str:
    found = _BUNDLED if os.path.exists(_BUNDLED) else shutil.which("ndfs")
    if found is None:
        raise Error(
            "this needs the ndfs command on PATH, since the client was installed without it: "
            "install the command, or a wheel that holds it"
        )
    return found


def command(name: str) -> list[str]:
    """Return the start of a command line, with the flags that NDFS_OPTIONS gives."""
    try:
        return [program(), name, *shlex.split(os.environ.get("NDFS_OPTIONS", ""))]
    except ValueError as error:
        raise Error(f"NDFS_OPTIONS cannot be split as a shell would: {error}") from None


def complaint(said: bytes) -> str:
    """Return the reason in a command's standard error, without its advice on its own arguments."""
    lines = said.decode(errors="replace").split("\n")
    advice = ("For example: ", "Run 'ndfs ")
    return "; ".join(line.removeprefix("ndfs: ") for line in lines if line and not line.startswith(advice))
