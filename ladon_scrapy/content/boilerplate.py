"""Removes what surrounds a page's content, going by tags, roles and the words in class names.

Such signs can be wrong: a whole page may lie in a form, or in an element named "sidebar-layout".
So each is overruled when it would remove too much of the text.
"""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property

from turbohtml import Element, Node, Text

from ladon_scrapy.content import names
from ladon_scrapy.content.nesting import outermost, with_ancestors
from ladon_scrapy.content.visibility import hidden_elements

_FRAME_ROLES = ("navigation", "contentinfo", "dialog", "alertdialog")
_FURNITURE_TAGS = ("aside", "button", "form", "header", "label")
_FURNITURE_ROLES = ("banner", "complementary", "menu", "search", "status", "tooltip")
# Footnotes, side notes and a table of contents, as documentation tools write them.
_PART_OF_A_DOCUMENT = (
    "[role=note], [role=doc-footnote], [role=doc-endnotes], aside.footnote, aside.footnote-list, "
    "aside.topic, section > aside.sidebar, nav.contents"
)
# Beside a text for screen readers, what is hidden from them is the one that others see.
_SPOKEN = ":is(.sr-only, .visually-hidden, .screen-reader-text)"
_HIDDEN_FROM_ALL = f"[aria-hidden=true]:not({_SPOKEN} + *, :has(+ {_SPOKEN}))"
_LANDMARKS = "main, [role=main], h1"

_NEARLY_ALL_OF_THE_PAGE = 0.95
_MOST_OF_THE_PAGE = 0.6
_MUCH_OF_THE_PAGE = 0.45
_SOME_TEXT = 200  # characters: a sentence or two
_A_TEXT = 700  # characters: enough to be what a page is for


def remove_boilerplate(body: Element, *, is_article: bool) -> None:
    """Removes hidden text, menus, banners and comments from a copy of a page's body."""
    pruner = _Pruner(body)
    with_role = [(element, element.attr("role")) for element in body.select("[role]")]
    frame = [element for element, role in with_role if role in _FRAME_ROLES]
    frame += body.iter_elements(("nav", "footer"))
    pruner.remove_frame(
        _concealed(body) + [each for each in frame if not each.matches(_PART_OF_A_DOCUMENT)]
    )

    named = names.by_word(body)
    pruner.remove_frame(each for each in named[names.HIDDEN] if not _opens_later(each))
    pruner.remove_overlays(_of(named, names.OVERLAYS))
    pruner.remove_noscript()

    kinds = [named[word] for word in sorted(names.FURNITURE & named.keys())]
    kinds += _by_tag(body)
    kinds.append([element for element, role in with_role if role in _FURNITURE_ROLES])
    kinds.append(body.select("[itemprop=author], [rel=tag]"))
    if is_article:
        captions = _of(named, names.CAPTIONS) + body.select("figcaption")
        kinds.append([caption for caption in captions if not caption.select_one("img")])
        kinds.append(_of(named, names.GALLERIES))
    pruner.remove_furniture(kinds)

    replies = names.COMMENTS if is_article else names.COMMENTS | names.REVIEWS
    pruner.remove_replies(_of(named, replies))


