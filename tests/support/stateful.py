"""Random adapters that keep state wherever real ones do, and a site with sessions for them."""

import json
import random
import sqlite3
import time
from http.cookies import SimpleCookie

from sites import reply

from ladon import Expansion, Ref

HABITS = ("attribute", "container", "seen set", "session", "SQLite context", "SQLite seen table")


def serve(site, seed, on_request=lambda: None):
    """Pages need a login. /select/X sets what /shown shows. Listings share some children."""
    jitter = random.Random(seed)

    def route(call):
        on_request()
        time.sleep(jitter.random() / 1000)
        path, jar = call.hit.path, SimpleCookie(call.headers["Cookie"])
        if path == "/login":
            return reply({}, headers={"Set-Cookie": "user=ann; Path=/"})(call)
        if path.startswith("/select/"):
            return reply({}, headers={"Set-Cookie": f"chosen={path[8:]}; Path=/"})(call)
        dice, depth = random.Random(f"{seed} {path}"), len(path.partition("-")[0])
        children = [f"/{'n' * depth}-{n}" for n in dice.sample(range(3 * depth), 3)]
        return reply({name: morsel.value for name, morsel in jar.items()} | {"below": children})(
            call
        )

    site.default = route


class Stateful:
    name = "stateful"

    def __init__(self, url, seed, counts_leaves=False):
        dice = random.Random(seed)
        self.url, self.counts_leaves = url, counts_leaves
        self.habits = {HABITS[seed % len(HABITS)], *dice.sample(HABITS, 3)}
        self.source, self.expanders, self.sink = self, [self] * dice.randint(1, 2), self
        self.n, self.leaves, self.context, self.seen = 0, 0, {}, set()
        self.db = sqlite3.connect("adapter.db", isolation_level=None)
        self.db.executescript(
            "PRAGMA synchronous = OFF; CREATE TABLE IF NOT EXISTS seen (path PRIMARY KEY);"
            "CREATE TABLE IF NOT EXISTS context (id PRIMARY KEY, section)"
        )

    def get(self, client, path):
        return json.loads(client.get(self.url + path).value)

    def discover(self, client):
        self.get(client, "/login")
        return [Ref(path) for path in self.get(client, "/")["below"]]

    def expand(self, ref, client):
        n = self.n
        if "session" in self.habits:
            self.get(client, f"/select{ref.url}")
        paths = self.get(client, ref.url)["below"]
        if "attribute" in self.habits:
            self.n = n + 1
        if "container" in self.habits:
            self.context["section"] = ref.url
        if "SQLite context" in self.habits:
            self.db.execute("REPLACE INTO context VALUES (1, ?)", (ref.url,))
        if "seen set" in self.habits:
            paths = [path for path in paths if path not in self.seen]
            self.seen.update(paths)
        if "SQLite seen table" in self.habits:
            insert = "INSERT OR IGNORE INTO seen VALUES (?)"
            paths = [path for path in paths if self.db.execute(insert, (path,)).rowcount]
        return Expansion(None, [Ref(path, n) for path in paths])

    def consume(self, ref, client):
        before, session = self.leaves, self.get(client, "/shown")
        self.leaves = before + self.counts_leaves
        (stored,) = self.db.execute("SELECT max(section) FROM context").fetchone()
        state = [before, ref.raw, self.n, self.context.get("section"), stored]
        return {"path": ref.url, "state": [*state, session.get("user"), session.get("chosen")]}
