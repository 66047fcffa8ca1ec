"""The controls of a form, and the values that a browser with no scripts would send for them."""

import copy
import re
from bisect import bisect_left
from collections.abc import Iterator
from functools import cached_property

import turbohtml
from turbohtml import Element, TokenType

from ladon_scrapy.parsing.input_values import input_value
from ladon_scrapy.parsing.source import Source

Position = tuple[int, int]

_CONTROLS = ":is(input, button, select, textarea):not(template *)"
# A disabled fieldset disables all but what is in its first legend, which turbohtml knows.
_DISABLED = ":disabled"
# The types that ignore "dirname". An unknown type is text, which does not.
_WITHOUT_DIRECTION = (
    *("button", "checkbox", "color", "date", "datetime-local", "file", "image", "month"),
    *("number", "radio", "range", "reset", "select", "submit", "time", "week"),
)
_LIST_BOX_SIZE = re.compile(r"\s*\+?0*([2-9]|[1-9]\d)")


class Owners:
    """Tells which controls are a form's."""

    def __init__(self, source: Source) -> None:
        self._source = source

    def controls_of(self, form: Element) -> list[Element]:
        document = self._source.document
        name = form.attr("id")
        is_first_with_id = bool(name) and document.find(attrs={"id": name or ""}) == form
        controls = []
        last_form = None
        for element in document.select(f"form:not(template *), {_CONTROLS}"):
            if element.tag == "form":
                last_form = element
            elif element.attr("form") is not None:
                if is_first_with_id and element.attr("form") == name:
                    controls.append(element)
            elif self._owner(element, last_form) == form:
                controls.append(element)
        return controls

    def _owner(self, control: Element, last_form: Element | None) -> Element | None:
        """A form has every control up to ``</form>``, even if its element has ended before.

        That happens in ``<table><form><tr>``, and in ``<td><form></td><td><input></form>``.
        """
        around = control.closest("form")
        if around is not None and around == last_form:
            return around
        noscript = control.closest("noscript")
        position = (noscript or control).position
        if position is None:
            return around
        index = bisect_left(self._form_tags, position, key=lambda tag: tag[0])
        open_form = self._form_tags[index - 1][1] if index else None
        return open_form or around

    @cached_property
    def _form_tags(self) -> list[tuple[Position, Element | None]]:
        """Where each form starts, and with None, where each ``</form>`` is."""
        forms = self._source.document.select("form:not(template *)")
        tags: list[tuple[Position, Element | None]] = [
            (form.position, form) for form in forms if form.position is not None
        ]
        if tags:
            for token in turbohtml.tokenize(self._source.html.decode("utf-8", "replace")):
                if token.type is TokenType.END_TAG and token.tag == "form":
                    tags.append(((token.line, token.col), None))
        return sorted(tags, key=lambda tag: tag[0])


def is_disabled(control: Element) -> bool:
    return control.matches(_DISABLED)


def type_of(control: Element) -> str:
    """The ``type`` of an input or a button, and else the tag."""
    given = (control.attr("type") or "").lower()
    if control.tag == "input":
        return given or "text"
    if control.tag != "button":
        return control.tag
    if given in ("submit", "reset", "button"):
        return given
    has_other_job = control.matches("[commandfor], [command], select > button")
    return "button" if has_other_job else "submit"


def entries(
    controls: list[Element], clicked: Element | None, encoding: str
) -> Iterator[tuple[str, str]]:
    """Each name and value that these controls send."""
    checked = [each for each in controls if type_of(each) == "radio" and _has(each, "checked")]
    chosen_radios = {radio.attr("name"): radio for radio in checked}
    for control in controls:
        kind, name = type_of(control), control.attr("name") or ""
        if is_disabled(control):
            continue
        if kind == "image" and control == clicked:
            for axis in "xy":
                yield f"{name}.{axis}" if name else axis, "0"
        if not name:
            continue
        if kind == "radio" and chosen_radios.get(name) != control:
            continue
        if kind in ("submit", "image") and control != clicked:
            continue
        values = [(name, value) for value in _values(control, kind, encoding)]
        dirname = control.attr("dirname")
        if dirname is None:
            yield from values
        elif kind == "submit" and control.tag == "input":
            yield from [(dirname, _direction(control)), *values]
        elif kind not in _WITHOUT_DIRECTION:
            yield from [*values, (dirname, _direction(control))]
        else:
            yield from values


def _values(control: Element, kind: str, encoding: str) -> list[str]:
    value = control.attr("value")
    match kind:
        case "reset" | "button" | "image":
            return []
        case "submit":
            return ["Submit" if value is None and control.tag == "input" else value or ""]
        case "checkbox" | "radio":
            return ["on" if value is None else value] if _has(control, "checked") else []
        case "select":
            return _selected(control)
        case "textarea":
            return [control.text]
        case "hidden":
            is_charset = (control.attr("name") or "").lower() == "_charset_"
            return [encoding if is_charset else value or ""]
        case _:
            return [input_value(control, kind)]


def _selected(select: Element) -> list[str]:
    options = select.select("option")
    disabled = set(select.select("option[disabled], optgroup[disabled] option"))
    chosen = [option for option in options if _has(option, "selected")]
    if not _has(select, "multiple"):
        chosen = chosen[-1:]
        if not chosen and not _LIST_BOX_SIZE.match(select.attr("size") or ""):
            chosen = [option for option in options if option not in disabled][:1]
    return [_option_value(option) for option in chosen if option not in disabled]


def _option_value(option: Element) -> str:
    value = option.attr("value")
    if value is not None:
        return value
    text = copy.copy(option).remove("script").text
    return re.sub(r"[ \t\r\n\f]+", " ", text).strip(" ")


def _direction(control: Element) -> str:
    return "rtl" if control.matches(":dir(rtl)") else "ltr"


def _has(element: Element, attribute: str) -> bool:
    return element.attr(attribute) is not None
