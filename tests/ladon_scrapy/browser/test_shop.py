"""A Vue app behind nginx, with client routing and an endless scroll, through each interface."""

import json

import psutil
import pytest
from running import read_feed, run, start, until
from scripted import is_alive
from spa import Shop, ShopPlugin

from ladon import HttpClient, RunConfig, run_plugin

pytestmark = pytest.mark.slow

ITEMS = 12
FAST = ["-s", "AUTOTHROTTLE_ENABLED=0", "-s", "LADON_BROWSER_TABS=2"]
FIELDS = ["--field", "name=h1", "--field", "price=.price"]


def expected(items=ITEMS):
    return {f"item {number}": "9.5" for number in range(items)}


def prices(records):
    items = [(record["name"], record["price"]) for record in records if record["price"]]
    assert len(dict(items)) == len(items)
    return dict(items)


def plugin_flags(nginx):
    return ["--plugin", "spa:ShopPlugin", "--plugin-args", json.dumps({"url": nginx / ""}), *FAST]


def succeeds(*command):
    result = run("ladon", *command)
    assert result.returncode == 0, result.stderr
    return result


def asked(nginx, prefix):
    return [hit.target for hit in nginx.hits if hit.target.startswith(prefix)]


@pytest.fixture
def nginx():
    with Shop("shop", ITEMS).server() as server:
        yield server


def test_ladon_crawl_scrolls_and_follows_hash_routes_and_replays_with_the_site_off():
    shop = Shop("shop", 11, hash_routes=True)
    command = ["crawl", *FIELDS, "--scroll", "5", *FAST, "-s", "LADON_BROWSER_TABS=4"]
    with shop.server() as nginx:
        succeeds(*command, nginx.url, "--record", "recording", "-O", "live.jsonl")
        assert asked(nginx, "/static/bundle.js") == ["/static/bundle.js"]
        assert not asked(nginx, "/photos/")
    succeeds(*command, nginx.url, "--replay", "recording", "-O", "replayed.jsonl")
    for records in (read_feed("live.jsonl"), read_feed("replayed.jsonl")):
        assert prices(records) == expected(11)
        urls = {nginx / "", *(shop.url_of(nginx, number) for number in range(11))}
        assert {record["url"] for record in records} == urls


def test_ladon_crawl_renders_shells_unasked_and_an_update_sees_new_data_under_an_old_etag():
    shop = Shop("shop", 4, related=True)
    with shop.server() as nginx:
        command = ["crawl", nginx.url, *FIELDS, *FAST, "--job", "job", "-O", "out.jsonl"]
        succeeds(*command)
        assert prices(read_feed("out.jsonl")) == expected(4)
        shop.set_price(2, 11)
        (shop.folder / "api/items/3.json").unlink()
        assert run("ladon", *command, "--update").returncode == 2
    # Item 3 could not be read, and so keeps its record.
    assert prices(read_feed("out.jsonl")) == expected(4) | {"item 2": "11"}


def test_ladon_try_shows_a_record_and_the_data_behind_it(nginx):
    shown = succeeds("try", *plugin_flags(nginx), "--pick", "1,12").stdout
    assert "record: {'name': 'item 11', 'price': '9.5'}" in shown
    assert f"data: GET {nginx / 'api/items/11.json'} -> 200" in shown


def test_a_plain_script(nginx):
    records = []
    with HttpClient() as client:
        config = RunConfig(sync_concurrency=2)
        run_plugin(ShopPlugin(nginx / ""), client, config, lambda row, _: records.append(row))
    assert prices(records) == expected()


def test_two_workers(nginx):
    succeeds("run", *plugin_flags(nginx), "--workers", "2", "-O", "out.jsonl")
    assert prices(read_feed("out.jsonl")) == expected()


def test_a_killed_run_leaves_no_browser_and_is_resumed(nginx):
    command = ["run", *plugin_flags(nginx), "--job", "job", "-O", "out.jsonl"]
    with start("ladon", *command) as process:
        try:
            until(lambda: len(asked(nginx, "/api/items/")) >= 8)
            family = psutil.Process(process.pid).children(recursive=True)
        finally:
            process.kill()
    assert len(family) > 2
    until(lambda: not any(map(is_alive, family)))
    before = len(asked(nginx, "/api/items/"))
    succeeds(*command)
    assert prices(read_feed("out.jsonl")) == expected()
    assert len(asked(nginx, "/api/items/")) - before < ITEMS
