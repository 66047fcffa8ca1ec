"""The ``Referer`` and ``Origin`` headers of a form, by the Referrer Policy and Fetch standards."""

from ada_url import URL
from turbohtml import Document, Element

# How much of the page's URL a request is told: one to the same origin, one to another, and one
# from https to http.
_POLICIES = {
    "no-referrer": ("", "", ""),
    "no-referrer-when-downgrade": ("url", "url", ""),
    "origin": ("origin", "origin", "origin"),
    "origin-when-cross-origin": ("url", "origin", "origin"),
    "same-origin": ("url", "", ""),
    "strict-origin": ("origin", "origin", ""),
    "strict-origin-when-cross-origin": ("url", "origin", ""),
    "unsafe-url": ("url", "url", "url"),
}
_DEFAULT = "strict-origin-when-cross-origin"
_OLD_NAMES = {"never": "no-referrer", "always": "unsafe-url", "default": _DEFAULT}
_LONGEST_REFERER = 4096


def policy_of(form: Element, document: Document, header: str) -> str:
    """The form's ``rel`` comes first, then the page's last ``<meta>``, and then its header."""
    if form.matches('[rel~="noreferrer" i]'):
        return "no-referrer"
    names = [name.strip().lower() for name in header.split(",")]
    for meta in document.select('meta[name="referrer" i]'):
        name = (meta.attr("content") or "").strip().lower()
        names.append(_OLD_NAMES.get(name, name))
    return next((name for name in reversed(names) if name in _POLICIES), _DEFAULT)


def referrer_headers(page_url: str, action: str, method: str, policy: str) -> dict[str, str]:
    """What a browser tells ``action`` about the page."""
    try:
        page, target = URL(page_url), URL(action)
    except ValueError:
        return {}
    same_origin, other_origin, downgrade = _POLICIES[policy]
    if page.origin == target.origin:
        told = same_origin
    elif page.protocol == "https:" and target.protocol != "https:":
        told = downgrade
    else:
        told = other_origin
    headers = {}
    if told:
        url = page.origin + page.pathname + page.search
        is_whole = told == "url" and len(url) <= _LONGEST_REFERER
        headers["Referer"] = url if is_whole else f"{page.origin}/"
    if method == "POST":
        headers["Origin"] = page.origin if told else "null"
    return headers
