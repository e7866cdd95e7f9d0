class Error(OSError):
    """A failure, with the reason that the daemon, the driver or `ndfs save` gave.

    Its errno is ENOENT when the path, a tensor or a view does not exist.
    """

    __module__ = "ndfs"
