"""Scrapyd, and other people's Scrapy projects."""

import json
import shutil
import sys
from pathlib import Path

import pytest
import requests
from ports import free_port
from running import REPO, environment, read_feed, run, start, until
from sites import reply
from trees import plant

from ladon_scrapy.demo import shop


class Scrapyd:
    def __init__(self, url):
        self.url = url

    def deploy(self, folder):
        config = Path(folder, "scrapy.cfg")
        usual = config.read_text()
        config.write_text(usual.replace("http://localhost:6800", self.url))
        result = run("scrapyd-deploy", cwd=folder)
        config.write_text(usual)
        assert '"status": "ok"' in result.stdout, result.stdout + result.stderr

    def post(self, action, **fields):
        answer = requests.post(f"{self.url}/{action}.json", fields).json()
        assert answer["status"] == "ok", answer

    def summary(self, project, job):
        response = requests.get(f"{self.url}/logs/{project}/ladon.summaries/{job}.json")
        return response.json() if response.ok else {}

    def wait(self, project, job):
        until(
            lambda: (
                not any(
                    requests.get(f"{self.url}/daemonstatus.json").json()[k]
                    for k in ("pending", "running")
                )
            )
        )
        return until(lambda: (s := self.summary(project, job)).get("finish_reason") and s)

    def items(self, project, job):
        lines = requests.get(f"{self.url}/items/{project}/ladon/{job}.jl").content.splitlines()
        return list(map(json.loads, lines))


@pytest.fixture
def scrapyd(tmp_path):
    home, port = tmp_path / "scrapyd", free_port()
    home.mkdir()
    options = (
        f"http_port = {port}\nitems_dir = items\njobs_dir = jobs\npoll_interval = 0.1\nmax_proc = 1"
    )
    (home / "scrapyd.conf").write_text(f"[scrapyd]\nbind_address = 127.0.0.1\n{options}\n")
    with (home / "log").open("w") as log:
        process = start("scrapyd", cwd=home, stdout=log, stderr=log)
        try:
            until(lambda: "Scrapyd web console available" in (home / "log").read_text())
            until(lambda: "Site starting" in (home / "log").read_text())
            yield Scrapyd(f"http://127.0.0.1:{port}")
        finally:
            process.terminate()
            process.wait()


@pytest.mark.slow
def test_this_project_on_scrapyd_with_a_cancel_and_a_resume(scrapyd, site):
    checkout = Path("checkout")
    for name in ("ladon", "ladon_scrapy"):
        shutil.copytree(REPO / name, checkout / name)
    for name in ("pyproject.toml", "setup.py", "scrapy.cfg", "README.md", ".gitignore"):
        shutil.copy(REPO / name, checkout)
    run("sh", "-c", "git init -q && git add -A", cwd=checkout)
    scrapyd.deploy(checkout)
    assert (
        run("git", "ls-files", "--modified", "--others", "--exclude-standard", cwd=checkout).stdout
        == ""
    )

    expected = plant(site, 2, 10)
    site.routes["/1/5"] = reply(delay=60)
    job = {"project": "ladon", "spider": "ladon", "jobid": "one", "plugin": "trees:Tree"}
    job["plugin_args"] = json.dumps({"url": site.url})
    scrapyd.post("schedule", **job)
    until(lambda: site.to("/1/5"))
    assert scrapyd.summary("ladon", "one")["outcome"] == "running"
    scrapyd.post("cancel", project="ladon", job="one")
    stopped = scrapyd.wait("ladon", "one")
    assert (stopped["outcome"], stopped["failed"]) == ("interrupted", 0)
    assert 0 < stopped["saved"] == len(scrapyd.items("ladon", "one")) == 20 - stopped["pending"]

    site.routes.clear()
    scrapyd.post("schedule", **job)
    until(lambda: scrapyd.summary("ladon", "one")["outcome"] == "finished")
    assert sorted(item["path"] for item in scrapyd.items("ladon", "one")) == expected
    assert len(site.to("/0/0")) == 1

    scrapyd.post("schedule", **job | {"jobid": "two", "plugin": "no:Such"})
    failed = scrapyd.wait("ladon", "two")
    assert failed["outcome"] == "bad_usage" and "cannot import no" in failed["message"]


