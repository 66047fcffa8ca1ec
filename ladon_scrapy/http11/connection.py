"""One HTTP/1.1 connection. httptools (llhttp) does the parsing."""

import asyncio
from collections.abc import Iterable
from time import monotonic
from typing import Any, Protocol, cast

import httptools
from scrapy.exceptions import DownloadFailedError, ResponseDataLossError

from ladon_scrapy.http11.errors import Refused

MAX_HEAD_BYTES = 512 * 1024


class Listener(Protocol):
    def begin(
        self,
        status: int,
        reason: str | None,
        protocol: str,
        lines: Iterable[tuple[bytes, bytes]],
        length: int | None,
    ) -> None: ...

    def add(self, chunk: bytes) -> None: ...


class Connection(asyncio.Protocol):
    """Carries one exchange at a time. Any byte that answers no request closes it."""

    transport: asyncio.Transport

    def __init__(self) -> None:
        self.is_open = True
        self.is_reusable = False
        self.heard_at = 0.0
        self.peer: str | None = None
        self.certificate: bytes | None = None
        self._done: asyncio.Future[None] | None = None
        self._parser: Any = None
        self._loop = asyncio.get_running_loop()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self.peer = (transport.get_extra_info("peername") or [None])[0]
        if tls := transport.get_extra_info("ssl_object"):
            self.certificate = tls.getpeercert(binary_form=True)

    def send(
        self, message: bytes, listener: Listener, *, head_only: bool
    ) -> "asyncio.Future[None]":
        """Write a request. The future is done when the listener has had the whole response."""
        if self._parser is None:
            self._new_parser()
        done = self._done = self._loop.create_future()
        self._listener, self._head_only = listener, head_only
        self._in_body = self._ends_at_close = self._doubtful = self.is_reusable = False
        self._head = bytearray()
        self._lines: list[tuple[bytes, bytes]] = []
        self._reason = b""
        self.heard_at = monotonic()
        if self.is_open:
            self.transport.write(message)
        else:
            self.connection_lost(None)
        return done

    def _new_parser(self) -> None:
        self._parser = httptools.HttpResponseParser(self)
        self._parser.set_dangerous_leniencies(  # what browsers put up with
            lenient_headers=True,
            lenient_chunked_length=True,
            lenient_optional_cr_before_lf=True,
            lenient_spaces_after_chunk_size=True,
        )

    def fail(self, error: Exception) -> None:
        self._finish(error)
        self.close()

    def close(self) -> None:
        self.is_open = self.is_reusable = False
        self._parser = None
        self.transport.abort()

    def _finish(self, error: Exception | None = None) -> None:
        done, self._done = self._done, None
        if done is not None and not done.done():
            done.set_exception(error) if error else done.set_result(None)

    def data_received(self, data: bytes) -> None:
        if self._done is None or self._done.done():
            self.close()
            return
        self.heard_at = monotonic()
        if not self._doubtful or self._in_body:
            self._parse(data)
        if not self._in_body and self._done is not None:
            self._head += data
            if len(self._head) > MAX_HEAD_BYTES:
                self.fail(Refused(f"the response's headers are over {MAX_HEAD_BYTES:,} bytes"))
            elif self._doubtful:
                self._parse_with_one_length()

    def _parse(self, data: bytes) -> None:
        try:
            self._parser.feed_data(data)
        except httptools.HttpParserCallbackError as error:  # the listener raised, or a guard below
            self.fail(cast(Exception, error.__context__ or error))
        except (httptools.HttpParserError, httptools.HttpParserUpgrade) as error:
            if self._doubtful or "Duplicate Content-Length" not in str(error):
                self.fail(DownloadFailedError(f"the response is not valid HTTP: {error}"))
            self._doubtful = True

    def _parse_with_one_length(self) -> None:
        """RFC 9110, section 8.6, allows the same length twice. The parser does not."""
        head, blank, body = bytes(self._head).partition(b"\r\n\r\n")
        if blank:
            self._lines, self._reason = [], b""
            self._new_parser()
            self._parse(b"\r\n".join(dict.fromkeys(head.split(b"\r\n"))) + blank + body)

    def connection_lost(self, error: Exception | None) -> None:
        self.is_open = self.is_reusable = False
        self._parser = None
        if self._done is None:
            return
        if not self._in_body:
            how = "reset" if error else "closed"
            self._finish(DownloadFailedError(f"the connection was {how} before a response"))
        elif self._ends_at_close and error is None:
            self._finish()
        else:
            self._finish(ResponseDataLossError("the body was cut short"))

    # The parser's callbacks

    def on_message_begin(self) -> None:
        if self._done is None:
            raise DownloadFailedError("a response to no request")

    def on_status(self, reason: bytes) -> None:
        self._reason += reason

    def on_header(self, name: bytes, value: bytes) -> None:
        if not self._in_body:  # or it is a trailer
            self._lines.append((name, value.rstrip()))

    def on_headers_complete(self) -> None:
        parser, lines, reason = self._parser, self._lines, self._reason.decode("latin-1")
        if (status := parser.get_status_code()) < 200:  # an interim response
            self._lines, self._reason = [], b""
            return
        length, chunked = None, False
        for name, value in lines:
            if len(name) == 14 and name.lower() == b"content-length":
                length = int(value)
            elif len(name) == 17 and name.lower() == b"transfer-encoding":
                chunked = value.lower().endswith(b"chunked")
        self._in_body, self._ends_at_close = True, length is None and not chunked
        if chunked and length is not None:  # RFC 9112, section 6.3
            self._doubtful, length = True, None
        self._listener.begin(status, reason, f"HTTP/{parser.get_http_version()}", lines, length)
        if self._head_only:  # the parser cannot be told that no body follows
            self.on_message_complete()
            self._parser = None

    def on_body(self, chunk: bytes) -> None:
        if self._done is None:
            raise DownloadFailedError("a body where none may be")
        self._listener.add(chunk)

    def on_message_complete(self) -> None:
        if self._in_body and self._done is not None:
            # If the answer came before the request was all sent, the rest would start the next one.
            sent = not self.transport.get_write_buffer_size()
            self.is_reusable = sent and not self._doubtful and self._parser.should_keep_alive()
            self._finish()
