import random

import pytest
from markup_samples import by_css, page_of

TABLE = """<h1>Tea</h1><table><tr><td>a<td><i>x</i><i>y</i><tr><td>b<td></table>
<a href=1>one</a> <a class=next href=2>two</a>"""


def test_first_all_and_blocks_in_the_order_given():
    rows = ["tr", {"name": "td::text", "tags": ["i::text"]}]
    page = page_of(TABLE)
    values, links = page.extract_with_links("a.next", rows=rows, self="h1::text", css="h2::text")
    assert list(values.items()) == [
        ("rows", [{"name": "a", "tags": ["x", "y"]}, {"name": "b", "tags": []}]),
        ("self", "Tea"),
        ("css", None),
    ]
    assert links == ["http://a/2"]
    assert page.extract() == {}


@pytest.mark.parametrize(
    ("spec", "value"),
    [
        ("a.next::html", '<a class="next" href="2">two</a>'),
        (["td:empty::html"], ["<td></td>"]),
        (":root h1::text", "Tea"),
        ("a::attr(HREF)", None),
        (["table", {"r": ["tr", {"c": "td::text"}]}], [{"r": [{"c": "a"}, {"c": "b"}]}]),
    ],
)
def test_selectors_mean_what_they_do_in_scrapy(spec, value):
    assert page_of(TABLE).extract_with_links(x=spec) == ({"x": value}, ["http://a/1", "http://a/2"])


def test_an_edited_tree_is_what_is_read():
    page = page_of(TABLE)
    page.css("a.next").drop()
    assert page.links() == ["http://a/1"]


@pytest.mark.parametrize(
    ("spec", "error"),
    [
        (5, TypeError),
        (["a", "b"], TypeError),
        ({"a": "b"}, TypeError),
        ("//a/@href", ValueError),
        ("", ValueError),
        ("a::txet", ValueError),
        ("a:hoverr::text", ValueError),
        (["tr::text", {"a": "b"}], ValueError),
    ],
)
def test_a_bad_field_is_named(spec, error):
    with pytest.raises(error, match="price"):
        page_of(TABLE).extract(price=spec)


COMMON = ["p", "div", "a", "li", "td", "tr", "table", "b"]
ATTRIBUTES = [
    *("", "", "", " class=a", " class=A", ' class="a b"', ' CLASS="b\ta"', " id=i", " href"),
    *(' href="u?a=1&copy=2&amp;b"', " href=1 href=2", ' href="a\r\nb"', " type=TEXT"),
]
TEXTS = ["x", "y z", " ", "&amp", "&nbsp;", "&#150;", "é", "< ", "<!-- c -->", "<br>", "\r\n", "\0"]
CONDITIONS = [
    *[""] * 16,
    *(".a", ".a.b", "#i", "[href]", '[href=""]', "[href^=u]", "[class~=a]", ":not(.a)", ":has(a)"),
    *(":first-child", ":last-child", ":nth-child(2)", ":nth-child(odd)", ":contains(x)"),
    *("[type=text]", "[href|=u]", '[href$=""]', ":nth-child(-n+2)", ":only-child", ":not(b.a)"),
]
ENDINGS = ["::text", "::text", " ::text", "::attr(href)", "::attr(class)", " ::attr(href)"]


def random_markup(dice, around=()):
    """Well-nested markup, which leaves out the tags that HTML lets it."""
    markup = ""
    for _ in range(dice.randint(0, 4)):
        tags = ["a", "b", "span"]
        if not {"p", "pre", "a", "b", "span"} & set(around):
            tags += ["p", "div", "ul", "table", "pre", "noscript"]
        tag, attributes = dice.choice(tags), dice.choice(ATTRIBUTES)
        if dice.random() < 0.4 or len(around) > 3 or tag in {"a", "noscript"} & set(around):
            markup += dice.choice(TEXTS)
            continue
        inner = random_markup(dice, (*around, tag))
        if tag == "ul":
            inner = f"<li>x</li><li{attributes}>{inner}"
        elif tag == "table":
            inner = f"{dice.choice(['', '<tbody>'])}<tr><td{attributes}>{inner}<td>x</tr>\n<tr><td>"
        markup += f"<{tag}{attributes}>{inner}</{tag}>"
    return markup


