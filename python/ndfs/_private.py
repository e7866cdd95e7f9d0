"""The private daemon, which serves the paths that no mount does.

The first call that needs one starts it, and forks inherit it. It ends with the process that
started it, as internal/daemon/private.go describes. A fork that lives longer starts its own.
"""

import atexit
import contextlib
import os
import socket
import subprocess
import threading

from . import _program
from ._errors import DaemonEnded, Error
from ._wire import Connection

# How long an exit waits for a daemon. The daemon's own limit for writing its cache is shorter.
_EXIT_SECONDS = 3
# Enough for the reason of a failure, or the start of a crash's trace.
_COMPLAINT_BYTES = 1000

# The lock guards the other two. A signal's handler may take it again.
_lock = threading.RLock()
_current: "_Daemon | None" = None
# The daemons that this process has started, and has not yet waited for.
_children: list[subprocess.Popen[bytes]] = []


class PrivateDaemonEnded(DaemonEnded):
    """The next connection starts another."""


def connect() -> Connection:
    """Connect to a daemon that has this process's present credentials."""
    global _current
    with _lock:
        if _current and (connection := _current.connect()):
            return connection
        if _current:
            _current.retire()
        _children[:] = [child for child in _children if child.poll() is None]
        _current = _Daemon()
        if connection := _current.connect():
            return connection
        raise _current.ended()


class _Daemon:
    def __init__(self) -> None:
        command = _program.command("private-daemon")
        self._variables: tuple[str, ...] = ()
        self._retired = False
        ours, theirs = socket.socketpair()
        self._listener = Connection(ours)
        # The daemon must not block on this pipe, which is read only once it has ended.
        reading, writing = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        self._stderr = open(reading, "rb", buffering=0)  # noqa: SIM115
        try:
            with theirs, open(writing, "wb", buffering=0) as stderr:
                # In a session of its own, it gets no Ctrl-C that is meant for the job.
                process = subprocess.Popen(
                    command,
                    stdin=theirs.fileno(),
                    stdout=subprocess.DEVNULL,
                    stderr=stderr,
                    start_new_session=True,
                )
            _children.append(process)
            with self._listener.receive() as greeting:
                self._variables = tuple(greeting.body["variables"])
        except BaseException as error:
            reason = str(error)
            if isinstance(error, DaemonEnded):
                status = process.wait()
                reason = self._complaint() or f"it ended with status {status}"
            self.retire()
            if not isinstance(error, OSError):
                raise
            if "private-daemon" in reason and "command" in reason:
                reason = "it is older than this client: install both from one release"
            raise Error(f"cannot start {command[0]} as a private daemon: {reason}") from error
        self._settings = self._present_settings()

    def _present_settings(self) -> object:
        variables = {name: os.environ.get(name) for name in os.environ if name.startswith(self._variables)}
        return os.geteuid(), os.getegid(), variables

    def connect(self) -> Connection | None:
        """Return None if the daemon has ended, or was started with other settings."""
        if self._retired or self._settings != self._present_settings():
            return None
        ours, theirs = socket.socketpair()
        connection = Connection(ours, self.ended)
        with theirs:
            if self._listener.pass_socket(theirs):
                return connection
        connection.close()
        return None

    def ended(self) -> Error:
        with _lock:
            complaint = self._complaint()
            self.retire()
        reason = "the private ndfs daemon ended before it had answered"
        return PrivateDaemonEnded(f"{reason}: {complaint}" if complaint else reason)

    def _complaint(self) -> str:
        return "" if self._retired else _program.complaint(self._stderr.read(_COMPLAINT_BYTES) or b"")

    def retire(self) -> None:
        """Stop using the daemon. If this process started it, it answers what is under way and ends."""
        self._retired = True
        self._listener.close()
        self._stderr.close()


@atexit.register
def _end_daemons() -> None:
    """Wait for the daemons, so that the cache has what they fetched when the next program starts."""
    with _lock:
        if _current:
            _current.retire()
        for child in _children:
            with contextlib.suppress(PermissionError, subprocess.TimeoutExpired):
                child.terminate()
                child.wait(_EXIT_SECONDS)


def _after_fork() -> None:
    for child in _children:
        child.poll()  # which finds that it is no child of the fork, and so will not warn that it runs
    _children.clear()
    _lock.release()


os.register_at_fork(before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_after_fork)
