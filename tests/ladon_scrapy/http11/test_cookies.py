"""``client.cookies``, and Scrapy's cookie and compression middlewares as others find them."""

import gzip
import logging
import random
import sys

import pytest
from running import crawl, run
from scrapy.downloadermiddlewares.cookies import CookiesMiddleware
from scrapy.downloadermiddlewares.httpcompression import HttpCompressionMiddleware
from scrapy.http import Response
from sites import redirect, reply
from trees import Listed

from ladon import HttpClient, HttpClientConfig
from ladon.testing import AsyncCannedClient, Canned, CannedClient


def sent(site):
    return [hit.headers["Cookie"] for hit in site.hits]


def test_the_jar_is_read_set_and_cleared(way, site):
    site.routes["/in"] = reply(headers={"Set-Cookie": "session=abc"})
    jars = []

    class Finding:
        @classmethod
        def from_crawler(cls, crawler):
            jars.append(crawler.spider.policy.cookies)
            return cls()

    def script(s):
        s.get(site / "in")
        (jar,) = jars
        jar.set("lang", "de", domain="127.0.0.1")
        s.get(site / "a")
        assert (jar["session"], jar.get("none"), [c.name for c in jar]) == (
            "abc",
            None,
            ["session", "lang"],
        )
        jar.clear()
        s.get(site / "a")

    way(script, {"DOWNLOADER_MIDDLEWARES": {Finding: 1}})
    assert sent(site) == [None, "session=abc; lang=de", None]


def test_the_spiders_client_and_the_middleware_share_a_jar(site):
    site.default = reply(headers={"Set-Cookie": "b=2"})

    def consume(ref, client):
        client.cookies.set("a", "1", domain=site.host)
        client.get(site / "a")
        client.get(site / "a", meta={"cookiejar": "other"})
        return dict(client.cookies)

    found = {}

    class Finding:
        @classmethod
        def from_crawler(cls, crawler):
            cls.crawler = crawler
            return cls()

        def process_request(self, request):
            for stock in (CookiesMiddleware, HttpCompressionMiddleware):
                found[stock] = self.crawler.get_downloader_middleware(stock)

    settings = {"ROBOTSTXT_OBEY": False, "DOWNLOADER_MIDDLEWARES": {Finding: 1}}
    assert crawl(Listed([1], consume), settings).records == [{"a": "1", "b": "2"}]
    assert sent(site) == ["a=1", None]
    jars = found[CookiesMiddleware].jars
    assert {key: [cookie.name for cookie in jar] for key, jar in jars.items()} == {
        None: ["a", "b"],
        "other": ["b"],
    }
    jars.clear()
    assert len(jars[None]) == 0 and found[HttpCompressionMiddleware] is not None


def answering(seen, set_cookies=()):
    """Settings with a middleware that answers in the place of any host."""

    class Answering:
        def process_request(self, request):
            seen.append(request.headers.get("Cookie"))
            return Response(request.url, headers={"Set-Cookie": list(set_cookies)})

    return {"DOWNLOADER_MIDDLEWARES": {Answering: 999}}


def test_a_cookie_that_is_set_goes_only_to_its_domain():
    with HttpClient(settings=answering(seen := [])) as client:
        for name, domain in {"a": "Shop.test", "b": "localhost", "c": "test"}.items():
            client.cookies.set(name, "1", domain=domain)
        for host in ("shop.test", "www.shop.test", "myshop.test", "localhost:8000"):
            client.get(f"http://{host}/")
        assert client.cookies.get("b", domain="localhost") == "1"
    assert seen == [b"a=1", b"a=1", None, b"b=1"]


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda jar: jar.set("a", "1"), "needs a domain"),
        (lambda jar: jar.set("a", "1", domain="."), "needs a domain"),
        (lambda jar: jar.update({"a": "1"}), "needs a domain"),
        (lambda jar: jar.__setitem__("a", "1"), "needs a domain"),
        (lambda jar: jar.set("a", "1; admin=1", domain="a.test"), "holds a ';'"),
        (lambda jar: jar.set("a", 1, domain="a.test"), "must be text"),
    ],
)
def test_a_bad_cookie_is_refused(change, cause):
    jar = CannedClient({}).cookies
    with pytest.raises((ValueError, TypeError), match=cause):
        change(jar)
    assert not list(jar)


