"""The private-address rule over whole runs: in the library, in jobs, on workers, by command."""

import asyncio
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pushing import HTML, Links, LinksByOwnClient
from running import crawl, read_feed, run
from sites import reply, reset
from trees import Listed

from ladon import (
    AsyncHttpClient,
    HttpClient,
    PrivateAddressError,
    RunConfig,
    async_run_plugin,
    run_plugin,
)

RULE = {"LADON_PRIVATE_NETWORKS": "127.0.0.2/32"}
slow = pytest.mark.slow


@pytest.fixture
def private(new_site):
    return new_site("127.0.0.2")


def listing(site, *urls):
    site.routes["/list"] = reply(" ".join(urls))
    return site / "list"


def errors_of(result):
    return [type(failure.exception) for failure in result.results[0].failures]


@pytest.mark.parametrize("width", [1, 4])
def test_a_link_in_a_library_run(site, private, width):
    plugin = Links(listing(site, private / "secret", site / "a"))
    with HttpClient(settings=RULE) as client:
        result = run_plugin(plugin, client, RunConfig(sync_concurrency=width))
    assert errors_of(result) == [PrivateAddressError] and not private.connections


def test_a_link_in_an_async_run(site, private):
    async def consume(ref, client):
        return [await client.get(site / "a"), await client.get(private / "secret")]

    async def main():
        async with AsyncHttpClient(settings=RULE) as client:
            await async_run_plugin(Listed(["leaf"], consume), client, RunConfig())

    asyncio.run(main())
    assert site.paths == ["/a"] and not private.connections


def test_a_callback_belongs_to_the_run(site, private):
    results = []
    with HttpClient(settings=RULE) as client:

        def fetch_image(record, parent):
            results.append(client.get(private / "secret"))

        run_plugin(Links(listing(site, site / "a")), client, RunConfig(), fetch_image)
    assert isinstance(results[0].error, PrivateAddressError) and not private.connections


def test_a_thread_that_a_stage_starts_belongs_to_the_run(site, private):
    def consume(ref, client):
        client.get(site / "a")
        with ThreadPoolExecutor() as pool:
            raise pool.submit(client.get, private / "secret").result().error

    with HttpClient(settings=RULE) as client:
        result = run_plugin(Listed(["leaf"], consume), client, RunConfig())
    assert errors_of(result) == [PrivateAddressError] and not private.connections


@pytest.mark.parametrize("workers", [0, pytest.param(1, marks=slow)])
def test_a_client_that_a_stage_builds_belongs_to_the_run(site, private, monkeypatch, workers):
    monkeypatch.setenv("LADON_PRIVATE_NETWORKS", RULE["LADON_PRIVATE_NETWORKS"])
    arguments = {"url": listing(site, private / "secret", site / "a")}
    result = crawl(LinksByOwnClient, plugin_args=arguments, workers=workers)
    assert result.records == [{"path": "/a"}] and not private.connections


def test_the_rule_ends_with_the_run(site, private):
    with HttpClient(settings=RULE) as client:
        run_plugin(Links(listing(site, site / "a")), client, RunConfig())
        assert client.get(private / "mine").ok
        result = run_plugin(Links(listing(private, private / "b")), client, RunConfig())
    assert result.leaves_consumed == 1


def test_a_resumed_job_of_the_library_remembers_a_public_start(site, private):
    plugin = Links(listing(site, private / "secret"))
    for again in (False, True):
        with HttpClient(settings=RULE) as client:
            result = run_plugin(plugin, client, RunConfig(job_dir="job", retry_failed=again))
        assert errors_of(result) == [PrivateAddressError]
    assert site.paths == ["/list"] and not private.connections


@pytest.mark.parametrize("workers", [0, pytest.param(2, marks=slow)])
def test_a_resumed_job_remembers_a_public_start(site, private, workers):
    arguments = {"url": listing(site, *(private / n for n in range(40)), site / "a")}
    for again in (False, True):
        settings = RULE | {"JOBDIR": "job"}
        result = crawl(Links, settings, plugin_args=arguments, workers=workers, retry_failed=again)
        assert result.summary.causes == {"PrivateAddressError in consume": 40}, result.summary
    assert site.paths == ["/list", "/a"] and not private.connections


def test_a_resumed_job_remembers_a_private_start(site, private):
    site.routes["/a"] = private.routes["/b"] = reset
    plugin = Links(listing(private, site / "a", private / "b"))
    plugin.concurrent = False
    settings = RULE | {"JOBDIR": "job", "RETRY_TIMES": 0}
    assert crawl(plugin, settings).summary.counts.failed == 2
    del site.routes["/a"], private.routes["/b"]
    assert crawl(plugin, settings, retry_failed=True).paths == ["/a", "/b"]


def test_any_line_of_a_saved_plan_remembers_a_public_start(site, private):
    plugin = Links(listing(site, site / "a", private / "secret"))
    crawl(plugin, RULE, plan_out="whole.jsonl")
    Path("part.jsonl").write_text(Path("whole.jsonl").read_text().splitlines()[-1])
    result = crawl(plugin, RULE, plan="part.jsonl")
    assert result.summary.causes == {"PrivateAddressError in consume": 1}
    assert not private.connections


@slow
def test_ladon_crawl_is_not_led_inside_by_a_link_or_a_sitemap(site, private):
    urlset = '<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9"><url><loc>{}</loc></url>'
    site.routes["/robots.txt"] = reply(f"Sitemap: {private / 'map.xml'}\nSitemap: {site / 'm.xml'}")
    site.routes["/m.xml"] = reply(urlset.format(private / "listed") + "</urlset>")
    site.routes["/away"] = reply(status=302, headers={"Location": private / "moved"})
    site.default = reply(f"<a href='{private / 'a'}'>a</a><a href=/away>b</a>", headers=HTML)
    rule = "LADON_PRIVATE_NETWORKS=127.0.0.2/32"
    done = run("ladon", "crawl", site / "", "-s", rule, "-O", "out.jsonl")
    assert f"--allow-private {private.host}" in done.stderr
    assert [row["url"] for row in read_feed("out.jsonl")] == [site / ""]
    assert not private.connections


@slow
def test_ladon_try(site, private):
    site.routes["/"] = reply({"leaves": [f"@{private.host}/secret"]})  # appended to the site's URL
    arguments = f'{{"url": "{site.url}"}}'
    rule = "LADON_PRIVATE_NETWORKS=127.0.0.2/32"
    done = run("ladon", "try", "--plugin", "on_workers:Web", "--plugin-args", arguments, "-s", rule)
    assert "is at the private address" in done.stdout and not private.connections
