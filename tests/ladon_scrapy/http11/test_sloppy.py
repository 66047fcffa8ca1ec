"""Sloppy responses give the page, and damaged ones an error. Neither gives a wrong body."""

import gzip
import random
import subprocess
import zlib

import pytest
import requests
from scrapy.exceptions import DecompressionError, DownloadFailedError
from sloppy import CASES, CHUNKED, OK, PAGE, RawServer, field

from ladon import HttpClient, HttpClientConfig, TransientNetworkError
from ladon_scrapy.http11.codings import decoded
from ladon_scrapy.http11.head import Head


@pytest.fixture
def server():
    with RawServer() as server:
        yield server


@pytest.fixture
def client():
    with HttpClient() as client:
        yield client


def pieces(data, dice, most=5):
    cuts = sorted(dice.randint(0, len(data)) for _ in range(dice.randint(0, most)))
    return [data[start:stop] for start, stop in zip([0, *cuts], [*cuts, len(data)], strict=True)]


def body_or_none(result):
    """A timeout is neither: it means that the client waited for bytes that were not due."""
    return None if isinstance(result.error, TransientNetworkError) else result.error or result.value


@pytest.mark.parametrize("seed", [None, 1])
def test_each_sloppy_response_gives_its_body_or_an_error(server, seed):
    dice, found = random.Random(seed), {}
    # The junk after one response may arrive late, so each gets a connection of its own.
    with HttpClient(settings={"CONNECTION_KEEPALIVE_TIMEOUT": 0}) as client:
        for name, case in CASES.items():
            url = server.url_of(pieces(case.data, dice) if seed else [case.data], case.closes)
            found[name] = body_or_none(client.get(url, timeout=10))
    assert len(CASES) > 150
    assert found == {name: case.body for name, case in CASES.items()}


def test_the_curl_backend_never_gives_a_wrong_body(server):
    config, found = HttpClientConfig(backend="curl-cffi", impersonate="chrome"), {}
    with HttpClient(config) as client:
        for name, case in CASES.items():
            found[name] = client.get(server.url_of([case.data], True), timeout=10).value
    assert {
        name: body for name, body in found.items() if body not in (None, CASES[name].body)
    } == {}
    assert sum(body is not None for body in found.values()) > 100


def by_curl(url):
    command = ["curl", "-q", "--silent", "--location", "--compressed", "--max-time", "10", url]
    run = subprocess.run(command, capture_output=True)
    return None if run.returncode else run.stdout


def by_requests(url):
    try:
        return requests.get(url, timeout=10).content
    except requests.RequestException:
        return None


@pytest.mark.slow
def test_we_take_what_both_curl_and_requests_take(server, client):
    taken, by_both, missed = {"curl": 0, "requests": 0, "ladon": 0}, 0, []
    for name, case in CASES.items():
        url = server.url_of([case.data], closes=True)
        bodies = by_curl(url), by_requests(url), client.get(url).value
        for who, body in zip(taken, bodies, strict=True):
            taken[who] += body is not None and body == case.body
        # Both return the chunks' framing as the body if the header that announces it is sloppy.
        is_right = bodies[0] is not None and case.body in (bodies[0], None) and not case.is_cut
        if is_right and bodies[0] == bodies[1]:
            by_both += 1
            if bodies[2] != bodies[0]:
                missed.append(name)
    print(f"right bodies of {sum(case.body is not None for case in CASES.values())}: {taken}")
    assert missed == [] and by_both > 80


def test_the_fields_around_a_sloppy_one_are_kept(server, client):
    lines = (
        b"X-Frame-Options : DENY\r\nno colon\r\nX-B: K\xf6ln\x01\r\n  am Rhein\r\nX C: 1\r\nX-D:"
    )
    meta = client.get(server.url_of([field(lines).data], False)).meta
    assert (meta["status_code"], meta["reason"]) == (200, "OK")
    assert dict(meta["headers"]) == {
        "X-Frame-Options": "DENY",
        "X-B": "Köln\x01 am Rhein",
        "X-D": "",
        "Content-Length": "40",
    }


def test_a_short_redirect_that_is_not_followed_is_an_error(server, client):
    case = CASES["a redirect with a short body"]
    url = server.url_of([case.data], True)
    assert "cut short" in str(client.get(url, allow_redirects=False).error)
    assert "cut short" in str(client.get(url, meta={"handle_httpstatus_list": [302]}).error)


def parsed(head):
    try:
        return vars(Head(head))
    except DownloadFailedError as error:
        return str(error)


