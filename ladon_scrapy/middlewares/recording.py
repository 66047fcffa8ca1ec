"""Recordings: Scrapy's HTTP cache, keeping every response so that a crawl can run offline."""

import hashlib
import sqlite3
from pathlib import Path
from typing import Any, Self

import orjson
from scrapy import Request, Spider, signals
from scrapy.crawler import Crawler
from scrapy.downloadermiddlewares.httpcache import HttpCacheMiddleware
from scrapy.http import Headers, Response
from scrapy.http.response.body_file import BodyFileResponse
from scrapy.settings import Settings

from ladon.base.errors import FatalCallError
from ladon_scrapy.downloader.blocks import VENDOR_HEADERS
from ladon_scrapy.downloader.probes import ROBOTS_REQUEST
from ladon_scrapy.downloader.recording_file import open_recording
from ladon_scrapy.http11.errors import Refused
from ladon_scrapy.http11.exchange import response_class
from ladon_scrapy.middlewares.redirect import without_secrets

# What a parser may need. Any other header may be a cookie, a token or an echo of a key.
_KEPT_HEADERS = {
    b"cache-control",
    b"content-disposition",
    b"content-encoding",
    b"content-language",
    b"content-length",
    b"content-range",
    b"content-type",
    b"date",
    b"etag",
    b"last-modified",
    b"link",
    b"location",
    b"ratelimit",
    b"retry-after",
    *VENDOR_HEADERS,
}
# A rendered page needs the first to read another origin. The others tell a limit from a plain 403.
_KEPT_PREFIXES = (b"access-control-", b"ratelimit-", b"x-ratelimit-", b"x-rate-limit-")
_KEPT_SUFFIXES = (b"-count", b"-page", b"-pages", b"-total")
_PIECE = 4 * 1024**2


class RecordingMiddleware(HttpCacheMiddleware):
    """With ``LADON_RECORD`` every request goes out, and with ``LADON_REPLAY`` none does."""

    def __init__(self, crawler: Crawler) -> None:
        record, replay = crawler.settings["LADON_RECORD"], crawler.settings["LADON_REPLAY"]
        settings = {
            "HTTPCACHE_ENABLED": bool(record or replay),
            "HTTPCACHE_STORAGE": RecordingStorage,
        }
        super().__init__(Settings({**settings, "HTTPCACHE_DIR": record or replay}), crawler.stats)
        self.crawler = crawler
        self._replays = bool(replay)
        self._folder = record or replay
        crawler.signals.connect(self.spider_opened, signals.spider_opened)
        crawler.signals.connect(self.spider_closed, signals.spider_closed)

    @classmethod
    def from_crawler(cls, crawler: Crawler) -> Self:
        return cls(crawler)

    def process_request(self, request: Request) -> Response | None:  # type: ignore[override]
        if not self._replays:
            return None
        response: Response | None = self.storage.retrieve_response(self.crawler.spider, request)
        if response is None:
            self.stats.inc_value("httpcache/miss")
            raise Refused(f"{request.method} {request.url} is not in the recording {self._folder}")
        self.stats.inc_value("httpcache/hit")
        return response

    def process_response(self, request: Request, response: Response) -> Response:  # type: ignore[override]
        # A replay asks for no robots.txt, and a failure to store it would pass for the site's.
        if not self._replays and ROBOTS_REQUEST not in request.meta:
            try:
                self.storage.store_response(self.crawler.spider, request, response)
            except (sqlite3.Error, OSError) as error:
                message = f"cannot write the recording in {self._folder}: {error}"
                raise FatalCallError(message) from None
            self.stats.inc_value("httpcache/store")
        return response


class RecordingStorage:
    """A cache storage that knows a request by a hash of its method, URL and body, and no more."""

    def __init__(self, settings: Settings) -> None:
        self._folder = Path(settings["HTTPCACHE_DIR"])

    def open_spider(self, spider: Spider) -> None:
        self._db = open_recording(self._folder, writing=bool(spider.settings["LADON_RECORD"]))

    def close_spider(self, spider: Spider) -> None:
        self._db.close()

    def store_response(self, spider: Spider, request: Request, response: Response) -> None:
        lines = [
            (name.decode("latin-1"), without_secrets(value.decode("latin-1"), request))
            for name, values in response.headers.items()
            for value in values
            if _is_kept(name.lower())
        ]
        key, path = _key(request), getattr(response, "body_file", None)
        with self._db as db:
            db.execute("DELETE FROM pieces WHERE key = ?", (key,))
            body = response.body if path is None else None
            row = (key, response.status, orjson.dumps(lines), body)
            db.execute("INSERT OR REPLACE INTO responses VALUES (?, ?, ?, ?)", row)
            if path is not None:
                with open(path, "rb") as file:
                    pieces = ((key, piece) for piece in iter(lambda: file.read(_PIECE), b""))
                    db.executemany("INSERT INTO pieces VALUES (?, ?)", pieces)

    def retrieve_response(self, spider: Spider, request: Request) -> Response | None:
        query, key = "SELECT status, headers, body FROM responses WHERE key = ?", _key(request)
        if (row := self._db.execute(query, (key,)).fetchone()) is None:
            return None
        status, lines, body = row
        headers = Headers(orjson.loads(lines), encoding="latin-1")
        query = "SELECT piece FROM pieces WHERE key = ? ORDER BY rowid"
        pieces: Any = [(body,)] if body is not None else self._db.execute(query, (key,))
        response: Response
        if path := request.meta.get("body_file"):
            if path is True:
                raise Refused("a recording cannot answer a request for a nameless body_file")
            with open(path, "wb") as file:
                file.writelines(piece for (piece,) in pieces)
            response = BodyFileResponse(request.url, status, body_file=path, flags=["cached"])
        else:
            body = b"".join(piece for (piece,) in pieces)
            cls = response_class(headers, request.url, body)
            response = cls(request.url, status, body=body, flags=["cached"])
        response.headers = headers
        return response


def _is_kept(name: bytes) -> bool:
    return name in _KEPT_HEADERS or name.startswith(_KEPT_PREFIXES) or name.endswith(_KEPT_SUFFIXES)


def _key(request: Request) -> bytes:
    part = request.headers.get(b"Range") or b""
    return hashlib.sha256(
        b"\n".join([request.method.encode(), request.url.encode(), part, request.body])
    ).digest()
