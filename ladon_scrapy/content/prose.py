"""Narrows a page to its prose, which is the text outside links."""

from collections import defaultdict
from itertools import chain, islice

from turbohtml import Element, Text

from ladon_scrapy.content.tables import holds_data

_CONTAINERS = ("div", "section", "article", "main", "form", "center", "span", "font")
_LAYOUT = ("tbody", "tr", "td")
_ANCESTORS_OF_A_TEASER = 6
_DEEPEST = 40
# Shares of the prose.
_NEARLY_ALL = 0.85
_MOST = 0.7
_HALF = 0.5
_IN_PARAGRAPHS = 0.4
_LINKS_OF_A_LISTING = 0.35
# Counts of characters.
_TOO_LITTLE_TO_JUDGE = 200
_LINE = 60
_HEADLINE = 30
_PASSAGE = 150


def prose_length(element: Element) -> int:
    """How many characters of the element's text are in no link."""
    return len(element.text) - sum([len(link.text) for link in element.select("a[href]")])


def narrow(root: Element, *, is_article: bool) -> Element:
    """Follows the prose down, to the last element with nearly all of it or with its paragraphs."""
    total = prose_length(root)
    if total < _TOO_LITTLE_TO_JUDGE:
        return root
    least = total * (_HALF if is_article else _MOST)
    best = root
    prose = total
    children = _children(root)
    for _ in range(_DEEPEST):
        long = [child for child, length in children.items() if length >= least]
        if len(children) == 1 and long:
            child = long[0]
        else:
            amounts = {child: prose_length(child) for child in long}
            if not amounts:
                break
            child = max(amounts, key=amounts.__getitem__)
            prose = amounts[child]
        if prose < least or not _is_container(child):
            break
        if _has_more_beside(child, children, is_article=is_article):
            break
        children = _children(child)
        in_paragraphs = sum(length for each, length in children.items() if each.tag == "p")
        if prose >= _NEARLY_ALL * total or in_paragraphs > _IN_PARAGRAPHS * prose:
            best = child
    return best


def _children(element: Element) -> dict[Element, int]:
    """The children that have text, with its length."""
    lengths = {
        child: len(child.text.strip()) for child in element.children if isinstance(child, Element)
    }
    return {child: length for child, length in lengths.items() if length}


def _is_container(element: Element) -> bool:
    if element.tag == "table":
        return not holds_data(element)
    return element.tag in _CONTAINERS or element.tag in _LAYOUT or "-" in element.tag


def _has_more_beside(chosen: Element, siblings: dict[Element, int], *, is_article: bool) -> bool:
    """Whether more of the same text stands beside it: a heading, code, or a section like it."""
    beside = chain(chosen.previous_siblings, chosen.next_siblings)
    if any(isinstance(node, Text) and len(node.data.strip()) > _LINE for node in beside):
        return True
    is_before = True
    for sibling, length in siblings.items():
        if sibling == chosen:
            is_before = False
            continue
        if sibling.tag in ("pre", "h2", "h3") or sibling.select_one("pre, th"):
            return True
        if is_before and not is_article and sibling.select_one("h2, h3"):
            return True
        is_more = length > _LINE and (sibling.tag == "p" or _is_alike(sibling, chosen))
        if is_more and (not is_article or prose_length(sibling) > _HALF * length):
            return True
    return False


def _is_alike(one: Element, other: Element) -> bool:
    if one.tag != other.tag or one.attr("class") != other.attr("class"):
        return False
    return one.tag != "div" or bool(one.attr("class"))


def remove_teasers(content: Element, *, is_article: bool) -> None:
    """Amid prose, a block that is mostly links points to other pages.

    Outside articles it must have a picture too, since a manual's lists of links are content.
    """
    if not is_article and not content.select("a img"):
        return
    links = {link: len(link.text.strip()) for link in content.select("a[href]")}
    if sum(links.values()) > (_HALF if is_article else _LINKS_OF_A_LISTING) * len(content.text):
        return
    in_links: defaultdict[Element, int] = defaultdict(int)
    for link, length in links.items():
        for block in islice(link.ancestors, _ANCESTORS_OF_A_TEASER):
            if block == content or not isinstance(block, Element):
                break
            in_links[block] += length
    teasers = [
        block
        for block, linked in in_links.items()
        if _is_teaser(block, linked) and (is_article or block.select_one("img"))
    ]
    for teaser in teasers:
        teaser.extract()


def _is_teaser(block: Element, linked: int) -> bool:
    if block.tag in ("div", "section"):
        is_mostly_links = linked > _HALF * len(block.text.replace("  ", ""))
    elif block.tag == "p":
        is_mostly_links = linked > _HEADLINE and linked > _NEARLY_ALL * len(block.text)
    else:
        return False
    if not is_mostly_links or block.closest("table, li, pre"):
        return False
    return block.select_one("h1, pre, th") is None


def remove_twins(content: Element) -> None:
    """Pages repeat a passage for each size of screen, and a style sheet shows one of them."""
    twins = []
    for block in content.select("div + div"):
        text = block.text
        if len(text) > _PASSAGE:
            before = next(each for each in block.previous_siblings if isinstance(each, Element))
            is_styled_apart = before.attr("class") != block.attr("class")
            if is_styled_apart and before.text == text and not block.select_one("pre"):
                twins.append(block)
    for twin in twins:
        twin.extract()
