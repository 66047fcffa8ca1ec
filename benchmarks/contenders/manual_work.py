"""What every contender of manuals.py does with a page."""

from functools import cache, lru_cache
from urllib.parse import urljoin

# As Page.extract takes them: a list asks for all matches.
FIELDS = {
    "title": "title::text",
    "heading": "h1::text",
    "sections": ["h2::text"],
    "opening": "p::text",
    "code": ["code ::text"],  # hundreds of matches on a page of the reference
}
# The same elements' whole text, as the template asks for it.
BARE_FIELDS = {
    "title": "title",
    "heading": "h1",
    "sections": ["h2"],
    "opening": "p",
    "code": ["code"],
}


def row_of(url, page):
    """The record, from anything that has parsel's ``css``."""
    row = {"url": url}
    for name, css in FIELDS.items():
        row[name] = page.css(css).get() if isinstance(css, str) else page.css(css[0]).getall()
    return row


def links_of(url, page, site):
    """The page's distinct links under ``site``, by the standard library."""
    hrefs = dict.fromkeys(href.partition("#")[0] for href in page.css("a::attr(href)").getall())
    links = (urljoin(url, href.strip()) for href in hrefs)
    return [link for link in links if link.startswith(site)]


def with_parsel(url, body, site):
    from parsel import Selector

    page = Selector(body=body, type="html")
    return row_of(url, page), links_of(url, page, site)


@cache
def _extractor():
    import frostwork
    from ada_url import join_url

    schema = frostwork.Page().field_all("links", "a::attr(href)")
    for name, css in FIELDS.items():
        schema.field(name, css) if isinstance(css, str) else schema.field_all(name, css[0])

    @lru_cache(maxsize=16_384)
    def join(folder, href):
        try:
            return join_url(folder, href)
        except ValueError:
            return ""

    return schema, join


def with_frostwork(url, body, site):
    """The record and the links from a one-pass extractor, with a cache for each folder."""
    schema, join = _extractor()
    row = schema.extract(body, "utf-8").to_dict()
    folder = url.rpartition("/")[0] + "/"
    hrefs = dict.fromkeys(href.partition("#")[0] for href in row.pop("links"))
    links = (join(folder, href) for href in hrefs if href)
    return {"url": url, **row}, [link for link in links if link.startswith(site)]
