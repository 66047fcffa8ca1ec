"""What becomes of a URL and its params on the way to the server."""

import random

import pytest
import requests

from ladon import HttpClient, HttpClientConfig, HttpClientError
from ladon.networking.urls import with_query
from ladon_scrapy.downloader.urls import wire_form


@pytest.mark.parametrize(
    ("given", "sent"),
    [
        ("HTTP://Example.TEST:80", "http://example.test/"),
        ("https://bücher.test:443/é", "https://xn--bcher-kva.test/%C3%A9"),
        ("https://faß.test/", "https://xn--fa-hia.test/"),
        ("http://a.test/a/%2e%2E/b/./c/..", "http://a.test/b/"),
        ("http://a.test\\b\\c?d\\e", "http://a.test/b/c?d%5Ce"),
        ("http://0x7f.1/", "http://127.0.0.1/"),
        ("http://[0:0::1]:8/?a[]=1|2", "http://[::1]:8/?a%5B%5D=1%7C2"),
        (" http://a.test/a\nb#c ", "http://a.test/ab"),
    ],
)
def test_a_url_is_resolved_as_in_a_browser(given, sent):
    assert wire_form(given) == (sent, None)


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("https:///path", "no scheme and host"),
        ("http://a b/", "host is not valid"),
        ("http://1.2.3.456/", "host is not valid"),
        ("http://a.test:0/", "port is 0"),
        ("http://a.test/\udc80", "surrogates"),
        ("ftp://a.test/", "scheme ftp: is refused"),
    ],
)
def test_a_bad_url_is_refused_with_the_cause(given, cause):
    with pytest.raises(HttpClientError, match=cause):
        wire_form(given)


def outcome(url):
    try:
        return wire_form(url)[0]
    except HttpClientError:
        return None


def test_the_shortcut_for_clean_urls_agrees_with_the_parser():
    dice = random.Random(1)
    labels = ["a", "b-c", "1", "127", "010", "256", "0x1", "xn--a", "", "-", "A", "٣"]
    ports = ["", "", "", ":80", ":443", ":0", ":0080", ":8080", ":59999", ":65536", ":"]
    atoms = [*"/./?%ab2e=&'\"[ é#\\@:", "%2e", "%2F", ".."]
    for _ in range(8000):
        host = ".".join(dice.choices(labels, k=dice.choice([1, 2, 4])))
        path = "".join(dice.choices(atoms, k=dice.randint(0, 5)))
        url = f"{dice.choice(['http', 'https'])}://{host}{dice.choice(ports)}/{path}"
        sent = outcome(url)
        assert sent == outcome(f" {url}"), url  # the space rules the shortcut out
        assert sent is None or outcome(sent) == sent, url


@pytest.mark.parametrize("backend", [{}, {"backend": "curl-cffi", "impersonate": "chrome"}])
def test_a_verbatim_url_is_sent_as_given(site, backend):
    verbatim = {"verbatim_url": True}
    with HttpClient(HttpClientConfig(**backend)) as client:
        client.get(site / 'a"b/../{c}%?d=|#e', meta=verbatim, params={"f": "|"})
        client.get(site / "a b\r\nX-Evil: 1", meta=verbatim)
        client.get(site / 'a"b')
    assert [hit.target for hit in site.hits] == [
        '/a"b/../{c}%?d=|&f=%7C',
        "/a%20b%0D%0AX-Evil:%201",
        "/a%22b",
    ]


@pytest.mark.parametrize(
    "params",
    [
        {"a": [1, None, 2], "b": None, "c": [None], "d": ""},
        [("a", (None, "é")), ("a", b"\xff"), ("b", True), ("c", range(2))],
    ],
)
def test_params_are_encoded_as_requests_does(params):
    url = "http://a.test/?x=1"
    assert with_query(url, params) == requests.Request("GET", url, params=params).prepare().url
