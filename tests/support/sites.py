"""Real servers on loopback that do as a test says, and record what arrived and when."""

import contextlib
import json
import select
import socket
import struct
import threading
import time
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from urllib.parse import urlsplit

from ports import free_port


@dataclass
class Hit:
    at: float
    method: str
    target: str
    headers: Message
    body: bytes

    @property
    def path(self):
        return urlsplit(self.target).path


def reply(body=b"", status=200, headers=None, delay=0.0):
    """A route that answers with this. A dict or list is sent as JSON."""
    if isinstance(body, dict | list):
        body, headers = json.dumps(body), {"Content-Type": "application/json", **(headers or {})}
    data = body.encode() if isinstance(body, str) else body

    def route(call):
        time.sleep(delay)
        call.start(status, {"Content-Length": len(data), **(headers or {})})
        if call.command != "HEAD":
            call.wfile.write(data)

    return route


def redirect(location, status=302, **headers):
    return reply(status=status, headers={"Location": location, **headers})


def reset(call):
    call.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    call.close_connection = True
    call.rfile.close()
    call.connection.close()


def cut(call):
    call.start(200, {"Content-Length": 100})
    call.wfile.write(b"only this")
    call.close_connection = True


def drip(count, pause):
    def route(call):
        call.start(200, {"Content-Length": count})
        for _ in range(count):
            call.wfile.write(b"x")
            time.sleep(pause)

    return route


def in_turn(*routes):
    """Each route once, and then the last one for ever."""
    left = list(routes)
    return lambda call: (left.pop(0) if len(left) > 1 else left[0])(call)


class _Call(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    timeout = 60

    def start(self, status, headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, str(value))
        self.server.site.leave(self)
        self.end_headers()

    def do_GET(self):
        site, at = self.server.site, time.monotonic()
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.hit = Hit(at, self.command, self.path, self.headers, body)
        site.enter(self)
        try:
            usual = reply(status=404) if self.hit.path == "/robots.txt" else site.default
            site.routes.get(self.hit.path, usual)(self)
        finally:
            site.leave(self)

    do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = do_PROPFIND = do_CONNECT = do_GET
    do_OPTIONS = do_GET

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 512

    def process_request(self, request, address):
        self.site.connections.append(request)
        super().process_request(request, address)

    def handle_error(self, request, address):
        pass


class Site:
    def __init__(self, host="127.0.0.1", tls=None):
        self.routes, self.hits, self.connections = {}, [], []
        self.default = lambda call: reply(call.hit.path)(call)
        self.most_at_once = 0
        self._open, self._lock = set(), threading.Lock()
        self._address, self._tls = (host, free_port()), tls
        self.start()
        self.host = f"{host}:{self._address[1]}"
        self.url = f"{'https' if tls else 'http'}://{self.host}"

    def start(self):
        self._server = _Server(self._address, _Call)
        self._server.site = self
        if self._tls:
            self._server.socket = self._tls.wrap_socket(self._server.socket, server_side=True)
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
        for connection in self.connections:
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)

    def enter(self, call):
        with self._lock:
            self.hits.append(call.hit)
            self._open.add(call)
            self.most_at_once = max(self.most_at_once, len(self._open))

    def leave(self, call):
        with self._lock:
            self._open.discard(call)

    def __truediv__(self, path):
        return f"{self.url}/{path}"

    def to(self, path):
        return [hit for hit in self.hits if hit.path == path]

    @property
    def paths(self):
        return [hit.path for hit in self.hits if hit.path != "/robots.txt"]

    def gaps(self):
        return [b - a for a, b in pairwise(sorted(hit.at for hit in self.hits))]


def _splice(one, other):
    with other:
        while readable := select.select([one, other], [], [], 30)[0]:
            for source in readable:
                if not (data := source.recv(65536)):
                    return
                (other if source is one else one).sendall(data)


def _loopback(host, port):
    assert host == "localhost" or host.startswith("127."), host
    return socket.create_connection((host, int(port)))


def proxy_route(credentials=None):
    """Makes a site an HTTP proxy, for loopback addresses only."""

    def route(call):
        if credentials and call.headers["Proxy-Authorization"] != credentials:
            return reply(status=407)(call)
        call.close_connection = True
        if call.command == "CONNECT":
            upstream = _loopback(*call.path.rsplit(":", 1))
            call.start(200, {})
        else:
            url = urlsplit(call.path)
            upstream = _loopback(url.hostname, url.port)
            lines = [f"{call.command} {url._replace(scheme='', netloc='').geturl()} HTTP/1.1"]
            dropped = ("proxy-authorization", "connection")
            lines += [f"{k}: {v}" for k, v in call.headers.items() if k.lower() not in dropped]
            head = "\r\n".join([*lines, "Via: test-proxy", "Connection: close", "", ""])
            upstream.sendall(head.encode() + call.hit.body)
            with upstream, upstream.makefile("rb") as answer:
                status, _, rest = answer.read().partition(b"\r\n")
            return call.wfile.write(status + b"\r\nConnection: close\r\n" + rest)
        return _splice(call.connection, upstream)

    return route


@contextlib.contextmanager
def socks_proxy(seen):
    """A SOCKS5 proxy that asks for a password, and notes (user, password, host) in ``seen``."""

    def serve(client):
        with client, contextlib.suppress(OSError):
            read = client.makefile("rb", buffering=0).read
            read(read(2)[1])
            client.sendall(b"\x05\x02")
            user = read(read(2)[1])
            password = read(read(1)[0])
            client.sendall(b"\x01\x00")
            host = socket.inet_ntoa(read(4)) if read(4)[3] == 1 else read(read(1)[0]).decode()
            upstream = _loopback(host, int.from_bytes(read(2)))
            seen.append((user.decode(), password.decode(), host))
            client.sendall(b"\x05\x00\x00\x01" + bytes(6))
            _splice(client, upstream)

    def accept():
        with contextlib.suppress(OSError):
            for _ in range(100):
                threading.Thread(target=serve, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        (acceptor := threading.Thread(target=accept, daemon=True)).start()
        try:
            yield listener.getsockname()[1]
        finally:  # closing alone leaves it in accept(), on a descriptor that will be reused
            with contextlib.suppress(OSError):
                listener.shutdown(socket.SHUT_RDWR)
            acceptor.join(1)
