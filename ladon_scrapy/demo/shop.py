"""The demo shop's server. It keeps no state, since several processes may share its port."""

import json
import re
import socket
import threading
import zlib
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

from ladon_scrapy.demo.catalogue import articles, html, pages

PORT = 8471
_TYPES = {"txt": "text/plain", "csv": "text/csv"}
_API_PAGE_SIZE = 50
_SESSION_PAGES = 12  # a session expires early, so that the login recipe has to renew it
_MOST_BODY_BYTES = 10_000
_LOGIN = {"token": "7f3a", "user": "demo", "password": "demo"}
_LOGIN_PAGE = html(
    "Log in",
    '<form id="login" method="post" action="/login">'
    f'<input type="hidden" name="token" value="{_LOGIN["token"]}">'
    '<input name="user"><input name="password" type="password"><button>Log in</button></form>',
)


class _Handler(BaseHTTPRequestHandler):
    server: _Server
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        if self.path == "/login":
            self._send(200, _LOGIN_PAGE)
        elif urlsplit(self.path).path == "/api/stock":
            self._send_stock(dict(parse_qsl(urlsplit(self.path).query)))
        elif (page := pages(self.server.day).get(self.path)) is None:
            self._send(404, html("Not found"))
        elif self.path.startswith("/orders/"):
            self._send_private(page)
        else:
            etag = f'"{zlib.crc32(page.encode()):08x}"'
            status = 304 if etag in self.headers.get("If-None-Match", "") else 200
            kind = _TYPES.get(self.path.rpartition(".")[2], "text/html")
            self._send(status, page, {"ETag": etag}, kind)

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not length.isdecimal() or int(length) > _MOST_BODY_BYTES:
            self._send(400, html("Bad request"), {"Connection": "close"})
            return
        body = self.rfile.read(int(length)).decode(errors="replace")
        if self.path == "/api/products":
            self._send_products(body)
        elif self.path != "/login":
            self._send(404, html("Not found"))
        elif _LOGIN.items() <= set(parse_qsl(body)):
            self._send(303, "", {"Location": "/orders/", **_session_cookie(_SESSION_PAGES)})
        else:
            self._send(403, _LOGIN_PAGE)

    def _send_private(self, page: str) -> None:
        if session := re.search(r"\bpages_left=([1-9]\d?)\b", self.headers.get("Cookie", "")):
            self._send(200, page, _session_cookie(int(session[1]) - 1))
        else:
            self._send(302, "", {"Location": "/login"})

    def _send_products(self, body: str) -> None:
        """The request is ``{"after": cursor}``. The cursor is null at first, and after the end."""
        paths = [None, *(article.path for article in articles())]
        try:
            start = paths.index(json.loads(body).get("after"))
        except ValueError, AttributeError:
            self._send(400, '{"error": "after must be null or a cursor"}', kind="application/json")
            return
        end = start + _API_PAGE_SIZE
        rows = [{"id": a.path, "name": a.name, "price": a.price} for a in articles()[start:end]]
        answer = {"products": rows, "next": paths[end] if end < len(articles()) else None}
        self._send(200, json.dumps(answer), kind="application/json")

    def _send_stock(self, query: dict[str, str]) -> None:
        """``since`` leaves out what has not changed since that day, and ``after`` is a cursor."""
        if self.headers.get("Authorization") != "Bearer demo":
            self._send(401, '{"error": "the token is demo"}', kind="application/json")
            return
        since, after = query.get("since", "")[:10], query.get("after", "")
        found = sorted(a for a in articles() if str(a.added) >= since and a.path > after)
        shown = found[:_API_PAGE_SIZE]
        headers = {}
        if len(found) > len(shown):
            more = urlencode(query | {"after": shown[-1].path})
            headers["Link"] = f'</api/stock?{more}>; rel="next"'
        rows = [{"id": a.path, "stock": a.stock, "changed": str(a.added)} for a in shown]
        self._send(200, json.dumps(rows), headers, "application/json")

    def _send(
        self, status: int, text: str, headers: dict[str, str] | None = None, kind: str = "text/html"
    ) -> None:
        body = b"" if status == 304 else text.encode()
        self.send_response(status)
        for name, value in (headers or {}).items():
            self.send_header(name, value)
        if status != 304:
            self.send_header("Content-Type", f"{kind}; charset=utf-8")
            self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Requests are not logged."""


def _session_cookie(pages_left: int) -> dict[str, str]:
    return {"Set-Cookie": f"pages_left={pages_left}; Path=/orders"}


class _Server(ThreadingHTTPServer):
    # The port is fixed so that plans, jobs and recordings outlive a process, and shared so that
    # several demos can run at once.
    allow_reuse_port = hasattr(socket, "SO_REUSEPORT")
    request_queue_size = 128
    day = 1

    def handle_error(self, request: object, client_address: object) -> None:
        """A crawl that stops may close its connection during a response, which is no error."""


@cache
def serve(port: int = PORT, day: int = 1) -> str:
    """Serve the shop on loopback from a background thread, and return its URL."""
    server = _Server(("127.0.0.1", port), _Handler)
    server.day = day
    threading.Thread(target=server.serve_forever, name="demo-shop", daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"
