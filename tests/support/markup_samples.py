"""Pages made from text, what parsel's selectors find in one, and a browser to compare with."""

import shutil
from contextlib import contextmanager

from ladon import Ok
from ladon_scrapy import Page


def page_of(body, content_type="text/html; charset=utf-8", url="http://a/"):
    body = body.encode() if isinstance(body, str) else body
    return Page(Ok(body, {"url": url, "headers": {"Content-Type": content_type}}))


def by_css(node, fields):
    """What ``extract(**fields)`` must give, worked out with ``node.css``."""
    values = {}
    for name, spec in fields.items():
        if isinstance(spec, str):
            values[name] = node.css(spec).get()
        elif len(spec) == 1:
            values[name] = node.css(spec[0]).getall()
        else:
            values[name] = [by_css(block, spec[1]) for block in node.css(spec[0])]
    return values


@contextmanager
def chromium_tab():
    """A tab of a browser that can resolve no outside name."""
    from playwright.sync_api import sync_playwright

    rules = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=shutil.which("chromium"), args=[rules])
        yield browser.new_page()
