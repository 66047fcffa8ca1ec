"""What a field gives with no ending, and with each of Ladon's own."""

import random
from decimal import Decimal

import pytest
import turbohtml
from markup_samples import page_of

from ladon import LeafUnavailableError
from ladon_scrapy.parsing.source import Source


@pytest.mark.parametrize(
    ("markup", "text"),
    [
        ("\n <code>json</code> — a <b>de</b>coder&nbsp;\t", "json — a decoder"),
        ("a<p>b</p><ul><li>c<li>d</ul>e<br>f<table><tr><td>g<td>h</table>", "a b c d e f g h"),
        ("a<script>x</script><style>x</style><template>x</template><noscript>x</noscript>b", "ab"),
        (
            "a<i hidden>x</i><i style='color:red; DISPLAY: none'>x</i><svg><title>x</title></svg>",
            "a",
        ),
        ("a<i style='visibility: hidden'>x</i><i style='display : none'>x</i>", "a"),
        ("<ruby>a<rp>(</rp></ruby><dialog>x</dialog><dialog open>b</dialog>", "a b"),
        ("<select><option>a<option>b</select><svg><text>c</text></svg>", "a b c"),
        ("<p>$<!-- -->19</p>", "$19"),
        ("Title<a href=#title>¶</a> <a href=#note>1</a>", "Title 1"),
        ("", ""),
    ],
)
def test_a_bare_selector_gives_the_text_that_a_reader_sees(markup, text):
    assert page_of(f"<div id=x>{markup}</div>").extract(x="#x") == {"x": text}


def test_a_hidden_element_that_is_asked_for_gives_its_text():
    page = page_of("<title>a</title><script>b</script><p hidden>c</p>")
    assert page.extract(x=["title, script, p"]) == {"x": ["a", "b", "c"]}


@pytest.mark.parametrize(
    ("text", "number"),
    [
        ("1.299,50 €", "1299.50"),
        ("US$ 1,299.50", "1299.50"),
        ("1&#x202f;299,5 kr", "1299.5"),
        ("CHF 1'299.–", "1299"),
        ("₹1,23,456", "123456"),
        ("Rs.500", "500"),
        ("1.299", "1299"),
        ("0.125", "0.125"),
        ("1234.567", "1234.567"),
        ("$.75", "0.75"),
        ("12€34", "12.34"),
        ("-$4.50", "-4.50"),
        ("−3,5 °C", "-3.5"),
        ("Model A-4", "4"),
        ("10-20", "10"),
        ("50% off", "50"),
        ("4.5 out of 5", "4.5"),
        ("1.5e-3", "0.0015"),
        ("１２，０００円", "12000"),
        ("$19<sup>99</sup>", "19.99"),
        ("120<sup>3</sup>", "120"),
    ],
)
def test_a_number_is_read_in_any_countrys_form(text, number):
    value = page_of(f"<p>{text}</p>").extract(x="p::number")["x"]
    assert (type(value), str(value)) == (Decimal, number)


def numbers_in(texts, language=""):
    page = page_of(f"<html lang='{language}'>" + "".join(f"<p>{text}" for text in texts))
    numbers = page.extract(x=["p::number"])["x"]
    return {text: None if n is None else str(n) for text, n in zip(texts, numbers, strict=True)}


def test_a_scale_multiplies_the_number():
    expected = {
        "1.2k": "1200",
        "1,2 k": "1200",
        "12K+": "12000",
        "1.2k in stock": "1200",
        "1.2345k": "1234.5",
        "15k followers": "15000",
        "1.2 M views": "1200000",
        "2.5m users": "2500000",
        "3M": "3000000",
        "8.1B": "8100000000",
        "3 million": "3000000",
        "a $3-Million deal": "3000000",
        "2 hundred thousand": "200000",
        "2bn": "2000000000",
        "1,2 Mio.": "1200000",
        "3,5 млн ₽": "3500000",
        "₹1.5 lakh": "150000",
        "₹1.25 Cr": "12500000",
        "1.2万人": "12000",
        "3千万円": "30000000",
        "5만원": "50000",
        "$4.5M": "4500000",
        "-£3m a year": "-3000000",
        "USD 2 B": "2000000000",
        "$1.2T": "1200000000000",
        "4,5 M€": "4500000",
        "45 kEUR": "45000",
        "80 T€": "80000",
        "$80-100k": "80000",
        "$80k-$100k": "80000",
        "3–5 million": "3000000",
    }
    assert numbers_in(expected) == expected


def test_a_unit_or_another_word_is_no_scale():
    texts = ["5 km", "5km", "5 m", "5m", "5 m²", "5kg", "5 MB", "5 K", "5 B", "5 mm", "5 t", "5 mi"]
    texts += ["5千克", "5 millionaires", "5 m €9.99", "$5 T-shirt", "$5/m", "$5-$2k", "5-8 km"]
    texts += ["$5 CR", "€5 m2", "5 千葉県", "5m cable"]
    assert numbers_in(texts) == dict.fromkeys(texts, "5")


