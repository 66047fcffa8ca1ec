"""Published Scrapy packages give the same crawl under our spider as under a hand-written one.

test_differential.py runs this under pytest-twisted. Each service is a stand-in on the test's site.
"""

import base64
import json
import sys
from urllib.parse import urlsplit

import pytest
import pytest_twisted
from differential import PAGES, Case, compare, on_reactor
from scrapy_deltafetch import DeltaFetch
from sites import reply


def only_loopback(event, arguments):
    if event == "socket.getaddrinfo":
        assert arguments[0] in ("127.0.0.1", None), arguments
    elif event == "socket.connect":
        assert arguments[1][0] == "127.0.0.1", arguments


sys.addaudithook(only_loopback)


class AsyncDeltaFetch(DeltaFetch):
    """Scrapy 2.20 refuses a spider middleware that is only synchronous, with any spider."""

    async def process_spider_output_async(self, response, result, spider):
        for element in self.process_spider_output(response, [e async for e in result], spider):
            yield element


def page_asked_for(call):
    url = json.loads(call.hit.body)["url"]
    return url, json.dumps(PAGES[urlsplit(url).path])


def zyte_api(call):
    url, page = page_asked_for(call)
    answer = {
        "url": url,
        "statusCode": 200,
        "httpResponseBody": base64.b64encode(page.encode()).decode(),
    }
    reply(
        answer | {"httpResponseHeaders": [{"name": "Content-Type", "value": "application/json"}]}
    )(call)


def zyte(*addons, **more):
    def settings(site, folder):
        chosen = {"ZYTE_API_URL": site / "v1/", "ZYTE_API_KEY": "stand-in", **more}
        return chosen | {"ADDONS": dict.fromkeys(("scrapy_zyte_api.Addon", *addons), 500)}

    return Case(settings, lambda site: {"/v1/extract": zyte_api})


def deltafetch(site, folder):
    chosen = {"DELTAFETCH_ENABLED": True, "DELTAFETCH_DIR": str(folder)}
    return chosen | {"SPIDER_MIDDLEWARES": {AsyncDeltaFetch: 100}}


IMPERSONATE = {
    "DOWNLOAD_HANDLERS": {"http": "scrapy_impersonate.ImpersonateDownloadHandler"},
    "USER_AGENT": None,
}
POET = "scrapy_poet.Addon"
# Each case, and a text that shows the package at work.
CASES = {
    "scrapy-zyte-api": (zyte(POET), "/v1/extract"),
    "scrapy-zyte-api, default headers": (
        zyte(POET, USER_AGENT=..., DEFAULT_REQUEST_HEADERS=...),
        "/v1/extract",
    ),
    "scrapy-poet": (Case({"ADDONS": {POET: 300}}), "request_depth_max"),
    "scrapy-deltafetch": (Case(deltafetch, runs=2), "deltafetch/skipped"),
    "scrapy-impersonate": (Case(IMPERSONATE, meta={"impersonate": "chrome"}), "Chrome/"),
}


@pytest.mark.parametrize("name", CASES)
@pytest_twisted.ensureDeferred
async def test_both_spiders_agree(name, new_site):
    case, sign = CASES[name]
    shown = await on_reactor(compare(case, new_site))
    assert shown["items"].total() == 7
    assert any(sign in row for rows in shown.values() for row in rows)
