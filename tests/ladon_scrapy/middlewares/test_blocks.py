"""A challenge or block page is never a record, and an ordinary page is never taken for one."""

import gzip
from pathlib import Path

import pytest
from pushing import (
    CHALLENGE,
    HTML,
    IMPATIENT,
    QUICK,
    Careless,
    Paged,
    challenge,
    from_hit,
    is_whole,
)
from running import crawl
from scrapy.http import HtmlResponse
from sites import in_turn, redirect, reply
from trees import Listed

from ladon import BlockedError, HttpClient, HttpClientConfig, RunConfig, run_plugin
from ladon.base.errors import UsageError
from ladon_scrapy.downloader.blocks import BlockDetector

slow = pytest.mark.slow
MANUALS = ["/usr/share/doc/python3.11/html", "/usr/share/doc/postgresql-doc-15/html"]
PROSE = "<p>How a site keeps robots out, and what its visitors see of that.</p>" * 60
MARKUP = {
    "Cloudflare": CHALLENGE,
    "AWS WAF": "<script>window.gokuProps = {}</script><div id=challenge-container></div>",
    "DataDome": "<script src='https://ct.captcha-delivery.com/c.js'></script>",
    "HUMAN": "<script>window._pxAppId = 'PX1'</script><div id=px-captcha></div>",
    "Imperva": "<iframe src='/_Incapsula_Resource?CWUDNSAI=1'></iframe>",
    "Fastly": "<title>Client Challenge</title><script src='/_fs-ch-1/script.js'></script>",
    "Anubis": "<script id=anubis_challenge type=application/json>{}</script>",
}
own_page = reply("<h1 class=denied>Go away</h1>", headers=HTML)


def blocker(html, status=200, headers=None):
    body = html.encode() if isinstance(html, str) else html
    return BlockDetector(None).blocker(HtmlResponse("http://a.test/", status, headers, body))


@pytest.mark.parametrize("vendor", MARKUP)
def test_a_vendors_markup_is_known_whatever_the_status(vendor):
    assert {blocker(MARKUP[vendor], status) for status in (200, 202, 403, 503)} == {vendor}


@pytest.mark.parametrize("vendor", MARKUP)
def test_a_page_that_quotes_the_markup_or_has_prose_beside_it_is_no_block(vendor):
    quoted = MARKUP[vendor].replace("<", "&lt;")
    assert blocker(f"<pre>{quoted}</pre>") is None
    assert blocker(MARKUP[vendor] + PROSE) is None


@pytest.mark.parametrize(
    "html",
    [
        "<script src='/cdn-cgi/challenge-platform/scripts/jsd/main.js'></script>",
        "<title>Shop</title><script src='/_Incapsula_Resource?SWJIYLWA=1'></script><p>Hello",
        "<script>window._pxAppId = 'PX1'</script><div id=app></div>",
        "<title>Just a moment...</title><form><div class=g-recaptcha></div></form>",
    ],
)
def test_a_short_page_of_a_protected_site_is_no_block(html):
    assert blocker(html) is None


@pytest.mark.parametrize(
    ("header", "value", "vendor"),
    [
        ("cf-mitigated", "challenge", "Cloudflare"),
        ("X-Amzn-Waf-Action", "CAPTCHA", "AWS WAF"),
        ("x-vercel-mitigated", "challenge", "Vercel"),
        ("Server", "cloudflare", None),
    ],
)
def test_a_vendors_header_needs_no_body(header, value, vendor):
    assert blocker("", headers={header: value}) == vendor


@slow
@pytest.mark.parametrize("manual", MANUALS)
def test_no_page_of_a_manual_is_a_block(manual):
    pages = list(Path(manual).rglob("*.html"))
    assert len(pages) > 500
    assert [page for page in pages if blocker(page.read_bytes(), 403)] == []


def test_a_compressed_challenge_is_an_error_in_every_client(get, site):
    packed = gzip.compress(CHALLENGE.encode())
    site.default = reply(packed, headers=HTML | {"Content-Encoding": "gzip"})
    result = get(site / "a")
    assert isinstance(result.error, BlockedError) and result.value is None
    assert str(result.error) == "blocked by Cloudflare (HTTP 200)"


def test_a_challenge_is_not_saved_as_a_download(site):
    site.default = challenge
    with HttpClient() as client:
        assert isinstance(client.download(site / "a.pdf").error, BlockedError)


