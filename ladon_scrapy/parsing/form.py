"""An HTML form's data, collected and encoded as the HTML standard tells a browser to."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload
from urllib.parse import urlencode

from frostwork.encoding import resolve_label
from parsel import Selector

from ladon.networking.protocols import AsyncHttpClientProtocol, SyncHttpClientProtocol
from ladon.networking.types import Result
from ladon_scrapy.parsing.links import encode
from ladon_scrapy.parsing.markup import FORM_NUMBER

_URLENCODED, _MULTIPART, _PLAIN = (
    "application/x-www-form-urlencoded",
    "multipart/form-data",
    "text/plain",
)
_CONTROLS = "(//input | //button | //select | //textarea)[not(ancestor::template)]"
_LINE_BREAK = re.compile(r"\r\n|\r|\n")

Value = str | int | float | Sequence[str | int | float] | None


@dataclass(frozen=True)
class Form:
    """What a browser would send. It is left out of ``repr``, since it may hold a password."""

    action: str
    method: str
    pairs: tuple[tuple[str, str], ...] = field(repr=False)
    """Each name and value, in the page's order."""
    enctype: str
    encoding: str
    names: tuple[str, ...]
    """The names of all its controls, also of those that send nothing as they stand."""
    _files: frozenset[str] = field(repr=False)

    @property
    def fields(self) -> dict[str, str | list[str]]:
        """The values by name. A name that is sent several times has a list."""
        grouped: dict[str, list[str]] = {}
        for name, value in self.pairs:
            grouped.setdefault(name, []).append(value)
        return {name: each[0] if len(each) == 1 else each for name, each in grouped.items()}

    def fill(self, values: Mapping[str, Value] | None = None, /, **more: Value) -> Form:
        """A copy with these values. A list sends a name several times, and None not at all."""
        given = {**(values or {}), **more}
        if unknown := [name for name in given if name not in self.names]:
            raise ValueError(
                f"the form has no field {unknown[0]!r}, only {list(self.names)}; "
                "add() sends a field that the page does not have"
            )
        pairs: list[tuple[str, str]] = []
        left = dict(given)
        for name, value in self.pairs:
            if name not in given:
                pairs.append((name, value))
            elif name in left:
                pairs += _pairs({name: left.pop(name)})
        return replace(self, pairs=(*pairs, *_pairs(left)))

    def add(self, values: Mapping[str, Value] | None = None, /, **more: Value) -> Form:
        """A copy that sends these as well, as a page's script might."""
        given = {**(values or {}), **more}
        return replace(self, pairs=(*self.pairs, *_pairs(given)), names=(*self.names, *given))

    @overload
    def submit(self, client: SyncHttpClientProtocol, **options: Any) -> Result[bytes]: ...

    @overload
    def submit(self, client: AsyncHttpClientProtocol, **options: Any) -> Any: ...

    def submit(self, client: Any, **options: Any) -> Any:
        """Send it. With an async client, await the result. ``options`` go to the client's call."""
        pairs = [(self._bytes(name), self._bytes(value)) for name, value in self.pairs]
        if self.method == "GET":
            return client.get(f"{self.action.partition('?')[0]}?{urlencode(pairs)}", **options)
        content_type = self.enctype
        if self.enctype == _MULTIPART:
            body, boundary = _multipart(pairs, set(map(self._bytes, self._files)))
            content_type += f"; boundary={boundary}"
        elif self.enctype == _PLAIN:
            body = b"".join(b"%b=%b\r\n" % pair for pair in pairs)
        else:
            body = urlencode(pairs).encode()
        options["headers"] = {"Content-Type": content_type, **(options.get("headers") or {})}
        return client.post(self.action, data=body, **options)

    def _bytes(self, text: str) -> bytes:
        return encode(_LINE_BREAK.sub("\r\n", text), self.encoding)


def _pairs(values: Mapping[str, Value]) -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if value is not None:
            for each in value if isinstance(value, list | tuple) else [value]:
                if not isinstance(each, str | int | float):
                    raise TypeError(f"the field {name!r} takes text or a number, got {type(each)}")
                yield name, str(each)


def _multipart(pairs: list[tuple[bytes, bytes]], files: set[bytes]) -> tuple[bytes, str]:
    # A hash cannot occur in its own input, and unlike a random boundary it lets a recording match.
    boundary = hashlib.sha256(repr(pairs).encode()).hexdigest()
    lines = []
    for name, value in pairs:
        escaped = name.replace(b'"', b"%22").replace(b"\r\n", b"%0D%0A")
        head = b'Content-Disposition: form-data; name="%b"' % escaped
        if name in files and not value:
            head += b'; filename=""\r\nContent-Type: application/octet-stream'
        lines += [b"--" + boundary.encode(), head, b"", value]
    return b"\r\n".join([*lines, f"--{boundary}--".encode(), b""]), boundary


