"""What is saved of a page."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from typing import Any

from ladon_scrapy.parsing.page import Page
from ladon_scrapy.parsing.schema import FieldSpec, schema_of
from ladon_scrapy.sites.items import items_of
from ladon_scrapy.sites.urls import normalize_url

Record = dict[str, Any]
_URL = re.compile(r"""https?://[^\s<>()'"\\]+""")


class RecordMaker:
    def __init__(
        self,
        fields: Mapping[str, FieldSpec] | None,
        content: bool | None,
        types: str | Iterable[str] | None,
    ) -> None:
        self.fields = dict(fields or {})
        if "url" in self.fields:
            raise ValueError("no field may be called 'url', which holds each page's own URL")
        schema_of(self.fields)  # refuses a bad selector before any request
        names = [types] if isinstance(types, str) else types or ()
        self.types = list(dict.fromkeys(name.strip() for name in names))
        if "" in self.types:
            raise ValueError("type must name a schema.org type, such as Product")
        self.content = not (self.fields or self.types) if content is None else content

    def records(self, url: str, page: Page) -> list[Record]:
        """One for the page, or with ``types`` one for each item."""
        items = self._items(page)
        if not items:
            return []
        content = {"markdown": page.markdown(), **page.metadata} if self.content else {}
        values = page.extract(**self.fields) if self.fields else {}
        return [{"url": url, **content, **item, **values} for item in items]

    def fingerprint(self, page: Page) -> str:
        """Equal for two pages at one URL that have the same main content and saved values.

        The rest of a page often differs with each request, by a token or a time.
        """
        values = page.extract(**self.fields) if self.fields else {}
        text = repr([page.markdown(), page.metadata["title"], self._items(page), values])
        text = _URL.sub(_on_any_host_name, text)
        return hashlib.blake2b(text.encode(errors="replace"), digest_size=16).hexdigest()

    def _items(self, page: Page) -> list[Record]:
        if not self.types:
            return [{}]
        return [_as_fields(item) for item in items_of(page, self.types)]


def _as_fields(item: Mapping[str, Any]) -> Record:
    return {
        "item_url" if name == "url" else name: value
        for name, value in item.items()
        if name != "@context"
    }


def _on_any_host_name(found: re.Match[str]) -> str:
    """Links that echo the request's host or carry its session are still the same links."""
    try:
        url = normalize_url(found[0])
    except ValueError:
        return found[0]
    return url.partition("://")[2].removeprefix("www.")
