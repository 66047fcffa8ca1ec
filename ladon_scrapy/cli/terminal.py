"""Scraped text on a terminal."""

from ladon.text import printable


def show(*lines: str) -> None:
    print(printable("\n".join(lines)))
