"""The demo's site: 4 departments, 16 shelves and 288 products, made up and always the same."""

import random
import socket
import threading
from datetime import date, timedelta
from functools import cache
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

PORT = 8471
_SHELVES = {
    "Kitchen": ("Kettles", "Knives", "Pans", "Teapots"),
    "Garden": ("Lanterns", "Planters", "Rakes", "Trowels"),
    "Workshop": ("Chisels", "Clamps", "Mallets", "Saws"),
    "Study": ("Inkwells", "Lamps", "Notebooks", "Pens"),
}
_STYLES = ("Alpine", "Café", "Harbour", "Heirloom", "Nordic", "Salt & Pepper")
_SIZES = ("small", "medium", "large")
_TAGS = ("bestseller", "gift", "handmade", "recycled", "repairable")
_PER_PAGE = 10


def _html(title: str, body: str) -> str:
    title = escape(title)
    return f'<!doctype html><meta charset="utf-8"><title>{title}</title><h1>{title}</h1>{body}'


def _links(tag: str, kind: str, links: dict[str, str]) -> str:
    items = "".join(f'<li><a href="{url}">{escape(name)}</a></li>' for url, name in links.items())
    return f'<{tag} class="{kind}">{items}</{tag}>'


def _product(name: str) -> str:
    dice = random.Random(name)
    added = date(2024, 1, 1) + timedelta(dice.randrange(700))
    stock = dice.choice(["available"] * 4 + ["sold-out"])
    tags = "".join(f"<li>{tag}</li>" for tag in dice.sample(_TAGS, dice.randrange(3)))
    stars = f'<p class="rating" data-stars="{dice.randint(25, 50) / 10}"></p>'
    return _html(
        name,
        f'<p class="price">€{dice.randrange(450, 12000) / 100:.2f}</p>'
        f'<p class="stock {stock}">{stock}</p><time datetime="{added}">{added:%d %B %Y}</time>'
        f'{stars if dice.random() < 0.8 else ""}<ul class="tags">{tags}</ul>',
    )


@cache
def pages() -> dict[str, str]:
    """Every page, by its path."""
    departments = {f"/{name.lower()}/": name for name in _SHELVES}
    site = {"/": _html("The Ladon demo shop", _links("nav", "departments", departments))}
    for home, department in departments.items():
        shelves = {f"{home}{name.lower()}/": name for name in _SHELVES[department]}
        site[home] = _html(department, _links("ul", "shelves", shelves))
        for path, shelf in shelves.items():
            singular = shelf.lower().replace("knives", "knifes").removesuffix("s")
            names = [f"{style} {singular}, {size}" for style in _STYLES for size in _SIZES]
            products = [(f"{path}{number}", name) for number, name in enumerate(names, 1)]
            site |= {url: _product(name) for url, name in products}
            for page, start in enumerate(range(0, len(products), _PER_PAGE), 1):
                body = _links("ol", "products", dict(products[start : start + _PER_PAGE]))
                if start + _PER_PAGE < len(products):
                    body += f'<a rel="next" href="?page={page + 1}">More</a>'
                site[path if page == 1 else f"{path}?page={page}"] = _html(shelf, body)
    return site


class _Clerk(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self) -> None:
        page, kind = pages().get(self.path), "text/html"
        if self.path == "/robots.txt":
            page, kind = "User-agent: *\nDisallow: /basket\n", "text/plain"
        body = (page or _html("Not found", "")).encode()
        self.send_response(200 if page else 404)
        self.send_header("Content-Type", f"{kind}; charset=utf-8")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """Say nothing."""


class _Shop(ThreadingHTTPServer):
    # The port is fixed so that plans, jobs and recordings outlive a process, and shared so that
    # several demos can run at once.
    allow_reuse_port = hasattr(socket, "SO_REUSEPORT")
    request_queue_size = 128

    def handle_error(self, request: object, client_address: object) -> None:
        """A crawl that stops hangs up in the middle of a response."""


@cache
def serve(port: int = PORT) -> str:
    """Serve the shop on loopback from a background thread, and return its URL."""
    server = _Shop(("127.0.0.1", port), _Clerk)
    threading.Thread(target=server.serve_forever, name="demo-shop", daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"
