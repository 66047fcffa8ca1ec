"""Recognizes challenge and block pages, by their vendors' headers and by their markup.

Words prove nothing, since an article may quote them. Nor does a vendor's script, which ordinary
pages of a protected site load too. So a page counts only if it has an element that just the
challenge has, and next to no text.
"""

import re
from pathlib import Path

from scrapy.http import HtmlResponse, Response

from ladon_scrapy.compat import internals

VENDOR_HEADERS: dict[bytes, tuple[str, tuple[bytes, ...]]] = {
    b"cf-mitigated": ("Cloudflare", (b"challenge",)),
    b"x-amzn-waf-action": ("AWS WAF", (b"challenge", b"captcha")),
    b"x-vercel-mitigated": ("Vercel", (b"challenge",)),
}
"""Each header with its vendor, and the values that mark a challenge."""
_HEADER_NAMES = frozenset(VENDOR_HEADERS)

_ELEMENTS = {
    "Cloudflare": "//script[contains(., 'window._cf_chl_opt')]",
    "AWS WAF": "//script[contains(., 'window.gokuProps')]",
    "DataDome": "(//script | //iframe)[contains(@src, '.captcha-delivery.com/')]",
    "HUMAN": "//script[contains(., '_pxAppId')]"
    "[contains(., '/captcha.js') or //script[contains(@src, '/captcha.js')]"
    " or //*[@id = 'px-captcha']]",
    "Imperva": "//iframe[starts-with(@src, '/_Incapsula_Resource?')]"
    " | //script[starts-with(@src, '/_Incapsula_Resource?')]"
    "[not(//title | //body/*[not(self::script)])]",
    "Fastly": "(//script/@src | //link/@href)[starts-with(., '/_fs-ch-')]"
    "[//title = 'Client Challenge']",
    "Anubis": "//script[@id = 'anubis_challenge']",
}
# A page that has one of those elements has one of these. Scanning for a first byte is fast, and
# scanning for alternatives is not.
_HINTS = (
    re.compile(rb"_(?:cf_chl_opt|pxAppId|Incapsula_Resource|fs-ch-|challenge\b)").search,
    re.compile(rb"\.(?:gokuProps|captcha-delivery\.com)").search,
)
_LARGEST_PAGE = 32 * 1024
_LARGEST_ERROR_PAGE = 1024 * 1024
_MOST_TEXT = 2000
_TEXT = "//body//text()[not(ancestor::script | ancestor::style)]"


class BlockDetector:
    def __init__(self, blocked_if: str | None) -> None:
        self._blocked_if = blocked_if

    def blocker(self, response: Response) -> str | None:
        """The vendor whose challenge this decoded response is, ``"blocked_if"``, or ``None``."""
        if not _HEADER_NAMES.isdisjoint(map(bytes.lower, response.headers)):
            for name, (vendor, marks) in VENDOR_HEADERS.items():
                values = internals.header(response.headers, name) or ()
                if any(value.strip().lower() in marks for value in values):
                    return vendor
        page = response if isinstance(response, HtmlResponse) else _page_on_disk(response)
        if page is None:
            return None
        if self._blocked_if is not None and page.css(self._blocked_if):
            return "blocked_if"
        body = page.body
        if len(body) > (_LARGEST_PAGE if page.status == 200 else _LARGEST_ERROR_PAGE):
            return None
        for hint in _HINTS:
            if hint(body):
                return _vendor_by_markup(page)
        return None


def _vendor_by_markup(page: HtmlResponse) -> str | None:
    for vendor, path in _ELEMENTS.items():
        if page.xpath(path):
            words = " ".join(page.xpath(_TEXT).getall()).split()
            return vendor if sum(map(len, words)) <= _MOST_TEXT else None
    return None


def _page_on_disk(response: Response) -> HtmlResponse | None:
    """What a ``download`` got, if that is a web page and small enough to be a challenge."""
    path = getattr(response, "body_file", None)
    if path is None or b"html" not in (response.headers.get(b"Content-Type") or b"").lower():
        return None
    if Path(path).stat().st_size > _LARGEST_ERROR_PAGE:
        return None
    return HtmlResponse(response.url, response.status, response.headers, Path(path).read_bytes())