def random_elements(dice):
    def step():
        return dice.choice([*COMMON, "*", "*", "body"]) + dice.choice(CONDITIONS)

    return step() + dice.choice(["", "", dice.choice([" ", " > ", " + ", " ~ "]) + step()])


def random_fields(dice):
    def values():
        one = random_elements(dice) + dice.choice(ENDINGS)
        return one if dice.random() < 0.8 else f"{one}, {values()}"

    flat = {"first": values(), "all": [values()]}
    return dice.choice([flat, flat, {"blocks": [random_elements(dice), flat]}])


@pytest.mark.parametrize("schemas", [150, pytest.param(2000, marks=pytest.mark.slow)])
def test_text_and_attr_give_scrapys_values_on_generated_markup(schemas):
    dice, found = random.Random(schemas), 0
    pages = []
    for _ in range(200):
        encoding = dice.choice(["utf-8", "utf-8", "cp1252", "shift_jis", "utf-16"])
        markup = f"<html><head></head><body>{random_markup(dice)}</body></html>"
        given = markup.encode(encoding, "replace"), f"text/html; charset={encoding}"
        pages.append((given, page_of(*given)))
    for _ in range(schemas):
        fields = random_fields(dice)
        for given, parsed in dice.sample(pages, 20):
            values = page_of(*given).extract(**fields)
            assert values == by_css(parsed, fields), (given, fields)
            found += any(values.values())
    assert found > schemas


@pytest.mark.parametrize(
    ("markup", "css"),
    [
        ("<table><tr><td>x</table>", "table > tr > td::text"),
        ("<table><tr><td>y</table><table><tbody><tr><td>x</table>", "tbody td::text"),
        ("<tr><td>x</td></tr>", "tr > td::text"),
        ("<div><tr><td>x</td></tr></div>", "div td::text"),
        ("<table><form><tr><td><input name=x></td></tr></form></table>", "form input::attr(name)"),
        ("<table><div>x</div><tr><td>y</table>", "table > div::text"),
        ("<form><div><form id=x></form></div></form>", "div form::attr(id)"),
        ("<head><noscript><img src=y></noscript><title>x</title></head>", "head > title::text"),
        ("<head><noscript><img src=x></noscript></head>", "noscript > img::attr(src)"),
        ("<head><svg></svg><title>x</title></head><body>", "head title::text"),
        ("<p><figure>x</figure></p>", "p figure::text"),
        ("<h1>x<p>y</p></h1>", "h1 ::text"),
        ("<ul><li><b>y</li><li>x</li></ul>", "li::text"),
        ("<div><span/>x</div>", "div::text"),
        ("<script src=s /><p>x</p>", "p::text"),
        ("<template><p>x</p></template>", "template > p::text"),
        ("<div><template shadowrootmode=open><p>x</p></template></div>", "div p::text"),
        ("<svg viewBox=x></svg>", "svg::attr(viewbox)"),
        ("<picture><source><img src=x></picture>", "source > img::attr(src)"),
        ("<p class=A>y<p class=a>x", ".a::text"),
        ("<p class='md:w-1/2'>x", r".md\:w-1\/2::text"),
        ("<p x:y=x>", r"p::attr(x\:y)"),
        ("<dt>Price<dd>x<dt>Size<dd>y", "dt:contains(Price) + dd::text"),
    ],
)
def test_scrapys_matches_are_kept_where_a_browser_has_others(markup, css):
    assert page_of(markup).css(css).getall() == ["x"]
    assert page_of(markup).extract(all=[css]) == {"all": ["x"]}


def test_the_line_break_that_starts_a_pre_is_kept_for_text_alone():
    page = page_of("<pre>\nx</pre><pre>y</pre>")
    assert page.extract(a=["pre::text"], b="pre::html") == {"a": ["\nx", "y"], "b": "<pre>x</pre>"}
