import base64
import gzip
import hashlib
import json
import sys
import zlib
from pathlib import Path
from urllib.request import parse_http_list, parse_keqv_list

import brotli
import pytest
import ways
from ports import free_port
from requests.auth import AuthBase, HTTPDigestAuth
from sites import cut, in_turn, proxy_route, redirect, reply, reset, socks_proxy

from ladon import (
    HttpClient,
    HttpClientConfig,
    HttpClientError,
    RequestTimeoutError,
    RoundRobinProxyPool,
    TransientNetworkError,
)
from ladon_scrapy.http11.codings import zstd

TEXT = b"".join(b"line %d\n" % n for n in range(300_000))
CODINGS = {
    "gzip": gzip.compress(TEXT[:999], 1) + gzip.compress(TEXT[999:], 1),
    "deflate": zlib.compress(TEXT, 1),
    "br": brotli.compress(TEXT, quality=1),
    "zstd": zstd.compress(TEXT),
}


def basic(pair):
    return "Basic " + base64.b64encode(pair.encode("latin-1")).decode()


def test_the_four_verbs_and_their_meta(way, site):
    site.routes["/moved"] = redirect("/page")
    site.routes["/page"] = reply("héllo", 404, {"X-Mark": "1"})

    def script(s):
        context = {"shelf": 3, "url": "mine"}
        return (
            s.get(site / "moved", context=context),
            s.head(site / "page"),
            s.download(site / "moved"),
        )

    got, head, download = way(script)

    assert got.ok and got.value == "héllo".encode()
    assert got.meta.pop("headers")["x-mark"] == head.value["X-MARK"] == "1"
    assert got.meta.pop("elapsed_s") > 0
    assert got.meta == {
        "method": "GET",
        "url": site / "page",
        "attempts": 1,
        "timeout_s": 30.0,
        "shelf": 3,
        "status_code": 404,
        "reason": "Not Found",
        "context": {"shelf": 3, "url": "mine"},
    }
    file = download.value
    assert (file.status_code, file.content, file.headers["x-mark"]) == (404, got.value, "1")
    assert list(file.iter_content(4)) == [got.value[:4], got.value[4:]]
    file.close()
    assert not file.path.exists()


def test_post_bodies(way, site):
    def script(s):
        s.post(site / "a", json={"é": [1]})
        s.post(site / "a", data={"q": "a b", "n": [1, 2]})
        s.post(site / "a", data=b"raw", headers={"content-type": "text/x"})
        s.post(site / "a")

    way(script)
    assert [(hit.headers["Content-Type"], hit.body) for hit in site.hits] == [
        ("application/json", json.dumps({"é": [1]}).encode()),
        ("application/x-www-form-urlencoded", b"q=a+b&n=1&n=2"),
        ("text/x", b"raw"),
        (None, b""),
    ]


@pytest.mark.parametrize(
    ("route", "error"),
    [
        (reply(status=503), type(None)),
        (reset, TransientNetworkError),
        (reply(delay=2), RequestTimeoutError),
    ],
)
def test_a_post_is_sent_once(way, site, route, error):
    site.routes["/order"] = route
    result = way(lambda s: s.get(site / "warm") and s.post(site / "order", timeout=0.7), retries=3)
    assert isinstance(result.error, error) and len(site.to("/order")) == 1


def test_the_same_url_twice_and_a_redirect_to_itself_with_a_cookie(way, site):
    site.default = in_turn(redirect("/a", **{"Set-Cookie": "seen=1"}), reply("in"))
    assert way(lambda s: [s.get(site / "a").value for _ in range(2)]) == [b"in", b"in"]
    assert [hit.headers["Cookie"] for hit in site.hits] == [None, "seen=1", "seen=1"]


def test_a_cookie_header_is_sent_beside_the_jars(way, site):
    site.routes["/in"] = reply(headers={"Set-Cookie": "b=2"})
    site.routes["/then"] = in_turn(reset, reply())
    mine = {"Cookie": "a=1"}
    way(lambda s: [s.get(site / path, headers=mine) for path in ("in", "then")], retries=1)
    assert [hit.headers["Cookie"] for hit in site.hits] == ["a=1", "a=1; b=2", "a=1; b=2"]


