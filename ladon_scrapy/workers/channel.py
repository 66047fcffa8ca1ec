"""Messages between the driver and one worker, sent in batches and received in order."""

import asyncio
import pickle
import socket
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self, cast

_HEADER = 8


class Channel(ABC):
    """A message is the name of one of the other end's ``handlers``, and its arguments."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.handlers: dict[str, Callable[..., object]] = {}
        self.ended: asyncio.Future[Exception | None] = self._loop.create_future()
        """Done when the connection is over. Its result is the error of a handler, if one raised."""
        self._outbox: list[tuple[Any, ...]] = []
        self._soon = False
        self._timer: asyncio.TimerHandle | None = None

    def send(self, *message: Any) -> None:
        """Send it with the other messages of this iteration of the loop."""
        self._outbox.append(message)
        if not self._soon:
            self._soon = True
            self._loop.call_soon(self.flush)

    def send_within(self, seconds: float, *message: Any) -> None:
        """Larger batches cost the receiver less for each message."""
        self._outbox.append(message)
        if self._timer is None:
            self._timer = self._loop.call_later(seconds, self.flush)

    def flush(self) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        batch = self._outbox
        self._outbox = []
        self._soon = False
        if batch and not self.ended.done():
            self._write(pickle.dumps(batch, pickle.HIGHEST_PROTOCOL))

    def _received(self, batch: bytes | bytearray) -> None:
        if self.ended.done():
            return
        try:
            for name, *arguments in pickle.loads(batch):
                self.handlers[name](*arguments)
        except Exception as error:
            self.abort(error)

    def abort(self, error: Exception | None = None) -> None:
        if not self.ended.done():
            self.ended.set_result(error)
            self._disconnect()

    @abstractmethod
    def start(self) -> None:
        """Begin to receive, now that the handlers are set."""

    @abstractmethod
    def _write(self, batch: bytes) -> None: ...

    @abstractmethod
    def _disconnect(self) -> None: ...


class SocketChannel(Channel, asyncio.Protocol):
    """One end of a socket pair. Each batch is preceded by its length."""

    def __init__(self) -> None:
        super().__init__()
        self._buffer = bytearray()
        self._is_started = False

    @classmethod
    async def over(cls, end: socket.socket) -> Self:
        return (await asyncio.get_running_loop().create_connection(cls, sock=end))[1]

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)

    def start(self) -> None:
        self._is_started = True
        self.data_received(b"")

    def data_received(self, data: bytes) -> None:
        buffer = self._buffer
        buffer += data
        while self._is_started:
            end = _HEADER + int.from_bytes(buffer[:_HEADER])
            if len(buffer) < end:
                return
            batch = buffer[_HEADER:end]
            del buffer[:end]
            self._received(batch)

    def connection_lost(self, error: Exception | None) -> None:
        self.abort()

    def _write(self, batch: bytes) -> None:
        if not self._transport.is_closing():
            self._transport.write(len(batch).to_bytes(_HEADER) + batch)

    def _disconnect(self) -> None:
        self._transport.abort()
