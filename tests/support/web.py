"""Small sites for the tests of ``SitePlugin``."""

from collections import Counter
from dataclasses import dataclass
from urllib.parse import urlsplit

from sites import reply

from ladon import HttpClient, HttpClientConfig, PluginRunResult, RunConfig, run_plugin
from ladon_scrapy import SitePlugin


def html(*links, text="", head=""):
    anchors = "".join(f'<a href="{link}">link</a> ' for link in links)
    return f"<html><head>{head}</head><body><nav>{anchors}</nav><main><p>{text}</p></main>"


def page(*links, text="Some text.", head="", headers=None):
    """A route. With an ``ETag`` among its headers it answers conditional requests."""
    headers = {"Content-Type": "text/html", **(headers or {})}

    def route(call):
        if "ETag" in headers and call.headers["If-None-Match"] == headers["ETag"]:
            return call.start(304, {"ETag": headers["ETag"]})
        return reply(html(*links, text=text, head=head), headers=headers)(call)

    return route


def canonical(url):
    return f'<link rel="canonical" href="{url}">'


def sitemap(pages):
    """A route that lists these URLs, each with its ``lastmod`` unless that is ``None``."""
    entries = (
        f"<url><loc>{url}</loc>{f'<lastmod>{day}</lastmod>' if day else ''}</url>"
        for url, day in pages.items()
    )
    return reply(f"<urlset>{''.join(entries)}</urlset>", headers={"Content-Type": "text/xml"})


def serve_names(proxy, routes):
    """Make a site the proxy that answers for these URLs itself, so that no name is looked up."""

    def route(call):
        url = urlsplit(call.path)
        routes.get(f"{url.netloc}{url.path}", reply(status=404))(call)

    proxy.default = route
    return {"proxies": {"http": proxy.url}}


@dataclass
class Crawled:
    rows: list
    result: PluginRunResult

    @property
    def urls(self):
        return sorted(row["url"] for row in self.rows)

    @property
    def paths(self):
        return sorted("/" + url.split("/", 3)[3] for url in self.urls)

    @property
    def errors(self):
        return list(self.result.errors)

    @property
    def report(self):
        return self.result.report


def crawled(url, *, client=None, config=None, **options):
    """Run ``SitePlugin`` in the library, obeying robots.txt. ``client`` has more of its config."""
    rows, fields = [], {"respect_robots_txt": True, **(client or {})}
    with HttpClient(HttpClientConfig(**fields)) as http:
        plugin = SitePlugin(url, **options)
        result = run_plugin(plugin, http, config or RunConfig(), lambda row, _: rows.append(row))
    return Crawled(rows, result)


def gets(site):
    """How often each page was fetched."""
    others = ("robots.txt", "sitemap.xml")
    return Counter(h.target for h in site.hits if h.method == "GET" and not h.path.endswith(others))
