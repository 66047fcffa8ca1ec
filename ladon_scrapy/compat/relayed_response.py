"""A worker's response as the driver sees it: everything but the body."""

import marshal
from typing import Any, Self

from scrapy import Request
from scrapy.http import Headers, Response

from ladon_scrapy.compat.internals import put_raw_headers, raw_headers

_META = ("download_latency", "download_slot", "redirect_urls", "redirect_reasons", "retry_times")


def pack_response(response: Response) -> tuple[str, int, int, bytes]:
    request, meta = response.request, response.meta
    assert request is not None
    plain = {key: meta[key] for key in _META if key in meta}
    rest = raw_headers(response.headers), list(response.flags), response.protocol
    try:
        packed = marshal.dumps((*rest, request.url, request.method, plain))
    except ValueError:  # a middleware has put an object of its own there
        packed = marshal.dumps(({}, [], None, str(request.url), "GET", {}))
    return str(response.url), response.status, meta.get("depth", 0), packed


class RelayedResponse(Response):
    """Its headers and its request are built when first read, which for most is never."""

    __slots__ = ("_packed", "depth")
    _packed: bytes
    depth: int

    @classmethod
    def of(cls, url: str, status: int, depth: int, packed: bytes) -> Self:
        self = object.__new__(cls)
        self._url, self.status, self._body, self.depth, self._packed = (
            url,
            status,
            b"",
            depth,
            packed,
        )
        return self

    def __getattr__(self, name: str) -> Any:
        """Python calls this for a slot that has no value yet."""
        if name not in Response.__slots__:
            return object.__getattribute__(self, name)
        headers, flags, protocol, url, method, meta = marshal.loads(self._packed)
        request = Request(url, method=method, meta={**meta, "depth": self.depth})
        whole = Response(self._url, self.status, flags=flags, request=request, protocol=protocol)
        whole.headers = Headers()
        put_raw_headers(whole.headers, headers)
        for slot in Response.__slots__[1:]:  # the first is __weakref__
            try:
                object.__getattribute__(self, slot)
            except AttributeError:
                setattr(self, slot, getattr(whole, slot))
        return getattr(self, name)


def depth_of(response: Response | None) -> int | None:
    if response is None:
        return None
    depth: int | None = response.depth if type(response) is RelayedResponse else None
    return response.meta.get("depth", 0) if depth is None else depth
