"""Plugins for the tests of workers. Each record says which process made it."""

import json
import logging
import os
import sys
import threading

from scrapy.exceptions import CloseSpider, IgnoreRequest

import ladon
from ladon import Expansion, Ref
from ladon_scrapy import SitemapSource

TICKET = "ticket"


class Web:
    """A page is JSON that names its links and leaves, and says what its call should do."""

    name = "web"

    def __init__(self, url):
        self.url, self.source, self.expanders, self.sink = url, self, [self], self

    def discover(self, client):
        return [Ref(self.url + "/")]

    def page(self, ref, client):
        result = client.get(ref.url)
        if not result.ok:
            raise ladon.LeafUnavailableError(str(result.error))
        data = json.loads(result.value)
        match data.get("do"):
            case "crash":
                os._exit(9)
            case "exit":
                sys.exit(0)
            case "close":
                raise CloseSpider("enough")
            case "log":
                logging.getLogger("web").warning("a word from %s", ref.url)
            case str(name):
                raise getattr(ladon, name, ValueError)(f"asked for {name}")
        return data

    def record(self, ref, **more):
        return {"path": ref.url.removeprefix(self.url), "pid": os.getpid(), **more}

    def expand(self, ref, client):
        data = self.page(ref, client)
        leaves = [
            Ref(self.url + path, key=path, version=data.get("versions", {}).get(path))
            for path in data.get("leaves", ())
        ]
        follow = [Ref(self.url + path) for path in data.get("links", ())]
        return Expansion(None, leaves, follow, [self.record(ref)] if "links" in data else ())

    def consume(self, ref, client):
        data = self.page(ref, client)
        if "rows" in data:
            return (self.record(ref, row=row) for row in data["rows"])
        if "unstorable" in data:
            return {"lock": threading.Lock()}
        return self.record(ref, **data) if data else None


class Pages(Web):
    def __init__(self, url):
        super().__init__(url)
        self.sink = None


class WithSession(Web):
    concurrent = True

    def start_session(self, client):
        client.get(f"{self.url}/login?pid={os.getpid()}")


class Sections(Web):
    """Undeclared: its sink needs what its source and its expander have set up."""

    def __init__(self, url, unsendable=False):
        super().__init__(url)
        self.lock, self.context, self.unsendable = threading.Lock(), {}, unsendable

    def discover(self, client):
        self.token = client.get(self.url + "/login").value.decode()
        return [Ref(f"{self.url}/{name}") for name in "ab"]

    def expand(self, ref, client):
        self.context["section"] = ref.url[-1]
        if self.unsendable and ref.url[-1] == "b":
            self.context["lock"] = self.lock
        return super().expand(ref, client)

    def consume(self, ref, client):
        record = super().consume(ref, client)
        return record | {"section": self.context["section"], "token": self.token}


class IgnoresPrivate:
    def process_request(self, request):
        if "private" in request.url:
            raise IgnoreRequest


class Tickets:
    """A spider middleware that edits requests, and finds its edit again in each response."""

    async def process_spider_output(self, response, result):
        async for element in result:
            if isinstance(element, dict):
                element[TICKET] = response.meta.get(TICKET, lambda: None)()
            elif "private" in element.url:
                continue
            else:
                element.meta[TICKET] = lambda url=element.url: url
                element.headers["X-Ticket"] = "yes"
            yield element


class Recent(Web):
    """The expander reads a sitemap, from the date that the root page names."""

    concurrent = True

    def expand(self, ref, client):
        sitemap = SitemapSource(self.url + "/s.xml", since=self.page(ref, client)["since"])
        return Expansion(None, sitemap.discover(client))
