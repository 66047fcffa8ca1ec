"""Adapters for a table of Datasette, whose JSON pages are linked by a cursor."""

from ladon import Expansion, Ref
from ladon_scrapy import Page


class Rows:
    """Each page gives its rows as records."""

    name = "rows"
    concurrent = True

    def __init__(self, url):
        self.url, self.source, self.expanders = url, self, [self]

    def discover(self, client):
        return [Ref(f"{self.url}/books/books.json?_shape=objects&_size=20&_nosuggest=1")]

    def expand(self, ref, client):
        data = Page(client.get(ref.url)).json()
        follow = [Ref(data["next_url"])] if data["next"] else []
        return self.expansion(data["rows"], follow)

    def expansion(self, rows, follow):
        return Expansion(None, follow=follow, records=rows)


class Leaves(Rows):
    """Each row is a leaf, which the sink fetches by itself."""

    def __init__(self, url):
        super().__init__(url)
        self.sink = self

    def expansion(self, rows, follow):
        leaves = [Ref(f"{self.url}/books/books/{row['id']}.json?_shape=objects") for row in rows]
        return Expansion(None, leaves, follow=follow)

    def consume(self, ref, client):
        return Page(client.get(ref.url)).json()["rows"][0]
