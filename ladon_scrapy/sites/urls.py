"""One spelling for each URL, so that a page is not taken for several."""

import re
import string
from urllib.parse import quote

from ladon.networking.urls import route_of
from ladon_scrapy.downloader.urls import is_clean
from ladon_scrapy.parsing.links import resolve

_TRACKING = re.compile(
    r"""(?:utm_\w+|mtm_\w+|pk_(?:campaign|kwd|source|medium|content|cid)|hsa_\w+
    |[gd]clid|gclsrc|[gw]braid|gad_source|gad_campaignid|srsltid|_ga|_gl
    |(?:fb|ms|tw|tt|y|ys)clid|msclkid|igshid|li_fat_id|mc_[ce]id|mkt_tok
    |_hsenc|_hsmi|__hstc|__hssc|__hsfp|hsctatracking|vero_id|oly_(?:anon|enc)_id|_openstat
    )(?:=.*)?""",
    re.I | re.X,
)
# A name such as "sid" is also a story's or a shop's id, so there the value must be a session's.
_SESSION = re.compile(
    r"""(?:phpsessid|jsessionid|aspsessionid\w*|asp\.net_sessionid|cfid|cftoken|oscsid|zenid)=.*
    |(?:sid|sessid|session_?id)=[0-9a-f]{32}""",
    re.I | re.X,
)
_SESSION_IN_PATH = re.compile(r";(?i:jsessionid)=[^/;]*|/\(S\([a-z0-5]{24}\)\)(?=/)")
_MAY_CHANGE = re.compile(r"[%?;(]")
_ESCAPE_OR_UNSAFE = re.compile(r"%[0-9A-Fa-f]{2}|[%\[\\\]^`{|}]")
_UNRESERVED = frozenset(string.ascii_letters + string.digits + "-._~")
_SCHEME = re.compile(r"[a-z][a-z0-9+.-]*:(?!\d+(?:[/?#]|\Z))", re.I)
_FILE_NAME = re.compile(r"[^/]*\.[a-z][a-z0-9]{1,4}\Z", re.I)
_INDEX_FILE = re.compile(r"(?<=/)(?:index|default)\.(?:[sx]?html?|php|aspx?|jsp|cfm)\Z", re.I)


def normalize_url(url: str) -> str:
    """The spelling by which a crawl knows this URL. It is a ``ValueError`` if it is not valid.

    Spellings that RFC 3986 holds equal become one. Well-known tracking and session parameters go,
    and so does the fragment, unless it is an application's route such as ``#/cart``.
    """
    if not _MAY_CHANGE.search(url) and is_clean(url):
        return url
    parsed = resolve("", url)
    address = parsed.partition("#")[0]
    if not address.startswith(("http://", "https://")):
        raise ValueError(f"{url[:200]!r} is no http or https URL")
    origin, target = split_origin(address)
    path, _, query = _ESCAPE_OR_UNSAFE.sub(_plainest, target).partition("?")
    path, sessions = _SESSION_IN_PATH.subn("", path)
    normal = resolve("", origin + path) if sessions else origin + path  # it may have hidden a ".."
    if query:
        kept = "&".join(pair for pair in query.split("&") if not _is_noise(pair))
        normal += f"?{kept}" if kept else ""
    return normal + route_of(parsed)


def _plainest(found: re.Match[str]) -> str:
    text = found[0]
    if len(text) == 1:
        return quote(text)  # as the client sends it
    character = chr(int(text[1:], 16))
    return character if character in _UNRESERVED else text.upper()


def _is_noise(pair: str) -> bool:
    return bool(_TRACKING.fullmatch(pair) or _SESSION.fullmatch(pair))


def site_url(text: str) -> str:
    """A site as a user names it, normalized. With no scheme it is https."""
    text = text.strip()
    try:
        if not text or (text.startswith(("/", ".")) and not text.startswith("//")):
            raise ValueError(text)
        url = normalize_url(text if _SCHEME.match(text) else "https://" + text)
    except ValueError:
        raise ValueError(f"url must be like https://example.com/docs/, got {text!r}") from None
    if "@" in split_origin(url)[0]:
        raise ValueError("url must not hold a user or password; set the client's auth instead")
    return url


def split_origin(url: str) -> tuple[str, str]:
    """``https://host:port`` and the rest, of a URL that has been parsed."""
    slash = url.index("/", len("https://"))
    return url[:slash], url[slash:]


def without_query(url: str) -> str:
    return url.partition("#")[0].partition("?")[0]


def folder_of(url: str) -> str:
    """``/docs/`` for ``/docs/index.html``, and for ``/docs`` too."""
    return _FILE_NAME.sub("", without_query(url)).removesuffix("/") + "/"


def without_index_file(url: str) -> str:
    """``/docs/`` for ``/docs/index.html``. With a query, ``index.php`` is a program, and stays."""
    return url if "?" in url else _INDEX_FILE.sub("", url)
