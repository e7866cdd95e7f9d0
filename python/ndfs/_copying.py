"""Answers the daemon's calls to copy ranges of files into tensors."""

import bisect
import contextlib
from collections.abc import Iterable

from ._arrays import Tensor
from ._errors import Error
from ._memory import Source
from ._wire import Connection, Message
from ._workers import copiers


class Copying:
    """Copies the ranges that the daemon offers, side by side, while it fetches the next."""

    def __init__(self, connection: Connection, tensors: dict[int, Tensor]) -> None:
        """`tensors` has each tensor that is not empty, by its offset in the packing."""
        self._connection, self._tensors, self._starts = connection, tensors, sorted(tensors)
        self._failures: list[BaseException] = []

    def run(self) -> None:
        # The threads end first, and then the messages that none of them took up are closed.
        with contextlib.ExitStack() as messages, copiers() as pool:
            try:
                while not (message := messages.enter_context(self._connection.receive())).body.get("done"):
                    pool.submit(self._copy, message)
            except Error:
                if self._failures:
                    raise self._failures.pop(0) from None
                raise

    def _copy(self, message: Message) -> None:
        try:
            with message:
                for tensor, at, source in self._parts(message):
                    tensor.fill(at, source)
            self._connection.send({}, message.call)
        except BaseException as error:
            self._failures.append(error)
            self._connection.hang_up()

    def _parts(self, message: Message) -> Iterable[tuple[Tensor, int, Source]]:
        """Join the ranges of each tensor. One range may end within an element, but a message never does."""
        parts: dict[int, tuple[Tensor, int, Source]] = {}
        for file, offset, length, at in message.body.pop("copy"):
            start = self._starts[bisect.bisect(self._starts, at) - 1]
            if start not in parts:
                parts[start] = self._tensors[start], at - start, Source()
            parts[start][2].add(message.descriptors[file], offset, length)
        return parts.values()