def test_urls_are_encoded_once(way, site):
    long = "x" * 20_000
    wire = {
        "a b/é?q=ü ß": "/a%20b/%C3%A9?q=%C3%BC%20%C3%9F",
        "p%2Fq?x=%2F&y=%2f#part": "/p%2Fq?x=%2F&y=%2f",
        "100%": "/100%25",
        f"?{long}": f"/?{long}",
    }
    way(lambda s: [s.get(site / path) for path in wire])
    assert [hit.target for hit in site.hits] == list(wire.values())


def test_default_params_and_headers_merge_beneath_the_calls(get, site):
    options = {"params": {"b": "call"}, "headers": {"x-one": "call"}}
    defaults = {"a": "default", "b": "default", "key": "k&"}
    get(
        site / "p?a=url",
        options,
        default_params=defaults,
        default_headers={"X-One": "1", "X-Two": "2"},
    )
    (hit,) = site.hits
    assert hit.target == "/p?a=url&b=call&key=k%26"
    assert (hit.headers.get_all("X-One"), hit.headers["X-Two"]) == (["call"], "2")


def test_bad_urls_and_redirects_are_errors_that_name_the_cause(way, site):
    site.routes |= {"/loop": redirect("/loop"), "/bad": redirect("http://[bad/")}
    causes = {
        "example.test/a": "no scheme",
        "http://[bad/": "Invalid IPv6",
        "http://127.0.0.1:99999/": "out of range",
        None: "must be text",
        site / "loop": "redirect loop",
        site / "bad": "cannot follow the redirect",
    }
    for result, cause in zip(way(lambda s: list(map(s.get, causes))), causes.values(), strict=True):
        assert type(result.error) is HttpClientError and cause in str(result.error)


def test_a_meta_refresh_and_an_unfollowed_redirect_are_returned(get, site):
    page = b'<html><meta http-equiv="refresh" content="0;url=/next"></html>'
    site.routes |= {
        "/a": reply(page, headers={"Content-Type": "text/html"}),
        "/b": redirect("/next"),
    }
    assert get(site / "a").value == page
    assert get(site / "b", {"allow_redirects": False}).meta["status_code"] == 302
    assert site.paths == ["/a", "/b"]


def test_a_short_body_is_retried(get, site):
    site.default = in_turn(cut, cut, cut, reply("whole"))
    failed = get(site / "a", retries=1)
    assert isinstance(failed.error, TransientNetworkError) and "cut short" in str(failed.error)
    assert get(site / "a", retries=1).value == b"whole"


