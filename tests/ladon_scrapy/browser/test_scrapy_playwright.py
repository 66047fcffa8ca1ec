"""scrapy-playwright, which projects used before ``render``."""

import json
import shutil
import sys
from pathlib import Path

import pytest
from running import read_feed, run
from scripted import page
from sites import in_turn, reply

pytestmark = pytest.mark.slow

HANDLER = "scrapy_playwright.handler.ScrapyPlaywrightDownloadHandler"
SETTINGS = {
    "DOWNLOAD_HANDLERS": {"http": HANDLER, "https": HANDLER},
    "PLAYWRIGHT_LAUNCH_OPTIONS": {
        "executable_path": shutil.which("chromium"),
        "args": ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    },
}
PLUGIN = """
from trees import Listed
from ladon_scrapy import Page

def consume(ref, client):
    return Page(client.get(ref, meta={{"playwright": True}})).extract(text="#app")

plugin = Listed(["{url}"], consume)
"""


def test_an_update_sends_its_browser_no_conditional_request(site):
    site.routes["/"] = page("show(word)", "<script src=/word.js></script>", {"ETag": '"shell"'})
    site.routes["/word.js"] = in_turn(reply("word = 'old'"), reply("word = 'new'"))
    Path("rendered.py").write_text(PLUGIN.format(url=site.url))
    command = ["ladon", "run", "--plugin", "rendered:plugin", "--job", "job", "-O", "out.jsonl"]
    for name, value in SETTINGS.items():
        command += ["-s", f"{name}={json.dumps(value)}"]
    for more, text in [((), "old"), (("--update",), "new")]:
        result = run(*command, *more)
        assert (result.returncode, read_feed("out.jsonl")) == (0, [{"text": text}]), result.stderr
    assert not any("If-None-Match" in hit.headers for hit in site.hits)


def test_a_client_that_cannot_run_its_handler_says_what_to_use(site):
    program = f"""
from ladon import HttpClient
with HttpClient(settings={SETTINGS}) as client:
    client.get("{site.url}", meta={{"playwright": True}})
"""
    result = run(sys.executable, "-c", program)
    assert "render=True" in result.stderr.splitlines()[-1], result.stderr
