"""The benchmark site, on loopback. It does as little as it can, so as not to be the limit.

/ lists the roots, /root/N its leaves, and /leaf/N is a page. /report says what the server saw.
The other routes are described in shapes.py and updates.py.
"""

import asyncio
import gzip
import json
import random
import socket
import ssl
import struct
import sys
import time
from contextlib import contextmanager, suppress
from functools import cache
from subprocess import PIPE, Popen

import pages
import uvloop

_LIFETIME = 3600


class Site:
    def __init__(self, roots=1, leaves=10, hosts=1, latency=0.0, html=False, tls=None, faults=0.0):
        self.roots, self.leaves, self.hosts = roots, leaves, hosts
        self.latency, self.tls, self.faults = latency, tls, faults
        self.html = gzip.compress(pages.html_page()) if html else None
        self.dice = random.Random(3)
        self.bases, self.arrivals = [], []
        self.open = self.most_open = self.injected = self.sent = self.edition = 0
        self.article = cache(lambda price: gzip.compress(pages.html_page(160, price)))

    def price(self, number):
        """Each edition changes another hundredth of the articles."""
        return 9 + (0 < number % 100 <= self.edition)

    def answer(self, path, request=b""):
        kind, _, number = path[1:].partition("/")
        if kind in ("page", "table", "list", "article", "catalogue", "edit"):
            return getattr(self, f"_{kind}")(int(number), request)
        if kind == "leaf" and self.html:
            return _response(self.html, "text/html; charset=utf-8\r\nContent-Encoding: gzip")
        if kind == "leaf":
            return _response(pages.json_page(number))
        if kind == "root":
            numbers = range(int(number) * self.leaves, (int(number) + 1) * self.leaves)
            return _json([f"{self.bases[n % self.hosts]}/leaf/{n}" for n in numbers])
        if kind == "report":
            seen = {
                "arrivals": self.arrivals,
                "most_open": self.most_open,
                "injected": self.injected,
                "sent": self.sent,
            }
            self.arrivals, self.sent = [], 0
            return _json(seen)
        if kind == "robots.txt":
            return _response(b"User-agent: *\nDisallow: /private/\n", "text/plain")
        return _json([f"{self.bases[0]}/root/{n}" for n in range(self.roots)])

    def _page(self, number, request):
        linked = [0, number // 10, *range(10 * number + 1, min(10 * number + 11, self.leaves))]
        links = json.dumps([f"/page/{n}" for n in linked]).encode()
        return _response(pages.json_page(number)[:-1] + b', "links": %s}' % links)

    def _table(self, number, request):
        rows = range(100 * number, 100 * number + 100)
        return _json([{"id": n, "name": f"item {n}", "price": 9.5, "tags": ["a"]} for n in rows])

    def _list(self, number, request):
        urls = [f"{self.bases[0]}/leaf/{n}" for n in range(10 * number, 10 * number + 10)]
        return _json([urls, 10 * number + 10 < self.leaves and f"/list/{number + 1}"])

    def _catalogue(self, number, request):
        return _json([[n, self.price(n)] for n in range(1000 * number, 1000 * number + 1000)])

    def _article(self, number, request):
        self.arrivals.append(0)
        tag = f'"{number}-{self.price(number)}"'
        kind = f"text/html; charset=utf-8\r\nCache-Control: max-age=0\r\nETag: {tag}"
        if tag.encode() in request:
            return _response(b"", kind, "304 Not Modified")
        return _response(self.article(self.price(number)), f"{kind}\r\nContent-Encoding: gzip")

    def _edit(self, number, request):
        self.edition = number
        return _json(number)


def _json(value):
    return _response(json.dumps(value).encode())


def _response(body, kind="application/json", status="200 OK"):
    head = f"HTTP/1.1 {status}\r\nServer: bench\r\nDate: Sat, 02 Jan 2027 12:00:00 GMT\r\n"
    return f"{head}Content-Type: {kind}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body


class Connection(asyncio.Protocol):
    def __init__(self, site):
        self.site, self.buffer, self.is_open = site, b"", False

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data, arrived=None):
        self.buffer += data
        if not self.buffer.endswith(b"\r\n\r\n"):
            return
        request, self.buffer, site = self.buffer, b"", self.site
        path = request.split(b" ", 2)[1].decode()
        if path.startswith("/leaf"):
            site.arrivals.append(arrived or time.time())
        self.is_open = True
        site.open += 1
        site.most_open = max(site.most_open, site.open)
        if site.faults and path.startswith("/leaf") and site.dice.random() < site.faults:
            site.injected += 1
            site.dice.choice([self.reset, self.stall, self.refuse, self.cut])(path)
        elif site.latency:
            asyncio.get_running_loop().call_later(site.latency, self.send, site.answer(path))
        elif path == "/large":
            self.pouring = asyncio.ensure_future(self.pour())
        else:
            self.send(site.answer(path, request))

    def send(self, response):
        self.site.sent += len(response)
        self.eof_received()
        self.transport.write(response)

    def eof_received(self):
        self.site.open -= self.is_open
        self.is_open = False

    def connection_lost(self, error):
        self.eof_received()

    def reset(self, path):
        linger = struct.pack("ii", 1, 0)
        self.transport.get_extra_info("socket").setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, linger
        )
        self.eof_received()
        self.transport.abort()

    def stall(self, path):
        """Never answer."""

    def refuse(self, path):
        self.send(_response(b"", status="429 Too Many Requests"))

    def cut(self, path):
        self.send(self.site.answer(path)[:-500])
        self.transport.close()

    async def pour(self):
        """1 GiB."""
        self.send(b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n" % 2**30)
        for _ in range(1024):
            self.transport.write(bytes(2**20))
            while self.transport.get_write_buffer_size():
                await asyncio.sleep(0.001)


class StampedTransport:
    """Gives each request the kernel's time of arrival. This process may get to it much later."""

    SO_TIMESTAMPNS = 35

    def __init__(self, listener, site):
        self.socket, self.connection = listener.accept()[0], Connection(site)
        self.write = self.socket.sendall
        self.connection.connection_made(self)
        asyncio.get_running_loop().add_reader(self.socket.fileno(), self.read)

    def read(self):
        with suppress(ConnectionError):
            data, stamps, _, _ = self.socket.recvmsg(65536, 64)
            if data:
                seconds, nanoseconds = struct.unpack("qq", stamps[0][2])
                return self.connection.data_received(data, seconds + nanoseconds / 1e9)
        return self.close()

    def get_extra_info(self, name):
        return self.socket

    def close(self):
        asyncio.get_running_loop().remove_reader(self.socket.fileno())
        self.socket.close()
        self.connection.connection_lost(None)

    abort = close


async def serve_with_stamps(site):
    listener = socket.create_server(("127.0.0.1", 0))
    listener.setsockopt(socket.SOL_SOCKET, StampedTransport.SO_TIMESTAMPNS, 1)
    asyncio.get_running_loop().add_reader(listener.fileno(), StampedTransport, listener, site)
    site.bases.append(f"http://127.0.0.1:{listener.getsockname()[1]}")
    print(site.bases[0], flush=True)
    await asyncio.sleep(_LIFETIME)


async def serve(site):
    context = None
    if site.tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(site.tls)
    servers = []
    for host in (f"127.0.0.{n + 1}" for n in range(site.hosts)):
        loop = asyncio.get_running_loop()
        servers.append(
            await loop.create_server(lambda: Connection(site), host, 0, ssl=context, backlog=1024)
        )
        site.bases.append(
            f"http{'s' * bool(context)}://{host}:{servers[-1].sockets[0].getsockname()[1]}"
        )
    print(site.bases[0], flush=True)
    await asyncio.sleep(_LIFETIME)


@contextmanager
def serving(**options):
    """Run the site in a process of its own, and give its URL."""
    with Popen([sys.executable, __file__, json.dumps(options)], stdout=PIPE, text=True) as process:
        try:
            yield process.stdout.readline().strip()
        finally:
            process.kill()


if __name__ == "__main__":
    chosen = Site(**json.loads(sys.argv[1]))
    uvloop.run((serve_with_stamps if chosen.faults else serve)(chosen))
