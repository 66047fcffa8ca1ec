"""Seeded pages of hostile text, whose Markdown a CommonMark renderer reads back."""

import html
import random
import re

import pytest
import turbohtml
from markdown_it import MarkdownIt
from markup_samples import page_of

RENDERER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
PIECES = [
    *("#", "# ", "## x", "=", "===", "-", "---", "- ", "+ ", "* ", "*", "**", "***", "_", "__"),
    *("1", "1.", "1. ", "2) ", ">", "> ", "`", "```", "~", "~~", "~~~", "|", "a|b", "-|-"),
    *("|-|-|", ":-:", ":-|-:", "[", "]", "(", ")", "!", "[x](http://e/)", "![x](y)", "[x]: /y"),
    *("[x]", "[ ] ", "<", "<b>", "</strong>", "<script>", "<!--", "<http://e/>", "<a@e.x>"),
    *("&", "&amp;", "&#35;", "amp;", "\\", "\\*", '"', "’", "—", ".", ":", "word", "é", "日本"),
    *(" ", " ", "    ", "\t", "\n", "\n\n", "\xa0", "\u2003", "\u2028", "\r", "\x0b", "\x85"),
]
INLINE = ["span", "b", "strong", "i", "em", "del", "code", "kbd", "u", "a href=/link"]
BLOCKS = {
    "<p>{}</p>": [],
    "<div>{}</div>": [],
    "<h2>{}</h2>": ["h2"],
    "<blockquote>{}</blockquote>": ["blockquote"],
    "<ul><li>{}</li></ul>": ["ul", "li"],
    "<dl><dt>{}</dt></dl>": [],
    "<table><tr><th>{}</th></tr></table>": ["table", "tr", "th"],
    "<pre>{}</pre>": ["pre"],
}
STRUCTURE = "h1, h2, h3, h4, h5, h6, blockquote, ul, ol, li, table, tr, th, td, pre, hr, img"


def hostile(rng, depth=0):
    parts = []
    for _ in range(rng.randint(1, 4)):
        kind = rng.random()
        if kind < 0.15:
            parts.append("<br>")
        elif kind < 0.4 and depth < 2:
            tag = rng.choice(INLINE if depth == 0 else INLINE[:-1])
            parts.append(f"<{tag}>{hostile(rng, depth + 1)}</{tag.split()[0]}>")
        else:
            parts.append(html.escape("".join(rng.choices(PIECES, k=rng.randint(1, 3)))))
    return "".join(parts)


def filled(block, rng):
    """The last word keeps the block from being empty. Links in code are listed after it."""
    inside = hostile(rng, depth=1 if block.startswith("<pre>") else 0)
    return block.format(inside + rng.choice(["x", "<br>x"]))


def ink(text):
    return re.sub(r"\s", "", text)


def check(seed):
    rng = random.Random(seed)
    blocks = rng.choices(list(BLOCKS), k=rng.randint(1, 3))
    markup = "".join(filled(block, rng) for block in blocks)
    page = page_of(f"<main>{markup}</main>")
    markdown = page.markdown("main")
    tokens = RENDERER.parse(markdown)
    tokens += [child for token in tokens for child in token.children or ()]
    again = turbohtml.parse(RENDERER.render(markdown))
    case = (seed, markup, markdown)

    assert not [token for token in tokens if token.type.startswith("html")], case
    assert ink(again.text) == ink(page.tree.text), case
    expected = [tag for block in blocks for tag in BLOCKS[block]]
    assert [element.tag for element in again.select(STRUCTURE)] == expected, case
    assert {link.attr("href") for link in again.select("a")} <= {"http://a/link"}, case


@pytest.mark.parametrize("first", range(0, 1500, 500))
def test_text_never_becomes_markup(first):
    for seed in range(first, first + 500):
        check(seed)
