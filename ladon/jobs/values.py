"""Refs and records as the text that a journal holds."""

import hashlib
import sqlite3
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import orjson

from ladon import codec
from ladon.base.text import redact
from ladon.jobs.database import JobError

_LARGE = 512


def ref_decoder(db: sqlite3.Connection, *, typed: bool) -> codec.Decoder:
    @lru_cache(maxsize=64)
    def shared(digest: str) -> object:
        query = "SELECT value FROM shared WHERE hash = ?"
        return decoder.loads(db.execute(query, (digest,)).fetchone()[0])

    decoder = codec.Decoder(typed, shared)
    return decoder


class _SharingEncoder(codec.Encoder):
    """Puts a hash in the place of each large value inside a ref, and encodes that value once."""

    def __init__(self) -> None:
        super().__init__()
        self.large: dict[str, str] = {}
        self._known: dict[int, tuple[object, Any]] = {}  # the object, so that its id stays its own

    def encode(self, value: Any, depth: int = 0) -> Any:
        if id(value) in self._known and depth:
            return self._known[id(value)][1]
        data = super().encode(value, depth)
        if depth and len(text := orjson.dumps(data)) >= _LARGE:
            digest = hashlib.blake2b(redact(text.decode()).encode(), digest_size=16).hexdigest()
            self.large[digest], data = text.decode(), {"$": "shared", "v": digest}
            self._known[id(value)] = value, data
        return data


class Values:
    """Each method needs the journal's lock."""

    has_secrets = False
    """Whether a URL password has been left out since this was last reset."""

    def __init__(self, db: sqlite3.Connection, shares: bool) -> None:
        self._db, self._shares = db, shares
        self._sampled: set[type] = set()
        self.ref = ref_decoder(db, typed=True).loads

    def item(self, value: object, lenient: bool = False) -> str:
        text = codec.dumps(value, lenient=lenient).decode()
        if (cls := type(value)) not in self._sampled:
            self._sampled.add(cls)
            kind = f"{cls.__module__}:{cls.__qualname__}"
            self._db.execute("INSERT OR IGNORE INTO samples VALUES (?, ?)", (kind, redact(text)))
        return text

    def texts(self, values: Sequence[object], role: str = "ref") -> list[str]:
        texts: list[str] = []
        encoder: _SharingEncoder | None = None
        value: object = None
        try:
            for value in values:
                # A short ref has no large value in it, so both ways give it the same text.
                if encoder is None and len(text := self.item(value)) >= _LARGE and self._shares:
                    encoder = _SharingEncoder()
                texts.append(orjson.dumps(encoder.encode(value)).decode() if encoder else text)
        except (codec.CodecError, orjson.JSONEncodeError) as error:
            message = f"the job cannot keep the {role} {value!s:.200}: {error}"
            raise JobError(redact(message)) from None
        if encoder is not None:
            rows = zip(encoder.large, self._redacted(list(encoder.large.values())), strict=True)
            self._db.executemany("INSERT OR IGNORE INTO shared VALUES (?, ?)", rows)
        return self._redacted(texts)

    def _redacted(self, texts: list[str]) -> list[str]:
        stored = list(map(redact, texts))
        self.has_secrets |= stored != texts
        return stored
