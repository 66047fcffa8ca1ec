"""A result's body as a page, with fields, links, Markdown, structured data, tables and forms."""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property, wraps
from typing import Any, Concatenate

lazy from parsel import Selector, SelectorList
lazy from turbohtml import Document, Element

from ladon.networking.types import Result
from ladon.plugins.errors import unavailable_error
from ladon_scrapy.parsing import markup
from ladon_scrapy.parsing.limits import Allowance, PageError
from ladon_scrapy.parsing.links import (
    has_relation,
    header_links,
    srcset_links,
    web_links,
    web_links_with_routes,
    web_url,
)
from ladon_scrapy.parsing.schema import (
    ON_DROPPED_TEXT,
    FieldReader,
    FieldSpec,
    report_dropped_text,
    schema_of,
)
from ladon_scrapy.parsing.selectors import links_query, query_of
from ladon_scrapy.parsing.source import Source
lazy from ladon_scrapy import content
lazy from ladon_scrapy.parsing.form import Form, read_form
lazy from ladon_scrapy.parsing.literals import data_in
lazy from ladon_scrapy.parsing.structured import Microdata, json_ld, of_type
lazy from ladon_scrapy.parsing.tables import read_table


def _reads_page[**P, T](
    method: Callable[Concatenate[Page, P], T],
) -> Callable[Concatenate[Page, P], T]:
    """Raise what is wrong with the page as the error that suits the stage."""

    @wraps(method)
    def wrapper(page: Page, /, *args: P.args, **kwargs: P.kwargs) -> T:
        try:
            return method(page, *args, **kwargs)
        except PageError as error:
            raise page._unavailable(f"{error} in {page.url}") from None  # noqa: SLF001
        except MemoryError:
            raise page._unavailable(f"there is not enough memory to read {page.url}") from None  # noqa: SLF001

    return wrapper


