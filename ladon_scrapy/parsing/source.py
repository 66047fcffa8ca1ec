"""A page's body, and what is made from it at most once: its text, its trees and its base URL."""

from functools import cached_property
from typing import Any

from turbohtml import Document, Element
lazy from parsel import Selector

from ladon_scrapy.parsing import links, markup, tree
from ladon_scrapy.parsing.limits import PageError
from ladon_scrapy.parsing.selectors import elements_query
lazy from ladon_scrapy import content

# libxml2 stops reading at an element that is nested deeper than this.
MAX_DEPTH = 2048


class Source:
    """Nothing is decoded or parsed before it is needed."""

    def __init__(self, body: bytes, content_type: str, url: str) -> None:
        self.body = body
        self.content_type = content_type
        self.url = url
        self.size = len(body)
        self._elements_handed_out: float | None = None

    @cached_property
    def encoding(self) -> str:
        return markup.encoding_of(self.body, self.content_type, self.url)

    @cached_property
    def utf8(self) -> bytes:
        return markup.as_utf8(self.body, self.encoding)

    @cached_property
    def text(self) -> str:
        return self.utf8.decode("utf-8", "replace")

    @cached_property
    def format(self) -> markup.Format:
        return markup.format_of(self.utf8, self.content_type)

    @cached_property
    def _parsed(self) -> tuple[Document, bytes]:
        html = markup.for_browser(self.utf8, is_xhtml=self.format == "xhtml")
        document = tree.parse(html)
        if tree.may_hide_markup(document):
            repaired = markup.with_end_tags(html, is_xhtml=False)
            if repaired != html:
                return tree.parse(repaired), repaired
        return document, html

    @property
    def document(self) -> Document:
        """The browser's tree."""
        return self._parsed[0]

    @property
    def html(self) -> bytes:
        """The markup that ``document`` was made from."""
        return self._parsed[1]

    @cached_property
    def language(self) -> str:
        root = self.document.root
        return "" if root is None else root.attr("lang") or ""

    @cached_property
    def base_url(self) -> str:
        """What links are relative to, normalized. It is "" if the page has no valid URL."""
        bases = self.document.select("base") if self.format in ("html", "xhtml") else ()
        hrefs = [base.attr("href") for base in bases if base.closest("template, svg") is None]
        first = next((href for href in hrefs if href is not None), "")
        for link in (first, ""):
            try:
                url = links.resolve(self.url, link, self.encoding)
            except ValueError:
                continue
            if not url.startswith(("data:", "javascript:")):
                return url
        return ""

    def resolve(self, link: str) -> str:
        """A link of this page as an absolute URL, or a ``ValueError``."""
        return links.resolve_cached(self.base_url, link, self.encoding)

    def markdown(self, elements: list[Element] | None) -> str:
        """These elements as Markdown, or with None, the main content."""
        try:
            if elements is None:
                return content.main_markdown(self.document, self.resolve)
            return content.to_markdown(elements, self.resolve)
        except content.TooLargeError as error:
            raise PageError(str(error)) from None

    def selector(self) -> Selector:
        """parsel's tree, for a caller who may go on to drop elements from it."""
        if self._elements_handed_out is None and self.format != "json":
            self._elements_handed_out = self._count_elements()
        if self._is_too_deep:
            raise PageError(f"elements are nested {MAX_DEPTH:,} deep or more")
        return self._selector

    def root_for(self, *, is_scrapys: bool, needs_lxml: bool) -> Any:
        """The tree in which to look for a selector's matches: the browser's, or lxml's.

        ``is_scrapys`` asks for the very matches that Scrapy would find.
        """
        if self.format == "json":
            raise PageError("a selector cannot be used on JSON")
        if self.format == "xml" or self._is_edited():
            return self.selector().root
        if not needs_lxml and not is_scrapys:
            return self.document
        if not needs_lxml and self._as_in_libxml2 is not None:
            return self._as_in_libxml2
        return self.document if self._is_too_deep else self._selector.root

    def elements(self, css: str) -> list[Element]:
        """The matches of a selector that has no ending, without those inside another match."""
        query = elements_query(css)
        matches = query.find(self.root_for(is_scrapys=False, needs_lxml=False))
        if matches and not isinstance(matches[0], Element):
            found = set(matches)
            return [
                tree.copy_of(each) for each in matches if found.isdisjoint(each.iterancestors())
            ]
        found = set(matches)
        return [each for each in matches if found.isdisjoint(each.ancestors)]

    @cached_property
    def _selector(self) -> Selector:
        if self.format == "json":
            return Selector(self.text, type="json")
        if self.format == "xml":
            return Selector(body=self.utf8 or b" ", type="xml", base_url=self.url)
        body = markup.for_libxml2(self.utf8, is_xhtml=self.format == "xhtml")
        return Selector(body=body or b" ", type="html", base_url=self.url)

    @cached_property
    def _is_too_deep(self) -> bool:
        if self.format == "json":
            return False
        depth = 0
        element = self._selector.root
        while element is not None:
            depth += 1
            element = next(reversed(element), None)
        return depth >= MAX_DEPTH

    @cached_property
    def _as_in_libxml2(self) -> Document | None:
        return tree.as_in_libxml2(self.document, self.html)

    def _is_edited(self) -> bool:
        before = self._elements_handed_out
        return before is not None and before != self._count_elements()

    def _count_elements(self) -> float:
        return float(self._selector.root.xpath("count(//*)"))
