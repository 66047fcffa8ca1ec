"""Finds the main content of a page."""

import copy

from turbohtml import Document

from ladon_scrapy.content.markdown import UNSEEN, Resolve, write


def main_markdown(document: Document, resolve: Resolve) -> str:
    """The page's main content as Markdown, or "" if it has none."""
    body = document.select_one("body")
    if body is None:
        return ""
    body = copy.copy(body).remove(f"{UNSEEN}, nav, aside, footer, [role=navigation]")
    return write(body.select_one("main, [role=main]") or body, resolve)
