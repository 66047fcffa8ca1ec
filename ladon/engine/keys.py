"""What makes two refs one node, and the set of keys that a crawl has met."""

import hashlib
import sqlite3
from collections.abc import Hashable

from ladon import codec
from ladon.networking.urls import route_of
from ladon.plugins.models import Ref

_IN_MEMORY = 500_000


def follow_key(ref: object) -> Hashable:
    """Its ``key``, or else its URL without a fragment that is no route, or else itself."""
    if isinstance(ref, Ref) and ref.key is not None:
        return _as_text(ref.key)
    url = getattr(ref, "url", ref)
    if not isinstance(url, str) or not url:
        return _as_text(ref)
    if "#" in url and "/" in url:
        url = url.partition("#")[0] + route_of(url)
    return f"{url}/" if url.count("/") == 2 and "://" in url and "?" not in url else url


def has_key(ref: object) -> bool:
    """Only a ``Ref`` has a key: an adapter's own class may mean something else by the word."""
    return isinstance(ref, Ref) and ref.key is not None


def leaf_key(ref: object, unique: bool) -> Hashable | None:
    return follow_key(ref) if unique or has_key(ref) else None


def _as_text(value: object) -> Hashable:
    if type(value) is str:
        return value
    try:
        return "\0" + codec.dumps(value).decode()
    except codec.CodecError:
        return value if isinstance(value, Hashable) else repr(value)


def digest(key: object) -> bytes:
    return hashlib.blake2b(str(key).encode(errors="surrogatepass"), digest_size=16).digest()


class KeySet:
    """A set whose memory is bounded. Text keys overflow, as hashes, into a temporary file."""

    def __init__(self) -> None:
        self._recent: set[Hashable] = set()
        self._limit = _IN_MEMORY
        self._db: sqlite3.Connection | None = None

    def __contains__(self, key: Hashable) -> bool:
        if key in self._recent:
            return True
        if self._db is None or type(key) is not str:
            return False
        if not self._db.execute("SELECT 1 FROM keys WHERE key = ?", (digest(key),)).fetchone():
            return False
        self._remember(key)  # a link that is on every page is looked up once
        return True

    def add(self, key: Hashable) -> bool:
        """Whether the key is new."""
        if key in self:
            return False
        self._remember(key)
        return True

    def _remember(self, key: Hashable) -> None:
        self._recent.add(key)
        if len(self._recent) < self._limit:
            return
        if self._db is None:
            self._db = sqlite3.connect("", check_same_thread=False)  # removed when it is closed
            self._db.executescript(
                "PRAGMA journal_mode = OFF; PRAGMA cache_size = -32000;"
                "CREATE TABLE keys (key BLOB PRIMARY KEY) WITHOUT ROWID"
            )
        hashes = sorted(digest(key) for key in self._recent if type(key) is str)
        with self._db:
            self._db.executemany("INSERT OR IGNORE INTO keys VALUES (?)", zip(hashes))
        self._recent = {key for key in self._recent if type(key) is not str}
        self._limit = len(self._recent) + _IN_MEMORY

    def close(self) -> None:
        if self._db is not None:
            self._db.close()
