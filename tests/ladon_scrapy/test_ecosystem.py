"""Other projects' components and adapters, unchanged."""

import json
import shutil
import sys
from importlib.metadata import version
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from ports import free_port
from running import REPO, crawl, environment, read_feed, run, scrapy_crawl, tree_arguments
from sites import proxy_route, reply
from trees import Listed, Tree, plant

import ladon

slow = pytest.mark.slow


def test_files_pipeline(site):
    plant(site, 1, 2)
    site.routes["/file"] = reply("its content")
    plugin = Listed([site / "file"], lambda ref, client: {"file_urls": [ref]})
    settings = {
        "ITEM_PIPELINES": {"scrapy.pipelines.files.FilesPipeline": 1},
        "FILES_STORE": "files",
    }
    (record,) = crawl(plugin, settings | {"LADON_CLIENT": {"auth": ["a", "b"]}}).records
    assert Path("files", record["files"][0]["path"]).read_text() == "its content"
    assert site.to("/file")[0].headers["Authorization"] is None


def test_the_http_cache_answers_a_second_crawl(site, tmp_path):
    expected = plant(site, 2, 3)
    for _ in range(2):
        assert (
            crawl(Tree(site.url), {"HTTPCACHE_ENABLED": True, "HTTPCACHE_DIR": str(tmp_path)}).paths
            == expected
        )
    assert len(site.paths) == 9


@slow
def test_rotating_proxies(site, new_site):
    expected, proxies = plant(site, 2, 15), [new_site(f"127.0.0.{n}") for n in (2, 3)]
    for proxy in proxies:
        proxy.default = proxy.routes["/robots.txt"] = proxy_route()
    chain = {
        f"rotating_proxies.middlewares.{name}Middleware": n
        for name, n in [("RotatingProxy", 610), ("BanDetection", 620)]
    }
    site.routes["/robots.txt"] = reply("User-agent: *")
    addresses = [proxy.host for proxy in proxies] + [f"127.0.0.4:{free_port()}"]
    settings = [
        f"DOWNLOADER_MIDDLEWARES={json.dumps(chain)}",
        f"ROTATING_PROXY_LIST={','.join(addresses)}",
    ]
    result = scrapy_crawl(
        *tree_arguments(site), "-s", settings[0], "-s", settings[1], "-O", "out.jsonl"
    )
    assert result.returncode == 0, result.stderr
    assert sorted(row["path"] for row in read_feed("out.jsonl")) == sorted(expected)
    assert all(proxy.hits for proxy in proxies) and {hit.headers["Via"] for hit in site.hits} == {
        "test-proxy"
    }


WATCHED = """
from spidermon import MonitorSuite
from spidermon.contrib.scrapy.monitors import FinishReasonMonitor, ItemCountMonitor

from ladon_scrapy.settings import *

class Suite(MonitorSuite):
    monitors = [ItemCountMonitor, FinishReasonMonitor]

EXTENSIONS = {"spidermon.contrib.scrapy.extensions.Spidermon": 500}
ITEM_PIPELINES = {"spidermon.contrib.scrapy.pipelines.ItemValidationPipeline": 800}
SPIDERMON_ENABLED = SPIDERMON_VALIDATION_DROP_ITEMS_WITH_ERRORS = True
SPIDERMON_VALIDATION_SCHEMAS = [{"properties": {"path": {"type": "string"}}}]
SPIDERMON_SPIDER_CLOSE_MONITORS = ["watched.Suite"]
SPIDERMON_MIN_ITEMS = 3
"""


@slow
def test_spidermon(site):
    plant(site, 1, 3)
    site.routes["/0/1"] = reply({"path": 5})
    Path("watched.py").write_text(WATCHED)
    env = environment(SCRAPY_SETTINGS_MODULE="watched", PYTHONPATH=f".:{REPO}/tests/support")
    log = run("scrapy", "crawl", "ladon", *tree_arguments(site), env=env).stderr
    assert "3 planned = 2 saved + 0 failed + 1 dropped" in log, log
    assert "Extracted Items Monitor/test_stat_monitor... FAIL" in log
    assert "expected finished reason(s)... OK" in log


@slow
def test_playwright_renders_a_page_for_an_unchanged_adapter(site):
    script = "<script>document.write('<h1>made by ' + 'a script</h1>')</script>"
    site.routes["/page"] = reply(script, headers={"Content-Type": "text/html"})
    Path("rendered.py").write_text(
        "from trees import Listed\nfrom ladon_scrapy import Page\n"
        f"plugin = Listed(['{site.url}/page'],"
        " lambda ref, client: Page(client.get(ref)).css('h1::text').get())"
    )
    handler = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
    assert (chromium := shutil.which("chromium")), "install Chromium"
    settings = {
        "DOWNLOAD_HANDLERS": {"http": handler, "https": handler},
        "LADON_REQUEST_META": {"playwright": True},
        "PLAYWRIGHT_LAUNCH_OPTIONS": {"executable_path": chromium},
    }
    flags = [
        word for name, value in settings.items() for word in ("-s", f"{name}={json.dumps(value)}")
    ]
    result = run("ladon", "run", "--plugin", "rendered:plugin", *flags, "-O", "out.jsonl")
    assert (result.returncode, read_feed("out.jsonl")) == (0, [{"value": "made by a script"}]), (
        result.stderr
    )


