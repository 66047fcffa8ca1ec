"""Responses as servers really frame them, in any pieces."""

import random
import time

import pytest
from scrapy import signals
from scrapy.exceptions import StopDownload
from sites import reply

from ladon import HttpClient, HttpClientError, TransientNetworkError

OK = b"HTTP/1.1 200 OK\r\n"
HELLO = {
    "length": OK + b"Content-Length: 5\r\n\r\nhello",
    "chunked": OK
    + b"Transfer-Encoding: chunked\r\n\r\n2;x=y\r\nhe\r\n3 \r\nllo\r\n0\r\nX-Late: 1\r\n\r\n",
    "until the close": b"HTTP/1.0 200 OK\r\nX-A: \xe9\r\n\r\nhello",
    "interim": b"HTTP/1.1 103 Early\r\nLink: <a>\r\n\r\n" + OK + b"Content-Length: 5\r\n\r\nhello",
    "bare line feeds": b"HTTP/1.1 200\nContent-Length: 5\n\nhello",
    "folded": OK + b"X-A: 1\r\n 2\r\nContent-Length: 5\r\n\r\nhello",
    "length twice": OK + b"Content-Length: 5\r\nContent-Length: 5\r\n\r\nhello",
    "chunked over length": OK
    + b"Content-Length: 9\r\nTransfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n0\r\n\r\n",
    "trailing junk": OK + b"Content-Length: 5\r\n\r\nhello\r\njunk",
}
BROKEN = {
    "no HTTP": b"SSH-2.0-OpenSSH\r\n",
    "nothing": b"",
    "half a head": OK + b"Content-Le",
    "half the chunks": OK + b"Transfer-Encoding: chunked\r\n\r\n5\r\nhello\r\n",
    "two lengths": OK + b"Content-Length: 5\r\nContent-Length: 2\r\n\r\nhello",
}


def raw(data, dice=None, close=True):
    def route(call):
        cuts = sorted(dice.sample(range(len(data)), 4)) if dice else []
        for start, stop in zip([0, *cuts], [*cuts, len(data)], strict=True):
            call.wfile.write(data[start:stop])
            time.sleep(0.001)
        call.close_connection = close

    return route


@pytest.fixture
def client():
    with HttpClient() as client:
        yield client


@pytest.mark.parametrize("name", HELLO)
def test_any_split_gives_the_same_body(new_site, client, name):
    dice = random.Random(name)
    for _ in range(4):
        site = new_site()
        site.default = raw(HELLO[name], dice)
        result = client.get(site / "a")
        assert (result.error, result.value, result.meta["status_code"]) == (None, b"hello", 200)
        assert not {"X-Late", "Link"} & result.meta["headers"].keys()


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_response_is_a_network_error(site, client, name):
    site.default = raw(BROKEN[name])
    assert isinstance(client.get(site / "a").error, TransientNetworkError)


def test_a_response_to_no_request_is_never_taken_for_the_next(site, client):
    site.routes["/a"] = raw(HELLO["length"] + OK + b"Content-Length: 5\r\n\r\nwrong", close=False)
    assert [client.get(site / p).value for p in "ab"] == [b"hello", b"/b"]


def test_responses_without_a_body_keep_the_connection(site, client):
    site.routes["/empty"] = raw(b"HTTP/1.1 204 No Content\r\n\r\n", close=False)
    site.routes["/same"] = raw(
        b"HTTP/1.1 304 Not Modified\r\nContent-Length: 7\r\n\r\n", close=False
    )
    assert client.head(site / "a").ok
    assert [client.get(site / p).value for p in ("empty", "same", "b")] == [b"", b"", b"/b"]
    assert len(site.connections) == 1


def test_endless_headers_are_refused(site, client):
    site.default = raw(OK + b"X-Pad: 0123456789\r\n" * 100_000)
    error = client.get(site / "a").error
    assert type(error) is HttpClientError and "headers are over" in str(error)


def test_the_handler_keeps_scrapys_contract(site):
    seen = {}

    class Watching:
        @classmethod
        def from_crawler(cls, crawler):
            self = cls()
            crawler.signals.connect(self.headers, signals.headers_received)
            crawler.signals.connect(self.data, signals.bytes_received)
            crawler.signals.connect(self.left, signals.request_left_downloader)
            return self

        def headers(self, body_length, request):
            seen["length"] = body_length
            if request.url.endswith("stop"):
                raise StopDownload(fail=False)

        def data(self, data):
            seen["data"] = data

        def left(self):
            seen["left"] = True

        def process_response(self, request, response):
            seen["response"] = (
                type(response).__name__,
                str(response.ip_address),
                response.protocol,
                response.flags,
            )
            seen["latency"] = request.meta["download_latency"] >= 0.05
            return response

    site.default = reply({"a": 1}, delay=0.05)
    with HttpClient(settings={"DOWNLOADER_MIDDLEWARES": {Watching: 600}}) as client:
        client.get(site / "a")
        response = ("JsonResponse", "127.0.0.1", "HTTP/1.1", [])
        assert seen == {
            "length": 8,
            "data": b'{"a": 1}',
            "left": True,
            "response": response,
            "latency": True,
        }
        assert client.get(site / "stop").value == b"" and seen["response"][3] == [
            "download_stopped"
        ]