@pytest.mark.parametrize("backend", [{}, {"backend": "curl-cffi", "impersonate": "chrome"}])
def test_a_cookie_that_is_not_utf8_goes_back_as_it_came(site, backend):
    site.routes["/in"] = redirect("/a", **{"Set-Cookie": "city=K\xf6ln"})
    with HttpClient(HttpClientConfig(**backend)) as client:
        assert client.get(site / "in").ok
    assert sent(site) == [None, "city=K\xf6ln"]


def test_any_value_goes_back_as_it_came():
    dice, seen, values = random.Random(1), [], []
    atoms = [b"\xf6", b"\xa0", b"\xc2\xa0", "я€".encode(), b"a b", b'"', b'\\"', b"=", b",", b"%3B"]
    with HttpClient(settings=answering(seen, values)) as client:
        for _ in range(150):
            values[:] = [b"a=" + b"".join(dice.choices(atoms, k=dice.randint(0, 5)))]
            client.get("http://a.test/"), client.get("http://a.test/")
            assert seen[-1] == values[0]
        values[:] = ["a=Köln".encode()]
        client.get("http://a.test/")
        assert client.cookies["a"] == "Köln"


def test_a_cookie_that_a_redirect_deletes_is_not_sent_on(site):
    site.routes["/out"] = redirect("/a", **{"Set-Cookie": "id=; Max-Age=0"})
    with HttpClient() as client:
        client.cookies.set("id", "7", domain="127.0.0.1")
        client.get(site / "out", headers={"Cookie": "own=1"})
    assert sent(site) == ["own=1; id=7", "own=1"]


def test_canned_clients_keep_the_cookies_of_their_responses():
    client = CannedClient({"http://a.test/in": Canned(headers={"set-cookie": "token=x; Path=/"})})
    client.get("http://a.test/in")
    assert client.cookies["token"] == "x" and not AsyncCannedClient({}).cookies


def test_importing_ladon_does_not_import_the_jar():
    code = "import ladon, sys; print({'requests', 'http.cookiejar'} & sys.modules.keys())"
    assert run(sys.executable, "-c", code).stdout == "set()\n"


def test_cookies_debug(site, caplog):
    site.default = reply(headers={"Set-Cookie": "a=1"})
    with caplog.at_level(logging.DEBUG), HttpClient(settings={"COOKIES_DEBUG": True}) as client:
        client.get(site / "a"), client.get(site / "a")
    assert "\nSet-Cookie: a=1" in caplog.text and "\nCookie: a=1" in caplog.text


def test_the_settings_of_compression(site, caplog):
    twice = gzip.compress(gzip.compress(bytes(5000)))
    site.default = reply(twice, headers={"Content-Encoding": "gzip, gzip"})

    def get(settings, **meta):
        caplog.clear()
        with HttpClient(settings=settings) as client:
            return client.get(site / "a", meta=meta)

    assert "COMPRESSION_MAX_ENCODINGS" in str(get({"COMPRESSION_MAX_ENCODINGS": 1}).error)
    assert get({"COMPRESSION_ENABLED": False}).value == twice
    for size in (10, 4999):
        assert get({"DOWNLOAD_WARNSIZE": size}).value == bytes(5000)
        assert caplog.text.count("warn size") == 1
    assert get({"DOWNLOAD_WARNSIZE": 10}, download_maxsize=9000).ok and not caplog.text


def test_a_compressed_page_has_the_encoding_that_it_declares(site):
    page, texts = '<html><meta charset="cp1251">мир'.encode("cp1251"), []
    site.default = reply(gzip.compress(page), headers={"Content-Encoding": "gzip"})

    class Reading:
        def process_response(self, request, response):
            texts.append(response.text)
            return response

    with HttpClient(settings={"DOWNLOADER_MIDDLEWARES": {Reading: 1}}) as client:
        client.get(site / "a.html")
    assert texts == [page.decode("cp1251")]