def test_blocked_if_names_a_sites_own_page(get, site):
    site.routes |= {"/no": own_page, "/yes": reply("<h1>Welcome</h1>", headers=HTML)}
    assert isinstance(get(site / "no", blocked_if="h1.denied").error, BlockedError)
    assert get(site / "yes", blocked_if="h1.denied").ok


def test_a_mistyped_selector_is_refused_at_the_start():
    with pytest.raises(UsageError, match=r"blocked_if: 'h1\[' is no CSS selector"):
        HttpClientConfig(blocked_if="h1[")


def test_a_block_behind_a_redirect_is_retried_from_the_page_that_was_asked_for(site):
    site.routes |= {"/0": in_turn(redirect("/sorry"), site.default), "/sorry": challenge}
    assert is_whole(crawl(Careless(site.url, 1), QUICK).records, 1)


def test_a_block_that_passes_costs_no_record(site):
    site.default = in_turn(*[site.default] * 10, *[challenge] * 12, site.default)
    result = crawl(Careless(site.url, 30), QUICK)
    assert result.reason == "finished" and is_whole(result.records, 30)


def test_one_page_that_stays_blocked_is_pending_and_the_others_are_saved(site):
    site.routes["/3"] = challenge
    result = crawl(Careless(site.url, 20), QUICK)
    assert (result.reason, result.counts) == ("partial", (20, 19, 0, 0, 1))


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=slow)])
def test_a_blocked_update_changes_no_row_and_the_next_run_finishes(site, workers):
    def attempt(update):
        arguments = {"url": site.url, "count": 100}
        settings = IMPATIENT | {"JOBDIR": "job"}
        return crawl(Careless, settings, plugin_args=arguments, workers=workers, update=update)

    attempt(update=False)
    site.hits.clear()
    usual = from_hit(10, challenge, site)
    result = attempt(update=True)
    assert result.reason == "partial" and is_whole(result.records, 100)
    assert len(site.paths) < 100  # it backed off, and did not try every page
    assert "without --update" in result.summary.lines()[-1]
    site.default, pending = usual, result.summary.postponed
    site.hits.clear()
    result = attempt(update=False)
    assert len(site.paths) == pending
    assert result.reason == "finished" and is_whole(result.records, 100)


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=slow)])
def test_a_listing_that_gives_up_at_a_block_loses_no_row_and_the_next_run_finishes(site, workers):
    def attempt(update):
        settings = IMPATIENT | {"JOBDIR": "job"}
        return crawl(Paged, settings, plugin_args={"url": site.url}, workers=workers, update=update)

    site.routes["/page/1"], site.routes["/page/2"] = reply("0 1 2 3"), reply("4")
    assert attempt(update=False).reason == "finished"
    site.routes["/page/2"] = challenge
    result = attempt(update=True)
    assert result.reason == "partial" and is_whole(result.records, 5)
    site.routes["/page/2"] = reply("4 5")
    result = attempt(update=False)
    assert result.reason == "finished" and is_whole(result.records, 6)
    site.routes["/page/2"] = reply("")
    assert is_whole(attempt(update=True).records, 4)


def test_a_crawl_whose_first_page_stays_blocked_is_partial_and_not_refused_as_empty(site):
    site.default = challenge
    result = crawl(Paged(site.url), IMPATIENT)
    assert (result.reason, result.summary.postponed) == ("partial", 1)


def test_the_cache_keeps_no_block_page(site):
    site.default = in_turn(challenge, site.default)
    with HttpClient(settings={"HTTPCACHE_ENABLED": True}) as client:
        assert [client.get(site / "a").value for _ in range(2)] == [None, b"/a"]


def test_the_library_makes_no_record_of_a_swallowed_block(site):
    site.routes["/1"] = challenge
    records = []
    with HttpClient() as client:
        result = run_plugin(
            Careless(site.url, 3), client, RunConfig(), lambda r, _: records.append(r)
        )
    assert [record["path"] for record in records] == ["/0", "/2"]
    assert result.errors == (
        "leaves and branches left for later, blocked by Cloudflare (HTTP 200): 1",
    )


def test_a_source_that_swallows_a_block_does_not_list_an_empty_site(site):
    site.default = challenge
    plugin = Listed([])
    plugin.discover = lambda client: ["root"] if client.get(site / "index").ok else []
    with HttpClient() as client, pytest.raises(BlockedError):
        run_plugin(plugin, client, RunConfig())
