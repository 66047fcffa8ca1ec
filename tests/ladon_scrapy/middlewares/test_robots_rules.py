"""robots.txt files that are sloppy, in a legacy charset, or not there."""

import random
from functools import partial
from urllib.parse import quote

import pytest
from scrapy.robotstxt import ProtegoRobotParser
from sites import in_turn, redirect, reply
from ways import by_sync_client

from ladon import RobotsBlockedError
from ladon_scrapy.middlewares import robots
from ladon_scrapy.middlewares.robots_rules import RobotsRules

NOTHING = "User-agent: *\nDisallow: /\n"


def allowed(site, *paths, **config):
    urls = [site / path for path in paths]
    results = by_sync_client(lambda s: list(map(s.get, urls)), respect_robots_txt=True, **config)
    assert all(result.ok or isinstance(result.error, RobotsBlockedError) for result in results)
    return [result.ok for result in results]


def rules_of(body, charset=None):
    return RobotsRules(body, charset, partial(ProtegoRobotParser.from_crawler, None))


def test_a_rule_in_cp1251_blocks_only_its_path(site):
    site.routes["/robots.txt"] = reply("User-agent: *\nDisallow: /корзина\n".encode("cp1251"))
    cart, catalog = (quote(word, encoding="cp1251") for word in ("корзина", "каталог"))
    paths = ["a", catalog, "каталог", cart, cart.lower(), "корзина/1"]
    assert allowed(site, *paths) == [True] * 3 + [False] * 3


@pytest.mark.parametrize("charset", ["utf-8", "utf-16", "cp1251", "koi8-r"])
def test_a_random_rule_blocks_its_own_path_and_no_other(charset):
    dice = random.Random(charset)
    for _ in range(200):
        own, other = ("".join(dice.choices("бгджзлпцюя", k=5)) for _ in range(2))
        rules = rules_of(f"User-agent: *\r\nDisallow: /{own} # {other}".encode(charset), charset)
        for encoding in {"utf-8", charset} - {"utf-16"}:
            assert not rules.allowed(f"http://h/{quote(own, encoding=encoding)}/x", "Ladon")
            url = f"http://h/{quote(other, encoding=encoding)}"
            assert rules.allowed(url, "Ladon") == (own != other)
        assert rules.allowed("http://h/plain", "Ladon")


def test_random_bytes_never_break_the_reader():
    dice = random.Random(1)
    pieces = [
        b"User-agent:",
        b"Disallow: /x",
        b"\n",
        b"\r",
        b"%",
        b"%E",
        b"\xff",
        b"\xfe",
        b"(",
        b" ",
    ]
    for _ in range(500):
        rules = rules_of(b"".join(dice.choices(pieces, k=20)), dice.choice([None, "idna", "nope"]))
        assert rules.allowed("http://h/a%FF%", "Ladon/1")


@pytest.mark.parametrize(
    ("group", "agent", "applies"),
    [
        ("La", "Ladon/0.4", False),
        ("don", "Ladon/0.4", False),
        ("Ladon", "Ladon-News/1", False),
        ("LADON", "Ladon/0.4", True),
        ("Ladon*", "Ladon/0.4", True),
        ("Ladon/", "Ladon/0.4", True),
        ("nosy # ours", "Mozilla/5.0 (compatible; Nosy/1.0)", True),
    ],
)
def test_a_group_needs_the_whole_product_token(site, group, agent, applies):
    text = f"User-agent: {group}\nDisallow: /a\n\nUser-agent: *\nDisallow: /b\n"
    site.routes["/robots.txt"] = reply(text)
    assert allowed(site, "a", "b", user_agent=agent) == [not applies, applies]


CHROME = (
    "Mozilla/5.0 (Linux; Android 6) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/120 Safari/537"
)


@pytest.mark.parametrize(
    ("agent", "groups", "obeyed"),
    [
        ("Mozilla/5.0 (compatible; MyBot/1.0)", ["Mozilla", "MyBot"], "MyBot"),
        ("Mozilla/5.0 (compatible; MyBot/1.0)", ["Mozilla", "compatible"], "*"),
        ("Mozilla/5.0 (MyBot/1.0; Linux)", ["Mozilla", "Linux", "MyBot"], "MyBot"),
        ("MyBot/1.0 (+https://example.com/bot)", ["bot", "example"], "*"),
        ("MyBot/1.0 (+https://example.com/crawler.html)", ["crawler", "MyBot"], "MyBot"),
        ("MyBot/1.0 (a research bot; bot@example.com)", ["bot", "research"], "*"),
        ("MyBot/1.0 (example.com/bot) bot@example.com", ["bot"], "*"),
        ("MyBot/1.0 Framework/2", ["Framework", "MyBot"], "MyBot"),
        ("MyBot/1.0 Framework/2", ["Framework"], "Framework"),
        ("Acme web spider/4.0", ["Acme", "spider", "Acme web spider"], "Acme web spider"),
        (f"{CHROME} (compatible; Nosy; nosy@example.com)", ["AppleWebKit", "Nosy"], "Nosy"),
        (f"{CHROME} Nosy/2", ["Android", "Safari", "Nosy"], "Nosy"),
        (CHROME, ["Android", "Mozilla"], "Mozilla"),
    ],
)
def test_the_group_is_that_of_the_crawlers_own_name(agent, groups, obeyed):
    groups = [*groups, "*"]
    text = "".join(f"User-agent: {name}\nDisallow: /{n}\n\n" for n, name in enumerate(groups))
    rules = rules_of(text.encode())
    refused = [name for n, name in enumerate(groups) if not rules.allowed(f"http://h/{n}", agent)]
    assert refused == [obeyed]


@pytest.mark.parametrize("target", ["/robots.txt", "ftp://127.0.0.1/robots.txt", "http://["])
def test_redirects_that_lead_nowhere_allow_everything(site, target):
    site.routes["/robots.txt"] = redirect(target)
    assert allowed(site, "a") == [True]


def test_five_redirects_are_followed_to_another_host(site, other):
    site.routes["/robots.txt"] = redirect(other / "1")
    other.routes |= {f"/{n}": redirect(f"/{n + 1}") for n in range(1, 5)} | {"/5": reply(NOTHING)}
    assert allowed(site, "a") == [False]


@pytest.mark.parametrize(("status", "expected"), [(404, True), (403, True), (200, False)])
def test_the_status_decides_before_the_body_is_decoded(site, status, expected):
    site.routes["/robots.txt"] = reply("no gzip", status, {"Content-Encoding": "gzip"})
    assert allowed(site, "a") == [expected]


def test_a_rule_that_the_size_limit_cuts_is_left_out():
    kept = b"User-agent: *\nDisallow: /a\n#".ljust(512 * 1024 - len(b"\nDisallow: /"), b"x")
    rules = rules_of(kept + b"\nDisallow: /private\n")
    assert [rules.allowed(f"http://h/{path}", "Ladon") for path in "ab"] == [False, True]


def test_expired_rules_stay_while_the_file_cannot_be_read(site, monkeypatch):
    monkeypatch.setattr(robots, "_KEEP_SECONDS", 0)
    site.routes["/robots.txt"] = in_turn(reply("User-agent: *\nDisallow: /b"), reply(status=503))
    assert allowed(site, "a", "a", "b") == [True, True, False]
    assert len(site.to("/robots.txt")) == 2
