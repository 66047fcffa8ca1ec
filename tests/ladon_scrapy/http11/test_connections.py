"""Kept connections: resending on one that has closed, ``Keep-Alive``, and the limit of files."""

import asyncio
import json
import resource
import sys
import threading
import time

import pytest
import ways
from running import run
from sites import cut, in_turn, redirect, reply, reset

from ladon import HttpClient, HttpClientConfig, RoundRobinProxyPool, TransientNetworkError

CURL = {"backend": "curl-cffi", "impersonate": "chrome"}
both_backends = pytest.mark.parametrize("backend", [{}, CURL], ids=["built-in", "curl"])


def hang_up(call):
    call.close_connection = True


def only_first_on_a_connection(route):
    """A server whose idle timeout always expires just as the next request arrives."""

    def once(call):
        call.served = getattr(call, "served", 0) + 1
        (route if call.served == 1 else hang_up)(call)

    return once


@pytest.mark.parametrize("ending", [hang_up, reset])
def test_a_get_on_a_connection_that_has_closed_is_sent_once_more(way, site, ending):
    site.routes["/b"] = in_turn(ending, reply("page"))
    result = way(lambda s: s.get(site / "a") and s.get(site / "b"), retries=0)
    assert (result.value, result.meta["attempts"]) == (b"page", 1)
    assert site.paths == ["/a", "/b", "/b"]


@both_backends
def test_the_resend_is_paced_and_happens_once(site, backend):
    site.routes["/b"] = hang_up
    with HttpClient(HttpClientConfig(min_request_interval_seconds=0.2, **backend)) as client:
        result = client.get(site / "a") and client.get(site / "b")
    assert isinstance(result.error, TransientNetworkError)
    assert site.paths == ["/a", "/b", "/b"] and site.gaps()[1] > 0.1


@both_backends
def test_the_resend_passes_over_the_other_kept_connections(site, backend):
    together = threading.Barrier(3, timeout=20)
    site.default = only_first_on_a_connection(reply("page"))
    site.routes["/warm"] = only_first_on_a_connection(lambda call: (together.wait(), reply()(call)))
    site.routes["/a"] = only_first_on_a_connection(redirect("/b"))
    result = ways.by_sync_client(
        lambda s: s.many([site / "warm"] * 3) and s.get(site / "a"), **backend
    )
    assert result.value == b"page" and site.paths[3:] == ["/a", "/a", "/b"]


def test_a_connection_that_the_call_asked_to_close_is_not_used_again(site):
    def keeps_it_open(call):
        reply()(call)
        call.close_connection = False

    site.default = keeps_it_open
    with HttpClient() as client:
        assert all(client.post(site / n, headers={"Connection": "close"}).ok for n in "ab")
    assert len(site.connections) == 2


def test_what_is_not_sent_again(site):
    site.routes |= {"/new": hang_up, "/post": hang_up, "/begun": cut}
    with HttpClient() as client:
        assert not client.get(site / "new").ok
        assert client.get(site / "a").ok and not client.post(site / "post").ok
        assert client.get(site / "a").ok and not client.get(site / "begun").ok
    assert site.paths == ["/new", "/a", "/post", "/a", "/begun"]


def test_the_get_after_a_redirected_post_is_sent_again_and_the_post_is_not(site):
    site.routes["/login"] = only_first_on_a_connection(redirect("/home", 303))
    site.default = only_first_on_a_connection(reply("in"))
    with HttpClient() as client:
        assert client.post(site / "login").value == b"in"
    assert [hit.method for hit in site.hits] == ["POST", "GET", "GET"]


def test_a_proxy_is_not_blamed_for_closing_an_idle_connection(site, other):
    blamed = []

    class Pool(RoundRobinProxyPool):
        def mark_failure(self, proxy):
            blamed.append(proxy)

    other.default = only_first_on_a_connection(reply("page"))
    with HttpClient(HttpClientConfig(proxy_pool=Pool([{"http": other.url}]))) as client:
        assert [client.get(site / path).value for path in "ab"] == [b"page"] * 2
    assert (blamed, len(other.hits)) == ([], 3)


@pytest.mark.parametrize(("timeout", "pause", "connections"), [(0, 0, 2), (1, 0.55, 2), (90, 0, 1)])
def test_the_servers_keep_alive_timeout_is_heeded(site, timeout, pause, connections):
    site.default = reply(headers={"Keep-Alive": f"timeout={timeout}, max=100"})
    with HttpClient(settings={"CONNECTION_KEEPALIVE_TIMEOUT": 60}) as client:
        client.get(site / "a")
        time.sleep(pause)
        assert client.get(site / "b").ok
    assert len(site.connections) == connections


def test_each_exchange_on_a_kept_connection_has_its_own_timeout(site):
    site.routes |= {"/slow": reply("page", delay=0.7), "/slower": reply(delay=20)}
    with HttpClient() as client:
        client.get(site / "a", timeout=0.5)
        assert client.get(site / "slow", timeout=60).value == b"page"
        assert "within 0.1 s" in str(client.get(site / "slower", timeout=0.1).error)


MANY_HOSTS = """
import asyncio, json, resource, sys
from ladon import AsyncHttpClient, HttpClientConfig

async def main(urls, config, crowd):
    resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
    async with AsyncHttpClient(HttpClientConfig(**config)) as client:
        await client.get(urls[0])
        files = [open(sys.executable, "rb") for _ in range(crowd)]
        verb = client.get if crowd else client.download
        results = await asyncio.gather(*map(verb, urls))
    print(json.dumps([str(result.error) for result in results if not result.ok]))

asyncio.run(main(*json.loads(sys.argv[1])))
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("config", "crowd"),
    [({}, 0), ({}, 200), (CURL, 0)],
    ids=["built-in", "files opened later", "curl"],
)
def test_a_thousand_hosts_fit_in_256_open_files(config, crowd):
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\no")
        await asyncio.sleep(0.02)
        writer.write(b"k")
        await asyncio.gather(reader.read(1), return_exceptions=True)
        writer.close()

    async def main():
        servers = [await asyncio.start_server(answer, "127.0.0.1", 0) for _ in range(1000)]
        urls = [f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/" for server in servers]
        try:
            arguments = json.dumps([urls, config, crowd])
            return await asyncio.to_thread(run, sys.executable, "-c", MANY_HOSTS, arguments)
        finally:
            for server in servers:
                server.close()

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2048), hard))
    done = asyncio.run(main())
    assert (done.returncode, done.stderr, done.stdout) == (0, "", "[]\n")
