"""Clients for an adapter's own tests. None of them makes a request."""

import json
import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from http.client import responses as REASONS
from pathlib import Path
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from ladon.networking.async_client import AsyncHttpClient
from ladon.networking.calls import AsyncCalls, Call, SyncCalls
from ladon.networking.client import HttpClient
from ladon.networking.config import HttpClientConfig
from ladon.networking.download import Download
from ladon.networking.errors import HttpClientError
from ladon.networking.policy import HostControls, Policy
from ladon.networking.tracker import result_meta, tracked
from ladon.networking.types import ResponseHeaders, Result
from ladon.networking.urls import with_query

__all__ = ["AsyncCannedClient", "Canned", "CannedClient", "async_replay_client", "replay_client"]


@dataclass(frozen=True)
class Canned:
    """A response. The body is bytes, text, or a dict or list to be sent as JSON."""

    body: object = b""
    status: int = 200
    headers: Mapping[str, str] = field(default_factory=dict)


class _Cannery(HostControls):
    def __init__(self, responses: Mapping[str, object]) -> None:
        """Keys are URLs, or ``"POST url"``. Values are a ``Canned``, just its body, or an error."""
        self.calls: list[Call] = []
        self._policy = Policy(HttpClientConfig())
        self._responses = {_key(url): response for url, response in responses.items()}

    def _answer(self, call: Call) -> Result[Any]:
        self.calls.append(call)
        url = with_query(str(call.url), call.params or {})
        missing = HttpClientError(f"no response is canned for {call.method} {url}")
        found = self._responses.get(
            _key(f"{call.method} {url}"), self._responses.get(_key(url), missing)
        )
        meta: dict[str, Any] = {"method": call.method, "url": url, "attempts": 1, "elapsed_s": 0.0}
        meta = call.with_context(meta)
        if isinstance(found, Exception):
            return tracked(Result(None, found, meta | {"final_error": type(found).__name__}))
        canned = found if isinstance(found, Canned) else Canned(found)
        body, content_type = _encoded(canned.body)
        given = {name.title(): value for name, value in canned.headers.items()}
        lines = {"Content-Type": content_type, **given}.items()
        headers = ResponseHeaders({name.encode(): [value.encode()] for name, value in lines})
        if "Set-Cookie" in given:
            self.cookies.receive(url, given["Set-Cookie"].encode())
        reason = REASONS.get(canned.status, "")
        meta = result_meta(
            meta | {"status_code": canned.status, "reason": reason, "headers": headers}
        )
        value: object = headers if call.method == "HEAD" else body
        if call.to_disk:
            with tempfile.NamedTemporaryFile(prefix="ladon-", delete=False) as file:
                file.write(body)
            value = Download(Path(file.name), meta)
        return tracked(Result(value, None, meta))


def _key(url: str) -> object:
    """The order of a query's parameters does not matter."""
    query = parse_qsl(urlsplit(url).query, keep_blank_values=True)
    return url.partition("#")[0].partition("?")[0], tuple(sorted(query))


def _encoded(body: object) -> tuple[bytes, str]:
    if isinstance(body, bytes):
        return body, "application/octet-stream"
    if isinstance(body, str):
        return body.encode(), "text/html; charset=utf-8"
    return json.dumps(body).encode(), "application/json"


class CannedClient(_Cannery, SyncCalls):
    """Answers from a mapping, and lists what it was asked in ``calls``."""

    def _send(self, call: Call) -> Result[Any]:
        return self._answer(call)


class AsyncCannedClient(_Cannery, AsyncCalls):
    """A ``CannedClient`` for an async adapter."""

    async def _send(self, call: Call) -> Result[Any]:
        return self._answer(call)


def replay_client(recording: str | os.PathLike[str]) -> HttpClient:
    """A client that answers from the folder that ``ladon run --record`` wrote."""
    return HttpClient(settings={"LADON_REPLAY": os.fspath(recording)})


def async_replay_client(recording: str | os.PathLike[str]) -> AsyncHttpClient:
    """A ``replay_client`` for an async adapter."""
    return AsyncHttpClient(settings={"LADON_REPLAY": os.fspath(recording)})
