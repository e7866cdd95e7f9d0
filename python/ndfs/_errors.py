import errno

# For failures that the kernel reports, where there is an errno and nothing else.
_KINDS: dict[int | None, str] = {
    errno.ESTALE: "changed",
    errno.ENOENT: "not_found",
    errno.EACCES: "permission",
}


class Error(OSError):
    """A failure, with the reason that the daemon, the driver or `ndfs save` gave.

    `kind` and `errno` say what went wrong in a `load` or a `share`:

        "not_found"    ENOENT  the path, a tensor or a view does not exist
        "changed"      ESTALE  the file was replaced or deleted meanwhile: try again
        "permission"   EACCES  the store or the daemon refuses this user
        "unavailable"  EIO     the store did not answer: try again later
        "corrupt"      EIO     the file is damaged or cut short
        "unsupported"  EIO     ndfs does not read such a file
        "limit"        EIO     the file is over one of the limits of ndfs
        "directory"    EISDIR  the path is a directory, and not a container

    For any other failure `kind` is None.
    """

    __module__ = "ndfs"

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        self.kind: str | None = _KINDS.get(self.errno)
