"""What a rendered call gives, in a real Chromium."""

import json
import threading
import time

import pytest
from scripted import HTML, SCRIPT, page, shown
from sites import in_turn, redirect, reply, reset
from trees import Listed

from ladon import Expansion, Ref, Render, RenderError, RunConfig, run_plugin
from ladon_scrapy import Page, SitePlugin

pytestmark = pytest.mark.slow


def test_a_page_is_read_after_a_chain_of_requests_and_timers(client, site):
    site.routes["/"] = page("await sleep(300); show(await text(await text('/first')))")
    site.routes["/first"] = reply("/second", delay=0.2)
    site.routes["/second"] = reply("Grüße")
    assert shown(client.get(site.url, render=True)) == "Grüße"


def test_responses_lists_the_data_in_the_order_asked_for(client, site):
    site.routes["/"] = page("await Promise.all([text('/slow'), text('/fast')]); show('done')")
    site.routes["/slow"] = reply({"n": 1}, delay=0.2)
    site.routes["/fast"] = reply({"n": 2})
    responses = client.get(site.url, render=True).meta["responses"]
    assert [(each.meta["url"], Page(each).json()) for each in responses] == [
        (site / "slow", {"n": 1}),
        (site / "fast", {"n": 2}),
    ]


def test_a_rendered_result_has_none_of_its_documents_validators(client, site):
    site.routes["/"] = page("show('x')", headers={"ETag": '"1"', "X-Robots-Tag": "noindex"})
    result = client.get(site.url, render=True, headers={"If-None-Match": '"1"'})
    assert "ETag" not in result.meta["headers"]
    assert result.meta["headers"]["X-Robots-Tag"] == "noindex"
    assert "If-None-Match" not in site.to("/")[0].headers


def test_a_module_a_late_import_and_a_worker_are_loaded(client, site):
    site.routes["/"] = page("", '<script type="module" src="/main.js"></script>')
    site.routes["/main.js"] = reply(
        """const { word } = await import("/word.js");
        new Worker("/worker.js").onmessage = (event) => show(`${word} ${event.data}`);""",
        headers=SCRIPT,
    )
    site.routes["/word.js"] = reply("export const word = 'module';", headers=SCRIPT)
    site.routes["/worker.js"] = reply(
        "fetch('/worker').then((r) => r.text()).then(postMessage)", headers=SCRIPT
    )
    assert shown(client.get(site.url, render=True)) == "module /worker"


def test_a_posted_body_arrives_byte_for_byte(client, site):
    site.routes["/"] = page(
        "show(await text('/api', {method: 'POST', body: new Uint8Array([0, 255, 128])}))"
    )
    assert shown(client.get(site.url, render=True)) == "/api"
    assert site.to("/api")[0].body == b"\x00\xff\x80"


@pytest.mark.parametrize(
    ("content_type", "encoding"),
    [("text/html; charset=windows-1252", "cp1252"), ("text/html", "utf-8")],
)
def test_a_page_in_any_encoding_keeps_its_text(client, site, content_type, encoding):
    body = "<div id=app>café</div><script>app.append(' à emporter')</script>".encode(encoding)
    site.routes["/"] = reply(body, headers={"Content-Type": content_type})
    assert shown(client.get(site.url, render=True)) == "café à emporter"


def test_a_web_components_content_is_in_the_page(client, site):
    site.routes["/"] = page(
        """app.innerHTML = '<x-card>slotted</x-card>';
        app.firstChild.attachShadow({mode: 'open'}).innerHTML = '<b>inner</b> <slot></slot>'"""
    )
    assert shown(client.get(site.url, render=True)) == "inner slotted"


def test_wait_for_outlasts_a_long_timer(client, site):
    site.routes["/"] = page("show('Soon'); await sleep(1200); app.innerHTML = '<b>Now</b>'")
    assert shown(client.get(site.url, render=Render(wait_for="#app b"))) == "Now"


def test_wait_for_that_never_matches_fails_the_call(client, site):
    site.routes["/"] = page("show('x')")
    result = client.get(site.url, render=Render(wait_for=".price"), timeout=1)
    assert isinstance(result.error, RenderError)
    assert "nothing matched '.price' within 1 s" in str(result.error)


