"""Sites that limit or block their visitors, and plugins for their pages."""

import math
import threading
import time

from sites import reply

from ladon import Expansion, HttpClient, Ref

HTML = {"Content-Type": "text/html"}
CHALLENGE = "<title>Just a moment...</title><script>window._cf_chl_opt = {}</script>"
challenge = reply(CHALLENGE, headers=HTML)
QUICK = {"LADON_CLIENT": {"backoff_base_seconds": 0.01}}
IMPATIENT = QUICK | {"LADON_OUTAGE_PATIENCE": 0.3}


class Careless:
    """Makes a record of whatever a page gives, an error included."""

    name = "careless"
    concurrent = True

    def __init__(self, url, count, headers=None):
        self.source, self.expanders, self.sink = self, [self], self
        self.url, self.count, self.headers = url, count, headers

    def discover(self, client):
        return ["root"]

    def expand(self, ref, client):
        return Expansion(None, [Ref(f"{self.url}/{n}", key=str(n)) for n in range(self.count)])

    def consume(self, ref, client):
        body = client.get(ref.url, headers=self.headers).value
        return {"path": f"/{ref.key}", "text": (body or b"").decode()}


class Paged(Careless):
    """Reads two pages of numbers in one call, and takes any error for the end of the listing."""

    def __init__(self, url):
        super().__init__(url, None)

    def expand(self, ref, client):
        numbers = []
        for page in (1, 2):
            result = client.get(f"{self.url}/page/{page}")
            if not result.ok:
                break
            numbers += result.value.decode().split()
        return Expansion(None, [Ref(f"{self.url}/{n}", key=n) for n in numbers])


class Links:
    """The root's page lists the leaves' URLs."""

    name = "links"
    concurrent = True

    def __init__(self, url):
        self.url, self.source, self.expanders, self.sink = url, self, [self], self

    def discover(self, client):
        return [Ref(self.url)]

    def expand(self, ref, client):
        return Expansion(None, list(map(Ref, client.get(ref.url).value.decode().split())))

    def consume(self, ref, client):
        result = client.get(ref.url)
        if result.error:
            raise result.error
        return {"path": result.value.decode()}


class LinksByOwnClient(Links):
    def consume(self, ref, client):
        with HttpClient() as own:
            return super().consume(ref, own)


def is_whole(records, count):
    """Whether each page has a record, with the text that a site serves by default."""
    return sorted(record["text"] for record in records) == sorted(f"/{n}" for n in range(count))


def from_hit(number, route, site):
    """Serve so many pages as usual, and then answer with ``route``. Returns the usual one."""
    usual = site.default
    site.default = lambda call: (route if len(site.paths) > number else usual)(call)
    return usual


class Quota:
    """A route that serves so many requests in each window, and counts those that it refuses."""

    def __init__(self, size, seconds, headers, status=403):
        self.size, self.seconds, self.headers, self.status = size, seconds, headers, status
        self.refused = self.used = self.ends = 0
        self._lock = threading.Lock()

    def __call__(self, call):
        with self._lock:
            now = time.time()
            if now >= self.ends:
                self.used, self.ends = 0, now + self.seconds
            self.used += 1
            is_refused = self.used > self.size
            self.refused += is_refused
            headers = self.headers(max(self.size - self.used, 0), self.ends, is_refused)
        status, body = (self.status, "slow down") if is_refused else (200, call.hit.path)
        reply(body, status, headers)(call)


def as_github(left, ends, is_refused):
    return {"X-RateLimit-Remaining": left, "X-RateLimit-Reset": math.ceil(ends)}


def as_ietf(left, ends, is_refused):
    return {"RateLimit": f'"default";r={left};t={math.ceil(ends - time.time())}'}


def as_retry_after(left, ends, is_refused):
    return {"Retry-After": math.ceil(ends - time.time())} if is_refused else {}