@pytest.mark.parametrize("coding", CODINGS)
def test_a_compressed_body_is_whole_or_an_error(way, site, coding):
    data, headers = CODINGS[coding], {"Content-Encoding": coding}
    site.routes |= {
        "/whole": reply(data, 200, headers),
        "/half": reply(data[: len(data) // 2], 200, headers),
    }
    whole, file, *halves = way(
        lambda s: [verb(site / p) for p in ("whole", "half") for verb in (s.get, s.download)]
    )
    assert whole.value == file.value.content == TEXT
    assert ["damaged" in str(half.error) for half in halves] == [True, True]


def test_read_timeout(get, site):
    site.default = reply(delay=3)
    result = get(site / "a", connect_timeout_seconds=5, read_timeout_seconds=0.2)
    assert isinstance(result.error, RequestTimeoutError) and "no data for 0.2 s" in str(
        result.error
    )
    assert result.meta["timeout_s"] == (5, 0.2)


def test_connect_timeout(get):
    import socket

    with socket.create_server(("127.0.0.1", 0)) as mute:  # it never answers the TLS handshake
        url = f"https://127.0.0.1:{mute.getsockname()[1]}/"
        result = get(url, connect_timeout_seconds=0.2, read_timeout_seconds=20)
    assert isinstance(result.error, RequestTimeoutError) and "no connection within 0.2" in str(
        result.error
    )


def test_a_host_is_found_by_name(get, site):
    assert get(site.url.replace("127.0.0.1", "localhost") + "/a").value == b"/a"


def test_basic_auth_from_the_config_the_url_or_scrapys_meta(get, site):
    get(site / "a", auth=("ann", "sé:cret"))
    get(f"http://bob:p%40ss@{site.host}/a")
    get(site / "a", {"meta": {"http_user": "cy", "http_pass": "x"}})
    expected = [basic("ann:sé:cret"), basic("bob:p@ss"), basic("cy:x")]
    assert [hit.headers["Authorization"] for hit in site.hits] == expected


def test_an_auth_object_signs_each_attempt(get, site):
    class Signing(AuthBase):
        count = 0

        def __call__(self, request):
            self.count += 1
            request.headers["X-Signature"] = f"{self.count} {request.method} {request.path_url}"
            return request

    site.default = in_turn(reset, reply())
    assert get(site / "a", auth=Signing(), retries=1, default_params={"k": "v"}).ok
    assert [hit.headers["X-Signature"] for hit in site.hits] == ["1 GET /a?k=v", "2 GET /a?k=v"]


@pytest.mark.parametrize(("password", "status"), [("right", 200), ("wrong", 401)])
def test_digest_auth(way, site, password, status, monkeypatch):
    def md5(*parts):
        return hashlib.md5(":".join(parts).encode()).hexdigest()

    def guarded(call):
        given = parse_keqv_list(
            parse_http_list((call.headers["Authorization"] or "Digest a=b")[7:])
        )
        middle = ["n0", given.get("nc", ""), given.get("cnonce", ""), "auth"]
        if given.get("response") == md5(md5("ann", "r", "right"), *middle, md5("GET", call.path)):
            return reply("in")(call)
        return reply("", 401, {"WWW-Authenticate": 'Digest realm="r", nonce="n0", qop="auth"'})(
            call
        )

    site.default = guarded
    auth = HTTPDigestAuth("ann", password)
    if way is ways.by_spider:
        monkeypatch.setattr(ways, "digest", auth, raising=False)
        auth = "ways:digest"
    results = way(
        lambda s: s.many([site / n for n in "abcd"]), auth=auth, default_params={"k": "v"}
    )
    assert [result.meta["status_code"] for result in results] == [status] * 4
    assert len(site.hits) <= 8


@pytest.fixture
def proxy(new_site):
    proxy = new_site()
    proxy.default = proxy_route(basic("ann:p@ss"))
    proxy.secret_url = f"http://ann:p%40ss@{proxy.host}"
    return proxy


@pytest.mark.parametrize("source", ["config", "environment", "meta"])
def test_an_authenticated_proxy_gets_credentials_on_every_attempt(
    get, site, proxy, source, monkeypatch
):
    site.routes["/a"] = in_turn(reply(status=503), redirect("/b"))
    config, options = {}, {}
    if source == "config":
        config = {"proxies": {"http": proxy.secret_url}}
    elif source == "meta":
        options = {"meta": {"proxy": proxy.secret_url}}
    else:
        monkeypatch.setenv("ALL_PROXY", proxy.secret_url)
    assert get(site / "a", options, retries=1, **config).value == b"/b"
    assert len(proxy.hits) == 3
    assert [(h.headers["Via"], h.headers["Proxy-Authorization"]) for h in site.hits] == [
        ("test-proxy", None)
    ] * 3


def test_no_proxy_is_obeyed(get, site, proxy, monkeypatch):
    monkeypatch.setenv("HTTP_PROXY", proxy.secret_url)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    assert get(site / "a").ok and not proxy.hits


def test_https_goes_through_a_tunnel(get, tls_site, proxy, monkeypatch):
    assert "certificate" in str(get(tls_site / "a", proxies={"https": proxy.secret_url}).error)
    monkeypatch.setenv("SSL_CERT_FILE", tls_site.ca)
    monkeypatch.delenv("REQUESTS_CA_BUNDLE", raising=False)
    assert get(tls_site / "a", proxies={"https": proxy.secret_url}).value == b"/a"
    assert "407" in str(get(tls_site / "a", proxies={"https": proxy.url}).error)
    assert [hit.method for hit in proxy.hits] == ["CONNECT"] * 3
    assert tls_site.hits[0].headers["Proxy-Authorization"] is None


def test_a_pool_gives_each_attempt_the_next_proxy(get, site, proxy):
    blamed, dead = [], {"http": f"http://127.0.0.1:{free_port()}"}

    class Pool(RoundRobinProxyPool):
        def mark_failure(self, proxy):
            blamed.append(proxy)

    result = get(site / "a", retries=1, proxy_pool=Pool([dead, {"http": proxy.secret_url}]))
    assert (result.value, blamed, len(proxy.hits)) == (b"/a", [dead], 1)


BACKENDS = [{}, {"backend": "curl-cffi", "impersonate": "chrome"}]


@pytest.mark.parametrize("backend", BACKENDS)
def test_socks(get, site, backend):
    with socks_proxy(seen := []) as port:
        url = site.url.replace("127.0.0.1", "localhost")
        result = get(
            f"{url}/a", proxies={"all": f"socks5h://ann:p%40ss@127.0.0.1:{port}"}, **backend
        )
    assert result.value == b"/a" and seen == [("ann", "p@ss", "localhost")]


def test_curl_cffi_looks_like_a_browser_under_the_same_policy(way, site, tls_site, proxy):
    site.routes["/a"] = in_turn(reply(status=503), cut, redirect("/z?x=%2F"))
    site.routes["/z"] = reply(CODINGS["gzip"], headers={"Content-Encoding": "gzip"})
    site.routes |= {"/slow": reply(delay=2), "/big": reply(bytes(4_000_000))}

    def script(s):
        assert s.get(site / "a").value == s.download(site / "z").value.content == TEXT
        assert s.head(site / "b").value["content-length"] == "2"
        assert s.post(site / "b", data=b"sent", meta={"proxy": proxy.secret_url}).value == b"/b"
        assert "certificate" in str(s.get(tls_site / "a").error)
        assert "larger than" in str(s.get(site / "big").error)
        return s.post(site / "slow", timeout=0.2)

    result = way(script, {"DOWNLOAD_MAXSIZE": 3_900_000}, retries=2, **BACKENDS[1])
    assert isinstance(result.error, RequestTimeoutError)
    assert "Chrome" in site.hits[0].headers["User-Agent"] and site.hits[3].target == "/z?x=%2F"
    assert site.to("/b")[1].body == b"sent" and len(proxy.hits) == 1


@pytest.mark.parametrize(
    ("module", "config", "package"),
    [
        ("curl_cffi", BACKENDS[1], "curl-cffi"),
        ("python_socks", {"proxies": {"all": "socks5://x"}}, "python-socks"),
    ],
)
def test_a_missing_extra_is_an_error_that_names_the_package(monkeypatch, module, config, package):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ImportError, match=f"pip install {package}"):
        HttpClient(HttpClientConfig(**config))


def test_an_unknown_browser_is_refused():
    with pytest.raises(ValueError, match="impersonate.*netscape"):
        HttpClient(HttpClientConfig(backend="curl-cffi", impersonate="netscape"))


def test_the_cache_keeps_successful_gets_per_credential_and_no_secret(way, site, tmp_path):
    site.routes |= {"/busy": reply(status=503), "/in": reply(headers={"Set-Cookie": "id=SECRET3"})}
    settings = {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path / "cache")}

    def script(s):
        s.get(site / "busy"), s.post(site / "post"), s.head(site / "head")
        pages = [s.get(site / "page", headers={"X-Key": key}) for key in ("SECRET1", "SECRET2")]
        s.get(site / "in")
        return [(page.value, page.meta["url"]) for page in pages]

    for _ in range(2):
        assert (
            way(script, settings, default_params={"key": "SECRET4"})
            == [(b"/page", site / "page")] * 2
        )
    assert site.paths[6:] == ["/busy", "/post", "/in"]
    way(script, settings, default_params={"key": "another"})
    assert len(site.to("/page")) == 4
    stored = [path.read_bytes() for path in Path("cache").rglob("*") if path.is_file()]
    assert stored and not any(b"SECRET" in data for data in stored)
