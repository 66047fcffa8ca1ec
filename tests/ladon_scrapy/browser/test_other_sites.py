"""Which failures of other sites fail a rendered page, in a real Chromium."""

import pytest
from running import read_feed, run
from scripted import HTML, SCRIPT, page, shown
from sites import in_turn, reply, reset

from ladon import HttpClient, HttpClientConfig, Render, RenderError

pytestmark = pytest.mark.slow

OPEN = {"Access-Control-Allow-Origin": "*", "Access-Control-Allow-Headers": "*"}
DOWN = reply(status=500, headers=OPEN)
QUERY = "{method: 'POST', body: JSON.stringify({query: '{price}'})}"


@pytest.fixture
def third(new_site):
    third = new_site("127.0.0.2")
    third.default = DOWN
    return third


def asking(url, options="{}"):
    """A page that has text, and bears the failure of its request."""
    then = "then((price) => price && show(price), () => {})"
    return page(f"show('Pan'); await text('{url}', {options}).{then}")


def assert_failed_for(result, url):
    assert isinstance(result.error, RenderError)
    assert f"could not be rendered: its request for {url} failed" in str(result.error)


def test_ladon_crawl_saves_no_page_whose_api_is_down(site, third):
    site.routes["/"] = reply("<a href=/pan>Pan</a>", headers=HTML)
    site.routes["/pan"] = asking(third / "price")
    flags = ["-O", "out.jsonl", "--no-sitemap", "-s", "RETRY_TIMES=0"]
    result = run("ladon", "crawl", site.url, *flags)
    assert result.returncode == 2, result.stderr
    assert [row["url"] for row in read_feed("out.jsonl")] == [site / ""]
    assert f"its request for {third / 'price'} failed" in result.stderr


@pytest.mark.parametrize(
    "failure",
    [DOWN, reply(status=404, headers=OPEN), reply(status=401, headers=OPEN), reset, reply("x")],
    ids=["500", "404", "401", "no answer", "CORS"],
)
@pytest.mark.parametrize("options", ["{}", "{headers: {'X-Key': '1'}}", QUERY])
def test_data_that_the_page_asks_for_is_needed(client, site, third, failure, options):
    third.default = failure
    site.routes["/"] = asking(third / "price", options)
    assert_failed_for(client.get(site.url, render=True), third / "price")


def test_data_that_robots_txt_forbids_is_needed(client, site, third):
    third.routes["/robots.txt"] = reply("User-agent: *\nDisallow: /")
    site.routes["/"] = asking(third / "price")
    assert_failed_for(client.get(site.url, render=True), third / "price")


@pytest.mark.parametrize(("attribute", "is_ok"), [("defer", False), ("async", True)])
def test_a_widgets_data_is_not_needed_but_that_of_an_app_on_a_cdn_is(
    client, site, third, attribute, is_ok
):
    script = f"const r = new XMLHttpRequest(); r.open('GET', '{third / 'price'}'); r.send()"
    third.routes["/a.js"] = reply(script, headers=SCRIPT)
    site.routes["/"] = page("show('Pan')", f"<script {attribute} src={third / 'a.js'}></script>")
    assert client.get(site.url, render=True).ok is is_ok
    assert third.paths == ["/a.js", "/price"]


@pytest.mark.parametrize("failure", [DOWN, reset])
def test_a_script_in_the_markup_is_needed(client, site, third, failure):
    third.default = failure
    site.routes["/"] = page("show('Pan')", f"<script src={third / 'app.js'}></script>")
    assert_failed_for(client.get(site.url, render=True), third / "app.js")


@pytest.mark.parametrize(("more", "is_ok"), [("", True), ("show(Library.price)", False)])
@pytest.mark.parametrize("path", ["/robots.txt", "/lib.js"])
def test_a_script_that_is_gone_or_forbidden_is_needed_if_the_page_throws(
    client, site, third, path, more, is_ok
):
    third.routes[path] = reply("User-agent: *\nDisallow: /", 404 if path == "/lib.js" else 200)
    site.routes["/"] = page(f"show('Pan'); {more}", f"<script src={third / 'lib.js'}></script>")
    assert client.get(site.url, render=True).ok is is_ok


def test_a_module_that_the_page_imports_is_needed(client, site, third):
    site.routes["/"] = page(f"show('Pan'); await import('{third / 'price.js'}')")
    assert_failed_for(client.get(site.url, render=True), third / "price.js")


@pytest.mark.parametrize("failure", [DOWN, reset])
def test_analytics_and_ads_are_not_needed(client, site, third, failure):
    third.default = failure
    site.routes["/"] = page(
        f"""show('Pan');
        fetch('{third / "v1/t"}', {{method: 'POST', body: '{{"event": "seen"}}'}});
        fetch('{third / "p"}', {{mode: 'no-cors'}});
        fetch('{third / "g/collect?v=2"}');
        fetch('{third / "ads/slot"}');
        const injected = document.createElement('script');
        document.head.append(Object.assign(injected, {{src: '{third / "i.js"}'}}))""",
        f"""<script async src={third / "t.js"}></script>
        <script src={third / "analytics.min.js"}></script>""",
    )
    assert shown(client.get(site.url, render=True)) == "Pan"
    assert len(set(third.paths)) == 7


def test_a_failure_that_the_page_makes_good_is_borne(client, site, third):
    third.routes["/price"] = in_turn(DOWN, reply("9.50", headers=OPEN))
    site.routes["/lib.js"] = reply("word = 'Pan'", headers=SCRIPT)
    site.routes["/"] = page(
        f"await text('{third / 'price'}'); show(word + await text('{third / 'price'}'))",
        f"""<script src={third / "v1/lib.js"}></script>
        <script>window.word || document.write('<script src=/lib.js><\\/script>')</script>""",
    )
    assert shown(client.get(site.url, render=True)) == "Pan9.50"


def test_another_query_to_the_same_url_makes_nothing_good(client, site, third):
    third.routes["/graphql"] = in_turn(DOWN, reply("Pan", headers=OPEN))
    site.routes["/"] = page(
        f"""const ask = (body) => text('{third / "graphql"}', {{method: 'POST', body}});
        show(await ask('price') + await ask('name'))"""
    )
    assert_failed_for(client.get(site.url, render=True), third / "graphql")


def test_the_first_request_for_needed_data_gets_its_retries(site, third):
    third.routes["/price"] = in_turn(reply(status=503), reply("9.50", headers=OPEN))
    site.routes["/"] = asking(third / "price")
    with HttpClient(HttpClientConfig(retries=1)) as client:
        assert shown(client.get(site.url, render=True)) == "9.50"


@pytest.mark.parametrize("render", [Render(wait_for="#app"), Render(skip_requests="/price")])
def test_the_user_can_say_that_a_page_is_whole_without_it(client, site, third, render):
    third.default = reset
    site.routes["/"] = asking(third / "price")
    assert shown(client.get(site.url, render=render)) == "Pan"


def test_a_failure_that_is_borne_is_logged_once(client, site, third, caplog):
    site.routes["/"] = page("show('Pan')", f"<script async src={third / 'w.js'}></script>")
    assert [shown(client.get(site.url, render=True)) for _ in range(2)] == ["Pan"] * 2
    assert len([line for line in caplog.messages if third / "w.js" in line]) == 1