class Page:
    """A fetched document, decoded and parsed as a browser would do it.

    A failed call or an error status raises ``unavailable``, and so does a page that lacks what a
    method needs. By default that is ``ChildListUnavailableError`` in a source or an expander, and
    else ``LeafUnavailableError``.
    """

    def __init__(
        self, result: Result[bytes, Exception], *, unavailable: type[Exception] | None = None
    ) -> None:
        self._unavailable = unavailable or unavailable_error()
        body, meta = result.value, result.meta
        if body is None:
            raise self._unavailable(str(result.error)) from result.error
        self.url: str = meta.get("url", "")
        """The final URL, after any redirect."""
        status = meta.get("status_code", 200)
        if status >= 400:
            raise self._unavailable(f"HTTP {status} from {self.url}")
        self._headers: Mapping[str, str] = meta.get("headers", {})
        self._is_rendered = "responses" in meta
        self._source = Source(body, self._headers.get("Content-Type", ""), self.url)

    @property
    def text(self) -> str:
        """The decoded body."""
        return self._source.text

    @property
    def is_html(self) -> bool:
        """Whether the body is HTML, by its content type or else by how it starts."""
        content_type = self._source.content_type
        return markup.may_be_html(content_type) and markup.is_html(self._source.utf8, content_type)

    @property
    @_reads_page
    def tree(self) -> Document:
        """turbohtml's tree of the page. The other methods share it, so do not change it."""
        return self._source.document

    @property
    @_reads_page
    def selector(self) -> Selector:
        """parsel's tree of the page, which is built on first use."""
        return self._source.selector()

    def css(self, query: str) -> SelectorList[Selector]:
        """The matches of a CSS selector, as in Scrapy."""
        matches = self.selector.css(query)
        if ON_DROPPED_TEXT.get() is not None:
            report_dropped_text(query_of(query), self.selector.root)
        return matches

    def xpath(self, query: str, **variables: Any) -> SelectorList[Selector]:
        """The matches of an XPath expression, as in Scrapy."""
        return self.selector.xpath(query, **variables)

    @_reads_page
    def extract(self, /, **fields: FieldSpec) -> dict[str, Any]:
        """A dict of these fields.

        ``"css"`` gives the first match or None, ``["css"]`` all matches, and
        ``["css", {name: field}]`` a dict for each matching element. A match gives its whole text,
        unless the selector ends in ``::number``, ``::url``, ``::markdown``, ``::html``, or in
        Scrapy's ``::text`` or ``::attr(name)``.
        """
        return FieldReader(self._source).read(schema_of(fields))

    @_reads_page
    def links(self, css: str = "a") -> list[str]:
        """The matching elements' http and https links: absolute, each once, in order.

        They are read from ``href``, unless the selector ends in another ``::attr(name)``. A
        ``srcset`` gives each of its candidates. A fragment is dropped, unless it is a route such as
        ``#/cart`` on a rendered page.
        """
        query, source = links_query(css), self._source
        # Misnested markup changes what is inside what, but not which links a page has.
        root = source.root_for(is_scrapys=query.has_combinator, needs_lxml=query.needs_lxml)
        links = query.find(root)
        if query.srcsets is not None:
            srcsets = set(query.srcsets.find(root))
            groups = [srcset_links(link) if link in srcsets else [link] for link in links]
            links = [link for group in groups for link in group]
        links = dict.fromkeys(links)
        Allowance(source.size, "links on a long base URL").spend(len(links) * len(source.base_url))
        if self._is_rendered:
            return web_links_with_routes(source.base_url, links)
        return web_links(source.base_url, links, source.encoding)

    def extract_with_links(
        self, css: str = "a", /, **fields: FieldSpec
    ) -> tuple[dict[str, Any], list[str]]:
        """``extract(**fields)`` and ``links(css)``."""
        return self.extract(**fields), self.links(css)

    @_reads_page
    def link(self, rel: str) -> str | None:
        """The URL with this relation, such as ``"next"``, or None.

        It is taken from the ``Link`` header, or else from an element's ``rel`` attribute.
        """
        return next(filter(None, self._related_urls(rel)), None)

    def _related_urls(self, rel: str) -> Iterator[str]:
        for link in header_links(self._headers.get("Link", ""), rel):
            yield web_url(self.url, link)
        if self._source.format != "json":
            for element in self.tree.select("[rel][href]:not(template *)"):
                link = (element.attr("href") or "").strip()
                is_placeholder = link in ("", "#")  # as on the last page of a listing
                if has_relation(element.attr("rel") or "", rel) and not is_placeholder:
                    yield web_url(self._source.base_url, link, self._source.encoding)

    @_reads_page
    def urljoin(self, link: str) -> str:
        """A link made absolute, against the page's ``<base>`` or its final URL."""
        return self._source.resolve(link)

    @_reads_page
    def markdown(self, css: str | None = None) -> str:
        """The main content as Markdown, or else the elements that match ``css``."""
        return self._source.markdown(None if css is None else self._source.elements(css))

    @cached_property
    def metadata(self) -> dict[str, str | None]:
        """The page's ``title``, ``description``, ``author``, ``published``, ``language``,
        ``canonical`` and ``image``. What is not known is None.
        """
        return content.read_metadata(self.tree, self._source.resolve, json_ld(self.tree))

    @_reads_page
    def structured(self, type: str | None = None) -> list[dict[str, Any]]:
        """The schema.org items, or those of one type, such as ``"Product"``.

        Those in JSON-LD come first, and then those in microdata, which are given the same shape.
        """
        allowance = Allowance(self._source.size, "microdata that repeats itself")
        items = json_ld(self.tree) + Microdata(self.tree, self._source.resolve, allowance).items()
        return items if type is None else of_type(items, type)

    @_reads_page
    def table(
        self, css: str = "table", *, header: int | None = None
    ) -> list[dict[str, str | None]]:
        """A dict for each row of the first table that matches, or that is inside a match.

        The keys come from its header. ``header`` says how many rows that has, if the markup does
        not. A cell that spans rows or columns is repeated in each.
        """
        allowance = Allowance(self._source.size, "a table with its spans filled in")
        for match in self._source.elements(css):
            for table in match.iter_elements("table", include_self=True):
                return read_table(table, header, allowance)
        raise PageError(f"no <table> matches {css!r}")

    @_reads_page
    def json(self, css: str | None = None) -> Any:
        """The body as JSON, whatever its content type says.

        With ``css``, it is the JSON or the JavaScript literal in the first script that matches.
        """
        if css is not None:
            return self._script_data(self._source.elements(css), css)
        try:
            try:
                return json.loads(self._source.body)
            except UnicodeDecodeError:
                return json.loads(self.text)
        except (ValueError, RecursionError) as error:
            raise self._unavailable(
                f"the body of {self.url} is not JSON ({error}); it starts with {self.text[:60]!r}"
            ) from error

    @staticmethod
    def _script_data(scripts: list[Element], css: str) -> Any:
        if not scripts:
            raise PageError(f"no script matches {css!r}")
        code = scripts[0].text.strip()
        try:
            return data_in(code)
        except ValueError as error:
            raise PageError(
                f"{css!r}, which starts with {code[:60]!r}, holds no data ({error})"
            ) from None

    @_reads_page
    def form(self, css: str = "form", *, button: str | None = None) -> Form:
        """The first form that matches, as it is sent by a click on its first submit button.

        ``button`` is a selector for another of its buttons.
        """
        return read_form(self._source, css, button, self._headers.get("Referrer-Policy", ""))
