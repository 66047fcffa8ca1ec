"""The private-address rule, between two loopback servers: one is declared private."""

import socket
import threading

import pytest
from running import crawl
from sites import in_turn, proxy_route, redirect, reply
from trees import Listed
from ways import by_spider, by_sync_client

from ladon import HttpClient, PrivateAddressError
from ladon.base.errors import UsageError
from ladon_scrapy.http11 import resolver

RULE = {"LADON_PRIVATE_NETWORKS": "127.0.0.2/32"}
CURL = {"backend": "curl-cffi", "impersonate": "chrome"}


@pytest.fixture
def private(new_site):
    return new_site("127.0.0.2")


@pytest.fixture
def names(monkeypatch):
    """Names with their addresses, or with a function that gives them. No other name resolves."""
    table = {}

    def look_up(host):
        found = table.get(host, [host] if host.startswith(("127.", "::ffff:")) else None)
        if found is None:
            raise socket.gaierror(socket.EAI_NONAME, "unknown name")
        flags = {"type": socket.SOCK_STREAM, "flags": socket.AI_NUMERICHOST}
        addresses = found() if callable(found) else found
        return [info for each in addresses for info in socket.getaddrinfo(each, 0, **flags)]

    monkeypatch.setattr(resolver, "_addresses", look_up)
    return table


def named(site, name):
    return f"http://{name}:{site.host.rpartition(':')[2]}"


def in_a_run(*urls, settings=None, **config):
    return by_spider(lambda s: [s.get(url) for url in urls], RULE | (settings or {}), **config)


def is_refused(result):
    return isinstance(result.error, PrivateAddressError)


@pytest.mark.parametrize("config", [{}, CURL, {"respect_robots_txt": True, "retries": 2}])
def test_no_client_follows_a_redirect_from_public_to_private(way, site, private, config):
    site.routes["/a"] = redirect(private / "secret")
    result = way(lambda s: s.get(site / "a"), RULE, **config)
    assert is_refused(result) and not private.connections
    assert f"--allow-private {private.host}" in str(result.error)


def test_a_client_outside_a_run_reaches_a_private_address_that_its_caller_names(site, private):
    site.routes["/a"] = redirect(private / "secret")
    private.routes["/b"] = redirect(private / "c")
    urls = [site / "first", private / "b", site / "a"]
    results = by_sync_client(lambda s: [s.get(url) for url in urls], RULE)
    assert [result.ok for result in results] == [True, True, False]
    assert private.paths == ["/b", "/c"]  # the open connection was not used for the redirect


def test_a_meta_refresh_counts_as_a_redirect(site, private):
    page = f'<meta http-equiv="refresh" content="0; url={private / "secret"}">'
    site.default = reply(page, headers={"Content-Type": "text/html"})
    result = by_sync_client(lambda s: s.get(site / "a"), RULE | {"METAREFRESH_ENABLED": True})
    assert is_refused(result) and not private.connections


def test_robots_txt_cannot_redirect_to_a_private_address(site, private):
    site.routes["/robots.txt"] = redirect(private / "secret")
    result = by_sync_client(lambda s: s.get(site / "a"), RULE, respect_robots_txt=True)
    assert is_refused(result) and not private.connections


def test_what_a_public_page_asks_for_counts_as_its_redirect(site, private):
    def script(s):
        s.get(site / "page")
        pages = (site / "page", private / "page")
        return [s.get(private / "data", meta={"ladon_caused_by": page}) for page in pages]

    from_public, from_private = by_sync_client(script, RULE)
    assert is_refused(from_public) and from_private.ok


@pytest.mark.parametrize("config", [{}, CURL])
def test_a_run_that_began_in_public_is_refused_every_spelling(site, private, config):
    spellings = ["127.0.0.2", "2130706434", "0x7f.2", "0177.0.0.02", "127.2", "127.0.0.2."]
    spellings += ["[::ffff:127.0.0.2]", "[::ffff:7f00:2]", "%31%32%37.0.0.2", "user@127.0.0.2"]
    urls = [named(private, spelling) for spelling in spellings]
    first, *results = in_a_run(site / "a", *urls, **config)
    assert first.ok and all(map(is_refused, results)) and not private.connections


def test_ipv6(site):
    try:
        server = socket.create_server(("::1", 0), family=socket.AF_INET6)
    except OSError:
        pytest.skip("this machine has no IPv6 loopback")
    with server:
        urls = [f"http://[{host}]:{server.getsockname()[1]}/" for host in ("::1", "0:0::0:1")]
        _, *results = in_a_run(site / "a", *urls, settings={"LADON_PRIVATE_NETWORKS": "::1/128"})
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert all(map(is_refused, results))


def test_a_run_that_began_in_private_goes_anywhere(site, private):
    assert all(result.ok for result in in_a_run(private / "a", site / "b", private / "c"))