def test_a_sloppy_line_changes_nothing_else_in_a_head():
    """The strict parser and the lenient one agree."""
    dice = random.Random(3)
    names = [b"X-A", b"content-length", b"Connection", b"Keep-Alive", b"Transfer-Encoding"]
    values = [b"", b"7", b" 7\t", b"close", b"chunked", b"timeout=3", b"\xe9 : x", b"identity"]
    for _ in range(1000):
        lines = [dice.choice(names) + b":" + dice.choice(values) for _ in range(dice.randint(0, 4))]
        start = b"\r\n".join([dice.choice([b"HTTP/1.1 200 OK", b"HTTP/1.0 404"]), *lines])
        assert parsed(start + b"\r\n\r\n") == parsed(start + b"\r\nsloppy\r\n\r\n")


def random_response(dice):
    """A head, and a framed body whose damage can be noticed if it is compressed."""
    page = dice.randbytes(dice.randint(1, 40)) * dice.randint(1, 300)
    coding = dice.choice([b"gzip", b"deflate", None])
    data = {b"gzip": gzip.compress, b"deflate": zlib.compress, None: bytes}[coding](page)
    lines = [b"Content-Encoding: %b\r\n" % coding] if coding else []
    if dice.random() < 0.5:
        lines.append(CHUNKED)
        parts = [*filter(None, pieces(data, dice)), b""]
        data = b"".join(b"%x\r\n%b\r\n" % (len(part), part) for part in parts)
    else:
        lines.append(b"Content-Length: %d\r\n" % len(data))
    for _ in range(dice.randint(0, 3)):
        junk = dice.randbytes(dice.randint(1, 30)).translate(None, b"\n")
        lines.insert(dice.randint(0, len(lines)), b"x%b\r\n" % junk)
    return page, OK + b"".join(lines) + b"\r\n", data, coding is not None


def damaged(head, data, is_checked, dice):
    at = dice.randrange(len(data))
    kinds = [(head + data)[: dice.randrange(len(head + data))]]
    if is_checked:  # nothing in HTTP would show a changed byte in a plain body
        kinds += [
            head + data[:at] + dice.randbytes(1) + data[at + 1 :],
            head + data[:at] + data[at + dice.randint(1, 9) :],
            head + data[:at] + dice.randbytes(dice.randint(1, 9)) + data[at:],
        ]
    return dice.choice(kinds)


def well_formed_page(url):
    """Damage can leave a well-formed stream with no trailer, and so no checksum to fail."""
    with HttpClient(settings={"COMPRESSION_ENABLED": False}) as client:
        result = client.get(url)
    start = 10 if result.meta["headers"]["Content-Encoding"] == "gzip" else 2
    inflater = zlib.decompressobj(-zlib.MAX_WBITS)
    page = inflater.decompress(result.value[start:])
    assert inflater.eof and not inflater.unused_data
    return page


@pytest.mark.parametrize("runs", [200, pytest.param(1000, marks=pytest.mark.slow)])
def test_a_damaged_response_in_any_pieces_gives_the_right_body_or_an_error(server, runs):
    dice, errors = random.Random(runs), 0
    with HttpClient(settings={"CONNECTION_KEEPALIVE_TIMEOUT": 0}) as client:
        for _ in range(runs):
            page, head, data, is_checked = random_response(dice)
            is_whole = dice.random() < 0.3
            sent = head + data if is_whole else damaged(head, data, is_checked, dice)
            url = server.url_of(pieces(sent, dice), not is_whole)
            result = client.get(url, timeout=10)
            if body_or_none(result) != page:
                assert not is_whole, sent
                assert body_or_none(result) is None or result.value == well_formed_page(url), sent
            errors += not result.ok
    assert runs / 2 < errors < runs * 0.8


@pytest.mark.parametrize(("coding", "trailer"), [("gzip", 8), ("deflate", 4)])
def test_a_stream_may_lack_its_trailer_and_not_a_byte_more(coding, trailer):
    dice = random.Random(coding)
    for level in (0, 1, 9):
        page = dice.randbytes(50) + PAGE * 5
        data = (gzip if coding == "gzip" else zlib).compress(page, level)
        for missing in range(len(data)):
            parts = decoded(pieces(data[: len(data) - missing], dice), [coding], 0)
            if missing <= trailer:
                assert b"".join(parts) == page
            else:
                with pytest.raises(DecompressionError):
                    b"".join(parts)
