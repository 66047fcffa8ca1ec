"""Finds the main content of a page."""

import copy

from turbohtml import Document, Element
from turbohtml.clean import collapse_whitespace_node

from ladon_scrapy.content.boilerplate import remove_boilerplate
from ladon_scrapy.content.links import Resolve
from ladon_scrapy.content.markdown import write
from ladon_scrapy.content.nesting import outermost
from ladon_scrapy.content.prose import narrow, prose_length, remove_teasers, remove_twins
from ladon_scrapy.content.visibility import is_hidden, remove_non_text, remove_unseen

_SAYS_ARTICLE = (
    'meta:is([property="og:type"][content=article], [property="article:published_time"])'
)
_ENOUGH_PROSE = 500  # characters
_ENOUGH_OF_THE_PROSE = 0.25
# A linked heading is the site's logo.
_TITLE = "h1:not(:has(a[href], img), :is(a, nav, aside, footer, dialog, [role=dialog]) *)"


def main_markdown(document: Document, resolve: Resolve) -> str:
    """The page's main content as Markdown, or "" if it has none."""
    body = next(document.iter_elements("body"), None)
    if body is None:
        return ""
    is_article = bool(document.select(_SAYS_ARTICLE))
    root = _without_boilerplate(body, is_article=is_article)
    content = narrow(root, is_article=is_article)
    remove_teasers(content, is_article=is_article)
    remove_twins(content)
    if not content.select_one("h1"):
        title = root.select_one("h1") or _title(body)
        if title:
            content.insert(0, title)
    return write(content, resolve)


def _without_boilerplate(body: Element, *, is_article: bool) -> Element:
    """A pruned copy of what the page marks as its main part, unless the prose is elsewhere."""
    marked = body.select("main") or body.select("[role=main]")
    marked = outermost(main for main in marked if not is_hidden(main))
    if not marked:
        return _pruned(body, is_article=is_article)
    longest = marked[0] if len(marked) == 1 else max(marked, key=lambda main: len(main.text))
    main = _pruned(longest, is_article=is_article)
    prose = prose_length(main)
    if prose >= _ENOUGH_PROSE:
        return main
    whole = _pruned(body, is_article=is_article)
    if main.text.strip() and prose >= _ENOUGH_OF_THE_PROSE * prose_length(whole):
        return main
    return whole


def _pruned(element: Element, *, is_article: bool) -> Element:
    root = copy.copy(element)
    root.tag = "body" if element.tag == "body" else "main"
    remove_non_text(root)
    collapse_whitespace_node(root)
    remove_boilerplate(root, is_article=is_article)
    return root


def _title(body: Element) -> Element | None:
    """A copy of the page's title, which may stand in a banner above the content."""
    title = body.select_one(_TITLE)
    if title is None:
        return None
    around = [each for each in title.ancestors if isinstance(each, Element)]
    if any(is_hidden(each) for each in (title, *around)):
        return None
    title = copy.copy(title)
    remove_unseen(title)
    return title