@pytest.mark.slow
def test_a_new_project_passes_its_test_and_deploys_with_its_adapter_in_the_egg(scrapyd):
    Path("pytest.ini").write_text("[pytest]\naddopts = --of-an-enclosing-project\n")
    assert run("ladon", "new", "my-shop").returncode == 0
    assert "1 passed" in run("pytest", "-q", cwd="my-shop").stdout
    scrapyd.deploy("my-shop")
    arguments = json.dumps({"url": shop.serve(0)})
    scrapyd.post(
        "schedule",
        project="my_shop",
        spider="ladon",
        jobid="j",
        plugin_args=arguments,
    )
    assert scrapyd.wait("my_shop", "j")["outcome"] == "finished"
    assert len({item["url"] for item in scrapyd.items("my_shop", "j")}) == 288


THEIR_SETTINGS = """
SPIDER_MODULES = ["theirs.spiders"]
ITEM_PIPELINES = {"theirs.spiders.Stamp": 300}
FEEDS = {"%(name)s.jsonl": {"mode": "overwrite"}}
USER_AGENT = "theirs"
ROBOTSTXT_OBEY = False
AUTOTHROTTLE_ENABLED = False
REMOTE_CONTROL_ENABLED = TELNETCONSOLE_ENABLED = False
"""
THEIR_SPIDERS = """
import scrapy
import ladon_scrapy

class Stamp:
    def process_item(self, item):
        return {"path": getattr(item, "path", None), "stamped": True}

class Plain(scrapy.Spider):
    name = "plain"

    async def start(self):
        settings = self.settings.copy_to_dict() | {"ADDONS": 0, "SPIDER_MODULES": 0}
        print(sorted(map(str, settings.items())))
        yield {}

class Shop(ladon_scrapy.LadonSpider):
    name = "shop"
    plugin = "trees:Tree"
"""
BOTH = """
from scrapy.crawler import AsyncCrawlerProcess
from scrapy.utils.project import get_project_settings
process = AsyncCrawlerProcess(get_project_settings())
process.crawl("ladon", plugin="trees:Tree", plugin_args={"url": %r})
process.crawl("plain")
process.start()
"""


@pytest.mark.slow
def test_the_addon_in_someone_elses_project(site):
    expected = plant(site, 1, 2)
    Path("theirs").mkdir()
    Path("theirs/__init__.py").touch()
    Path("theirs/spiders.py").write_text(THEIR_SPIDERS)
    Path("theirs/settings.py").write_text(THEIR_SETTINGS)
    Path("scrapy.cfg").write_text("[settings]\ndefault = theirs.settings\n")
    env = environment(PYTHONDONTWRITEBYTECODE="1")
    before = run("scrapy", "crawl", "plain", env=env).stdout
    Path("theirs/settings.py").write_text(THEIR_SETTINGS + 'ADDONS = {"ladon_scrapy.Addon": 0}')

    assert run("scrapy", "list", env=env).stdout.split() == ["ladon", "plain", "shop"]
    assert run(sys.executable, "-c", BOTH % site.url, env=env).stdout == before != ""
    assert (
        run(
            "scrapy", "crawl", "shop", "-a", f"plugin_args={json.dumps({'url': site.url})}", env=env
        ).returncode
        == 0
    )

    for feed in ("ladon.jsonl", "shop.jsonl"):
        assert sorted(read_feed(feed), key=str) == [
            {"path": path, "stamped": True} for path in expected
        ]
    assert {hit.headers["User-Agent"] for hit in site.hits} == {"theirs"} and not site.to(
        "/robots.txt"
    )
