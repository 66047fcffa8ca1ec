"""Scraped text on its way to a log or a terminal."""

import re

from ladon.networking.urls import redact

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    """Without passwords, and with the characters that a terminal would obey spelt out."""
    return _CONTROLS.sub(lambda match: ascii(match[0])[1:-1], redact(text))


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")
