"""A result's body as a page: decoded as Scrapy would, with selectors and absolute links."""

from functools import cached_property
from typing import Any

from scrapy.http import HtmlResponse, TextResponse
from scrapy.responsetypes import responsetypes
from scrapy.selector import Selector, SelectorList

from ladon.networking.types import Result
from ladon.plugins.errors import LeafUnavailableError


class Page:
    """A fetched document. A failed call or an error status raises ``unavailable``.

    An expander or a source passes ``unavailable=ChildListUnavailableError``.
    """

    def __init__(
        self,
        result: Result[bytes, Exception],
        *,
        unavailable: type[Exception] = LeafUnavailableError,
    ) -> None:
        if result.value is None:
            raise unavailable(str(result.error)) from result.error
        self.url: str = result.meta.get("url", "")
        if (status := result.meta.get("status_code", 200)) >= 400:
            raise unavailable(f"HTTP {status} from {self.url}")
        self._body = result.value
        self._content_type: str = result.meta.get("headers", {}).get("Content-Type", "")

    @cached_property
    def _response(self) -> TextResponse:
        cls: Any = responsetypes.from_content_type(self._content_type)
        if cls is TextResponse or not issubclass(cls, TextResponse):
            cls = responsetypes.from_body(self._body)
        if cls is TextResponse or not issubclass(cls, TextResponse):
            cls = HtmlResponse
        response: TextResponse = cls(
            self.url, headers={"Content-Type": self._content_type}, body=self._body
        )
        return response

    @property
    def text(self) -> str:
        return self._response.text

    @property
    def selector(self) -> Selector:
        return self._response.selector

    def css(self, query: str) -> SelectorList:
        return self._response.css(query)

    def xpath(self, query: str, **variables: Any) -> SelectorList:
        return self._response.xpath(query, **variables)

    def urljoin(self, link: str) -> str:
        """A link made absolute, against the page's ``<base>`` or its final URL."""
        return self._response.urljoin(link.strip())

    def links(self, css: str = "a") -> list[str]:
        """The matching elements' http and https links: absolute, each once, in order."""
        found: dict[str, None] = {}
        for match in self.css(css):
            link = match.root if isinstance(match.root, str) else match.attrib.get("href")
            try:
                url = self.urljoin(link).partition("#")[0] if link is not None else ""
            except ValueError:  # such as http://[broken/
                continue
            if url.lower().startswith(("http://", "https://")):
                found[url] = None
        return list(found)
