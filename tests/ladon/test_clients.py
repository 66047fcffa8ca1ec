import asyncio
import gc
import logging
import signal
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from running import REPO, finish, run, start, until
from sites import reply

from ladon import (
    AsyncHttpClient,
    AsyncHttpClientProtocol,
    HttpClient,
    HttpClientConfig,
    RoundRobinProxyPool,
    SyncHttpClientProtocol,
    make_async_http_client,
    make_http_client,
)


def footprint(site):
    gc.collect()
    port = int(site.host.split(":")[1])
    sockets = [c for c in psutil.Process().net_connections() if c.raddr and c.raddr.port == port]
    threads = [t for t in threading.enumerate() if t.name.startswith(("ladon", "asyncio"))]
    return (
        sockets,
        threads,
        signal.getsignal(signal.SIGINT),
        logging.root.handlers[:],
        sys.meta_path[:],
    )


def test_many_clients_at_once_from_any_thread_leave_nothing_behind(site):
    def use_sync(n):
        with make_http_client(HttpClientConfig()) as client:
            assert isinstance(client, SyncHttpClientProtocol)
            return client.get(site.url.replace("127.0.0.1", "localhost") + f"/{n}").value

    async def use_async(n):
        async with make_async_http_client(HttpClientConfig()) as client:
            assert isinstance(client, AsyncHttpClientProtocol)
            value = (await client.get(site / n)).value
        assert len(asyncio.all_tasks()) == 1
        return value

    use_sync(0)  # imports
    before = footprint(site)
    with ThreadPoolExecutor(6) as pool:
        values = list(
            pool.map(lambda n: use_sync(n) if n % 2 else asyncio.run(use_async(n)), range(18))
        )
    assert values == [b"/%d" % n for n in range(18)]
    assert footprint(site) == before and before[:2] == ([], [])


def test_a_forgotten_client_is_cleaned_up_and_a_closed_one_says_so(site):
    HttpClient().get(site / "a")
    assert footprint(site)[:2] == ([], [])
    (client := HttpClient()).close()
    with pytest.raises(RuntimeError, match="closed"):
        client.get(site / "a")


def test_an_async_client_outlives_its_loop(site):
    client = AsyncHttpClient()
    assert [asyncio.run(client.get(site / n)).value for n in "ab"] == [b"/a", b"/b"]
    assert footprint(site)[0] == []


def test_cancelling_a_call_frees_its_connection(site):
    site.routes["/slow"] = reply(delay=30)

    async def main():
        async with AsyncHttpClient(settings={"CONCURRENT_REQUESTS": 1}) as client:
            await client.get(site / "a")
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(client.get(site / "slow"), 0.2)
            return await asyncio.wait_for(client.get(site / "b"), 10)

    assert asyncio.run(main()).value == b"/b"


class Broken:
    def __init__(self):
        raise ZeroDivisionError("in the user's middleware")


def test_an_engine_that_cannot_start_says_why(site):
    with (
        HttpClient(settings={"DOWNLOADER_MIDDLEWARES": {Broken: 1}}) as client,
        pytest.raises(ZeroDivisionError),
    ):
        client.get(site / "a")


def python(code):
    return [sys.executable, "-W", "error::ResourceWarning", "-c", code]


def test_importing_ladon_does_not_import_scrapy():
    code = "import ladon.testing, sys; print(list({'scrapy', 'twisted'} & set(sys.modules)))"
    assert run(*python(code)).stdout == "[]\n"


def test_unclosed_clients_let_python_exit_in_silence(site):
    code = f"""
import asyncio, ladon
one, two = ladon.HttpClient(), ladon.AsyncHttpClient()
print(one.get("{site.url}/a").value, asyncio.run(two.get("{site.url}/b")).value)
"""
    result = run(*python(code))
    assert (result.returncode, result.stdout, result.stderr) == (0, "b'/a' b'/b'\n", "")


@pytest.mark.slow
@pytest.mark.parametrize(
    "call",
    [
        "with HttpClient() as c: run_plugin(Tree(url), c, RunConfig())",
        "with HttpClient() as c: run_plugin(Tree(url), c, RunConfig(sync_concurrency=4))",
        "asyncio.run(async_run_plugin(AsyncTree(url), AsyncHttpClient(), RunConfig()))",
    ],
)
def test_ctrl_c_stops_a_run_that_waits(site, call):
    site.default = reply(delay=60)
    process = start(
        *python(
            f"import asyncio\nfrom ladon import *\nfrom trees import *\nurl = '{site.url}'\n{call}"
        )
    )
    until(lambda: site.hits)
    process.send_signal(signal.SIGINT)
    assert finish(process, timeout=20).stderr.endswith("KeyboardInterrupt\n")


def test_a_client_works_in_a_forked_child(site):
    code = f"""
import os, ladon
client = ladon.HttpClient()
client.get("{site.url}/a")
os.wait() if os.fork() else print(client.get("{site.url}/child").value)
"""
    assert run(*python(code)).stdout == "b'/child'\n"


@pytest.mark.slow
def test_beside_a_twisted_reactor():
    inner = REPO / "tests/ladon_scrapy/with_reactor.py"
    options = [
        "-o",
        "addopts=--import-mode=importlib",
        "-p",
        "no:cacheprovider",
        "--reactor=asyncio",
        "-q",
    ]
    result = run(sys.executable, "-m", "pytest", *options, inner)
    assert result.returncode == 0 and "2 passed" in result.stdout, result.stdout


def test_beside_a_reactor_that_is_not_asyncios(site):
    code = "from twisted.internet import reactor; import ladon\n"
    code += f"print(ladon.HttpClient().get('{site.url}/a').value)"
    assert run(*python(code)).stdout == "b'/a'\n"


@pytest.mark.parametrize(
    "fields",
    [
        {"retries": -1},
        {"retries": "2"},
        {"verify_tls": "false"},
        {"timeout_seconds": 0},
        {"timeout_seconds": float("nan")},
        {"connect_timeout_seconds": 1},
        {"read_timeout_seconds": -1, "connect_timeout_seconds": 1},
        {"backoff_base_seconds": -1},
        {"min_request_interval_seconds": float("inf")},
        {"circuit_breaker_failure_threshold": 0},
        {"circuit_breaker_recovery_seconds": 0},
        {"retry_on_status": {42}},
        {"max_retry_after_seconds": 0},
        {"proxies": {"http": "ann:SECRET@host:1"}},
        {"proxies": {"http": "ftp://ann:SECRET@host"}},
        {"proxy_pool": RoundRobinProxyPool([]), "proxies": {}},
        {"auth": ("ann", "SECRET", "more")},
        {"default_headers": {"X": "SECRET\n"}},
        {"user_agent": "a\r\nb"},
        {"backend": "other"},
        {"backend": "curl-cffi"},
        {"impersonate": "chrome"},
    ],
)
def test_a_bad_field_is_named_and_no_secret_is(fields):
    with pytest.raises(ValueError, match=next(iter(fields))) as caught:
        HttpClientConfig(**fields)
    assert "SECRET" not in str(caught.value)


def test_mappings_are_copied_read_only_and_not_shown():
    headers = {"X-Key": "SECRET"}
    config = HttpClientConfig(default_headers=headers, auth=("ann", "SECRET"))
    headers.clear()
    assert config.default_headers == {"X-Key": "SECRET"} and "SECRET" not in repr(config)
    with pytest.raises(TypeError):
        config.default_headers["X"] = "1"
