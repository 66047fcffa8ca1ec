"""Many small sites, each on a loopback address of its own. Some are dead and some are slow."""

import asyncio
import contextlib
import functools
import resource
import socket
import threading
from dataclasses import dataclass

from ports import free_port

_SLOW_SECONDS = 0.5


@dataclass
class ManySites:
    count: int
    pages: int
    port: int

    def address(self, n):
        return f"127.1.{n // 250}.{n % 250 + 1}"

    def url(self, n):
        return f"http://{self.address(n)}:{self.port}/"

    def is_dead(self, n):
        return n % 50 == 7

    def is_slow(self, n):
        return n % 50 == 8

    @property
    def urls(self):
        return [self.url(n) for n in range(self.count)]

    @property
    def dead_urls(self):
        return [self.url(n) for n in range(self.count) if self.is_dead(n)]

    @property
    def page_urls(self):
        paths = ["", *(f"p{page}" for page in range(1, self.pages))]
        return [self.url(n) + p for n in range(self.count) if not self.is_dead(n) for p in paths]

    def answer(self, n, path):
        if path != "/" and not path.startswith("/p"):
            return b"HTTP/1.1 404 Not Found\r\nContent-Length: 0\r\n\r\n"
        links = "".join(f'<a href="p{page}">Page {page}</a>' for page in range(1, self.pages))
        links += f'<a href="{self.url((n + 1) % self.count)}">A friend</a>'
        text = f"<p>This is {path} of site {n}, which has little to say.</p>" * 40
        body = f"<html><title>Site {n}</title><nav>{links}</nav><main>{text}</main></html>"
        head = f"HTTP/1.1 200 OK\r\nContent-Type: text/html\r\nContent-Length: {len(body)}"
        return f"{head}\r\n\r\n{body}".encode()


@contextlib.contextmanager
def many_sites(count, pages):
    """A dead site's port is bound, so that it stays ours, but does not listen."""
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(limits[0], min(limits[1], 3 * count + 1000))
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, limits[1]))
    sites, loop, ended = (
        ManySites(count, pages, free_port()),
        asyncio.new_event_loop(),
        asyncio.Event(),
    )
    sockets = [socket.socket() for _ in range(count)]

    async def talk(n, reader, writer):
        errors = OSError, asyncio.IncompleteReadError, asyncio.CancelledError
        with contextlib.closing(writer), contextlib.suppress(*errors):
            while True:
                path = (await reader.readuntil(b"\r\n\r\n")).split()[1].decode()
                if sites.is_slow(n):
                    await asyncio.sleep(_SLOW_SECONDS)
                writer.write(sites.answer(n, path))

    async def serve():
        servers = [
            await asyncio.start_server(functools.partial(talk, n), sock=sockets[n])
            for n in range(count)
            if not sites.is_dead(n)
        ]
        await ended.wait()
        for server in servers:
            server.close()

    def run():
        with asyncio.Runner(loop_factory=lambda: loop) as runner:
            runner.run(serve())

    for n, each in enumerate(sockets):
        each.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        each.bind((sites.address(n), sites.port))
        if not sites.is_dead(n):
            each.listen()
    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    try:
        yield sites
    finally:
        loop.call_soon_threadsafe(ended.set)
        thread.join()
        for each in sockets:
            each.close()
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
