"""Finds the main content of a page."""

import copy

from turbohtml import Document, Element, Node
from turbohtml.clean import collapse_whitespace_node

from ladon_scrapy.content.amounts import Amount, measure
from ladon_scrapy.content.boilerplate import remove_boilerplate
from ladon_scrapy.content.links import Resolve
from ladon_scrapy.content.markdown import write
from ladon_scrapy.content.tables import holds_data
from ladon_scrapy.content.visibility import remove_non_text

Amounts = dict[Node | None, Amount]

_CONTAINERS = ("div", "section", "article", "main", "form", "center", "span", "font")
_LAYOUT = ("table", "tbody", "tr", "td")
_HEADINGS = "h1, h2, h3"
# Shares of the prose.
_ENOUGH_FOR_MAIN = 0.25
_NEARLY_ALL = 0.85
_MOST = 0.7
_HALF = 0.5
_IN_PARAGRAPHS = 0.4
# Counts of characters.
_TOO_LITTLE_TO_JUDGE = 200
_LINE = 60
_HEADLINE = 30
_PASSAGE = 150


def main_markdown(document: Document, resolve: Resolve) -> str:
    """The page's main content as Markdown, or "" if it has none."""
    original = document.select_one("body")
    if original is None:
        return ""
    is_article = document.select_one('meta[property="og:type"][content=article]') is not None
    body = copy.copy(original)
    remove_non_text(body)
    collapse_whitespace_node(body)
    remove_boilerplate(body, is_article=is_article)

    amounts = measure(body)
    content = _narrow(_main(body, amounts), amounts, is_article=is_article)
    if is_article:
        _remove_teasers(content, amounts)
    _remove_twins(content, amounts)
    title = body.select_one("h1")
    if title and not content.select_one("h1") and not content.closest("h1"):
        content.insert(0, title)
    return write(content, resolve)


def _main(body: Element, amounts: Amounts) -> Element:
    """The element that the page marks as its main one, unless the prose is elsewhere."""
    marked = body.select("main, [role=main]")
    main = max(marked, key=lambda element: amounts[element].prose, default=body)
    has_enough = amounts[main].prose >= _ENOUGH_FOR_MAIN * amounts[body].prose
    return main if has_enough and amounts[main].text else body


def _narrow(root: Element, amounts: Amounts, *, is_article: bool) -> Element:
    """Follows the prose down, to the last element with nearly all of it or with its paragraphs."""
    total = amounts[root].prose
    if total < _TOO_LITTLE_TO_JUDGE:
        return root
    least_share = _HALF if is_article else _MOST
    best = root
    children = _children(root)
    while children:
        child = max(children, key=lambda element: amounts[element].prose)
        prose = amounts[child].prose
        if prose < least_share * total or not _is_container(child):
            break
        if any(_belongs_with(child, other, amounts) for other in children if other != child):
            break
        if not is_article and _has_heading(children[: children.index(child)]):
            break
        children = _children(child)
        in_paragraphs = sum(amounts[each].prose for each in children if each.tag == "p")
        if prose >= _NEARLY_ALL * total or in_paragraphs > _IN_PARAGRAPHS * prose:
            best = child
    return best


def _children(element: Element) -> list[Element]:
    return [child for child in element.children if type(child) is Element]


def _has_heading(elements: list[Element]) -> bool:
    return any(each.matches(_HEADINGS) or each.select_one(_HEADINGS) for each in elements)


def _is_container(element: Element) -> bool:
    if element.tag == "table":
        return not holds_data(element)
    return element.tag in _CONTAINERS or element.tag in _LAYOUT or "-" in element.tag


def _belongs_with(chosen: Element, sibling: Element, amounts: Amounts) -> bool:
    """Whether the sibling is more of the same text: a paragraph, code, or a section like it."""
    if not amounts[sibling].text:
        return False
    if sibling.tag == "p":
        return amounts[sibling].prose > _LINE
    if sibling.tag in ("pre", "h2", "h3") or sibling.select_one("pre, th"):
        return True
    if sibling.tag != chosen.tag or sibling.attr("class") != chosen.attr("class"):
        return False
    return bool(sibling.attr("class") or sibling.tag != "div") and amounts[sibling].prose > _LINE


def _remove_teasers(article: Element, amounts: Amounts) -> None:
    """Among an article's prose, a block that is mostly links points to other articles."""
    if amounts[article].prose <= _HALF * amounts[article].text:
        return
    for block in article.select("div, section, p"):
        amount = amounts[block]
        if block.tag == "p":
            is_teaser = amount.text > _HEADLINE and amount.in_links > _NEARLY_ALL * amount.text
        else:
            is_teaser = amount.in_links > _HALF * amount.text
        if (
            is_teaser
            and not block.closest("table, li, pre")
            and not block.select_one("h1, pre, th")
        ):
            block.extract()


def _remove_twins(content: Element, amounts: Amounts) -> None:
    """Pages repeat a passage for each size of screen, and a style sheet shows one of them."""
    first_by_size: dict[tuple[Node | None, int], Element] = {}
    for block in content.select("div, section, ul"):
        length = amounts[block].text
        if length > _PASSAGE:
            first = first_by_size.setdefault((block.parent, length), block)
            if first != block and first.text == block.text and not block.select_one("pre"):
                block.extract()