def test_what_may_be_a_scale_or_not_gives_no_number():
    texts = ["14k gold", "4K TV", "3M tape", "0.5 M", "512B", "2700K", "4k7", "6 mil", "$9 M size"]
    texts += ["1億2000万", "2 million 500 thousand", "1 to 5 million", "1.250 million", "$19.99 M"]
    texts += ["2.5m households", "3m new homes", "1.2 K", "1.2 B", "2 dozen"]
    assert numbers_in(texts) == dict.fromkeys(texts)


@pytest.mark.parametrize(
    ("language", "text", "number"),
    [
        ("en", "$1.250 million", "1250000"),
        ("en", "$1,250 million", "1250000000"),
        ("en", "1 billion", "1000000000"),
        ("de-AT", "1 Billion", "1000000000000"),
        ("es", "5 mil millones", "5000000000"),
        ("pt-BR", "1,2 mi", "1200000"),
    ],
)
def test_a_scale_is_read_in_the_pages_language(language, text, number):
    assert numbers_in([text], language) == {text: number}


def test_text_with_no_digit_is_no_number():
    assert page_of("<p>Free<p>0<p>").extract(x=["p::number"]) == {"x": [None, 0, None]}


def test_three_decimals_are_a_fraction_in_english_unless_they_are_a_price():
    page = page_of("<html lang=en-GB><p>1.250 kg<p>1.250 €<p>1,250")
    assert page.extract(x=["p::number"]) == {"x": [Decimal("1.25"), 1250, 1250]}


def test_a_formatted_number_is_read_back():
    dice = random.Random(1)
    for _ in range(500):
        number = Decimal(dice.randrange(-(10**9), 10**9) // 10 ** dice.randrange(9))
        number = number.scaleb(-dice.choice([0, 1, 2, 4]))
        thousands, point = dice.choice([",.", ".,", " ,", "'.", ("", "."), ("", ",")])
        text = f"{number:,f}".translate({ord(","): thousands, ord("."): point})
        text = dice.choice(["{}", "{} €", "Now: ${}.", "({} left)"]).format(text)
        assert page_of(f"<p>{text}").extract(x="p::number") == {"x": number}, text


def test_url_is_the_absolute_href_or_src():
    page = page_of("<base href=/b/><a name=n></a><a href='x#f'></a><img src=/i><a href='http://['>")
    assert page.extract(x=["a::url, img::url"]) == {"x": ["http://a/b/x#f", "http://a/i", None]}


def test_html_and_markdown_give_the_element_in_that_form():
    page = page_of("<p class=a>An <a href=/x>egg</a>")
    assert page.extract(a="p::html", b="p::markdown") == {
        "a": '<p class="a">An <a href="/x">egg</a></p>',
        "b": "An [egg](http://a/x)",
    }


@pytest.mark.parametrize("misnested", ["", "<p><b>x<p>y"])
def test_endings_work_in_blocks_beside_scrapys(misnested):
    page = page_of(f"<li id=1><a href=x>A <i>pan</i></a><s>9,50 €</s></li>{misnested}")
    fields = {"id": "::attr(id)", "name": "a", "url": "::url", "price": "s::number"}
    assert page.extract(rows=["li", fields])["rows"] == [
        {"id": "1", "name": "A pan", "url": "http://a/x", "price": Decimal("9.50")}
    ]


def test_endings_work_in_xml():
    page = page_of("<feed><Item><n>1<b>2</b></n><link href='x'/></Item></feed>", "text/xml")
    assert page.extract(a="Item", b="n::number", c="link::url", d="Item link::html") == {
        "a": "12",
        "b": 12,
        "c": "http://a/x",
        "d": '<link href="x"/>',
    }


def test_a_list_may_mix_whole_text_with_an_attribute_but_not_with_a_number():
    page = page_of("<meta name=a content=x><h1>y</h1>")
    assert page.extract(x=["h1, meta::attr(content)"]) == {"x": ["x", "y"]}
    with pytest.raises(ValueError, match="price: .* the same ending"):
        page.extract(price="h1, p::number")


def test_a_selector_on_json_is_the_stages_error():
    with pytest.raises(LeafUnavailableError, match="cannot be used on JSON in http://a/"):
        page_of("{}", "application/json").extract(a="h1")


def test_markdown_of_a_selector_has_each_part_once():
    page = page_of("<nav>no</nav><div><h2>A</h2><div>b</div></div><div>c</div>")
    assert page.markdown("div") == "## A\n\nb\n\nc"
    assert page.markdown("aside") == ""


def test_a_page_is_parsed_once_however_it_is_read(monkeypatch):
    parses, parse = [], turbohtml.parse
    monkeypatch.setattr(turbohtml, "parse", lambda *a, **k: parses.append(a) or parse(*a, **k))
    monkeypatch.setattr(Source, "_selector", None)
    page = page_of(
        "<title>T</title><h1>T</h1><table><tr><th>a<tr><td>1</table><form><input name=q></form>"
        "<p><a rel=next href=2>more</a></p><script>x = {a: 1}</script>"
    )
    before = page.tree.html
    page.markdown(), page.metadata, page.structured(), page.table(), page.json("script")
    page.form(), page.link("next"), page.links("p a"), page.extract(a="p::markdown", b="td::text")
    assert len(parses) == 1
    assert page.tree.html == before