def test_a_bad_selector_is_named(client, site):
    site.routes["/"] = page("show('x')")
    with pytest.raises(ValueError, match="wait_for: 'h1::text' is no CSS selector"):
        client.get(site.url, render=Render(wait_for="h1::text"))


LOAD_MORE = """let n = 0; show('0');
more.onclick = async () => { app.append(await text(`/${++n}`)); more.hidden = n == 3 }"""


@pytest.mark.parametrize(("scroll", "text"), [(0, "0/1"), (2, "0/1/2"), (50, "0/1/2/3")])
def test_click_is_made_once_or_before_each_scroll(client, site, scroll, text):
    site.routes["/"] = page(LOAD_MORE, "<button id=more>More</button>")
    assert shown(client.get(site.url, render=Render(click="#more", scroll=scroll))) == text


def test_wait_for_may_name_what_the_click_brings(client, site):
    site.routes["/"] = page(
        "tab.onclick = () => (app.innerHTML = '<b>Reviews</b>')", "<a id=tab>Open</a>"
    )
    assert shown(client.get(site.url, render=Render(wait_for="#app b", click="#tab"))) == "Reviews"


def test_a_list_in_a_box_of_its_own_is_scrolled(client, site):
    site.routes["/"] = page(
        """app.style = 'height: 100px; overflow: auto';
        const add = () => app.insertAdjacentHTML('beforeend', '<p style="height: 150px">x</p>');
        add();
        app.onscroll = () => app.scrollTop + 101 > app.scrollHeight
            && app.children.length < 3 && add()"""
    )
    assert shown(client.get(site.url, render=Render(scroll=9))).count("x") == 3


def test_a_page_that_polls_faster_than_it_is_answered_still_settles(client, site):
    site.routes["/"] = page("show('news'); text('/poll'); setInterval(() => text('/poll'), 50)")
    site.routes["/poll"] = reply("none", delay=0.3)
    assert shown(client.get(site.url, render=True)) == "news"


def test_a_script_that_navigates_gives_the_page_it_went_to(client, site):
    site.routes["/"] = page("location.replace('/moved')")
    site.routes["/moved"] = redirect("/home")
    site.routes["/home"] = page("show(await text('/data'))")
    result = client.get(site.url, render=True)
    assert (shown(result), result.meta["url"]) == ("/data", site / "home")


def test_a_script_that_navigates_to_an_error_page_gives_that(client, site):
    site.routes["/"] = page("location.replace('/gone')")
    site.routes["/gone"] = reply("<p>Gone", status=404, headers=HTML)
    assert client.get(site.url, render=True).meta["status_code"] == 404


def test_a_page_that_reloads_for_ever_fails(client, site, monkeypatch):
    monkeypatch.setattr("ladon_scrapy.browser.traffic._MOST_NAVIGATIONS", 3)
    site.routes["/"] = page("location.reload()")
    assert "over 3 other pages" in str(client.get(site.url, render=True).error)


def test_a_route_is_loaded_anew_and_stays_in_the_url(client, site):
    site.routes["/"] = page("show(location.hash)")
    results = [client.get(site / route, render=True) for route in ("#/a", "#!b", "#!b", "#top")]
    assert [(shown(each), each.meta["url"]) for each in results] == [
        ("#/a", site / "#/a"),
        ("#!b", site / "#!b"),
        ("#!b", site / "#!b"),
        ("#top", site / ""),
    ]


def test_a_page_finds_nothing_that_an_earlier_one_stored_or_started(client, site):
    site.routes["/"] = page(
        """const databases = await indexedDB.databases();
        show(JSON.stringify([localStorage.length, sessionStorage.length, databases, window.name]));
        localStorage.a = sessionStorage.a = window.name = 'a';
        indexedDB.open('a');
        onpagehide = () => { localStorage.b = 'b'; fetch('/left', {keepalive: true}) }"""
    )
    for _ in range(3):
        assert json.loads(shown(client.get(site.url, render=True))) == [0, 0, [], ""]
    assert not site.to("/left")


