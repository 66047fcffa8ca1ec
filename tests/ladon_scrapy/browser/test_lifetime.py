"""The browser starts when it is needed, is replaced when it dies, and ends with its client."""

import asyncio
import os
import signal
import sys
import threading

import psutil
import pytest
from running import crawl, finish, run, start, until
from scripted import HTML, is_alive, page, shown
from sites import in_turn, reply
from trees import Listed

from ladon import AsyncHttpClient, HttpClient, HttpClientConfig, Render
from ladon_scrapy import SitePlugin

slow = pytest.mark.slow


@pytest.fixture
def started():
    """Lists the processes that have been started since the test began."""
    earlier = set(psutil.Process().children())

    def since():
        new = set(psutil.Process().children()) - earlier
        return [each for child in new for each in (child, *child.children(recursive=True))]

    return since


def kind_of(process):
    words = " ".join(process.cmdline())
    if "--type=renderer" in words:
        return "tab"
    if "--type=" in words:
        return "helper"
    return "browser" if "--remote-debugging-pipe" in words else "driver"


@slow
@pytest.mark.parametrize("victim", ["tab", "browser", "driver"])
def test_a_page_is_rendered_again_after_a_crash(site, started, victim):
    def crash(call):
        for process in filter(is_alive, started()):
            if kind_of(process) == victim:
                process.kill()

    site.routes["/"] = page("show(await text('/data'))")
    site.routes["/data"] = in_turn(lambda call: (crash(call), reply("lost")(call)), reply("data"))
    with HttpClient() as client:
        assert shown(client.get(site.url, render=True)) == "data"
        family = started()
    until(lambda: not any(map(is_alive, family)))


@slow
def test_the_browser_ends_with_a_loop_whose_client_was_never_closed(site, started):
    site.routes["/"] = page("show('text')")

    async def main():
        client = AsyncHttpClient()
        assert shown(await client.get(site.url, render=True)) == "text"
        clients.append(client)  # or collecting it would close it
        return started()

    clients = []
    family = asyncio.run(main())
    assert len(family) > 2
    until(lambda: not any(map(is_alive, family)))


@slow
def test_ctrl_c_during_a_page_ends_the_run_and_its_browser(site):
    released = threading.Event()
    site.routes["/"] = page("await text('/data')")
    site.routes["/data"] = lambda call: released.wait(60)
    process = start("ladon", "crawl", site.url, "-O", "out.jsonl", start_new_session=True)
    try:
        until(lambda: site.to("/data"))
        family = psutil.Process(process.pid).children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    finally:
        result = finish(process)
        released.set()
    assert result.returncode == 130
    assert "Traceback" not in result.stderr
    until(lambda: not any(map(is_alive, family)))


def test_a_crawl_of_plain_pages_imports_nothing_of_the_browser(site):
    site.routes["/"] = reply("<h1>Plain</h1><script src=/stats.js></script>", headers=HTML)
    program = f"""
import sys
from ladon import HttpClient, RunConfig, run_plugin
from ladon_scrapy import SitePlugin
with HttpClient() as client:
    print(run_plugin(SitePlugin("{site.url}"), client, RunConfig()).leaves_consumed)
print([name for name in sys.modules if name.startswith(("playwright", "ladon_scrapy.browser"))])
"""
    assert run(sys.executable, "-c", program).stdout.split() == ["1", "[]"]


@pytest.fixture
def without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "playwright", None)


@pytest.mark.parametrize(
    "route",
    [
        reply({"a": 1}),
        reply("<script>1</script>", status=404, headers=HTML),
        reply("<script>1</script>", status=302, headers=HTML | {"Location": "/away"}),
    ],
    ids=["json", "an error page", "a redirect"],
)
def test_what_is_no_page_needs_no_browser(site, without_the_extra, route):
    site.routes["/"] = route
    with HttpClient(HttpClientConfig(render=True)) as client:
        result = client.get(site.url, allow_redirects=False)
    assert result.ok
    assert "responses" not in result.meta


@pytest.mark.parametrize(("usual", "own"), [(True, False), (False, "auto"), (None, None)])
def test_a_call_or_a_config_can_turn_rendering_off(site, without_the_extra, usual, own):
    site.routes["/"] = page("show('text')")
    with HttpClient(HttpClientConfig(render=usual)) as client:
        assert shown(client.get(site.url, render=own)) in ("", None)


def test_without_the_extra_a_shell_fails_and_names_it(site, without_the_extra, caplog):
    site.routes["/"] = reply("<h1>Plain</h1><a href=/app>App</a>", headers=HTML)
    site.routes["/app"] = page("show('text')")
    site.routes["/sitemap.xml"] = reply(status=404)
    result = crawl(SitePlugin(site.url, {"title": "h1"}))
    assert (result.reason, result.records) == ("partial", [{"url": site / "", "title": "Plain"}])
    assert f"{site / 'app'} is filled in by scripts, and rendering needs" in caplog.text
    assert "(the extra [browser])" in caplog.text


def test_without_the_extra_a_run_that_asks_for_rendering_ends(site, without_the_extra):
    site.routes["/"] = page("show('text')")
    result = crawl(Listed([site.url], lambda ref, client: client.get(ref).value), render="1")
    assert result.reason == "fatal"
    assert "(the extra [browser])" in result.summary.message


@slow
def test_a_browser_that_does_not_start_is_named(site):
    site.routes["/"] = page("show('text')")
    with HttpClient(settings={"LADON_BROWSER": "missing/chrome"}) as client:
        assert "chrome does not start" in str(client.get(site.url, render="auto").error)


def test_the_configs_steps_are_short_for_a_render():
    config = HttpClientConfig(render=Render(click=".more"), wait_for="li", scroll=3)
    assert config.render == Render(wait_for="li", scroll=3, click=".more")


@pytest.mark.parametrize(
    "fields", [{"wait_for": " "}, {"scroll": -1}, {"scroll": True}, {"skip_requests": "("}], ids=str
)
@pytest.mark.parametrize("kind", [Render, HttpClientConfig])
def test_a_bad_value_names_its_field(kind, fields):
    with pytest.raises(ValueError, match=next(iter(fields))):
        kind(**fields)


def test_only_get_renders():
    with HttpClient() as client, pytest.raises(ValueError, match="get"):
        client.post("http://127.0.0.1/", render=True)
