"""Where ``page.metadata`` finds each value."""

import json

import pytest
from markup_samples import page_of


def metadata_of(markup, url="http://www.potshop.test/blog/pans"):
    return page_of(markup, url=url).metadata


def json_ld(value):
    return f'<script type="application/ld+json">{json.dumps(value)}</script>'


def test_a_page_that_says_nothing_has_none_for_each():
    names = ["title", "description", "author", "published", "language", "canonical", "image"]
    assert metadata_of("<p>Hello") == dict.fromkeys(names)


def test_the_head_gives_every_value():
    assert metadata_of("""<html lang=en_GB><title>Pans</title>
        <meta name=Description content=" All\n about pans "><meta name=author content="Kim Lee">
        <meta property=article:published_time content=2025-03-04T09:30:00Z>
        <link rel=canonical href=/pans><meta property=og:image content=pan.jpg>""") == {
        "title": "Pans",
        "description": "All about pans",
        "author": "Kim Lee",
        "published": "2025-03-04T09:30:00+00:00",
        "language": "en-GB",
        "canonical": "http://www.potshop.test/pans",
        "image": "http://www.potshop.test/blog/pan.jpg",
    }


@pytest.mark.parametrize(
    "markup",
    [
        "<title>Iron pans - Pot Shop</title>",
        "<title>Pot Shop » Iron pans</title>",
        "<title>Iron pans | Cooking | The best shop</title>",
        "<title>Iron pans - Pot Shop</title><h1>Pot Shop</h1>",
        "<title>Iron pans — Manual 3.1</title><h1>Iron pans<a href=#top>¶</a></h1>",
        "<title>The best iron pans of the year</title><h1>Iron<br>pans</h1>",
        '<title>Pot Shop</title><meta property="og:title" content="Iron pans">',
        "<title>Iron pans</title><h1>Log in</h1>",
        "<h1>Iron pans</h1><svg><title>Icon</title></svg>",
    ],
)
def test_the_title_is_the_pages_own(markup):
    assert metadata_of(markup)["title"] == "Iron pans"


def test_a_dash_inside_a_title_does_not_cut_it():
    assert metadata_of("<title>Pans - a history</title>")["title"] == "Pans - a history"


@pytest.mark.parametrize(
    ("markup", "author"),
    [
        (json_ld({"author": [{"name": "Kim Lee"}, "Jo &amp; Al"]}), "Kim Lee, Jo & Al"),
        (
            json_ld({"@graph": [{"author": {"@id": "#k"}}, {"@id": "#k", "name": "Kim Lee"}]}),
            "Kim Lee",
        ),
        ("<h1>Pans</h1><p>By Kim Lee | 3 minutes", "Kim Lee"),
        ("<h1>Pans</h1><p>Written by <a href=/k>Kim Lee</a>", "Kim Lee"),
        ("<p itemprop=author><b itemprop=name>Kim Lee</b> cooks", "Kim Lee"),
        ("<h1>Pans</h1><p>By default, pans are black.", None),
        ('<meta property="article:author" content="https://social.test/kim">', None),
        ('<div id="comments"><b class="author">Troll</b></div>', None),
    ],
)
def test_author(markup, author):
    assert metadata_of(markup)["author"] == author


@pytest.mark.parametrize(
    ("markup", "published"),
    [
        (json_ld({"datePublished": "2025-03-04", "dateModified": "2026-01-01"}), "2025-03-04"),
        (
            '<h1>Pans</h1><time datetime="2025-03-04 09:30+01:00"></time>',
            "2025-03-04T09:30:00+01:00",
        ),
        ("<h1>Pans</h1><p>Posted on March 4th, 2025", "2025-03-04"),
        ("<h1>Pans</h1><p>4 Mar. 2025", "2025-03-04"),
        ("<h1>Pans</h1><p>4.3.2025", "2025-03-04"),
        ("<h1>Pans</h1><p>3/14/2025", "2025-03-14"),
        ("<h1>Pans</h1><p>3/4/2025", None),
        ("<h1>Pans</h1><p>This page was last edited on 4 March 2025", None),
        ("<h1>Pans</h1><footer>Last updated on March 4, 2025</footer>", None),
        ('<meta name="date" content="2025-02-30">', None),
    ],
)
def test_published(markup, published):
    assert metadata_of(markup)["published"] == published


def test_a_date_in_the_url_is_the_day_of_publication():
    assert metadata_of("<p>Hi", url="http://a/2025/03/04/pans")["published"] == "2025-03-04"


@pytest.mark.parametrize("value", [None, 7, [], [[None]], {"@id": []}, {"name": {"a": 1}}])
def test_json_ld_of_the_wrong_shape_is_passed_over(value):
    names = ["@type", "@id", "author", "headline", "datePublished", "image", "mainEntity"]
    assert not any(metadata_of(json_ld(dict.fromkeys(names, value))).values())


def test_an_address_that_is_no_web_url_is_not_given():
    markup = '<link rel=canonical href="javascript:x"><meta property=og:image content="http://[">'
    assert not any(metadata_of(markup).values())
