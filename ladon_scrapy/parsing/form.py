"""An HTML form's data, collected and encoded as the HTML standard tells a browser to."""

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, overload
from urllib.parse import urlencode

from frostwork.encoding import resolve_label

from ladon.networking.protocols import AsyncHttpClientProtocol, SyncHttpClientProtocol
from ladon.networking.types import Result
from ladon_scrapy.parsing.controls import Owners, entries, is_disabled, type_of
from ladon_scrapy.parsing.limits import PageError
from ladon_scrapy.parsing.links import encode
from ladon_scrapy.parsing.referrer import policy_of, referrer_headers
from ladon_scrapy.parsing.selectors import elements_query
from ladon_scrapy.parsing.source import Source

_URLENCODED, _MULTIPART, _PLAIN = (
    "application/x-www-form-urlencoded",
    "multipart/form-data",
    "text/plain",
)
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
    _headers: tuple[tuple[str, str], ...] = field(repr=False, default=())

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
        """Send it, with ``Referer`` and ``Origin`` as a browser would.

        With an async client, await the result. ``options`` go to the client's call.
        """
        pairs = [(self._bytes(name), self._bytes(value)) for name, value in self.pairs]
        given = options.pop("headers", None) or {}
        if self.method == "GET":
            url = f"{self.action.partition('?')[0]}?{urlencode(pairs)}"
            return client.get(url, headers=_overridden(dict(self._headers), given), **options)
        content_type = self.enctype
        if self.enctype == _MULTIPART:
            body, boundary = _multipart(pairs, set(map(self._bytes, self._files)))
            content_type += f"; boundary={boundary}"
        elif self.enctype == _PLAIN:
            body = b"".join(b"%b=%b\r\n" % pair for pair in pairs)
        else:
            body = urlencode(pairs).encode()
        headers = _overridden({"Content-Type": content_type, **dict(self._headers)}, given)
        return client.post(self.action, data=body, headers=headers, **options)

    def _bytes(self, text: str) -> bytes:
        return encode(_LINE_BREAK.sub("\r\n", text), self.encoding)


def _overridden(headers: dict[str, str], given: Mapping[str, str]) -> dict[str, str]:
    """The caller's headers win, in whichever case they are written."""
    names = {name.lower() for name in given}
    return {name: value for name, value in headers.items() if name.lower() not in names} | {**given}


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


def read_form(source: Source, css: str, button: str | None, policy_header: str) -> Form:
    """The first form that matches ``css``. A ``PageError`` says what was not found."""
    document = source.document
    forms = [match for match in elements_query(css).find(document) if match.tag == "form"]
    if not forms:
        raise PageError(f"no <form> matches {css!r}")
    form = forms[0]
    controls = Owners(source).controls_of(form)
    enabled = [control for control in controls if not is_disabled(control)]
    submits = [control for control in enabled if type_of(control) in ("submit", "image")]
    if button is not None:
        wanted = set(elements_query(button).find(document))
        submits = [control for control in submits if control in wanted]
        if not submits:
            raise PageError(f"no submit button of the form {css!r} matches {button!r}")
    clicked = submits[0] if submits else None

    def attribute(name: str) -> str:
        """The button's ``formaction`` and the like override the form's own."""
        override = None if clicked is None else clicked.attr(f"form{name}")
        return form.attr(name) or "" if override is None else override

    labels = (form.attr("accept-charset") or "").replace(",", " ").split()
    encoding = next(filter(None, map(resolve_label, labels)), source.encoding)
    action = _action_url(source, attribute("action").strip())
    method = "POST" if attribute("method").lower() == "post" else "GET"
    enctype = attribute("enctype").lower()
    policy = policy_of(form, document, policy_header)
    return Form(
        action=action,
        method=method,
        pairs=tuple(entries(controls, clicked, encoding)),
        enctype=enctype if enctype in (_MULTIPART, _PLAIN) else _URLENCODED,
        encoding=encoding,
        names=tuple(dict.fromkeys(filter(None, (each.attr("name") for each in controls)))),
        _files=frozenset(each.attr("name") or "" for each in enabled if type_of(each) == "file"),
        _headers=tuple(referrer_headers(source.url, action, method, policy).items()),
    )


def _action_url(source: Source, action: str) -> str:
    try:
        url = source.resolve(action) if action else source.url
    except ValueError:
        raise PageError(f"the form's action {action[:200]!r} is not a valid URL") from None
    return url.partition("#")[0]
