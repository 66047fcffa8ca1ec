"""Links and images, made absolute and safe to follow."""

import re
from collections.abc import Callable

from turbohtml import Element

Resolve = Callable[[str], str]
"""Makes a link of the page absolute, or raises ``ValueError``."""

MAX_URL_CHARACTERS = 20_000_000
_UNSAFE_SCHEMES = ("javascript:", "vbscript:", "data:", "blob:", "about:")
_PLAIN_FRAGMENT = re.compile(r"[\w.:%/-]*", re.ASCII)
PERMALINK_SIGNS = frozenset("¶#§🔗\u200b")
_IMAGE_SOURCES = ("data-src", "data-lazy-src", "data-original", "src")
_LONG_URL = 200


class TooLargeError(ValueError):
    """The page would give far more Markdown than any real page does."""


def absolute(link: str, resolve: Resolve) -> str:
    """The link's URL, or "" if it has none or would run a script."""
    try:
        url = resolve(link)
    except ValueError:
        return ""
    return "" if url.startswith(_UNSAFE_SCHEMES) else url


def prepare_links(root: Element, resolve: Resolve) -> None:
    """Gives each link and image its absolute URL, and drops those that lead or show nothing."""
    urls = _Urls(resolve)
    for image in root.select("img"):
        _prepare_image(image, urls)
    for link in root.select("a[href]"):
        href = link.attr("href") or ""
        text = link.text.strip()
        if text in PERMALINK_SIGNS and "#" in href:
            link.extract()
            continue
        url = urls.of(href) if text or link.select_one("img") else ""
        if not url:
            link.tag = "span"
            continue
        link.attrs["href"] = url
        if len(url) > _LONG_URL:  # a link around blocks is written again for each of them
            urls.count(len(url) * len(link.select("*")))
    for element in root.select("a[title], img[title]"):
        del element.attrs["title"]


def _prepare_image(image: Element, urls: _Urls) -> None:
    """A lazily loaded image has a placeholder in ``src``, and its address in another attribute."""
    for name in _IMAGE_SOURCES:
        source = image.attr(name)
        url = urls.of(source) if source else ""
        if url:
            image.attrs["src"] = url
            alt = image.attr("alt") or ""
            if not alt.isprintable():
                image.attrs["alt"] = " ".join(alt.split())
            return
    image.extract()


class _Urls:
    """The URLs of one page's links, most of which differ only in their fragments."""

    def __init__(self, resolve: Resolve) -> None:
        self.resolve = resolve
        self.known: dict[str, str] = {}
        self.characters = 0

    def of(self, link: str) -> str:
        """The link's URL, or "" if it has none."""
        target, _, fragment = link.partition("#")
        if fragment and not target.endswith(" ") and _PLAIN_FRAGMENT.fullmatch(fragment):
            fragment = "#" + fragment
        else:
            target = link
            fragment = ""
        url = self.known.get(target)
        if url is None:
            url = absolute(target, self.resolve)
            self.known[target] = url
        if len(url) > _LONG_URL or len(fragment) > _LONG_URL:
            self.count(len(url) + len(fragment))
        return url and url + fragment

    def count(self, characters: int) -> None:
        """A long base URL and many short links would make a small page fill the memory."""
        self.characters += characters
        if self.characters > MAX_URL_CHARACTERS:
            raise TooLargeError(
                f"the page's links would take over {MAX_URL_CHARACTERS:,} characters of Markdown"
            )
