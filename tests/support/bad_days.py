"""Small sites and adapters for the tests of updates."""

import json
import time
import zlib
from urllib.parse import parse_qs, urlsplit

from running import crawl
from sites import reply

import ladon
from ladon import Expansion, LeafUnavailableError, Ref, read_job
from ladon.jobs.reader import JobReader

JOB = {"JOBDIR": "job", "RETRY_TIMES": 0, "ROBOTSTXT_OBEY": False}


def serve(site, pages):
    """Each path's value as JSON, with an ETag. A number is a status, and any other path a 404."""

    def route(call):
        page = pages.get(call.hit.path, 404)
        if isinstance(page, int):
            return reply(status=page)(call)
        tag = f'"{zlib.crc32(json.dumps(page).encode())}"'
        if call.headers["If-None-Match"] == tag:
            return reply(status=304)(call)
        return reply(page, headers={"ETag": tag})(call)

    site.default = route
    return pages


def shop(site, names):
    """One listing with a leaf for each name."""
    leaves = {f"/{name}": {"name": name} for name in names}
    return serve(site, {"/": {"roots": ["/list"]}, "/list": {"leaves": list(leaves)}, **leaves})


class Pages:
    """A page may have ``leaves``, ``versions`` of those, pages to ``follow``, and ``rows``."""

    name = "pages"
    concurrent = True

    def __init__(self, url, **declarations):
        self.url, self.parsed = url, []
        self.source, self.expanders, self.sink = self, [self], self
        vars(self).update(declarations)

    def get(self, client, url):
        result = client.get(url)
        if not result.ok or result.meta["status_code"] != 200:
            raise LeafUnavailableError(url)
        self.parsed.append(url.removeprefix(self.url))
        return json.loads(result.value)

    def discover(self, client):
        return [Ref(self.url + path) for path in self.get(client, self.url + "/")["roots"]]

    def expand(self, ref, client):
        page = self.get(client, ref.url)

        def refs(name):
            versions = page.get("versions", {})
            return [Ref(self.url + path, version=versions.get(path)) for path in page.get(name, ())]

        return Expansion(page.get("record"), refs("leaves"), refs("follow"), page.get("rows", ()))

    def consume(self, ref, client):
        return self.get(client, ref.url)


class Api:
    """Its items have the time of their last change, and ``?since=`` leaves the others out."""

    def __init__(self, site):
        self.items, self.asked, self.is_down = {}, [], False
        site.default = self.route

    def set(self, **prices):
        self.items |= {name: (price, time.time()) for name, price in prices.items()}

    def route(self, call):
        query = parse_qs(urlsplit(call.hit.target).query)
        since, page = float(query["since"][0]), int(query["page"][0])
        self.asked += [since] * (page == 0)
        found = [{"name": n, "price": p} for n, (p, at) in self.items.items() if at >= since]
        if self.is_down and page:
            return reply(status=500)(call)
        return reply([found[2 * page : 2 * page + 2], len(found) > 2 * page + 2])(call)


class Sync:
    name = "sync"
    concurrent = incremental = True

    def __init__(self, url, record_key="name"):
        self.url, self.record_key = url, record_key
        self.source, self.expanders = self, [self]

    def discover(self, client):
        return [Ref(self.url, 0, key=0)]

    def expand(self, ref, client):
        since = ladon.last_update()
        params = {"since": since.timestamp() if since else 0, "page": ref.raw}
        found, has_more = json.loads(client.get(ref.url, params=params).value)
        follow = [Ref(self.url, ref.raw + 1, key=ref.raw + 1)] if has_more else []
        return Expansion(None, follow=follow, records=found)


def update(plugin, settings=None, **options):
    return crawl(plugin, JOB | (settings or {}), **{"update": True} | options)


def names(records=None):
    """Of these records, or else of the job's."""
    records = read_job("job") if records is None else records
    return sorted(str(record["name"]) for record in records)


def changes(**options):
    with JobReader("job", **options) as job:
        return sorted((row["change"], *row["record"].values()) for row in job.changes())