class _Pruner:
    """Removes elements, but for those that turn out to hold the content."""

    def __init__(self, body: Element) -> None:
        self.body = body

    @cached_property
    def around_landmarks(self) -> set[Node]:
        return with_ancestors(self.body.select(_LANDMARKS))

    @cached_property
    def tables_of_data(self) -> set[Element | None]:
        return {header.closest("table") for header in self.body.select("th")}

    def remove_frame(self, elements: Iterable[Element]) -> None:
        """Only one that has the title and most of the text stays."""
        elements = list(elements)
        wrappers = self._wrappers(elements, _MOST_OF_THE_PAGE)
        _remove(element for element in elements if element not in wrappers)

    def remove_overlays(self, elements: list[Element]) -> None:
        """These can be longer than the content. They stay if the page has nothing else."""
        self._remove_unless_alone(elements, if_under=_A_TEXT, if_leaving=_SOME_TEXT)

    def remove_replies(self, elements: list[Element]) -> None:
        """Comments and reviews stay on a page that has little else, such as a forum's."""
        self._remove_unless_alone(elements, if_under=_SOME_TEXT, if_leaving=_A_TEXT)

    def remove_noscript(self) -> None:
        """Some sites draw the page with scripts, and give its text in ``noscript`` too."""
        elements = outermost(self.body.select("noscript"))
        texts = {element for element in elements if _length(element) > _A_TEXT}
        if texts and _length(self.body) - sum(map(_length, elements)) < _A_TEXT:
            for text in texts:
                text.tag = "div"
            elements = [element for element in elements if element not in texts]
        _remove(elements)

    def remove_furniture(self, kinds: list[list[Element]]) -> None:
        """A kind of element that holds much of the text is the content, as a list's cards are."""
        present = self._present(element for kind in kinds for element in kind)
        if not present:
            return
        total = _length(self.body)
        limit = _MUCH_OF_THE_PAGE * total
        # On a short page a banner can be most of the text, but not all of it.
        limit_if_short = min(_A_TEXT, _NEARLY_ALL_OF_THE_PAGE * total)
        lengths = {
            element: _length(element) for element in present if not self._is_content(element)
        }
        small = {
            element
            for element, length in lengths.items()
            if length <= limit or (length < limit_if_short and element not in self.around_landmarks)
        }
        for kind in kinds:
            elements = [element for element in kind if element in small]
            length = sum(map(lengths.__getitem__, elements))
            if length > limit:  # but some may have counted twice
                length = sum(map(lengths.__getitem__, outermost(elements)))
            if length <= max(limit, limit_if_short):
                _remove(elements)

    def _remove_unless_alone(
        self, elements: list[Element], *, if_under: int, if_leaving: int
    ) -> None:
        """Removes them if their text is short, or if enough other text is left."""
        elements = self._present(elements)
        wrappers = self._wrappers(elements, _MUCH_OF_THE_PAGE)
        elements = [
            each for each in elements if each not in wrappers and not self._is_content(each)
        ]
        if not elements:
            return
        removed = sum(map(_length, outermost(elements)))
        total = _length(self.body)
        is_short = removed < min(if_under, _NEARLY_ALL_OF_THE_PAGE * total)
        if is_short or removed < total / 2 or total - removed > if_leaving:
            _remove(elements)

    def _wrappers(self, elements: list[Element], share: float) -> set[Element]:
        suspects = self.around_landmarks.intersection(elements) if elements else set()
        if not suspects:
            return set()
        limit = share * _length(self.body)
        return {each for each in elements if each in suspects and _length(each) > limit}

    def _is_content(self, element: Element) -> bool:
        """A name says nothing against a part of some code, of a table of data or of a sentence."""
        if element.tag in ("aside", "nav", "footer"):
            return element.matches(_PART_OF_A_DOCUMENT)
        if element.tag == "button":
            return False
        around = element.closest("pre, code, table")
        if around is not None and (around.tag != "table" or around in self.tables_of_data):
            return True
        return _is_in_sentence(element)

    def _present(self, elements: Iterable[Element]) -> list[Element]:
        return [each for each in dict.fromkeys(elements) if each.closest(self.body.tag)]


def _length(element: Element) -> int:
    return len(element.text.strip())


def _remove(elements: Iterable[Element]) -> None:
    for element in elements:
        if element.tag in ("td", "th"):  # the cells after it must stay in their columns
            element.clear()
        else:
            element.extract()


def _concealed(body: Element) -> list[Element]:
    hidden = hidden_elements(body) + body.select(_HIDDEN_FROM_ALL)
    return [each for each in hidden if each.tag != "noscript" and not _opens_later(each)]


def _opens_later(element: Element) -> bool:
    """A closed tab or accordion is content, and so is what React streams in to be shown."""
    if element.attr("role") in ("tabpanel", "region"):
        return True
    if (element.attr("id") or "").startswith("S:"):
        return True
    return names.is_panel(element)


def _of(named: dict[str, list[Element]], words: frozenset[str]) -> list[Element]:
    return [element for word in words & named.keys() for element in named[word]]


def _by_tag(body: Element) -> list[list[Element]]:
    found = defaultdict(list)
    for element in body.iter_elements(_FURNITURE_TAGS):
        if not _is_title(element):
            found[element.tag].append(element)
    return list(found.values())


def _is_title(element: Element) -> bool:
    """The header of an article or with the page's title, or the button that opens a section."""
    if element.tag == "header":
        title = element.select_one("h1:not(a *, :has(a, img))")  # a linked one is the site's logo
        return bool(title or element.closest("main, [role=main], article, section"))
    if element.tag == "button":
        is_question = "aria-expanded" in element.attrs and _length(element) > 20
        return is_question or element.closest("h2, h3, h4, h5, h6, dt") is not None
    return False


def _is_in_sentence(element: Element) -> bool:
    if element.tag not in ("a", "span", "time", "em", "strong", "abbr"):
        return False
    sides = (element.previous_sibling, element.next_sibling)
    return any(isinstance(side, Text) and len(side.data.strip()) > 3 for side in sides)
