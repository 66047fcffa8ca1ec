"""The Markdown of each page of two real manuals, rendered again, has the page's structure."""

from collections import Counter
from pathlib import Path

import pytest
import turbohtml
from markdown_it import MarkdownIt
from markup_samples import page_of

pytestmark = pytest.mark.slow

RENDERER = MarkdownIt("commonmark").enable("table")
# Where each manual has its content, and what in there is navigation.
MANUALS = {
    "/usr/share/doc/python3.11/html": ("[role=main]", ".headerlink"),
    "/usr/share/doc/postgresql-doc-15/html": ("body", ".navheader, .navfooter"),
}


def ink(element):
    return "".join(element.text.split()).replace("^", "")


def parts(root, url_of):
    links = [link for link in root.select("a[href]") if link.text.strip()]
    return {
        "headings": Counter((each.tag, ink(each)) for each in root.select("h1,h2,h3,h4,h5,h6")),
        "code blocks": Counter(map(ink, root.select("pre"))),
        "table rows": Counter(first_word(row) for row in root.select("tr")),
        "links": Counter(url_of(link.attr("href")) for link in links),
    }


def first_word(row):
    """A list in a cell gains markers, and a code block moves out, so not all the text is equal."""
    return "".join(filter(str.isalpha, row.text))[:8]


@pytest.mark.parametrize("folder", MANUALS)
def test_each_page_keeps_its_headings_code_rows_and_links(folder):
    content, navigation = MANUALS[folder]
    files = sorted(Path(folder).rglob("*.html"))
    assert len(files) > 500
    losses = []
    for file in files:
        page = page_of(file.read_bytes(), url=f"http://a{file}")
        original = turbohtml.parse(file.read_text()).select_one(content).remove(navigation)
        again = parts(turbohtml.parse(RENDERER.render(page.markdown())), str)
        for kind, wanted in parts(original, page.urljoin).items():
            lost = wanted - again[kind]
            if lost.total() > 0.03 * wanted.total():
                losses.append((file.name, kind, list(lost)[:3]))
    assert losses == []
