"""One HTTP/1.1 connection."""

import asyncio
import ssl
from math import inf
from time import monotonic
from typing import Protocol, cast

from scrapy.exceptions import DownloadFailedError, ResponseDataLossError

from ladon_scrapy.http11.chunks import ChunkDecoder
from ladon_scrapy.http11.errors import Refused, StaleConnectionError
from ladon_scrapy.http11.head import HEAD_END, LEADING_JUNK, Head, invalid

MAX_HEAD_BYTES = 512 * 1024
# How long to wait for bytes that only the connection's reuse needs: a redirect's body, trailers.
_OPTIONAL_SECONDS = 0.25


class Listener(Protocol):
    needs_body: bool
    """False, after ``begin``, for a redirect that will be followed."""

    def begin(self, head: Head) -> None: ...

    def add(self, chunk: bytes) -> None: ...

    def timed_out(self, connecting: bool, reading: bool) -> Exception: ...


class Connection(asyncio.Protocol):
    """Carries one exchange at a time. Any byte that answers no request closes it."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.is_open = True
        self.is_reused = False
        self.idle_seconds = 0.0
        """How long after the last response another request may be sent."""
        self.heard_at = 0.0
        self.peer: str | None = None
        self.certificate: bytes | None = None
        self._done: asyncio.Future[None] | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._timer_due = self._deadline = self._silence = inf
        self._loop = asyncio.get_running_loop()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.peer = (transport.get_extra_info("peername") or [None])[0]
        if tls := transport.get_extra_info("ssl_object"):
            self.certificate = tls.getpeercert(binary_form=True)

    def send(self, message: bytes, listener: Listener, *, head_only: bool) -> asyncio.Future[None]:
        """Write a request. The future is done when the listener has had the whole response."""
        done = self._done = self._loop.create_future()
        self._listener, self._head_only = listener, head_only
        self._head: Head | None = None
        self._chunks: ChunkDecoder | None = None
        self._buffer: bytearray | None = None
        self._head_bytes = self._body_bytes = 0
        self.idle_seconds, self.heard_at = 0, monotonic()
        if self.is_open:
            self.transport.write(message)
        else:
            self.connection_lost(None)
        return done

    def set_timeouts(self, deadline: float, silence: float) -> None:
        """Fail the exchange at this moment, or when no byte has come for this many seconds."""
        self._deadline, self._silence = deadline, silence
        due = min(deadline, self.heard_at + silence)
        # An earlier exchange's timer is left to run, since a new one takes microseconds.
        if due < self._timer_due and self._done is not None:
            self._cancel_timer()
            self._timer_due = due
            delay = min(max(due - monotonic(), 0.001), 86400)
            self._timer = self._loop.call_later(delay, self._check_timeouts)

    def _check_timeouts(self) -> None:
        self._timer_due, now = inf, monotonic()
        if now < min(self._deadline, self.heard_at + self._silence):
            self.set_timeouts(self._deadline, self._silence)
        elif self._done is not None:
            self.fail(self._listener.timed_out(connecting=False, reading=now < self._deadline))

    def _cancel_timer(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def fail(self, error: Exception) -> None:
        """End the exchange. It still succeeds if only a chunked body's trailers are missing."""
        if self._done is not None:
            self._finish(None if self._chunks and self._chunks.has_all_data else error)
        self.close()

    def close(self) -> None:
        self.is_open, self.idle_seconds = False, 0
        self._cancel_timer()
        self.transport.abort()

    def _finish(self, error: Exception | None = None) -> None:
        done, self._done, self._chunks = self._done, None, None
        if done is not None and not done.done():
            done.set_exception(error) if error else done.set_result(None)
        del self._listener  # an idle connection must not keep the last body in memory

    def data_received(self, data: bytes) -> None:
        if self._done is None or self._done.done():
            self.close()
            return
        self.heard_at = monotonic()
        try:
            if self._head is None:
                self._read_head(data)
            else:
                self._read_body(self._head, data)
        except Exception as error:  # the response is invalid, or the listener raised
            self.fail(error)

    def _read_head(self, data: bytes) -> None:
        self._head_bytes += len(data)
        if self._buffer:  # the head comes in pieces
            searched = max(len(self._buffer) - 8, 0)
            self._buffer += data
            if not HEAD_END.search(self._buffer, searched):
                self._wait_for_head(self._buffer)
                return
            data = bytes(self._buffer)
        while end := HEAD_END.search(data := data.lstrip(LEADING_JUNK)):
            stop = end.end()
            if self._head_bytes - len(data) + stop > MAX_HEAD_BYTES:
                break
            head, data = Head(data[:stop]), data[stop:]
            if not 100 <= head.status < 200:  # or it is an interim response
                self._begin(head, data)
                return
        self._wait_for_head(bytearray(data))

    def _wait_for_head(self, start: bytearray) -> None:
        if self._head_bytes > MAX_HEAD_BYTES:
            raise Refused(f"the response's headers are over {MAX_HEAD_BYTES:,} bytes")
        if not b"HTTP".startswith(start[:4].upper()):
            raise invalid(f"it starts with {bytes(start[:40])!r}")
        self._buffer = start

    def _begin(self, head: Head, data: bytes) -> None:
        self._head, self._buffer, listener = head, None, self._listener
        listener.begin(head)
        if self._head_only or head.status in (204, 304):
            self._complete(head, data)
            return
        if head.chunked:
            self._chunks = ChunkDecoder(listener.add)
        self._read_body(head, data)
        if not listener.needs_body:
            self._end_soon()

    def _end_soon(self) -> None:
        self.set_timeouts(min(self._deadline, monotonic() + _OPTIONAL_SECONDS), self._silence)

    def _read_body(self, head: Head, data: bytes) -> None:
        if self._chunks is not None:
            if (surplus := self._chunks.feed(data)) is not None:
                self._complete(head, surplus)
            elif self._chunks.has_all_data:
                self._end_soon()
            return
        left = len(data) + 1 if head.length is None else head.length - self._body_bytes
        if piece := data[:left]:
            self._body_bytes += len(piece)
            self._listener.add(piece)
        if len(data) >= left:
            self._complete(head, data[left:])

    def _complete(self, head: Head, surplus: bytes) -> None:
        # If the answer came before the request was all sent, the rest would start the next one.
        if not (surplus or self.transport.get_write_buffer_size()):
            self.idle_seconds = head.idle_seconds
        self._finish()

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open, self.idle_seconds = False, 0
        if self._done is None:
            return
        head = self._head
        if head is None:
            self.fail(self._no_response(error))
        elif error or head.chunked or head.length is not None:
            self.fail(ResponseDataLossError("the body was cut short"))
        elif head.length_at_close not in (None, self._body_bytes):
            self.fail(invalid("its Content-Length is malformed, and is not the body's"))
        else:
            self._finish()

    def _no_response(self, error: Exception | None) -> DownloadFailedError:
        text = f"the connection was {'reset' if error else 'closed'} before a response"
        if isinstance(error, ssl.SSLError):  # how TLS 1.3 refuses a client's certificate
            text += f": {error.reason or error}"
        is_stale = self.is_reused and not self._head_bytes
        return StaleConnectionError(text) if is_stale else DownloadFailedError(text)