def pointed_at(patch):
    """An environment in which a published adapter's own constants name our look-alike.

    Anything else that it asked for would go to a proxy that is not there.
    """
    Path("site").mkdir()
    Path("site/sitecustomize.py").write_text(patch)
    nowhere = f"http://127.0.0.1:{free_port()}"
    env = environment(PYTHONPATH=str(Path("site").resolve()), HTTPS_PROXY=nowhere)
    return env | {"SCRAPY_SETTINGS_MODULE": "ladon_scrapy.settings"}


def rows(database, query):
    import duckdb

    assert version("ladon-crawl") == ladon.__version__
    with duckdb.connect(database) as db:
        return [row[0] for row in db.execute(query).fetchall()]


@slow
def test_ladon_hackernews(site):
    site.routes["/topstories.json"] = reply([1, 2, 3])
    for story in (1, 2):
        kids = [story * 10, story * 10 + 1]
        site.routes[f"/item/{story}.json"] = reply(
            {"id": story, "title": "T", "time": 1, "kids": kids}
        )
        site.routes |= {
            f"/item/{k}.json": reply({"id": k, "parent": story, "text": "hi", "time": 2})
            for k in kids
        }
    env = pointed_at(
        "from ladon_hackernews import _api, source\n"
        f"_api._BASE_URL = '{site.url}'\nsource.TOP_STORIES_URL = '{site.url}/topstories.json'"
    )
    assert "4 comments" in run("ladon-hackernews", "--top", "2", "--out", "hn.db", env=env).stdout
    assert rows("hn.db", "SELECT id FROM hn_comments ORDER BY id") == [10, 11, 20, 21]
    arguments = ["-a", "plugin=ladon_hackernews.plugin:HNPlugin", "-a", 'plugin_args={"top": 2}']
    assert (
        run(
            "scrapy", "crawl", "ladon", *arguments, "-s", "JOBDIR=job", "-O", "out.jsonl", env=env
        ).returncode
        == 0
    )
    assert sorted(row["id"] for row in read_feed("out.jsonl")) == [10, 11, 20, 21]


@slow
def test_ladon_mimir(site):
    members = {
        "Category:Top": [(1, 0, "One"), (9, 14, "Category:Sub")],
        "Category:Sub": [(2, 0, "Two"), (1, 0, "One")],
    }

    def api(call):
        query = {name: values[0] for name, values in parse_qs(urlsplit(call.path).query).items()}
        if "cmtitle" in query:
            listed = [
                {"pageid": n, "ns": ns, "title": title}
                for n, ns, title in members[query["cmtitle"]]
            ]
            return reply({"query": {"categorymembers": listed}})(call)
        page = {"title": query["titles"], "extract": "Some text", "touched": "2027-01-02T00:00:00Z"}
        return reply({"query": {"pages": {{"One": "1", "Two": "2"}[query["titles"]]: page}}})(call)

    site.routes["/api.php"] = api
    env = pointed_at(f"from ladon_mimir import api\napi.WIKI_API = '{site.url}/api.php'")
    assert (
        "2 articles" in run("ladon-mimir", "--category", "Top", "--out", "mimir.db", env=env).stdout
    )
    assert rows("mimir.db", "SELECT title FROM mimir_articles ORDER BY title") == ["One", "Two"]
    arguments = [
        "-a",
        "plugin=ladon_mimir.plugin:MimirPlugin",
        "-a",
        'plugin_args={"category": "Top"}',
    ]
    assert run("scrapy", "crawl", "ladon", *arguments, "-O", "out.csv", env=env).returncode == 0
    assert sorted(row["title"] for row in read_feed("out.csv")) == ["One", "Two"]


@slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_outside_the_checkout_it_runs_the_demo(source, tmp_path):
    """With its dependencies borrowed from this environment, which .ci/run has made from nothing."""
    origin = tmp_path / "origin"
    shutil.copytree(
        REPO,
        origin,
        ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "tests", "benchmarks"),
    )
    if source == "git":
        identity = "-c user.name=test -c user.email=test@example.test"
        run("sh", "-c", f"git init -q && git add -A && git {identity} commit -qm all", cwd=origin)
        what = f"git+{origin.as_uri()}"
    else:
        assert (
            run(sys.executable, "-m", "build", "--wheel", "--no-isolation", origin).returncode == 0
        )
        (what,) = (origin / "dist").iterdir()
    installed = run(
        sys.executable,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--target",
        "lib",
        what,
    )
    assert installed.returncode == 0, installed.stderr
    shutil.rmtree(origin)
    env = environment(
        PYTHONPATH=str(tmp_path / "lib"), SCRAPY_SETTINGS_MODULE="ladon_scrapy.settings"
    )
    where = run(
        sys.executable, "-c", "import ladon_scrapy.spider.spider as s; print(s.__file__)", env=env
    ).stdout
    assert (
        where.startswith(str(tmp_path / "lib"))
        and len(list(Path("lib").glob("ladon*/py.typed"))) == 2
    )
    demo = ["-a", "plugin=ladon_scrapy.demo:DemoPlugin", "-a", 'plugin_args={"port": 0}']
    assert run("scrapy", "crawl", "ladon", *demo, "-O", "out.jsonl", env=env).returncode == 0
    assert len(read_feed("out.jsonl")) == 288
    assert run("lib/bin/ladon", "new", "shop", env=env).returncode == 0
