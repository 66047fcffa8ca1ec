"""What ``page.markdown(css)`` writes for each kind of element."""

import pytest
from markup_samples import page_of


def markdown_of(markup):
    return page_of(f"<main>{markup}</main>", url="http://a/docs/page?v=1").markdown("main")


def lines(*text):
    return "\n".join(text)


@pytest.mark.parametrize(
    ("href", "url"),
    [
        ("../x", "http://a/x"),
        ("next#part", "http://a/docs/next#part"),
        ("#part", "http://a/docs/page?v=1#part"),
        ("#a b", "http://a/docs/page?v=1#a%20b"),
        (" //B.test/é ", "http://b.test/%C3%A9"),
        ("mailto:kim@a.test", "mailto:kim@a.test"),
    ],
)
def test_a_link_is_made_absolute(href, url):
    assert markdown_of(f'<a href="{href}" title="tip">go</a>') == f"[go]({url})"


def test_links_follow_the_base_element():
    assert page_of("<base href=/v2/><a href=x>go</a>").markdown("a") == "[go](http://a/v2/x)"


@pytest.mark.parametrize("href", ["javascript:go()", " JAVA\nSCRIPT:x", "data:,x", "http://[x"])
def test_a_link_that_is_unsafe_or_invalid_leaves_its_text(href):
    assert markdown_of(f'<a href="{href}">go</a>') == "go"


def test_a_heading_loses_its_permalink_sign():
    assert markdown_of('<h2>Usage<a href="#usage">¶</a></h2>') == "## Usage"


def test_a_lazy_image_gives_its_real_address():
    image = '<img alt="A\npot" src="data:image/gif;base64,R0" data-src="pot.jpg">'
    assert markdown_of(image) == "![A pot](http://a/docs/pot.jpg)"


@pytest.mark.parametrize(
    "block",
    [
        '<pre><code class="hljs language-python">a = 1</code></pre>',
        '<pre class="lang-python">a = 1</pre>',
        '<pre data-language="python">a = 1</pre>',
        '<div class="highlight-python"><div class="highlight"><pre>a = 1</pre></div></div>',
        '<div class="highlight highlight-source-python"><pre>a = 1</pre></div>',
    ],
)
def test_code_keeps_its_language(block):
    assert markdown_of(block) == lines("```python", "a = 1", "```")


@pytest.mark.parametrize(
    "block",
    [
        "<pre>if a:<br>    b</pre>",
        "<pre><div>if a:</div><div>    b</div></pre>",
        '<pre><span class="linenos">1</span>if a:\n<span class="linenos">2</span>    b</pre>',
        "<pre><button>Copy</button>if a:\n&nbsp;   b</pre>",
    ],
)
def test_code_keeps_its_lines_and_nothing_else(block):
    assert markdown_of(block) == lines("```", "if a:", "    b", "```")


def test_the_links_in_a_code_block_follow_it():
    expected = lines("```", "sum ::= term", "```", "", "[term](http://a/term)")
    assert markdown_of("<pre>sum ::= <a href=/term>term</a></pre>") == expected


def test_a_link_in_inline_code_stays_a_link():
    assert markdown_of("<code><a href=/f>f</a>()</code>") == "[`f`](http://a/f)`()`"


def test_spanned_and_missing_cells_leave_the_others_in_their_columns():
    table = """<table><caption>Stock</caption><tr><th colspan=2>item<th>count
        <tr><td rowspan=2>pot<td>red<td>1 <tr><td>blue<td>2 <tr><td>pan</table>"""
    assert markdown_of(table) == lines(
        "Stock",
        "",
        "| item |  | count |",
        "| --- | --- | --- |",
        "| pot | red | 1 |",
        "|  | blue | 2 |",
        "| pan |  |  |",
    )


def test_a_code_block_in_a_cell_follows_its_row():
    table = "<table><tr><th>f<tr><td>adds<pre>f(1)\nf(2)</pre><tr><td>next</table>"
    assert markdown_of(table) == lines(
        *("| f |", "| --- |", "| adds |", ""),
        *("```", "f(1)", "f(2)", "```", ""),
        *("|  |", "| --- |", "| next |"),
    )


def test_a_table_that_lays_out_the_page_becomes_blocks():
    table = "<table><tr><td>Left<td><h2>Title</h2><p>Text</table>"
    assert markdown_of(table) == lines("Left", "", "## Title", "", "Text")


def test_emphasis_around_typographic_marks_is_no_html():
    assert markdown_of("<b>It’s new</b>, and <i>“good”</i>") == "**It’s new**, and *“good”*"


def test_an_exponent_is_not_joined_to_its_base():
    assert markdown_of("10<sup>3</sup> m") == "10^3 m"


def test_two_breaks_end_a_paragraph():
    assert markdown_of("one<br>two<br> <br>three") == lines("one  ", "two", "", "three")


def test_lists_nested_too_deep_for_markdown_keep_their_text():
    markdown = markdown_of("<ul><li>item" * 30)
    assert markdown.count("item") == 30
    assert "<" not in markdown


def test_hidden_parts_of_a_match_are_left_out():
    markup = '<p>seen<span hidden>a</span><i style="DISPLAY : none">b</i><script>c</script></p>'
    assert markdown_of(markup) == "seen"


def test_matches_come_in_order_and_a_nested_one_is_not_repeated():
    page = page_of("<div>one<div>two</div></div><p>no</p><div>three</div>")
    assert page.markdown("div") == lines("one", "", "two", "", "three")


def test_a_row_or_a_cell_can_be_matched_alone():
    assert page_of("<table><tr><td>a<td><b>b</b></table>").markdown("tr") == "a\n\n**b**"


def test_a_formula_gives_its_tex():
    tex = '<annotation encoding="application/x-tex">x^2</annotation>'
    assert markdown_of(f"<math><msup><mi>x</mi><mn>2</mn></msup>{tex}</math>") == "`x^2`"


def test_a_misnested_list_brings_no_html_along():
    image = "<img src=/x onerror=go()>"
    assert markdown_of(f"<ol><ol><ol><li><dd><li>{'<ol>' * 5}{image}") == "![](http://a/x)"


def test_a_list_that_shows_tags_stays_a_list():
    assert markdown_of("<ul><li><code>&lt;/ul&gt;</code></ul>") == "- `</ul>`"
