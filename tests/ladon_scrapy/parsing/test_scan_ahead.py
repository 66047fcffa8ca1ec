"""A large page is scanned on a thread, with the selectors that its stage last used."""

import asyncio
import gc
import random

import pytest
from parsel import Selector
from running import crawl
from scrapy.http import HtmlResponse
from sites import reply
from trees import Listed

from ladon import AsyncHttpClient, HttpClient, RunConfig, async_run_plugin, run_plugin
from ladon_scrapy import Page

COUNT = 60
FEW_AT_ONCE = {"CONCURRENT_REQUESTS": 2}


def body_of(n):
    return f'<html><base href="/{n}/"><h1>é{n}</h1><h2>b{n}</h2><a href=x>x</a><p>{"x" * 10**5}</p>'


@pytest.fixture
def urls(site):
    headers = {"Content-Type": "text/html; charset=cp1252"}
    for n in range(COUNT):
        site.routes[f"/{n}"] = reply(body_of(n).encode("cp1252"), headers=headers)
    return [site / str(n) for n in range(COUNT)]


def css_for(url):
    return random.Random(url.rpartition("/")[2]).choice(["h1::text"] * 3 + ["h2::text", "h2"])


def read(url, result):
    page = Page(result)
    was_scanned = bool(page._scanned)
    row, links = page.extract_with_links(value=css_for(url))
    return {"url": url, "found": [row["value"], links], "was_scanned": was_scanned}


def consume(ref, client):
    return read(ref, client.get(ref))


def through_the_spider(urls):
    return crawl(Listed(urls, consume), FEW_AT_ONCE).records


def through_the_sync_runner(urls):
    rows = []
    with HttpClient() as client:
        config = RunConfig(sync_concurrency=4)
        run_plugin(Listed(urls, consume), client, config, lambda row, _: rows.append(row))
    return rows


def through_the_async_runner(urls):
    async def consume(ref, client):
        return read(ref, await client.get(ref))

    async def main():
        async with AsyncHttpClient() as client:
            plugin = Listed(urls, consume)
            await async_run_plugin(plugin, client, RunConfig(), lambda row, _: rows.append(row))

    rows = []
    asyncio.run(main())
    return rows


@pytest.mark.parametrize(
    "way", [through_the_spider, through_the_sync_runner, through_the_async_runner]
)
def test_each_page_gives_its_own_values_whatever_the_last_call_asked(urls, way):
    rows = way(urls)
    assert {row["url"]: row["found"] for row in rows} == {
        url: [Selector(body_of(n)).css(css_for(url)).get(), [f"{url}/x"]]
        for n, url in enumerate(urls)
    }
    assert sum(row["was_scanned"] for row in rows) > COUNT / 2


def test_an_edited_tree_and_a_second_page_are_read_anew(urls):
    def consume(ref, client):
        first, second = client.get(ref), client.get(urls[0])
        values = Page(second).extract(h="h1::text")
        page = Page(first)
        page.css("h1").drop()
        return {"values": [values["h"], page.extract(h="h1::text")["h"]]}

    assert crawl(Listed(urls, consume), FEW_AT_ONCE).records == [{"values": ["é0", None]}] * COUNT


def test_no_other_call_runs_while_a_stage_extracts(urls):
    inside = []

    def consume(ref, client):
        result = client.get(ref)
        inside.append(ref)
        Page(result).extract(h="h1::text")
        return {"alone": inside.pop() == ref and not inside}

    assert crawl(Listed(urls, consume), FEW_AT_ONCE).records == [{"alone": True}] * COUNT


def test_no_page_waits_for_the_garbage_collector(urls):
    def pages():
        return sum(type(value) is HtmlResponse for value in gc.get_objects())

    gc.collect()
    gc.disable()
    try:
        before = pages()
        through_the_spider(urls)
        assert pages() - before < 10
    finally:
        gc.enable()