def test_the_address_counts_and_not_the_name(site, private, names):
    names |= {"localhost": ["127.0.0.1"], "shop.test": ["127.0.0.2"]}
    first, second = in_a_run(named(site, "localhost"), named(private, "shop.test"))
    assert first.ok and is_refused(second) and not private.connections
    assert second.error.address == "127.0.0.2"


def test_of_a_names_addresses_only_the_public_ones_are_dialled(site, private, names):
    names["both.test"] = ["127.0.0.2", "127.0.0.1"]
    served, unserved = in_a_run(named(site, "both.test"), named(private, "both.test"))
    assert served.ok and "connection refused" in str(unserved.error) and not private.connections


def test_a_name_that_moves_to_a_private_address_is_refused(site, private, names):
    names["moving.test"] = ["127.0.0.1"]

    def move(call):
        names["moving.test"] = ["127.0.0.2"]
        redirect(named(private, "moving.test"))(call)

    site.default = move
    url = named(site, "moving.test")
    result = by_sync_client(lambda s: s.get(url), RULE | {"DNSCACHE_ENABLED": False})
    assert is_refused(result) and not private.connections


def test_a_first_host_that_only_pretends_to_be_private_makes_a_public_run(site, private, names):
    answers = in_turn(lambda _: ["127.0.0.2"], lambda _: ["127.0.0.1"])
    names["sly.test"] = lambda: answers(None)
    first, second = in_a_run(named(site, "sly.test"), private / "secret")
    assert first.ok and is_refused(second)


def test_curl_sends_nothing_to_an_address_that_only_its_own_lookup_found(site, private, names):
    names["localhost"] = ["127.0.0.2"]  # curl knows better, without asking anybody
    settings = {"LADON_PRIVATE_NETWORKS": "127.0.0.1/32"}
    first, second = in_a_run(private / "a", named(site, "localhost"), settings=settings, **CURL)
    assert first.ok and is_refused(second) and not site.hits


def test_the_first_request_decides_although_its_lookup_is_the_slower(site, private, names):
    overtaken = threading.Event()
    names["slow.test"] = lambda: overtaken.wait(30) and ["127.0.0.1"]
    names["quick.test"] = lambda: overtaken.set() or ["127.0.0.2"]
    urls = [named(site, "slow.test"), named(private, "quick.test")]
    first, second = by_spider(lambda s: s.many(urls), RULE)
    assert first.ok and is_refused(second)


def test_a_first_name_that_does_not_resolve_decides_nothing(private, names):
    first, second = in_a_run("http://mistyped.test/", private / "a")
    assert "cannot resolve" in str(first.error) and second.ok


def test_a_first_request_that_the_cache_answers_still_counts(site, private):
    cached = {"HTTPCACHE_ENABLED": True}
    in_a_run(site / "a", settings=cached)
    _, second = in_a_run(site / "a", private / "secret", settings=cached)
    assert is_refused(second) and len(site.hits) == 1


@pytest.mark.parametrize("config", [{}, CURL])
def test_a_private_proxy_is_exempt_but_is_not_asked_for_a_private_address(site, private, config):
    private.default = proxy_route()
    urls = [site / "a", named(private, "2130706434")]
    first, second = in_a_run(*urls, proxies={"http": private.url}, **config)
    assert first.value == b"/a" and is_refused(second) and len(private.hits) == 1


def test_allow_private_exempts_one_host(site, private, new_site):
    another = new_site("127.0.0.2")
    private.routes["/on"] = redirect(another / "secret")
    urls = [site / "a", private / "b", private / "on"]
    results = in_a_run(*urls, allow_private=[private.host])
    assert [result.ok for result in results] == [True, True, False] and not another.connections


def test_a_projects_own_handler_is_not_given_a_private_address(site, private):
    handler = {
        "DOWNLOAD_HANDLERS": {
            "http": "scrapy.core.downloader.handlers._aiohttp.AiohttpDownloadHandler"
        }
    }
    first, second = in_a_run(site / "a", private / "secret", settings=handler)
    assert first.ok and is_refused(second) and not private.connections


def test_the_spider_takes_allow_private_as_an_argument(site, private):
    plugin = Listed([site / "a", private / "b"], lambda ref, client: {"ok": client.get(ref).ok})
    assert crawl(plugin, RULE, allow_private="127.0.0.2").records == [{"ok": True}] * 2


def test_the_environment_can_name_the_networks(site, private, monkeypatch):
    monkeypatch.setenv("LADON_PRIVATE_NETWORKS", " 127.0.0.3 , 127.0.0.2/32,")
    site.default = redirect(private / "secret")
    assert is_refused(by_sync_client(lambda s: s.get(site / "a")))


def test_a_mistyped_network_is_refused_at_the_start():
    with pytest.raises(UsageError, match="LADON_PRIVATE_NETWORKS: 'intranet' is no network"):
        HttpClient(settings={"LADON_PRIVATE_NETWORKS": "intranet"})
