import logging
import os
import tempfile
import zlib
from functools import cache
from pathlib import Path

import psutil
import pytest
from running import crawl, finish, scrapy_crawl, start, tree_arguments, until
from sites import drip, redirect, reply, reset
from trees import Listed, plant

from ladon import HttpClientError, Ref, RequestTimeoutError
from ladon_scrapy import LadonSpider


def test_an_untrusted_certificate_is_refused_and_not_retried(get, tls_site, monkeypatch):
    result = get(tls_site / "a", retries=3)
    assert "certificate" in str(result.error) and result.meta["attempts"] == 1 and not tls_site.hits
    assert get(tls_site / "a", verify_tls=False).value == b"/a"
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", tls_site.ca)
    assert get(tls_site / "a").value == b"/a"
    assert "certificate" in str(get(tls_site.url.replace("127.0.0.1", "localhost")).error)


def test_only_http_and_https_are_reached(way, site, tmp_path):
    (tmp_path / "mine").write_text("private")
    local = (tmp_path / "mine").as_uri()
    site.routes["/a"] = redirect(local)
    for result in way(
        lambda s: list(map(s.get, [local, "data:,x", "ladon://records", site / "a"]))
    ):
        assert type(result.error) is HttpClientError and "is refused" in str(result.error)


def test_secrets_stay_behind_at_another_origin(way, site, other):
    site.routes["/a"] = lambda call: redirect(call.path.replace("/a", "/b"))(call)
    site.routes["/b"] = lambda call: redirect(other.url + call.path)(call)
    mine = {"X-Api-Key": "SECRET1", "Cookie": "c=SECRET2", "Accept-Language": "de"}
    result = way(
        lambda s: s.get(site / "a?page=2", headers=mine),
        {"DEFAULT_REQUEST_HEADERS": {"X-Project": "SECRET3"}},
        default_headers={"X-Token": "SECRET4"},
        default_params={"key": "SECRET5"},
        auth=("ann", "pw"),
        respect_robots_txt=True,
    )
    (home,) = site.to("/b")
    assert home.target == "/b?page=2&key=SECRET5" and str(home.headers).count("SECRET") == 4
    assert home.headers["Authorization"]
    assert [hit.target for hit in other.hits] == ["/robots.txt", "/b?page=2"]
    for hit in other.hits:
        assert "SECRET" not in str(hit.headers)
        assert not hit.headers["Authorization"] and not hit.headers["Referer"]
    assert (other.hits[1].headers["Accept-Language"], result.meta["url"]) == (
        "de",
        other / "b?page=2",
    )


def test_secrets_are_in_no_error_meta_or_log(way, site, caplog):
    caplog.set_level(logging.DEBUG)
    site.routes |= {"/reset": reset, "/loop": lambda call: redirect(call.path)(call)}
    urls = [f"http://ann:SECRET1@{site.host}/{path}" for path in ("fine", "reset", "loop")]
    urls.append("http://ann:SECRET1@[bad/")
    results = way(
        lambda s: list(map(s.get, urls)),
        {"LOG_LEVEL": "DEBUG"},
        retries=1,
        default_params={"k": "SECRET2"},
    )
    assert [result.ok for result in results] == [True, False, False, False]
    assert site.hits[0].target == "/fine?k=SECRET2"
    assert "/reset" in caplog.text and "SECRET" not in caplog.text + repr(results)


def test_secrets_are_in_no_job_file_and_the_job_still_resumes(site, caplog):
    site.routes["/b"] = reply(status=404)

    def consume(ref, client):
        if client.get(ref.url).meta["status_code"] != 200:
            raise ValueError(f"no page at {ref.url}")
        return "a record"

    plugin = Listed([Ref(f"http://ann:SECRET1@{site.host}/{n}") for n in "ab"], consume)
    settings = {"JOBDIR": "job", "LADON_CLIENT": {"default_params": {"k": "SECRET2"}}}
    assert crawl(plugin, settings).counts == (2, 1, 1, 0, 0)
    assert "ann:***@" in caplog.text and "SECRET" not in caplog.text
    assert not any(b"SECRET" in path.read_bytes() for path in Path("job").iterdir())
    del site.routes["/b"]
    assert crawl(plugin, settings, retry_failed="1").counts == (2, 2, 0, 0, 0)
    assert sorted(site.paths) == ["/a", "/b", "/b"]
    assert site.hits[-1].headers["Authorization"] == site.to("/a")[0].headers["Authorization"]


class AddsABrokenHeader:
    def process_request(self, request):
        request.headers["X-Late"] = "a\r\nX-Injected: 1"


def test_a_line_break_in_a_header_is_refused(get, site):
    late = {"DOWNLOADER_MIDDLEWARES": {AddsABrokenHeader: 800}}
    results = [get(site / "a", {"headers": {"X-A": "1\r\nX-B: 2"}}), get(site / "a", settings=late)]
    assert ["line break" in str(result.error) for result in results] == [True, True]
    assert not site.hits


@cache
def bomb():
    """Gzip that inflates to 1 GiB."""
    packer = zlib.compressobj(wbits=31)
    return (packer.compress(bytes(2**24)) + packer.flush()) * 64


def test_a_bomb_is_stopped_at_the_cap(way, site):
    site.default = reply(bomb(), headers={"Content-Encoding": "gzip"})
    got, file = way(
        lambda s: (s.get(site / "a"), s.download(site / "a")), {"LADON_DOWNLOAD_MAXSIZE": 2**22}
    )
    assert "limit of 67,108,864 bytes" in str(got.error) and "limit of 4,194,304 bytes" in str(
        file.error
    )


def test_a_download_may_be_larger_than_a_get_and_leaves_no_file(way, site, tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "temp"))
    os.mkdir("temp")
    site.routes |= {"/big": reply(bytes(5000)), "/broken": reset}

    def script(s):
        assert "larger than" in str(s.get(site / "big").error)
        assert not s.download(site / "broken").ok
        with s.download(site / "big").value as file:
            return len(file.content), len(os.listdir("temp"))

    assert way(script, {"DOWNLOAD_MAXSIZE": 1000}, retries=1) == (5000, 1)
    assert os.listdir("temp") == []


def test_a_dripping_body_ends_a_get_but_not_a_download(way, site):
    site.default = drip(20, 0.05)
    got, file = way(lambda s: (s.get(site / "a"), s.download(site / "a")), timeout_seconds=0.6)
    assert isinstance(got.error, RequestTimeoutError) and file.value.content == b"x" * 20


def test_the_spider_listens_on_no_port_and_asks_nobody_else(site):
    plant(site, 1, 1)
    site.routes["/"] = reply({"children": ["/0"]}, headers={"Set-Cookie": "a=1; Domain=127.0.0.1"})
    site.routes["/0/0"] = reply({"path": "x"}, delay=1)
    process = scrapy_crawl(*tree_arguments(site), "-L", "DEBUG", launch=start)
    until(lambda: site.to("/0/0"))
    connections = psutil.Process(process.pid).net_connections()
    result = finish(process)
    assert {c.raddr and f"{c.raddr.ip}:{c.raddr.port}" for c in connections} == {site.host}
    assert result.returncode == 0 and "suffix" not in result.stderr


@pytest.mark.parametrize(("host", "saved"), [("127.0.0.1", 1), ("localhost", 0)])
def test_allowed_domains(site, host, saved):
    class Bound(LadonSpider):
        allowed_domains = ["127.0.0.1"]

    plugin = Listed(
        [site.url.replace("127.0.0.1", host)], lambda ref, client: len(client.get(ref).value)
    )
    assert crawl(plugin, spider=Bound).counts[1] == saved == len(site.paths)
