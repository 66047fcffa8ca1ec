"""Scraped text on a terminal."""

from ladon.base.text import printable


def show(*lines: str) -> None:
    print(printable("\n".join(lines)))
