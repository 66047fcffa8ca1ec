"""The shop as an adapter, and as a plain script: rendered_adapter.py URL TABS OUT."""

import json
import shutil
import sys

from ladon import Expansion, HttpClient, Ref, RunConfig, run_plugin
from ladon_scrapy import Page


class Shop:
    name = "shop"
    concurrent = True

    def __init__(self, url):
        self.url, self.source, self.expanders = url, self, [self]

    def discover(self, client):
        return [Ref(self.url)]

    def expand(self, ref, client):
        page = Page(client.get(ref.url, render=True))
        record = {"url": ref.url, **page.extract(name="h1", price=".price")}
        return Expansion(None, follow=[Ref(link) for link in page.links()], records=[record])


if __name__ == "__main__":
    url, tabs, out = sys.argv[1:]
    settings = {"LADON_BROWSER": shutil.which("chromium"), "LADON_BROWSER_TABS": tabs}
    with HttpClient(settings=settings) as client, open(out, "w") as file:
        config = RunConfig(sync_concurrency=2 * int(tabs))
        run_plugin(Shop(url), client, config, lambda row, _: print(json.dumps(row), file=file))
