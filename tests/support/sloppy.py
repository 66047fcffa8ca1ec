"""Responses that bend or break HTTP/1.1, and a server that sends them byte for byte."""

import contextlib
import gzip
import socket
import socketserver
import threading
import time
import zlib
from dataclasses import dataclass

import brotli

PAGE = b"<p>hello, world</p>\n" * 2
OK = b"HTTP/1.1 200 OK\r\n"
LENGTH = b"Content-Length: 40\r\n"
CHUNKED = b"Transfer-Encoding: chunked\r\n"
CHUNKS = b"a\r\n%b\r\n1e\r\n%b\r\n0\r\n\r\n" % (PAGE[:10], PAGE[10:])
GZIP, ZLIB = gzip.compress(PAGE, mtime=0), zlib.compress(PAGE)
BARE = ZLIB[2:-4]


@dataclass
class Case:
    data: bytes
    body: bytes | None = PAGE
    """``None`` where the response must be an error."""
    closes: bool = False
    """Otherwise the server leaves the connection open, so the framing must end the response."""
    is_cut: bool = False


def status(line):
    return Case(line + b"\r\n" + LENGTH + b"\r\n" + PAGE)


def field(line):
    return Case(OK + line + b"\r\n" + LENGTH + b"\r\n" + PAGE)


def framed(lines, data=PAGE, **options):
    return Case(OK + lines + b"\r\n\r\n" + data, **options)


def chunks(data, **options):
    return Case(OK + CHUNKED + b"\r\n" + data.replace(b"@", PAGE), **options)


def coded(name, data, **options):
    lines = b"Content-Encoding: %b\r\nContent-Length: %d" % (name, len(data))
    return framed(lines, data, **options)


def one_chunk(data):
    return b"%x\r\n%b\r\n0\r\n\r\n" % (len(data), data)


def moved(lines, data=b"", **options):
    return Case(
        b"HTTP/1.1 302 Found\r\nLocation: /plain\r\n%b\r\n\r\n%b" % (lines, data), **options
    )


PLAIN = status(b"HTTP/1.1 200 OK").data
BAD = {"body": None, "closes": True}
CUT = {**BAD, "is_cut": True}

