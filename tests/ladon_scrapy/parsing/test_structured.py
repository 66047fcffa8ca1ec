"""JSON-LD, microdata, the data in scripts, and links by their relation."""

import json
import random

import pytest
from markup_samples import page_of
from sites import reply

from ladon import HttpClient, LeafUnavailableError, Ok
from ladon_scrapy import Page

PAN = {"@type": "Product", "name": "Pan"}


def blocks(*texts):
    return "".join(f'<script type="application/ld+json">{text}</script>' for text in texts)


@pytest.mark.parametrize(
    "block",
    [
        json.dumps(PAN),
        json.dumps([[PAN], 5, None]),
        json.dumps({"@context": "https://schema.org", "@graph": [PAN]}),
        '{"@type": "Product", "name": "Pan",};',
        "{'@type': 'Product', /* a */ name: 'P\\an'}",
        f"//<![CDATA[\n{json.dumps(PAN)}\n//]]>",
        f"<!-- {json.dumps(PAN)} -->",
        f"{{}}, {json.dumps(PAN)}",
    ],
)
def test_json_ld_is_unpacked_and_read_though_slightly_invalid(block):
    assert page_of(blocks(block)).structured() == [PAN]


@pytest.mark.parametrize("broken", ["", "{", '{"a": {"@type": "Product"}', "[" * 9999, "null"])
def test_a_broken_block_hides_no_other(broken):
    assert page_of(blocks(broken, json.dumps(PAN), broken)).structured() == [PAN]


def test_microdata_follows_json_ld_in_the_same_shape():
    page = page_of(
        """<div itemscope itemtype="https://schema.org/Product" itemid=/p itemref=more>
        <h1 itemprop=name>A <b>pot</b></h1><img itemprop=image src=1><img itemprop=image src=2>
        <p itemprop=offers itemscope itemtype=http://schema.org/Offer>
        <span itemprop="price lowPrice" content=9.50>9,50 €</span>
        <time itemprop=validFrom datetime=2026-01-02>Friday</time></div>
        <p id=more><meta itemprop=sku content=7>"""
        + blocks(json.dumps(PAN))
    )
    offer = {"@type": "Offer", "price": "9.50", "lowPrice": "9.50", "validFrom": "2026-01-02"}
    assert page.structured() == [
        PAN,
        {
            "@type": "Product",
            "@id": "http://a/p",
            "name": "A pot",
            "image": ["http://a/1", "http://a/2"],
            "offers": offer,
            "sku": "7",
        },
    ]


def test_an_item_that_refers_to_itself_ends_there():
    page = page_of(
        "<p itemscope itemref=a></p><p id=a itemprop=x itemscope itemref=b></p>"
        "<p id=b itemprop=y itemscope itemref=a><i itemprop=z>1</i></p>"
    )
    assert page.structured() == [{"x": {"y": {"z": "1"}}}]


def test_a_type_finds_its_other_spellings_and_a_main_entity_but_no_mention():
    items = [
        {"@type": ["Thing", "http://schema.org/Product"]},
        {"@type": "WebPage", "mainEntity": PAN},
        {"@type": "Review", "itemReviewed": PAN},
    ]
    assert page_of(blocks(json.dumps(items))).structured("Product") == [items[0], PAN]


@pytest.mark.parametrize(
    "code",
    [
        '{"a": [1, "b"]}',
        "window['s'] = window.s || {}; window.s = {a: [1, 'b',],}; go({c: 2})",
        "// x = {no: 1}\nvar t = 'y = [2]'; init({a: [1, \"\\x62\"]})",
        'window.s = JSON.parse("{\\"a\\": [1, \\"b\\"]}");',
        'window.s = JSON.parse(\'{"a": [1, "b"]}\');',
    ],
)
def test_a_script_gives_its_json_or_its_first_literal(code):
    assert page_of(f"<script id=s>{code}</script>").json("#s") == {"a": [1, "b"]}


def test_any_json_comes_back_from_an_assignment():
    dice = random.Random(2)

    def value(depth):
        if depth > 2 or dice.random() < 0.3:
            text = "".join(dice.choices("a'\"\\/*{}[],: é\n", k=dice.randrange(6)))
            return dice.choice([text, dice.randrange(-99, 10**20), 0.5, None, True])
        values = [value(depth + 1) for _ in range(dice.randrange(4))]
        return dice.choice([values, {f"k{n}": each for n, each in enumerate(values)}])

    for _ in range(300):
        data = value(0)
        key = dice.choice(["data", '"data"'])
        code = f"const s = {{{key}: {json.dumps(data)}}};"
        assert page_of(f"<script>{code}</script>").json("script") == {"data": data}, code


@pytest.mark.parametrize(
    ("markup", "cause"),
    [("", "no script matches"), ("<script>go()", "holds no data"), ("<script>a={b:[", "no data")],
)
def test_a_script_with_no_data_is_the_stages_error(markup, cause):
    with pytest.raises(LeafUnavailableError, match=f"{cause}.* in http://a/"):
        page_of(markup).json("script")


def test_a_link_header_comes_before_the_pages_own_link(site):
    header = '</0>; title="a, rel=next"; rel=prev, </x>; rel=next; anchor="#b", <2,3>; REL="a Next"'
    body = "<base href=/b/><link rel=next href=no><a rel=last href=#></a><a rel='x LAST' href=9>"
    site.routes["/d/1"] = reply(body, headers={"Link": header})
    with HttpClient() as client:
        page = Page(client.get(site / "d/1"))
    found = [page.link(rel) for rel in ("next", "prev", "last", "first")]
    assert found == [site / "d/2,3", site / "0", site / "b/9", None]


def test_a_srcset_gives_each_candidate():
    page = page_of("<a href='x 1x'></a><img srcset=' a.png 1x,b,c.png 2x, d.png, data:,e 9w'>")
    paths = ["x%201x", "a.png", "b,c.png", "d.png"]
    assert page.links("a, img::attr(srcset)") == [f"http://a/{path}" for path in paths]


def test_a_rendered_page_keeps_the_routes_in_its_links():
    body = b"<a href=#/cart></a><a href=#top></a><a href=#/></a>"
    assert Page(Ok(body, {"url": "http://a/"})).links() == ["http://a/"]
    rendered = Page(Ok(body, {"url": "http://a/", "responses": []}))
    assert rendered.links() == ["http://a/#/cart", "http://a/"]
