"""Scraped text on its way to a log or a terminal."""

import re

URL_PASSWORD = re.compile(r"""(://[^/?#\s:"']*):([^/?#\s"]+)@""")
_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def redact(text: str) -> str:
    """The text with the password of every URL in it replaced by stars."""
    return URL_PASSWORD.sub(r"\1:***@", text) if "@" in text else text


def printable(text: str) -> str:
    """Without passwords, and with the characters that a terminal would obey spelt out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], redact(text))


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")
