"""Credentials stay with the call's origin, whoever changes the URL, and out of others' files."""

import stat
from pathlib import Path
from urllib.parse import quote

import pytest
import recipes
from requests.auth import AuthBase
from running import crawl, run, tree_flags
from scrapy import Request
from scrapy.downloadermiddlewares.defaultheaders import DefaultHeadersMiddleware
from scrapy.downloadermiddlewares.redirect import RedirectMiddleware
from sites import redirect, reply
from trees import Tree, plant
from ways import by_spider, by_sync_client

CONFIG = {"default_headers": {"X-Token": "SECRET1"}, "default_params": {"key": "SECRET2"}}
HEADERS = {"X-Api-Key": "SECRET3", "Cookie": "c=SECRET4", "Referer": "http://SECRET5/"}


class Signs(AuthBase):
    def __call__(self, request):
        request.headers["X-Signature"] = "SECRET6"
        request.url += "&signed=SECRET7"
        return request


class OwnRedirects:
    def process_response(self, request, response):
        location = response.headers.get("Location")
        return request.replace(url=location.decode()) if location else response


class RedirectsAnew:
    def process_response(self, request, response):
        location = response.headers.get("Location")
        return Request(location.decode(), headers=request.headers) if location else response


def fetch(way, url, settings, auth=("ann", "pw")):
    return way(lambda s: s.get(url, headers=HEADERS), settings, auth=auth, **CONFIG)


def assert_anonymous(hit):
    assert "SECRET" not in hit.target + str(hit.headers) and not hit.headers["Authorization"]


@pytest.mark.parametrize("auth", [("ann", "pw"), Signs()], ids=["pair", "object"])
@pytest.mark.parametrize("mover", ["refresh", RedirectMiddleware, OwnRedirects, RedirectsAnew])
def test_any_redirect_leaves_them_behind(site, other, mover, auth):
    if mover == "refresh":
        page = f'<meta http-equiv="refresh" content="0; url={other / "b"}">'
        site.default = reply(page, headers={"Content-Type": "text/html"})
        settings = {"METAREFRESH_ENABLED": True}
    else:
        site.default = redirect(other / "b")
        settings = {"DOWNLOADER_MIDDLEWARES": {RedirectMiddleware: None, mover: 600}}
    assert fetch(by_sync_client, site / "a", settings, auth).value == b"/b"
    assert "key=SECRET2" in site.hits[0].target and site.hits[0].headers["X-Token"]
    assert_anonymous(other.hits[0])


def to_api(api):
    def rewrite(request, _=None):
        if request.url.startswith(api.url):
            return None
        request.headers["X-Api-Key"] = "for the API"
        return request.replace(url=f"{api.url}/?url={quote(request.url)}")

    return rewrite


@pytest.mark.parametrize("auth", [("ann", "pw"), Signs()], ids=["pair", "object"])
@pytest.mark.parametrize("place", [10, 350, 725, "spider"])
def test_a_scraping_api_gets_its_own_key_and_none_of_ours(site, other, place, auth):
    rewrite = to_api(other)
    if place == "spider":
        settings = {"SPIDER_MIDDLEWARES": {recipes.on_requests(rewrite): 500}}
    else:
        middleware = recipes.with_hook("process_request", lambda _, request: rewrite(request))
        settings = {"DOWNLOADER_MIDDLEWARES": {middleware: place}}
    assert fetch(by_spider, site / "a", settings, auth).ok and not site.hits
    assert other.hits[0].headers["X-Api-Key"] == "for the API"
    assert_anonymous(other.hits[0])


def test_they_follow_within_the_origin_without_the_default_headers_middleware(site):
    site.routes["/a"] = redirect("/b")
    fetch(by_sync_client, site / "a", {"DOWNLOADER_MIDDLEWARES": {DefaultHeadersMiddleware: None}})
    hit = site.hits[1]
    assert hit.target == "/b?key=SECRET2" and hit.headers["Authorization"]
    assert str(hit.headers).count("SECRET") == 4 and not hit.headers["Accept"]


def test_a_password_in_a_redirect_is_for_that_origin_alone(site, other, new_site):
    third = new_site()
    site.default = redirect(f"http://bob:pw@{other.host}/b")
    other.routes |= {"/b": redirect("/c"), "/c": redirect(third / "d")}
    assert fetch(by_sync_client, site / "a", {}).value == b"/d"
    assert [hit.headers["Authorization"] for hit in other.hits] == ["Basic Ym9iOnB3"] * 2
    assert_anonymous(third.hits[0])


def test_files_that_can_hold_secrets_are_the_owners(site):
    plant(site, 1, 1)
    keeps = recipes.with_hook("spider_idle", lambda self: self.crawler.spider.state.update(a=1))
    crawl(Tree(site.url), {"LADON_RECORD": "saved", "JOBDIR": "job", "EXTENSIONS": {keeps: 1}})
    files = [Path(name) for name in ("saved/recording.sqlite", "job/spider.state")]
    files += [path for path in Path("job").iterdir() if path.stat().st_size]
    assert {stat.S_IMODE(path.stat().st_mode) for path in files} == {0o600}


def test_a_recording_that_cannot_grow_ends_the_run(site):
    plant(site, 1, 2000)
    command = ["ladon", "run", *tree_flags(site), "--record", "saved"]
    result = run("bash", "-c", 'ulimit -f 200; exec "$@"', "-", *command)
    assert result.returncode == 1 and "cannot write the recording in saved" in result.stderr
    assert len(site.paths) < 500 and "Traceback" not in result.stderr, result.stderr
