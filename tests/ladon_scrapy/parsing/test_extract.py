import random

import pytest
from markup_samples import by_css, page_of

from ladon_scrapy.parsing.schema import schema_of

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
    assert page._tree is None
    assert page.extract() == {}


@pytest.mark.parametrize(
    ("spec", "value"),
    [
        ("a.next", '<a class="next" href="2">two</a>'),
        (["td:empty"], ["<td></td>"]),
        (":root h1::text", "Tea"),
        ("a::attr(HREF)", None),
        (["table", {"r": ["tr", {"c": "td::text"}]}], [{"r": [{"c": "a"}, {"c": "b"}]}]),
    ],
)
def test_what_the_extractor_cannot_do_comes_from_the_tree(spec, value):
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
RARE = """html body html body head title ul tbody th h1 form select option textarea script style br
img dl dd pre font noscript iframe svg template button caption xmp frameset o:p DIV input meta"""
ATTRIBUTES = [
    *("", "", "", " class=a", ' class="a b"', ' CLASS="b\ta"', " id=i", " href", " href=v/", "/"),
    *(' href="u?a=1&copy=2&amp;b"', " href=1 href=2", ' href="a\r\nb"', ' href="', " checked"),
]
TEXTS = [
    *("&amp;", "&amp", "&nbsp;", "&#150;", "&#0;", "&notit;", "&#xD800;", "é", "<", ">", "< p"),
    *("<!-- c -->", "<!-->", "<![CDATA[d]]>", "<?pi?>", "<!DOCTYPE html>", "\r\n", "\t", "\x0b"),
    *("\x01", "\xa0", "</>", "\0", "<!--", '<p class="a\fb">', "\ufeff", "\udce9"),
]
CONDITIONS = [
    *[""] * 16,
    *(".a", ".a.b", "#i", "[href]", '[href=""]', "[href^=u]", "[class~=a]", ":not(.a)", ":has(a)"),
    *(":first-child", ":last-child", ":nth-child(2)", ":nth-child(odd)", ":contains(x)"),
]
ENDINGS = ["::text", "::text", " ::text", "::attr(href)", "::attr(class)", " ::attr(href)"]


def random_markup(dice):
    def piece():
        tag = dice.choice(dice.choice([COMMON, COMMON, RARE.split()]))
        # A second "<html/>" is one of the differences that docs/parsing.md lists.
        start = f"<{tag}{dice.choice(ATTRIBUTES)}>".replace("<html/>", "<html>")
        return dice.choice([start, start, start, f"</{tag}>", "x", "y z", " ", dice.choice(TEXTS)])

    start = dice.choice(
        ["", "<!DOCTYPE html>\n<html>", "<html><head>", "<body>", "<div>", "<html/>"]
    )
    end = dice.choice(["", "</body>\n</html>\n", "</html><!-- c -->", "</p>", "<br>"])
    return start + "".join(piece() for _ in range(dice.randint(0, 40))) + end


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
def test_extract_gives_the_values_of_css_on_sloppy_markup(schemas):
    dice, one_pass = random.Random(schemas), 0
    pages = []
    for _ in range(200):
        encoding = dice.choice(["utf-8", "utf-8", "cp1252", "shift_jis", "utf-16"])
        errors = "surrogateescape" if encoding == "utf-8" else "replace"
        given = random_markup(dice).encode(encoding, errors), f"text/html; charset={encoding}"
        pages.append((given, page_of(*given)))
    for _ in range(schemas):
        fields = random_fields(dice)
        one_pass += schema_of(fields).one_pass is not None
        for given, parsed in dice.sample(pages, 20):
            assert page_of(*given).extract(**fields) == by_css(parsed, fields), (given, fields)
    assert one_pass > schemas / 4