@pytest.mark.parametrize(
    ("cache_control", "requests"), [("max-age=600", 1), ("max-age=0", 1), ("no-store", 3)]
)
def test_a_script_is_fetched_once_if_it_may_be_shared(client, site, cache_control, requests):
    site.routes["/"] = page("show(word)", "<script src=/app.js></script>")
    headers = SCRIPT | {"Cache-Control": cache_control}
    site.routes["/app.js"] = reply("word = 'hi'", headers=headers)
    assert [shown(client.get(site.url, render=True)) for _ in range(3)] == ["hi"] * 3
    assert len(site.to("/app.js")) == requests


def test_data_is_fetched_for_each_page(client, site):
    site.routes["/"] = page("show(await text('/data'))")
    cached = {"Cache-Control": "max-age=600"}
    site.routes["/data"] = in_turn(reply("old", headers=cached), reply("new", headers=cached))
    assert [shown(client.get(site.url, render=True)) for _ in range(2)] == ["old", "new"]


def test_what_cannot_change_the_markup_is_not_fetched(client, site):
    site.routes["/"] = page(
        "navigator.sendBeacon('/beacon'); new EventSource('/events'); alert('hi'); show('text')",
        """<img src=/a.png><video src=/a.mp4></video><iframe src=/frame></iframe>
        <link rel=prefetch href=/next><link rel=icon href=/icon.png>
        <style>@font-face { font-family: a; src: url(/a.woff) } * { font-family: a }</style>""",
    )
    assert shown(client.get(site.url, render=True)) == "text"
    assert site.paths == ["/"]


@pytest.mark.parametrize("failure", [reply(status=500), reply(status=404), reset])
@pytest.mark.parametrize("path", ["/app.js", "/data"])
def test_a_failed_script_or_data_request_of_the_site_fails_the_call(client, site, path, failure):
    site.routes["/"] = page(
        "show('Sorry'); await text('/data').catch(() => {})", "<script src=/app.js></script>"
    )
    site.routes |= {"/app.js": reply("", headers=SCRIPT), path: failure}
    result = client.get(site.url, render=True)
    assert isinstance(result.error, RenderError)
    expected = f"{site.url}/ could not be rendered: its request for {site.url}{path} failed"
    assert expected in str(result.error)


def test_a_request_that_the_page_gives_up_on_fails_the_call(client, site, monkeypatch):
    monkeypatch.setattr("ladon_scrapy.browser.traffic._CHANGE_OF_MIND_SECONDS", 0)
    site.routes["/"] = page(
        """const request = new AbortController();
        text('/data', {signal: request.signal}).catch(() => show('Sorry'));
        await text('/patience');
        request.abort()"""
    )
    arrived, ended = threading.Event(), threading.Event()
    site.routes["/data"] = lambda call: (arrived.set(), ended.wait(60))
    site.routes["/patience"] = lambda call: (arrived.wait(60), reply()(call))
    result = client.get(site.url, render=True)
    ended.set()
    assert "/data failed: the page gave up on it" in str(result.error)


@pytest.mark.parametrize(("more", "is_ok"), [("show(await text('/data'))", True), ("", False)])
def test_a_401_is_borne_only_beside_other_data(client, site, more, is_ok):
    site.routes["/"] = page(f"await text('/me'); show('Log in'); {more}")
    site.routes["/me"] = reply(status=401)
    assert client.get(site.url, render=True).ok is is_ok


def test_a_skipped_request_is_not_sent_and_fails_nothing(client, site):
    site.routes["/"] = page("await text('/track').catch(() => {}); show('text')")
    assert shown(client.get(site.url, render=Render(skip_requests="/track$"))) == "text"
    assert site.paths == ["/"]


def test_another_sites_failure_does_not_fail_the_call(client, site, new_site):
    ads = new_site("127.0.0.2")
    ads.default = reply(status=500)
    site.routes["/"] = page("show('text')", f"<script src={ads / 'ads.js'}></script>")
    assert shown(client.get(site.url, render=True)) == "text"
    assert ads.paths == ["/ads.js"]


def test_a_page_that_stays_empty_after_a_mishap_fails_and_names_it(
    client, site, new_site, monkeypatch
):
    monkeypatch.setattr("ladon_scrapy.browser.visit._EMPTY_SECONDS", 0.1)
    cdn = new_site("127.0.0.2")
    cdn.default = reply(status=404)
    site.routes["/"] = page("show(Framework.word)", f"<script src={cdn / 'lib.js'}></script>")
    error = str(client.get(site.url, render=True).error)
    assert f"it stayed empty: its request for {cdn / 'lib.js'} failed: HTTP 404" in error
    assert "Framework is not defined" in error


