"""A shop that is a single-page app, on Debian's Vue (libjs-vue), as files for nginx to serve.

Its start page lists the items in an endless scroll. Each item's page links to ten others.
"""

import json
from pathlib import Path

from nginx import Nginx

from ladon import Expansion, Ref, Render
from ladon_scrapy import Page

VUE = Path("/usr/share/javascript/vue/vue.js")
PER_LIST = 10

_SHELL = """<!doctype html>
<html lang="en"><head><meta charset="utf-8"><title>Shop</title>
<link rel="stylesheet" href="/static/shop.css"></head>
<body><noscript>You need to enable JavaScript to run this app.</noscript><div id="app"></div>
<script src="/static/bundle.js"></script></body></html>
"""
_STYLE = "li { height: 120px } img { width: 200px; height: 150px } footer { height: 900px }"
_APP = """
Vue.config.productionTip = Vue.config.devtools = false;
const load = async (path) => (await fetch(`/api/${path}.json`)).json();
const route = () => (PREFIX ? location.hash.slice(1) : location.pathname) || "/";

Vue.component("item-link", {
  props: ["id"],
  template: `<a :href="'${PREFIX}/item/' + id"
    @click.prevent="$root.go($el.href)">See {{ id }}</a>`,
});
const List = {
  data: () => ({ ids: [], next: 0, busy: false }),
  template: `<main><h1>All items</h1><ul><li v-for="id in ids"><item-link :id="id"/></li></ul>
    <div ref="end">&nbsp;</div><footer>The shop</footer></main>`,
  mounted() {
    new IntersectionObserver((seen) => seen.some((each) => each.isIntersecting) && this.more())
      .observe(this.$refs.end);
  },
  methods: {
    async more() {
      if (this.busy || this.next === null) return;
      this.busy = true;
      const list = await load(`lists/${this.next}`);
      Object.assign(this, { ids: [...this.ids, ...list.ids], next: list.next, busy: false });
    },
  },
};
const Item = {
  props: ["id"],
  data: () => ({ item: null }),
  template: `<main v-if="item"><h1>{{ item.name }}</h1><p class="price">{{ item.price }}</p>
    <img v-for="n in 6" :src="'/photos/' + id + '-' + n + '.png'">
    <p v-for="line in item.text">{{ line }}</p>
    <nav><item-link v-for="other in item.related" :key="other" :id="other"/></nav></main>
    <p v-else>Loading...</p>`,
  async created() {
    this.item = await load(`items/${this.id}`);
  },
};
new Vue({
  el: "#app",
  data: { path: route() },
  created() {
    addEventListener("popstate", () => (this.path = route()));
  },
  methods: {
    go(url) {
      history.pushState(null, "", url);
      this.path = route();
    },
  },
  render(h) {
    const id = this.path.split("/item/")[1];
    return id ? h(Item, { key: id, props: { id } }) : h(List);
  },
});
"""


class Shop:
    """With ``hash_routes`` its pages are ``/#/item/7``, and otherwise ``/item/7``."""

    def __init__(self, folder, items, *, hash_routes=False, related=False):
        self.folder, self.items = Path(folder), items
        self._prefix = "#" if hash_routes else ""
        self._has_related = related
        self._write("index.html", _SHELL)
        self._write("static/shop.css", _STYLE)
        app = f"const PREFIX = {json.dumps(self._prefix)};{_APP}"
        self._write("static/bundle.js", f"{VUE.read_text()}\n{app}")
        for start in range(0, items, PER_LIST):
            number, end = start // PER_LIST, min(start + PER_LIST, items)
            listed = {"ids": list(range(start, end)), "next": number + 1 if end < items else None}
            self._write(f"api/lists/{number}.json", json.dumps(listed))
        for number in range(items):
            self.set_price(number, 9.5)

    def set_price(self, number, price):
        related = range(10 * number + 1, min(10 * number + 11, self.items))
        item = {
            "name": f"item {number}",
            "price": price,
            "text": [f"Fact {n} about item {number}, in a sentence or so." for n in range(20)],
            "related": list(related) if self._has_related else [],
        }
        self._write(f"api/items/{number}.json", json.dumps(item))

    def url_of(self, nginx, number):
        return f"{nginx.url}/{'#/' if self._prefix else ''}item/{number}"

    def server(self):
        return Nginx(
            self.folder,
            http="types { text/css css; text/javascript js; }",
            server="""
                location / { try_files $uri /index.html; }
                location /api/ { }
                location /static/ { expires 1h; }
                location /photos/ { empty_gif; }
            """,
        )

    def _write(self, name, text):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)


class ShopPlugin:
    """The list, scrolled to its end, and then each item."""

    name = "shop"
    concurrent = True

    def __init__(self, url):
        self.url, self.source, self.expanders, self.sink = url, self, [self], self

    def discover(self, client):
        return [Ref(self.url)]

    def expand(self, ref, client):
        page = Page(client.get(ref.url, render=Render(scroll=50)))
        return Expansion(None, [Ref(link) for link in page.links("li a")])

    def consume(self, ref, client):
        return Page(client.get(ref.url, render=True)).extract(name="h1", price=".price")
