"""Mutated, huge and deep pages give a result or one clear error."""

import random
import re
import subprocess
import sys
from pathlib import Path

import markup_samples
import pytest
import turbohtml
from markdown_it import MarkdownIt
from markup_samples import page_of

from ladon_scrapy.content import TooLargeError, main_markdown

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PAGE = """<html lang=en><title>Pans - Shop</title><meta property="og:type" content="article">
<script type="application/ld+json">{"author": {"name": "Kim"}}</script>
<header><a href=/><img src=logo.png></a></header><nav><ul><li><a href=/a>Home</a></ul></nav>
<main><article class=post><h1>Pans<a href=#top>¶</a></h1><p class=byline>By <b>Kim</b>, 4 May 2025
<p>A <em>cast “iron”</em> pan<sup>2</sup> keeps its <a href="heat#x">heat</a> for a long time,<br>
and <code>lasts <a href=b>for</a></code> a lifetime if it is dried after each use and oiled.</p>
<table><caption>Sizes</caption><thead><tr><th colspan=2>size</th></tr></thead><tbody><tr>
<td rowspan=2>s</td><td><pre class=language-c>a\nb</pre></td></tr>
<tr><td><ol><li>x</li></ol></td></tr>
</tbody></table><blockquote><dl><dt>term</dt><dd><del>old</del></dd></dl></blockquote>
<figure><img data-src=p.jpg alt=p><figcaption>A pan</figcaption></figure><math><mi>x</mi></math>
<ol start=-3 reversed><li value=9999999999>y</li></ol><menu><li>z</li></menu><q>q</q><hr>
<div hidden>no</div><noscript><p>none</p></noscript><form><button>Go</button></form></article>
<div class=comments><h2>Comments</h2><x-card>First</x-card></div></main><footer>Shop</footer>"""
TOKENS = re.findall(r"<[^>]*>|[^<]+", PAGE)


def mutated(seed):
    rng = random.Random(seed)
    tokens = list(TOKENS)
    for _ in range(rng.randint(1, 30)):
        start = rng.randrange(len(tokens))
        source = rng.randrange(len(TOKENS))
        inserted = TOKENS[source : source + rng.randint(0, 4)] * rng.choice([1, 1, 1, 12])
        tokens[start : start + rng.randint(0, 2)] = inserted
    return "".join(tokens)


def check(seed):
    page = page_of(mutated(seed))
    before = page.tree.html
    for markdown in (page.markdown(), page.markdown("body")):
        tokens = RENDERER.parse(markdown)
        tokens += [child for token in tokens for child in token.children or ()]
        assert not [token.content for token in tokens if token.type.startswith("html")], seed
    assert len(page.metadata) == 7
    assert page.tree.html == before, seed


def test_mutated_pages_give_markdown_without_html():
    for seed in range(300):
        check(seed)


def test_links_that_would_fill_the_memory_are_refused():
    document = turbohtml.parse(f'<a href="http://a/{"x" * 10_000}">' + "<p>line</p>" * 10_000)
    with pytest.raises(TooLargeError, match="links would take over 20,000,000 characters"):
        main_markdown(document, str)


# Each takes well under a second. Work that grew with the square of a page would take minutes.
UNDER_LIMITS = """
import resource
from markup_samples import page_of
resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for start, repeated in [
    ("", "<p>word <b>é</b> <a href=/a>link</a></p>"),
    ("<h2>x</h2>", "<div><h2>word</h2>"),
    ("", "<ul><li>word"),
    ("", "<span class=tooltip>word and more</span> and "),
    ("<blockquote>" * 500 + "<pre>", "word\\n"),
    ("<div class='share ad'><h1>x</h1>" * 400, "<p>word</p>"),
    ("<table>", "<tr><td colspan=1000 rowspan=65534>word"),
    ("<table><tr>" + "<td>x" * 40_000, "<tr><td>word"),
    ("<table><tr><th>x", "<tr><td class=date><pre>word</pre>"),
]:
    page = page_of(start + repeated * 40_000)
    assert page.markdown().count("word") == 40_000, repeated
    assert page.metadata["author"] is None
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's resource limits")
def test_huge_deep_and_spanned_pages_keep_their_text_under_a_cap_on_memory():
    support = Path(markup_samples.__file__).parent
    subprocess.run([sys.executable, "-c", UNDER_LIMITS], cwd=support, check=True)
