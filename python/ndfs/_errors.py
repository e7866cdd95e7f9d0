import errno

# For failures that the kernel reports, where there is an errno and nothing else.
_KINDS: dict[int | None, str] = {
    errno.ESTALE: "changed",
    errno.ENOENT: "not_found",
    errno.EACCES: "permission",
    errno.EISDIR: "directory",
}


def escape(text: str) -> str:
    """Spell out what could command a terminal, as the ndfs command does."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


class CheckpointWarning(UserWarning):
    """The result of `load` or `share` lacks something of its checkpoint."""

    __module__ = "ndfs"


class SharingWarning(UserWarning):
    """`share` had to copy most of a checkpoint, so other processes cannot use the same memory."""

    __module__ = "ndfs"


class Error(OSError):
    """A failure, with the reason that the daemon, the driver or `ndfs save` gave.

    `kind` and `errno` say what went wrong in a `load` or a `share`:

        "not_found"    ENOENT  the path, a tensor or a view does not exist
        "changed"      ESTALE  the file was replaced or deleted meanwhile: try again
        "permission"   EACCES  the store or the daemon refuses this user
        "unavailable"  EIO     the store did not answer: try again later
        "corrupt"      EIO     the file is damaged or cut short
        "unsupported"  EIO     ndfs does not read such a file, or a tensor in it that is needed
        "limit"        EIO     the file is over one of the limits of ndfs
        "directory"    EISDIR  the path is a folder with no checkpoint, or with several

    For any other failure `kind` is None.
    """

    __module__ = "ndfs"

    def __init__(self, *args: object) -> None:
        super().__init__(*(escape(arg) if isinstance(arg, str) else arg for arg in args))
        self.kind: str | None = _KINDS.get(self.errno)


class DaemonEnded(Error):
    """The daemon hung up without an answer."""


def failure(kind: str, message: str) -> Error:
    """Return an error of one of the kinds that have EIO."""
    error = Error(errno.EIO, message)
    error.kind = kind
    return error
