"""What a page says about itself."""

from collections.abc import Iterable, Sequence
from itertools import chain

from turbohtml import Document

from ladon_scrapy.content.author import author
from ladon_scrapy.content.bylines import Surroundings
from ladon_scrapy.content.declared import Declared, Item, one_line
from ladon_scrapy.content.links import Resolve, absolute
from ladon_scrapy.content.published import published
from ladon_scrapy.content.title import title_of


def read_metadata(
    document: Document, resolve: Resolve, json_ld: Sequence[Item]
) -> dict[str, str | None]:
    """The page's title, description, author, date, language, canonical URL and image.

    ``json_ld`` is the page's JSON-LD items. What the page does not say is ``None``.
    """
    declared = Declared(document, json_ld)
    url = absolute("", resolve)
    title, heading = title_of(document, declared, url)
    around = Surroundings(heading)
    descriptions = declared.meta("description", "og:description", "twitter:description")
    images = declared.meta("og:image", "og:image:url", "twitter:image", "twitter:image:src")
    canonicals = [link.attr("href") for link in document.select("link[rel~=canonical i]")]
    return {
        "title": title,
        "description": next(chain(descriptions, declared.json_ld("description")), None),
        "author": author(document, declared, around),
        "published": published(document, declared, around, url),
        "language": _language(document, declared),
        "canonical": _web_url(chain(canonicals, declared.meta("og:url")), resolve),
        "image": _web_url(chain(images, declared.json_ld("image", "url")), resolve),
    }


def _language(document: Document, declared: Declared) -> str | None:
    root = document.root
    on_root = [root.attr("lang"), root.attr("xml:lang")] if root else []
    others = chain(declared.meta("content-language", "og:locale"), declared.json_ld("inLanguage"))
    for language in map(one_line, chain(on_root, others)):
        if language:
            return language.replace("_", "-")
    return None


def _web_url(links: Iterable[str | None], resolve: Resolve) -> str | None:
    for link in links:
        url = absolute(link, resolve) if link else ""
        if url.startswith(("http:", "https:")):
            return url
    return None
