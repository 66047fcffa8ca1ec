import random
import re

import pytest

from ladon_scrapy import Scope, normalize_url
from ladon_scrapy.downloader.urls import wire_form
from ladon_scrapy.sites.traps import Floods
from ladon_scrapy.sites.urls import site_url

SESSION = "0123456789abcdef" * 2


@pytest.mark.parametrize(
    ("url", "normal"),
    [
        ("HTTP://A.test:80", "http://a.test/"),
        ("http://a.test/%7Ekim/%41/x/../%c3%a9?q=%7e%2f", "http://a.test/~kim/A/%C3%A9?q=~%2F"),
        ("http://a.test/é|[1]?a[]=1#top", "http://a.test/%C3%A9%7C%5B1%5D?a%5B%5D=1"),
        ("http://a.test/?utm_source=x&b=1&UTM_Medium=y&a=2&gclid=3", "http://a.test/?b=1&a=2"),
        ("http://a.test/p?PHPSESSID=abc", "http://a.test/p"),
        (f"http://a.test/p;jsessionid=A1.node?sid={SESSION}", "http://a.test/p"),
        ("http://a.test/(S(abcdefghijklmnopqrstuvwx))/p.aspx", "http://a.test/p.aspx"),
        ("http://a.test/#/cart", "http://a.test/#/cart"),
        ("http://a.test/#!/", "http://a.test/"),
    ],
)
def test_equal_spellings_become_one(url, normal):
    assert normalize_url(url) == normal


@pytest.mark.parametrize(
    "target", ["/a%2Fb", "/A", "/a/", "//a", "/?sid=7", "/?session_id=42", "/?ref=a&source=b"]
)
def test_what_may_choose_another_page_stays(target):
    assert normalize_url(f"http://a.test{target}") == f"http://a.test{target}"


def test_a_normal_url_is_final_and_is_what_the_client_sends():
    dice = random.Random(1)
    pieces = [*"ab/?&=;.%[|é ~", "%7e", "%2e", "%2F", "%25", "..", "utm_x=1", ";jsessionid=1"]
    for _ in range(3000):
        normal = normalize_url("http://a.test/" + "".join(dice.choices(pieces, k=8)))
        assert normalize_url(normal) == normal == wire_form(normal)[0]


@pytest.mark.parametrize(
    ("text", "url"),
    [
        (" Example.test ", "https://example.test/"),
        ("localhost:8000/docs", "https://localhost:8000/docs"),
        ("http://example.test", "http://example.test/"),
    ],
)
def test_a_name_with_no_scheme_means_https(text, url):
    assert site_url(text) == url


def test_a_scope_filters_links_as_the_crawl_does():
    scope = Scope("https://a.test/docs/index.html", deny="/old/")
    links = [
        "https://a.test/docs/1?utm_source=x",
        "https://a.test/%64ocs/1",
        "http://www.a.test/docs/2",
        "https://a.test/docs/old/3",
        "https://a.test/docs2/",
        "https://blog.a.test/docs/",
        "https://a.test:8443/docs/",
        "https://a.test@b.test/docs/",
        "https://a.test/docs/shop/shop/shop/shop/",
        "mailto:me@a.test",
    ]
    assert scope.filter(links) == ["https://a.test/docs/1", "https://www.a.test/docs/2"]


def test_subdomains_are_only_the_names_below_the_site():
    scope = Scope("https://www.a.test/", subdomains=True)
    hosts = ["a.test", "x.y.a.test", "nota.test", "a.test.b.test", "me@x.a.test"]
    assert [host for host in hosts if f"https://{host}/" in scope] == ["a.test", "x.y.a.test"]


@pytest.mark.parametrize(
    ("target", "is_trap"),
    [
        ("/en/shop/en/shop/en/shop/en/shop/", True),
        ("/list?all=1&all=1&all=1&all=1", True),
        ("/login?next=/login%3Fnext%3D%2Flogin%253Fnext%253D%252Flogin", True),
        ("/2011/11/11/11/11/", False),
        ("/src/test/java/test/util/test/A.html", False),
    ],
)
def test_a_path_that_keeps_repeating_itself_is_out(target, is_trap):
    assert (f"https://a.test{target}" not in Scope("a.test")) == is_trap


@pytest.mark.parametrize("form", ["/events/{}/05/", "/cal.php?view=day&d={}", "/day-{}.html"])
def test_a_flood_is_named_once_by_a_pattern_that_matches_it(form):
    floods, urls = Floods(), [f"http://a.test{form.format(n)}" for n in range(1200)]
    [pattern] = filter(None, map(floods.add, urls[1:], urls, strict=False))
    assert all(re.search(pattern, url) for url in urls)
    assert not re.search(pattern, "http://a.test/about/")


def test_a_long_listing_is_no_flood():
    floods = Floods()
    assert not any(floods.add(f"http://a.test/p/{n}", "http://a.test/all") for n in range(1200))