def test_a_page_that_hangs_fails_and_the_next_one_works(client, site):
    site.routes |= {"/hang": page("for (;;) {}"), "/": page("show('fine')")}
    result = client.get(site / "hang", render=True, timeout=1)
    assert "did not settle within 1 s" in str(result.error)
    assert shown(client.get(site.url, render=True)) == "fine"


def test_another_site_that_does_not_answer_delays_one_page_only(
    client, site, new_site, monkeypatch
):
    monkeypatch.setattr("ladon_scrapy.browser.other_sites._SLOW_FAILURE_SECONDS", 0.1)
    ads = new_site("127.0.0.2")
    ads.default = lambda call: (time.sleep(0.2), reset(call))
    site.routes["/"] = page("show('text')", f"<script src={ads / 'ads.js'}></script>")
    assert shown(client.get(site.url, render=True)) == "text"
    asked = len(ads.hits)
    assert shown(client.get(site.url, render=True)) == "text"
    assert len(ads.hits) == asked


@pytest.mark.parametrize(
    "script",
    [
        "show('text'); String.prototype.toWellFormed = () => 1",
        "show('text'); document.querySelectorAll = null",
        "location.href = URL.createObjectURL(new Blob(['text'], {type: 'text/html'}))",
    ],
)
def test_a_page_that_cannot_be_read_fails_alone(client, site, script):
    site.routes["/"] = page(script)
    assert isinstance(client.get(site.url, render=True).error, RenderError)


def test_a_page_that_asks_for_data_without_end_fails(client, site, monkeypatch):
    monkeypatch.setattr("ladon_scrapy.browser.traffic._MOST_REQUESTS", 10)
    site.routes["/"] = page("for (let n = 0; n < 99; n++) await text(`/data?${n}`)")
    assert "over 10 requests" in str(client.get(site.url, render=True).error)
    assert len(site.paths) <= 10


def test_a_page_that_is_still_empty_is_given_time_to_fill(client, site):
    site.routes["/"] = page("show('Loading...'); await sleep(1100); show('text')")
    assert shown(client.get(site.url, render="auto")) == "text"


def test_a_crawl_takes_a_route_with_only_an_anchor_for_the_route_itself(client, site):
    site.default = reply(status=404)
    site.routes["/"] = page(
        """const links = '<a href="#/guide">Guide</a> <a href="#/guide?id=end">End</a>';
        app.innerHTML = `<h1>At ${location.hash.split('?')[0]}</h1>${links}`"""
    )
    records = []
    plugin = SitePlugin(site.url, {"title": "h1"})
    run_plugin(plugin, client, RunConfig(), lambda record, _: records.append(record))
    assert records == [
        {"url": site / "", "title": "At"},
        {"url": site / "#/guide", "title": "At #/guide"},
    ]


def test_an_adapter_follows_each_route_once(client, site):
    site.routes["/"] = page("app.innerHTML = `<a href=#/a>A</a><a href=#!b>B</a><a href=#c>C</a>`")

    class Routes(Listed):
        def discover(self, client):
            return [Ref(site / "")]

        def expand(self, ref, client):
            links = Page(client.get(ref.url, render=True)).links()
            return Expansion(None, follow=list(map(Ref, links)), records=[ref.url])

    records = []
    run_plugin(Routes([]), client, RunConfig(), lambda record, _: records.append(record))
    assert sorted(records) == [site / "", site / "#!b", site / "#/a"]


def test_a_page_that_draws_in_slices_is_read_when_it_has_finished(client, site):
    site.routes["/"] = page(
        """show('begun');
        const end = Date.now() + 700, { port1, port2 } = new MessageChannel();
        port1.onmessage = () => {
            for (const pause = Date.now() + 5; Date.now() < pause; );
            Date.now() < end ? port2.postMessage(0) : show('finished');
        };
        port2.postMessage(0)"""
    )
    assert shown(client.get(site.url, render=True)) == "finished"
