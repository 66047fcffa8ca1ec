"""The data in a script: JSON, or a JavaScript literal."""

import json
import re
from typing import Any

_DECODER = json.JSONDecoder(strict=False)  # pages often have a raw line break in a string
_STRING = r""" "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\.)*+'? """
# An object or array that is assigned or passed, and not empty as in "x = x || {}".
_LITERAL = re.compile(
    rf"""
    (?P<comment> /\*.*?(?:\*/|\Z) | (?<![:\\])//[^\n]*+ )
    | JSON\.parse\(\s*+ (?P<json> {_STRING} )
    | (?:\A|[=(,]|\breturn\b|\bdefault\b) \s*+ (?P<literal> \{{(?!\s*+\}}) | \[(?!\s*+\]) )
    | {_STRING}
    """,
    re.X | re.S,
)
_EMPTY_LITERAL = re.compile(r"=\s*+(\{\s*+\}|\[\s*+\])")
_ESCAPE = re.compile(r"\\(?:x([0-9a-fA-F]{2})|(.))", re.S)


def parse_literal(text: str) -> Any:
    """The object or array that the text starts with. Otherwise a ``ValueError``."""
    try:
        try:
            return _DECODER.raw_decode(text)[0]
        except ValueError:
            import chompjs

            return chompjs.parse_js_object(_with_json_escapes(text), loader=_DECODER.decode)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def data_in(script: str) -> Any:
    """The script as JSON, or else the first literal in its code. Otherwise a ``ValueError``."""
    try:
        return _DECODER.decode(script)
    except (ValueError, RecursionError) as error:
        cause = str(error)
    starts = (found for found in _LITERAL.finditer(script) if found["json"] or found["literal"])
    first = next(starts, None)
    if first is None:
        empty = _EMPTY_LITERAL.search(script)
        if empty is None:
            raise ValueError(cause)
        return _DECODER.decode(empty[1])
    if first["json"]:
        return _data_in_string(first["json"])
    return parse_literal(script[first.start("literal") :])


def _data_in_string(literal: str) -> Any:
    """The JSON in a JavaScript string, which is given with its quotes."""
    [text] = parse_literal(f"[{literal}]")
    return parse_literal(text.lstrip())


def _with_json_escapes(text: str) -> str:
    """JavaScript also has ``\\x41``, and takes any other escaped character as itself."""

    def replacement(escape: re.Match[str]) -> str:
        if escape[1]:
            return f"\\u00{escape[1]}"
        return escape[0] if escape[2] in "\"'`\\/bfnrtu" else escape[2]

    return _ESCAPE.sub(replacement, text)
