"""Certificates, ``NO_PROXY``, name lookups and the local address."""

import logging
import socket
import ssl
import subprocess
import sys
import threading

import pytest
import trustme
from ports import free_port
from running import run
from scrapy.http import Response
from sites import reply

from ladon import HttpClient, HttpClientConfig, HttpClientError

CURL = {"backend": "curl-cffi", "impersonate": "chrome"}
both_backends = pytest.mark.parametrize("backend", [{}, CURL], ids=["built-in", "curl"])


@pytest.fixture(autouse=True)
def _no_bundle(monkeypatch):
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def lookups(monkeypatch):
    """Every name is this machine's. Lists the names that were looked up."""
    names, real = [], socket.getaddrinfo

    def getaddrinfo(host, *args, **options):
        names.append(host)
        return real("127.0.0.1", *args, **options)

    monkeypatch.setattr(socket, "getaddrinfo", getaddrinfo)
    return names


def get(url, settings=None, **config):
    with HttpClient(HttpClientConfig(**config), settings=settings) as client:
        return client.get(url)


def secure_site(new_site, monkeypatch, name, asks_for_certificate=False):
    authority, context = trustme.CA(), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert(name).configure_cert(context)
    if asks_for_certificate:
        authority.configure_trust(context)
        context.verify_mode = ssl.CERT_REQUIRED
    authority.cert_pem.write_to_path("ca.pem")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "ca.pem")
    return new_site(tls=context), authority


@both_backends
def test_authorities_from_the_environment(tls_site, tmp_path, monkeypatch, backend):
    monkeypatch.setenv("CURL_CA_BUNDLE", tls_site.ca)
    assert get(tls_site / "a", **backend).ok
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", "missing.pem")
    error = get(tls_site / "a", **backend).error
    assert type(error) is HttpClientError and "REQUESTS_CA_BUNDLE names missing.pem" in str(error)
    subprocess.run(["openssl", "rehash", tmp_path], check=True)
    monkeypatch.delenv("CURL_CA_BUNDLE")
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path))
    assert get(tls_site / "a", **backend).ok


@both_backends
def test_a_client_certificate(new_site, monkeypatch, backend):
    site, authority = secure_site(new_site, monkeypatch, "127.0.0.1", asks_for_certificate=True)
    issued = authority.issue_cert("client.test")
    issued.private_key_and_cert_chain_pem.write_to_path("both.pem")
    issued.cert_chain_pems[0].write_to_path("cert.pem")
    issued.private_key_pem.write_to_path("key.pem")
    assert not get(site / "a", **backend).ok
    assert get(site / "a", {"LADON_TLS_CERT": "both.pem"}, **backend).ok
    assert get(site / "a", {"LADON_TLS_CERT": "cert.pem", "LADON_TLS_KEY": "key.pem"}, **backend).ok
    assert "key" in str(get(site / "a", {"LADON_TLS_CERT": "cert.pem"}, **backend).error)


def test_a_trailing_dot_is_only_for_the_lookup(new_site, monkeypatch, lookups):
    site, _ = secure_site(new_site, monkeypatch, "shop.test")
    assert get(site.url.replace("127.0.0.1", "shop.test.")).ok
    assert "shop.test." in lookups
    assert site.hits[0].headers["Host"] == site.host.replace("127.0.0.1", "shop.test")


def test_scrapys_tls_settings(new_site, monkeypatch, caplog):
    site, _ = secure_site(new_site, monkeypatch, "127.0.0.1")
    settings = {
        "DOWNLOAD_TLS_MAX_VERSION": "TLSv1.2",
        "DOWNLOADER_CLIENT_TLS_CIPHERS": "ECDHE-ECDSA-CHACHA20-POLY1305",
        "DOWNLOADER_CLIENT_TLS_VERBOSE_LOGGING": True,
    }
    with caplog.at_level(logging.DEBUG):
        assert get(site / "a", settings).ok
    assert "TLSv1.2 to 127.0.0.1 with ('ECDHE-ECDSA-CHACHA20-POLY1305'" in caplog.text
    assert get(site / "a", settings, **CURL).ok
    assert "DOWNLOAD_TLS_MAX_VERSION has no effect" in caplog.text


@pytest.mark.parametrize(
    ("no_proxy", "host", "is_direct"),
    [
        ("a.test, 127.0.0.0/8", "127.0.0.1", True),
        ("10.0.0.0/8,::1", "127.0.0.1", False),
        ("localhost,::1", "[::1]", True),
        ("[::1]", "[::1]", True),
        ("::/64", "[::1]", True),
        (".shop.test", "www.shop.test.", True),
        ("shop.test", "myshop.test", False),
        ("shop.test:80", "shop.test", True),
        ("shop.test:81", "shop.test", False),
        ("*", "shop.test", True),
    ],
)
def test_no_proxy(site, monkeypatch, no_proxy, host, is_direct):
    class Answering:
        def process_request(self, request):
            return Response(request.url, body=str(request.meta["proxy"]).encode())

    monkeypatch.setenv("HTTP_PROXY", site.url)
    monkeypatch.setenv("NO_PROXY", no_proxy)
    result = get(f"http://{host}/", {"DOWNLOADER_MIDDLEWARES": {Answering: 999}})
    assert result.value.decode() == ("None" if is_direct else site.url)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [({}, "ab"), ({"DNSCACHE_SIZE": 1}, "aba"), ({"DNSCACHE_ENABLED": False}, "aaba")],
)
def test_the_dns_cache(site, lookups, settings, expected):
    site.default = reply(headers={"Connection": "close"})
    with HttpClient(settings=settings) as client:
        assert all(client.get(site.url.replace("127.0.0.1", f"{n}.test")).ok for n in "aaba")
    assert lookups == [f"{name}.test" for name in expected]


def test_the_dns_timeout(monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: release.wait(30) and [])
    with HttpClient(settings={"DNS_TIMEOUT": 0.05}) as client:
        error = client.get("http://slow.test/").error
        release.set()
    assert "cannot resolve slow.test: no answer within 0.05 s (DNS_TIMEOUT)" in str(error)


OWN_RESOLVER = """
import socket, sys
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.resolver import CachingThreadedResolver
from twisted.internet.defer import succeed
from trees import Listed
from ladon_scrapy.spider.spider import LadonSpider

class Fixed(CachingThreadedResolver):
    def getHostByName(self, name, timeout=()):
        return succeed("127.0.0.1")

def only_addresses(host, *args, real=socket.getaddrinfo, **options):
    assert host == "127.0.0.1"
    return real(host, *args, **options)

socket.getaddrinfo = only_addresses
process = AsyncCrawlerProcess({"TWISTED_DNS_RESOLVER": Fixed})
process.crawl(LadonSpider, plugin=Listed([sys.argv[1]], lambda url, client: client.get(url).ok))
process.start()
"""


@pytest.mark.slow
def test_a_projects_own_resolver_is_asked(site):
    done = run(
        sys.executable, "-c", OWN_RESOLVER, site.url.replace("127.0.0.1", "shop.test") + "/a"
    )
    assert site.paths == ["/a"], done.stderr


def test_the_bind_address_and_its_port(site):
    port = free_port()
    site.default = lambda call: reply(list(call.client_address))(call)
    result = get(site / "a", {"DOWNLOAD_BIND_ADDRESS": ("127.0.0.2", port)})
    assert result.value == b'["127.0.0.2", %d]' % port
