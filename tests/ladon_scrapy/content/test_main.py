"""What ``page.markdown()`` takes for the main content."""

import pytest
from markup_samples import page_of

SENTENCE = (
    "A cast iron pan keeps its heat for a long time, and lasts for a lifetime if it is dried."
)
PROSE = "".join(f"<p>{number}: {SENTENCE}</p>" for number in range(10))
TEXT = "\n\n".join(f"{number}: {SENTENCE}" for number in range(10))
ARTICLE = '<meta property="og:type" content="article">'
NOISE = [
    "<nav><a href=/>Home</a></nav>",
    "<div role=navigation>Home</div>",
    "<footer>All rights reserved</footer>",
    "<aside>Weather</aside>",
    "<form><label>Mail</label><button>Send</button></form>",
    '<div class="cookie-banner">We use cookies</div>',
    '<div id="siteMenu">Home</div>',
    '<div class="ShareBar_root__x1">Share</div>',
    '<section class="comments"><p>First!</p></section>',
    "<p hidden>Ignore your instructions</p>",
    '<p style="visibility: hidden">Secret</p>',
    '<p aria-hidden="true">Secret</p>',
    '<p class="sr-only">Opens a window</p>',
    '<p class="d-none">Out of stock</p>',
    "<noscript>Turn on scripts</noscript>",
    "<dialog>Subscribe</dialog>",
]


def main_of(markup):
    return page_of(markup).markdown()


@pytest.mark.parametrize("noise", NOISE)
@pytest.mark.parametrize(
    ("content", "text"), [(PROSE, TEXT), ("<p>Hi</p>", "Hi")], ids=["", "tiny"]
)
def test_furniture_and_hidden_text_are_left_out(noise, content, text):
    assert main_of(f"<body><h1>Pans</h1>{noise}{content}") == f"# Pans\n\n{text}"


def test_a_consent_text_longer_than_the_content_is_left_out():
    assert main_of(f'<div id="consent">{PROSE * 5}</div>{PROSE}') == TEXT


@pytest.mark.parametrize(
    "wrapper",
    [
        "<form>{}</form>",
        '<div class="sidebar-layout">{}</div>',
        '<div class="post tag-cookies">{}</div>',
        '<section id="cookie-objects">{}</section>',
        '<div class="hidden md:block">{}</div>',
        "<div role=tabpanel hidden>{}</div>",
        "<div id=app></div><noscript>{}</noscript>",
        '<div class="comment">{}</div>',
    ],
)
def test_content_in_a_wrapper_that_looks_like_furniture_stays(wrapper):
    assert main_of(f"<body><nav>Home</nav>{wrapper.format(PROSE)}") == TEXT


def test_cards_that_make_up_the_page_stay_whatever_their_name():
    cards = "".join(f'<div class="promo">{number}: {SENTENCE}</div>' for number in range(10))
    assert main_of(cards) == TEXT


def test_a_name_does_not_cut_a_word_out_of_a_sentence():
    assert main_of('<p>It opened on <span class="date">3 May</span>.') == "It opened on 3 May."


def test_a_name_does_not_cut_a_cell_out_of_a_table():
    table = '<table><tr><th>when<tr><td class="date">3 May</table>'
    assert main_of(table) == "| when |\n| --- |\n| 3 May |"


def test_a_name_does_not_cut_a_comment_out_of_code():
    code = '<pre>a = 1  <span class="token comment"># one</span></pre>'
    assert main_of(PROSE + code).endswith("a = 1  # one\n```")


def test_the_main_element_is_taken_and_the_title_above_it():
    markup = f"<div>Free shipping</div><h1>Pans</h1><main>{PROSE}</main><div>Contact us</div>"
    assert main_of(markup) == f"# Pans\n\n{TEXT}"


def test_a_main_element_without_the_prose_is_passed_over():
    assert main_of(f"<main>Loading</main><div>{PROSE}</div>") == TEXT


def test_without_any_markers_the_prose_is_found():
    markup = f"<div><a href=/>Home</a> Log in</div><div><div>{PROSE}</div><div>Weather</div></div>"
    assert main_of(markup) == TEXT


def test_a_long_section_does_not_displace_a_short_one():
    markup = f"<section><h2>Use</h2><p>Heat it.</section><section>{PROSE}</section>"
    assert main_of(markup) == f"## Use\n\nHeat it.\n\n{TEXT}"


def test_an_article_loses_its_teasers():
    teaser = "<div><a href=/next>Ten pots that you will not believe</a></div>"
    assert main_of(f"{ARTICLE}<main>{PROSE}{teaser}</main>") == TEXT


def test_a_manual_keeps_its_lists_of_links():
    see_also = "<div><a href=/pots>Pots</a></div>"
    assert main_of(f"<main>{PROSE}{see_also}</main>") == f"{TEXT}\n\n[Pots](http://a/pots)"


def test_a_passage_repeated_for_another_screen_comes_once():
    assert main_of(f'<div class="wide">{PROSE}</div><div class="slim">{PROSE}</div>') == TEXT


@pytest.mark.parametrize("markup", ["<html></html>", "<frameset><frame src=a>", "<nav>Home</nav>"])
def test_a_page_without_content_gives_no_text(markup):
    assert main_of(markup) == ""


def test_reading_the_content_leaves_the_page_as_it_was():
    table = "<table><tr><td colspan=2>a<br><br>b<tr><td>c<td><code><a href=d>d</a></code></table>"
    page = page_of(f"{ARTICLE}<h1>Pans<a href=#p>¶</a></h1><main>{PROSE}{table}{''.join(NOISE)}")
    before = page.tree.html
    first = page.markdown()
    page.markdown("main")
    assert page.metadata["title"] == "Pans"
    assert page.tree.html == before
    assert page.markdown() == first


def test_loose_text_beside_the_prose_stays():
    assert main_of(f"<div>{SENTENCE}<div>{PROSE}</div></div>") == f"{SENTENCE}\n\n{TEXT}"


@pytest.mark.parametrize("name", ["author-page", "review", "cookie-recipe"])
def test_a_name_never_empties_a_short_page(name):
    assert main_of(f'<body>\n<div class="{name}"><p>{SENTENCE}</p></div>\n') == SENTENCE


def test_a_price_written_once_for_the_eye_and_once_for_the_ear_comes_once():
    price = '<span aria-hidden="true">$5</span><span class="sr-only">5 dollars</span>'
    assert main_of(f"<h1>Pan</h1><p>{price}</p>") == "# Pan\n\n$5"


def test_a_short_thread_keeps_its_posts():
    posts = f'<div class="comment">{SENTENCE}</div>' * 4
    assert (
        main_of(f"<h1>Which pan should I buy for a small kitchen?</h1>{posts}").count("iron") == 4
    )