def read_form(
    tree: Selector,
    css: str,
    button: str | None,
    url: str,
    urljoin: Callable[[str], str],
    encoding: str,
) -> Form:
    """``tree`` is of markup ``with_form_numbers``. A ``LookupError`` says what was not found."""
    forms = (match.root for match in tree.css(css) if getattr(match.root, "tag", "") == "form")
    if (form := next(forms, None)) is None:
        raise LookupError(f"no <form> matches {css!r}")
    controls = [control for control in tree.root.xpath(_CONTROLS) if _belongs(control, form)]
    enabled = [control for control in controls if not _is_disabled(control)]
    submits = [control for control in enabled if _type(control) in ("submit", "image")]
    if button is not None:
        wanted = {match.root for match in tree.css(button)}
        if not (submits := [control for control in submits if control in wanted]):
            raise LookupError(f"no submit button of the form {css!r} matches {button!r}")
    clicked = submits[0] if submits else None

    def attribute(name: str) -> str:
        own: str = form.get(name, "")
        return own if clicked is None else str(clicked.get(f"form{name}", own))

    labels = form.get("accept-charset", "").replace(",", " ").split()
    encoding = next(filter(None, map(resolve_label, labels)), encoding)
    action, enctype = attribute("action").strip(), attribute("enctype").lower()
    return Form(
        action=(urljoin(action) if action else url).partition("#")[0],
        method="POST" if attribute("method").lower() == "post" else "GET",
        pairs=tuple(_entries(enabled, clicked, encoding)),
        enctype=enctype if enctype in (_MULTIPART, _PLAIN) else _URLENCODED,
        encoding=encoding,
        names=tuple(dict.fromkeys(c.get("name") for c in controls if c.get("name"))),
        _files=frozenset(c.get("name", "") for c in enabled if _type(c) == "file"),
    )


def _belongs(control: Any, form: Any) -> bool:
    if (owner := control.get("form")) is not None:
        return bool(owner == form.get("id"))
    if (number := control.get(FORM_NUMBER)) is not None:
        return bool(number == form.get(FORM_NUMBER))
    return form in control.iterancestors("form")


def _is_disabled(control: Any) -> bool:
    """A disabled fieldset disables all but what is in its first legend."""
    return "disabled" in control.attrib or any(
        "disabled" in fieldset.attrib and fieldset.find("legend") not in control.iterancestors()
        for fieldset in control.iterancestors("fieldset")
    )


def _type(control: Any) -> str:
    given: str = control.get("type", "").lower()
    if control.tag == "button":
        return given if given in ("reset", "button") else "submit"
    return given if control.tag == "input" else str(control.tag)


def _entries(controls: list[Any], clicked: Any, encoding: str) -> Iterator[tuple[str, str]]:
    radios = {c.get("name"): c for c in controls if _type(c) == "radio" and "checked" in c.attrib}
    for control in controls:
        kind, name, value = _type(control), control.get("name", ""), control.get("value")
        if kind == "image" and control is clicked:
            yield from ((f"{name}.{axis}" if name else axis, "0") for axis in "xy")
        elif not name or kind in ("image", "reset", "button"):
            continue
        elif kind == "submit":
            if control is clicked:
                yield name, "Submit" if value is None and control.tag == "input" else value or ""
        elif kind in ("checkbox", "radio"):
            if "checked" in control.attrib and (kind == "checkbox" or radios[name] is control):
                yield name, "on" if value is None else value
        elif kind == "select":
            yield from ((name, option) for option in _selected(control))
        elif kind == "textarea":
            yield name, (control.text or "").removeprefix("\n")
        elif kind == "hidden":
            yield name, encoding if name.lower() == "_charset_" else value or ""
        else:
            yield name, "" if kind == "file" else _LINE_BREAK.sub("", value or "")


def _selected(select: Any) -> Iterator[str]:
    options = list(select.iter("option"))
    disabled = set(select.xpath(".//option[@disabled or parent::optgroup[@disabled]]"))
    chosen = [option for option in options if "selected" in option.attrib]
    if "multiple" not in select.attrib:
        chosen = chosen[-1:]
        is_list_box = re.match(r"\s*0*([2-9]|[1-9]\d)", select.get("size", ""))
        if not chosen and not is_list_box:
            chosen = [option for option in options if option not in disabled][:1]
    for option in chosen:
        if option not in disabled:
            text = re.sub(r"[ \t\r\n\f]+", " ", "".join(option.itertext())).strip(" ")
            yield option.get("value", text)