CASES = {
    "plain": Case(PLAIN),
    # The status line
    "two spaces before the status": status(b"HTTP/1.1  200 OK"),
    "two spaces before the reason": status(b"HTTP/1.1 200  OK"),
    "tabs in the status line": status(b"HTTP/1.1\t200\tOK"),
    "no reason": status(b"HTTP/1.1 200"),
    "an empty reason": status(b"HTTP/1.1 200 "),
    "a reason with no space": status(b"HTTP/1.1 200OK"),
    "a Latin-1 reason": status(b"HTTP/1.1 200 Tr\xe8s bien"),
    "a control character in the reason": status(b"HTTP/1.1 200 O\x01K"),
    "a long reason": status(b"HTTP/1.1 200 " + b"K" * 9000),
    "a substatus of IIS": status(b"HTTP/1.1 404.3 Not Found"),
    "status 999": status(b"HTTP/1.1 999 Denied"),
    "status 600": status(b"HTTP/1.1 600 Odd"),
    "a lower-case protocol": status(b"http/1.1 200 OK"),
    "HTTP/1.0": status(b"HTTP/1.0 200 OK"),
    "HTTP/1.2": status(b"HTTP/1.2 200 OK"),
    "HTTP/2": status(b"HTTP/2 200"),
    "HTTP/2.0": status(b"HTTP/2.0 200 OK"),
    "no version": status(b"HTTP 200 OK"),
    "a blank line first": status(b"\r\nHTTP/1.1 200 OK"),
    "two blank lines first": status(b"\r\n\r\nHTTP/1.1 200 OK"),
    "a space first": status(b" HTTP/1.1 200 OK"),
    "a BOM first": status(b"\xef\xbb\xbfHTTP/1.1 200 OK"),
    "the status line twice": status(b"HTTP/1.1 200 OK\r\nHTTP/1.1 200 OK"),
    # Interim responses
    "100": Case(b"HTTP/1.1 100 Continue\r\n\r\n" + PLAIN),
    "100 twice": Case(b"HTTP/1.1 100 Continue\r\n\r\n" * 2 + PLAIN),
    "100 with a length": Case(b"HTTP/1.1 100 Continue\r\nContent-Length: 0\r\n\r\n" + PLAIN),
    "102": Case(b"HTTP/1.1 102 Processing\r\n\r\n" + PLAIN),
    "199": Case(b"HTTP/1.1 199 Other\r\n\r\n" + PLAIN),
    "a sloppy 103": Case(b"HTTP/1.1 103 Early\r\nLink : <a>\r\n\r\n" + PLAIN),
    "100 before a sloppy head": Case(b"HTTP/1.1 100 Continue\r\n\r\n" + field(b"A B: c").data),
    # Fields
    "a space before the colon": field(b"X-Frame-Options : SAMEORIGIN"),
    "a tab before the colon": field(b"X-A\t: 1"),
    "a space in a name": field(b"Cache Control: x"),
    "no colon": field(b"just words"),
    "a PHP warning": field(b"<b>Warning</b>: headers already sent"),
    "no name": field(b": value"),
    "a pseudo-header": field(b":status: 200"),
    "no value": field(b"X-A:"),
    "a blank value": field(b"X-A:   "),
    "no space after the colon": field(b"X-A:1"),
    "brackets in a name": field(b"X-A[0]: 1"),
    "quotes around a name": field(b'"X-A": 1'),
    "a slash in a name": field(b"text/html: 1"),
    "a UTF-8 name": field("Größe: 1".encode()),
    "a Latin-1 value": field(b"X-A: K\xf6ln"),
    "a control character in a value": field(b"X-A: a\x01b"),
    "DEL in a value": field(b"X-A: a\x7fb"),
    "NUL in a value": field(b"X-A: a\0b"),
    "a bare CR in a value": field(b"X-A: a\rb"),
    "two CRs end a line": field(b"X-A: 1\r"),
    "a folded value": field(b"X-A: 1\r\n 2\r\n\t3"),
    "a fold that looks like a length": field(b"X-A: 1\r\n Content-Length: 3"),
    "a fold after a bad name": field(b"X A: 1\r\n 2"),
    "an indented first field": field(b" X-A: 1"),
    "a line of spaces": field(b"X-A: 1\r\n  "),
    "a value of 60 KB": field(b"X-A: " + b"v" * 60_000),
    "500 fields": field(b"\r\n".join(b"X-%d: 1" % n for n in range(500))),
    "an offer to upgrade": field(b"Upgrade: h2,h2c\r\nConnection: Upgrade"),
    "close and keep-alive": field(b"Connection: close\r\nConnection: keep-alive"),
    "a scrambled Connection": field(b"nnCoection: close"),
    "a meaningless Keep-Alive": field(b"Keep-Alive: timeout=soon"),
    "a meaningless cookie": field(b"Set-Cookie: ;;=; Expires=never; Max-Age=x"),
    "a meaningless type": field(b"Content-Type: \xff; charset=\xfe"),
    "bare line feeds": Case(b"HTTP/1.1 200 OK\nContent-Length: 40\n\n" + PAGE),
    "mixed line ends": Case(OK + b"X-A: 1\nContent-Length: 40\n\r\n" + PAGE),
    "a line feed ends the head": Case(OK + LENGTH + b"\n" + PAGE),
    # Content-Length
    "the length twice": field(b"Content-Length: 40"),
    "the length twice, in another case": field(b"content-length: 40"),
    "the length twice, once padded": field(b"Content-Length: 040"),
    "the length as a list": framed(b"Content-Length: 40, 40"),
    "the length and a comma": framed(b"Content-Length: 40,"),
    "a length with zeros": framed(b"Content-Length: " + b"0" * 30 + b"40"),
    "a length with a plus": framed(b"Content-Length: +40"),
    "a length in quotes": framed(b'Content-Length: "40"'),
    "a length and a tab": framed(b"Content-Length:\t40\t"),
    "a folded length": framed(b"Content-Length:\r\n 40"),
    "a space before the length's colon": framed(b"Content-Length : 40"),
    "a length with a unit": framed(b"Content-Length: 40 bytes", closes=True),
    "a length with a semicolon": framed(b"Content-Length: 40;", closes=True),
    "a decimal length": framed(b"Content-Length: 40.0", closes=True),
    "a length that is a word": framed(b"Content-Length: unknown", closes=True),
    "a negative length": framed(b"Content-Length: -1", closes=True),
    "an empty length": framed(b"Content-Length:", closes=True),
    "no length": framed(b"X-A: 1", closes=True),
    "no fields": Case(OK + b"\r\n" + PAGE, closes=True),
    "a length of nothing": framed(b"Content-Length: 0", b"", body=b""),
    "junk after the body": Case(PLAIN + b"\r\njunk"),
    "a second response": Case(PLAIN + OK + b"Content-Length: 5\r\n\r\nwrong"),
    "204 with a length": Case(b"HTTP/1.1 204 None\r\n" + LENGTH + b"\r\n", b""),
    "304 that is chunked": Case(b"HTTP/1.1 304 Same\r\n" + CHUNKED + b"\r\n", b""),
    # Transfer-Encoding
    "chunked and a tab": framed(b"Transfer-Encoding: chunked\t", CHUNKS),
    "chunked and a space": framed(b"Transfer-Encoding: chunked ", CHUNKS),
    "chunked in capitals": framed(b"TRANSFER-ENCODING: CHUNKED", CHUNKS),
    "chunked twice": framed(CHUNKED + CHUNKED.strip(), CHUNKS),
    "chunked as a list": framed(b"Transfer-Encoding: chunked, chunked", CHUNKS),
    "chunked after identity": framed(b"Transfer-Encoding: identity, chunked", CHUNKS),
    "a space before chunked's colon": framed(b"Transfer-Encoding : chunked", CHUNKS),
    "chunked after a length": framed(b"Content-Length: 9\r\n" + CHUNKED.strip(), CHUNKS),
    "chunked before a length": framed(CHUNKED + b"Content-Length: 900", CHUNKS),
    "chunked and a bad length": framed(CHUNKED + b"Content-Length: x", CHUNKS),
    "chunked in HTTP/1.0": Case(b"HTTP/1.0 200 OK\r\n" + CHUNKED + b"\r\n" + CHUNKS),
    "gzip as a transfer coding": framed(b"Transfer-Encoding: gzip, chunked", one_chunk(GZIP)),
    "identity with a length": field(b"Transfer-Encoding: identity"),
    "identity with no length": framed(b"Transfer-Encoding: identity", closes=True),
    "an unknown transfer coding with a length": field(b"Transfer-Encoding: 8bit"),
    "an empty transfer coding": field(b"Transfer-Encoding:"),
    # Chunks
    "a size in capitals": chunks(CHUNKS.replace(b"1e", b"1E")),
    "a size with zeros": chunks(b"00000028\r\n@\r\n000\r\n\r\n"),
    "a size and spaces": chunks(b"28  \r\n@\r\n0 \r\n\r\n"),
    "a size and a tab": chunks(b"28\t\r\n@\r\n0\r\n\r\n"),
    "an indented size": chunks(b"  28\r\n@\r\n0\r\n\r\n"),
    "an extension": chunks(b"28;a=b\r\n@\r\n0;c\r\n\r\n"),
    "an extension with spaces": chunks(b"28 ; a = b\r\n@\r\n0\r\n\r\n"),
    "an empty extension": chunks(b"28;\r\n@\r\n0\r\n\r\n"),
    "an extension with an open quote": chunks(b'28;a="b\r\n@\r\n0\r\n\r\n'),
    "a line feed ends a size": chunks(b"28\n@\r\n0\n\r\n"),
    "line feeds in all chunks": chunks(b"28\n@\n0\n\n"),
    "a trailer": chunks(b"28\r\n@\r\n0\r\nX-Late: 1\r\n\r\n"),
    "a sloppy trailer": chunks(b"28\r\n@\r\n0\r\nno colon\r\nA B: c\r\n\r\n"),
    "a length as a trailer": chunks(b"28\r\n@\r\n0\r\nContent-Length: 3\r\n\r\n"),
    "a close after the last chunk": chunks(b"28\r\n@\r\n0\r\n", closes=True),
    "silence after the last chunk": chunks(b"28\r\n@\r\n0\r\n"),
    "junk after the chunks": chunks(CHUNKS + b"junk"),
    "only the last chunk": chunks(b"0\r\n\r\n", body=b""),
    # Compression
    "gzip in capitals": coded(b"GZIP", GZIP),
    "x-gzip": coded(b"x-gzip", GZIP),
    "gzip with no trailer": coded(b"gzip", GZIP[:-8]),
    "gzip with half a trailer": coded(b"gzip", GZIP[:-4]),
    "gzip and junk": coded(b"gzip", GZIP + b"\r\n<!-- cached -->"),
    "gzip and zeros": coded(b"gzip", GZIP + bytes(9)),
    "gzip in two members": coded(b"gzip", gzip.compress(PAGE[:7]) + gzip.compress(PAGE[7:])),
    "gzip twice": coded(b"gzip, gzip", gzip.compress(GZIP)),
    "gzip of nothing": coded(b"gzip", b"", body=b""),
    "gzip in chunks": framed(CHUNKED + b"Content-Encoding: gzip", one_chunk(GZIP)),
    "zlib named gzip": coded(b"gzip", ZLIB),
    "gzip named deflate": coded(b"deflate", GZIP),
    "deflate with no wrapper": coded(b"deflate", BARE),
    "deflate with no trailer": coded(b"deflate", ZLIB[:-4]),
    "deflate with half a trailer": coded(b"deflate", ZLIB[:-1]),
    "deflate and junk": coded(b"deflate", ZLIB + b"\n"),
    "brotli over gzip": coded(b"gzip, br", brotli.compress(GZIP)),
    "the coding identity": coded(b"identity", PAGE),
    "the coding none": coded(b"none", PAGE),
    "a charset as the coding": coded(b"UTF-8", PAGE),
    "an empty coding": coded(b"", PAGE),
    # Redirects
    "a redirect with a short body": moved(b"Content-Length: 99", b"gone", closes=True),
    "a redirect whose body never comes": moved(b"Content-Length: 99"),
    "a redirect with no last chunk": moved(CHUNKED.strip(), b"4\r\ngone\r\n", closes=True),
    "a redirect with no length": moved(b"X-A: 1"),
    "a redirect that is not gzip": moved(b"Content-Encoding: gzip\r\nContent-Length: 2", b"no"),
    # What must be an error
    "nothing": Case(b"", **BAD),
    "another protocol": Case(b"SSH-2.0-OpenSSH\r\n", None),
    "a page with no head": Case(PAGE, **BAD),
    "a status of two digits": Case(b"HTTP/1.1 20 OK\r\n\r\n" + PAGE, **BAD),
    "a status that is a word": Case(b"HTTP/1.1 OK\r\n\r\n" + PAGE, **BAD),
    "only an interim response": Case(b"HTTP/1.1 100 Continue\r\n\r\n", **BAD),
    "lengths that disagree": framed(LENGTH + b"Content-Length: 7", **BAD),
    "a list of lengths that disagree": framed(b"Content-Length: 7, 40", **BAD),
    "an unknown transfer coding": framed(b"Transfer-Encoding: chunkde", CHUNKS, **BAD),
    "chunked that is not": chunks(b"@", **BAD),
    "a chunk longer than its size": chunks(b"20\r\n@\r\n0\r\n\r\n", **BAD),
    "a negative size": chunks(b"-28\r\n@\r\n0\r\n\r\n", **BAD),
    "an endless size": chunks(b"28;" + b"x" * 70_000, body=None),
    "gzip that is not": coded(b"gzip", PAGE, **BAD),
    "gzip with a wrong checksum": coded(b"gzip", GZIP[:-8] + bytes(4) + GZIP[-4:], **BAD),
    "brotli and junk": coded(b"br", brotli.compress(PAGE) + b"\n", **BAD),
    "half a head": Case(OK + b"Content-Le", **CUT),
    "a head with no end": Case(OK + b"X-A: 1\r\n", **CUT),
    "a short body": Case(PLAIN[:-1], **CUT),
    "a short body under a sloppy head": Case(field(b"A B: c").data[:-1], **CUT),
    "a short body under a malformed length": framed(b"Content-Length: 41 bytes", **CUT),
    "a short body under a sloppy length": framed(b"Content-Length : 41", **CUT),
    "half a chunk": chunks(b"29\r\n@", **CUT),
    "no last chunk": chunks(b"28\r\n@\r\n", **CUT),
    "half of gzip": coded(b"gzip", GZIP[:-12], **CUT),
    "half of deflate": coded(b"deflate", ZLIB[:-8], **CUT),
    "half of bare deflate": coded(b"deflate", BARE[:-3], **CUT),
    "half of brotli": coded(b"br", brotli.compress(PAGE)[:-3], **CUT),
}


class _Handler(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True
    timeout = 30

    def handle(self):
        with contextlib.suppress(OSError):
            while line := self.rfile.readline():
                while self.rfile.readline().strip():
                    pass
                pieces, closes = self.server.answers[line.split()[1].decode()]
                for number, piece in enumerate(pieces):
                    time.sleep(0.0003 if number else 0)
                    self.wfile.write(piece)
                if closes:
                    self.connection.shutdown(socket.SHUT_WR)
                    self.rfile.read()


class RawServer(socketserver.ThreadingTCPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answers = {"/plain": ([PLAIN], False)}
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def url_of(self, pieces, closes):
        """A URL that is answered with these writes."""
        self.answers[path := f"/{len(self.answers)}"] = pieces, closes
        return f"http://127.0.0.1:{self.server_address[1]}{path}"

    def __exit__(self, *exc_info):
        self.shutdown()
        self.server_close()
