"""Code blocks with their language, formulas, and the links inside code."""

import re
from itertools import islice

from turbohtml import Element, Text

from ladon_scrapy.content.nesting import outermost

_LANGUAGE_CLASS = re.compile(
    r"(?:^|\s)(?:language-|lang-|highlight-source-|highlight-|brush: ?|sourceCode )([\w+#-]+)"
)
_LANGUAGE_ATTRIBUTES = ("data-language", "data-lang")
_LANGUAGE_NAME = re.compile(r"[\w+#-]{1,30}")
_NO_LANGUAGE = ("default", "none", "undefined")
_LINE_NUMBERS = ".linenos, .lineno, .linenodiv, .line-numbers-rows, td.gutter, .rouge-gutter"
_INLINE_CODE = ":is(code, kbd, samp)"


def prepare_code(root: Element) -> None:
    """Markdown's code is plain text, so links move out of it and its language is put in front."""
    found = outermost(root.iter_elements(("pre", "math")))
    if found:
        root.remove(_LINE_NUMBERS)
    for element in found:
        if element.parent is None:  # it held line numbers
            continue
        if element.tag == "pre":
            _prepare_block(element)
        else:
            _prepare_formula(element)
    if root.select_one("code a, kbd a, samp a"):
        for code in root.select(f"{_INLINE_CODE}:not({_INLINE_CODE} *):has(a[href])"):
            _put_code_inside_links(code)


def _prepare_formula(formula: Element) -> None:
    """Its TeX source keeps the fractions and exponents that its text loses."""
    source = formula.select_one('annotation[encoding="application/x-tex"]')
    tex = source.text if source else formula.attr("alttext")
    if tex:
        formula.replace_with(Element("code", None, [Text(tex.strip())]))
    else:
        formula.replace_with(Text(formula.remove("annotation").text))


def _prepare_block(block: Element) -> None:
    language = _language(block)
    if block.select_one("a, button, br, div"):
        _keep_links_and_lines(block)
    block.text = block.text
    block.attrs["class"] = f"language-{language}" if language else ""


def _keep_links_and_lines(block: Element) -> None:
    links = [link for link in block.select("a[href]") if not link.text.strip().isdigit()]
    if links:
        line = Element("p")
        block.insert_after(line)
        for link in links:
            line.append(Element("a", {"href": link.attr("href")}, [Text(link.text)]))
            line.append(Text(" "))
    block.remove("button")
    for line_break in block.select("br"):
        line_break.replace_with(Text("\n"))
    for line in block.select("div:not(:has(div))"):  # as some highlighters write each line
        following = line.next_sibling
        if isinstance(following, Element) and not line.text.endswith("\n"):
            line.append(Text("\n"))


def _language(block: Element) -> str:
    """Highlighters name it on the ``code``, on the ``pre`` or on one of two wrappers."""
    for element in (block.select_one("code"), block, *islice(block.ancestors, 2)):
        if not isinstance(element, Element):
            continue
        in_class = _LANGUAGE_CLASS.search((element.attr("class") or "")[:500])
        names = [element.attr(attribute) for attribute in _LANGUAGE_ATTRIBUTES]
        for name in (*names, in_class and in_class[1]):
            if name and name not in _NO_LANGUAGE and _LANGUAGE_NAME.fullmatch(name):
                return name
    return ""


def _put_code_inside_links(code: Element) -> None:
    code.strip_tags(_INLINE_CODE)
    code.normalize()
    code.tag = "span"
    if code.select_one("div, p, li, table, pre"):
        return
    for text in [node for node in code.descendants if isinstance(node, Text)]:
        text.wrap(Element("code"))
