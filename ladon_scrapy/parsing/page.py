"""A result's body as a page, with selectors, absolute links, forms and JSON."""

from __future__ import annotations

import asyncio
import json
from contextlib import suppress
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any

import frostwork

from ladon.networking.tracker import TRACKER, ResponseTracker
from ladon.networking.types import Result
from ladon.plugins.errors import unavailable_error
from ladon_scrapy.parsing import markup
from ladon_scrapy.parsing.links import resolve, web_links
from ladon_scrapy.parsing.schema import LINKS, FieldSpec, Schema, schema_of

if TYPE_CHECKING:
    from parsel import Selector, SelectorList

    from ladon_scrapy.parsing.form import Form

# libxml2 stops reading at an element that is nested deeper than this.
MAX_DEPTH = 2048
# For a smaller page, handing the GIL over costs as much as the scan.
_WORTH_A_THREAD = 96 * 1024


class Page:
    """A fetched document, decoded as a browser would decode it.

    A failed call or an error status raises ``unavailable``. By default that is
    ``ChildListUnavailableError`` in a source or an expander, and else ``LeafUnavailableError``.
    """

    def __init__(
        self, result: Result[bytes, Exception], *, unavailable: type[Exception] | None = None
    ) -> None:
        self._unavailable = unavailable or unavailable_error()
        body, meta = result.value, result.meta
        if body is None:
            raise self._unavailable(str(result.error)) from result.error
        self.url: str = meta.get("url", "")
        if (status := meta.get("status_code", 200)) >= 400:
            raise self._unavailable(f"HTTP {status} from {self.url}")
        self._content_type: str = meta.get("headers", {}).get("Content-Type", "")
        self._body = body
        self._tree: Selector | None = None
        self._base_url: str | None = None
        self._scanned: dict[Schema, dict[str, Any]] = {}
        if (tracker := TRACKER.get()) is not None and tracker.read_already is not None:
            source, page = tracker.read_already
            if source is result:
                vars(self).update(vars(page), _unavailable=self._unavailable)
                tracker.read_already = None

    @cached_property
    def _decoded(self) -> tuple[str, bytes]:
        """The encoding, and the body in UTF-8."""
        encoding = markup.encoding_of(self._body, self._content_type, self.url)
        return encoding, markup.as_utf8(self._body, encoding)

    @cached_property
    def _source(self) -> tuple[markup.Format, bytes]:
        """The format, and what a parser is given."""
        utf8 = self._decoded[1]
        kind = markup.format_of(utf8, self._content_type)
        if kind in ("html", "xhtml"):
            return "html", markup.repaired(utf8, keep_cdata=kind == "xhtml")
        return kind, utf8

    @cached_property
    def text(self) -> str:
        return self._decoded[1].decode("utf-8", "replace")

    @property
    def is_html(self) -> bool:
        """Whether the body is HTML, by its content type or else by how it starts."""
        kind = self._content_type
        return markup.may_be_html(kind) and markup.is_html(self._decoded[1], kind)

    def json(self) -> Any:
        """The body as JSON, whatever its content type says."""
        try:
            try:
                return json.loads(self._body)
            except UnicodeDecodeError:
                return json.loads(self.text)
        except (ValueError, RecursionError) as error:
            raise self._unavailable(
                f"the body of {self.url} is not JSON ({error}); it starts with {self.text[:60]!r}"
            ) from error

    @property
    def selector(self) -> Selector:
        """parsel's tree of the page, which is built on first use."""
        if self._tree is None:
            self._tree = self._parse(*self._source)
        return self._tree

    def css(self, query: str) -> SelectorList[Selector]:
        return self.selector.css(query)

    def xpath(self, query: str, **variables: Any) -> SelectorList[Selector]:
        return self.selector.xpath(query, **variables)

    def extract(self, /, **fields: FieldSpec) -> dict[str, Any]:
        """A dict of these fields, with the values that ``css`` would give.

        ``"css"`` gives the first match or None, ``["css"]`` all matches, and
        ``["css", {name: field}]`` a dict for each matching element.
        """
        return self._values(schema_of(fields))

    def links(self, css: str = "a") -> list[str]:
        """The matching elements' http and https links: absolute, each once, in order."""
        return self.extract_with_links(css)[1]

    def extract_with_links(
        self, css: str = "a", /, **fields: FieldSpec
    ) -> tuple[dict[str, Any], list[str]]:
        """``extract(**fields)`` and ``links(css)``, from one pass over the page."""
        values = self._values(schema_of(fields, css))
        return values, web_links(self._base(), values.pop(LINKS), self._decoded[0])

    def urljoin(self, link: str) -> str:
        """A link made absolute, against the page's ``<base>`` or its final URL."""
        return resolve(self._base(), link, self._decoded[0])

    def form(self, css: str = "form", *, button: str | None = None) -> Form:
        """The first form that matches, as it is sent by a click on its first submit button.

        ``button`` is a selector for another of its buttons.
        """
        from ladon_scrapy.parsing.form import read_form

        tree = self._parse("html", markup.with_form_numbers(self._source[1]))
        try:
            return read_form(tree, css, button, self.url, self.urljoin, self._decoded[0])
        except LookupError as error:
            raise self._unavailable(f"{error} in {self.url}") from None

    def _parse(self, kind: markup.Format, source: bytes) -> Selector:
        from parsel import Selector  # lxml is slow to import, and many crawls need no tree

        if kind == "json":
            return Selector(self.text, type=kind)
        tree = Selector(body=source or b" ", type=kind, base_url=self.url)
        if _depth_at_end(tree.root) >= MAX_DEPTH:
            raise self._unavailable(f"{self.url} nests elements {MAX_DEPTH:,} deep or more")
        return tree

    def _values(self, schema: Schema) -> dict[str, Any]:
        # A tree that exists may have been edited.
        if self._tree is None and (values := self._scanned.pop(schema, None) or self._scan(schema)):
            if (tracker := TRACKER.get()) is not None and tracker.read_ahead is not None:
                tracker.read_ahead.work = partial(Page._scan_ahead, schema)
            return values
        return schema.from_tree(self.selector)

    def _scan(self, schema: Schema) -> dict[str, Any] | None:
        """The values from one pass, or ``None`` if they need the tree."""
        kind, source = self._source
        if schema.one_pass is None or kind != "html" or not markup.parsers_agree(source):
            return None
        item, found = schema.one_pass.extract_with_navigation(
            source, self.url, "utf-8", meta_refresh=False
        )
        self._base_url = found.base_url
        values = item.to_dict()
        return {name: values[name] for name in schema.names}  # frostwork puts blocks last

    @staticmethod
    async def _scan_ahead(schema: Schema, tracker: ResponseTracker, result: Result[Any]) -> None:
        """frostwork releases the GIL, so the loop goes on while a thread scans a large page."""

        def scan() -> None:
            with suppress(BaseException):  # even a panic: the stage meets it itself
                if (page := Page(result)).is_html and (values := page._scan(schema)):
                    page._scanned[schema] = values
                    tracker.read_already = result, page

        if type(result.value) is bytes and len(result.value) >= _WORTH_A_THREAD:
            with suppress(RuntimeError):  # no thread starts once the main one has ended
                await asyncio.get_running_loop().run_in_executor(None, scan)

    def _base(self) -> str:
        if self._base_url is None:
            found = frostwork.navigation(self._source[1], self.url, "utf-8", meta_refresh=False)
            self._base_url = found.base_url
        return self._base_url or ""


def _depth_at_end(element: Any) -> int:
    depth = 0
    while element is not None:
        depth += 1
        element = next(reversed(element), None)
    return depth
