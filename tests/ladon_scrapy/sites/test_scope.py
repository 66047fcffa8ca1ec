"""Which pages a crawl reaches."""

import pytest
from sites import redirect, reply
from web import crawled, gets, page, serve_names, sitemap

from ladon import RunConfig


def test_each_page_under_the_path_is_fetched_once(site, other):
    site.routes |= {
        "/docs/": page("a", "a#x", "/docs2/", "../", other / "docs/", "out"),
        "/docs/a": page("b", "../", head="<base href=sub/>"),
        "/docs/sub/b": page(text="<map><area href=c></map><iframe src=d></iframe>"),
        "/docs/sub/c": page(),
        "/docs/sub/d": page(),
    }
    paths = ["/docs/", "/docs/a", "/docs/sub/b", "/docs/sub/c", "/docs/sub/d"]
    assert crawled(site / "docs/", deny="out$").paths == paths
    assert gets(site) == dict.fromkeys(paths, 1) and not other.hits


@pytest.mark.parametrize(
    ("start", "links", "folder"),
    [
        ("/wiki/Main_Page", ["/wiki/Pans", "/wiki/Main_Page?action=edit", "/shop"], "/wiki/"),
        ("/docs/intro", ["setup", "/blog/"], "/docs/"),
        ("/docs/intro/", ["../setup/", "/blog/"], "/docs/"),
        ("/docs", ["/docs/setup", "/blog"], "/docs/"),
        ("/docs/intro", ["intro/more", "setup"], "/docs/intro/"),
        ("/docs/index.html", ["/blog/"], "/docs/"),
        ("/~kim/", ["/~lee/", "/"], "/~kim/"),
    ],
)
def test_a_start_page_with_no_link_under_its_path_stands_for_its_folder(site, start, links, folder):
    site.routes[start] = page(*links)
    assert crawled(site.url + start).report.lines()[0] == f"site: {site.url}{folder}"


@pytest.mark.parametrize(
    ("start", "target", "paths"),
    [
        ("docs", "/docs/", ["/docs/", "/docs/a", "/docs/en/"]),
        ("docs/", "/docs/en/", ["/docs/a", "/docs/en/"]),
        ("latest/", "/docs/en/", ["/docs/en/"]),
        ("", "/docs/en/", ["/docs/a", "/docs/en/", "/top"]),
    ],
)
@pytest.mark.parametrize("how", ["redirect", "meta refresh", "Refresh header"])
def test_the_site_is_where_the_start_url_leads(site, other, start, target, paths, how):
    refresh = f"0; URL='{site.url}{target}'"
    other.routes[f"/{start}"] = {
        "redirect": redirect(site.url + target),
        "meta refresh": page(head=f'<meta http-equiv="Refresh" content="{refresh}">'),
        "Refresh header": page(headers={"Refresh": refresh}),
    }[how]
    site.default = page("/docs/a", "/docs/en/", "/top")
    found = crawled(other / start)
    assert (found.paths, found.errors) == (paths, [])


def test_a_site_that_has_moved_to_another_host_gets_no_credentials(site, other):
    other.routes["/"] = redirect(site.url)
    site.routes |= {"/": page("a", "b.pdf"), "/a": page()}
    assert crawled(other.url, client={"auth": ("ann", "secret")}).paths == ["/", "/a"]
    assert other.to("/")[0].headers["Authorization"]
    assert not any(hit.headers["Authorization"] for hit in site.hits)


def test_an_escaped_link_is_under_the_same_path(site):
    site.routes |= {"/~kim/": page("/%7Ekim/notes.html", "notes.html"), "/~kim/notes.html": page()}
    assert crawled(site / "%7ekim/").paths == ["/~kim/", "/~kim/notes.html"]


def test_a_link_without_www_is_on_a_site_that_redirects_to_it(site):
    client = serve_names(
        site,
        {
            "shop.test/": redirect("http://www.shop.test/"),
            "shop.test/a": redirect("http://www.shop.test/a"),
            "www.shop.test/": page("http://shop.test/a"),
            "www.shop.test/a": page(),
        },
    )
    urls = ["http://www.shop.test/", "http://www.shop.test/a"]
    assert crawled("http://shop.test/", client=client).urls == urls


def test_both_names_serve_and_the_links_say_www(site):
    pages = {"/": page("http://www.shop.test/a", text="Home"), "/a": page("b"), "/b": page()}
    routes = {host + path: pages[path] for path in pages for host in ("shop.test", "www.shop.test")}
    found = crawled("http://shop.test/", client=serve_names(site, routes))
    assert found.urls == [f"http://www.shop.test{path}" for path in pages]
    assert [url for url in gets(site) if "www" not in url] == ["http://shop.test/"]


@pytest.mark.parametrize("subdomains", [False, True])
def test_subdomains_are_left_out_unless_asked_for(site, subdomains):
    routes = {"shop.test/": page("http://blog.shop.test/"), "blog.shop.test/": page()}
    found = crawled("http://shop.test/", client=serve_names(site, routes), subdomains=subdomains)
    assert found.urls == ["http://blog.shop.test/"] * subdomains + ["http://shop.test/"]


def test_a_frameset_has_no_record_and_its_frames_do(site):
    frames = "<html><frameset cols=*,*><frame src=menu><frame src=body></frameset>"
    site.routes |= {"/": reply(frames), "/menu": page("more"), "/body": page(), "/more": page()}
    assert crawled(site.url).paths == ["/body", "/menu", "/more"]


@pytest.mark.parametrize(
    ("head", "text", "paths"),
    [
        ("<meta http-equiv=refresh content='3;url=new'>", "Moved.", ["/", "/new"]),
        ("<meta http-equiv=refresh content='0;url=new'>", "Text. " * 80, ["/", "/a", "/new"]),
        ("<meta http-equiv=refresh content='900;url=new'>", "Short.", ["/", "/a", "/new"]),
        ("<meta http-equiv=refresh content='5;url=a'>", "Live scores.", ["/", "/a"]),
        ("<noscript><meta http-equiv=refresh content='0;url=new'></noscript>", "Hi", ["/", "/a"]),
    ],
)
def test_only_a_page_that_is_nothing_but_a_refresh_has_no_record(site, head, text, paths):
    site.routes |= {"/": page("a"), "/a": page(head=head, text=text), "/new": page()}
    assert crawled(site.url).paths == paths


@pytest.fixture
def tagged(site):
    site.routes |= {
        "/robots.txt": reply("User-agent: *\nDisallow: /private"),
        "/": page(
            *("hidden", "header", "closed", "for-others", "private", "both"),
            text="<a rel='NoFollow noopener' href='/cart?add=1'>Buy</a><a rel=nofollow href=both>",
        ),
        "/hidden": page("behind-hidden", head="<meta name=ROBOTS content='NOINDEX, follow'>"),
        "/header": page("behind-header", headers={"X-Robots-Tag": "max-snippet: 5, none"}),
        "/closed": page("behind-closed", head="<meta name=robots content=nofollow>"),
        "/for-others": page(headers={"X-Robots-Tag": "otherbot: noarchive, noindex"}),
    }
    site.default = page()
    return site


def test_noindex_and_nofollow_are_obeyed_and_counted(tagged):
    found = crawled(tagged.url)
    assert found.paths == ["/", "/behind-hidden", "/both", "/closed", "/for-others"]
    assert found.report.lines()[-1] == (
        "excluded: 1 page by robots.txt, 2 pages by noindex, 3 links by nofollow"
    )
    assert not tagged.to("/cart")


def test_they_are_not_obeyed_if_robots_txt_is_not(tagged):
    assert len(crawled(tagged.url, client={"respect_robots_txt": False}).paths) == 11


@pytest.mark.parametrize("where", ["/sitemap.xml", "/docs/sitemap.xml", "/named.xml"])
def test_pages_that_only_the_sitemap_lists_are_saved(site, where):
    listed = [site / name for name in ("docs/alone?utm_source=map", "docs/a", "blog/")]
    site.routes |= {"/docs/": page("a"), "/docs/a": page(), "/docs/alone": page()}
    site.routes[where] = sitemap(dict.fromkeys(listed))
    if where == "/named.xml":
        site.routes["/robots.txt"] = reply("Sitemap: /named.xml")
    assert crawled(site / "docs/").paths == ["/docs/", "/docs/a", "/docs/alone"]
    assert crawled(site / "docs/", sitemap=False).paths == ["/docs/", "/docs/a"]


def test_a_sitemap_on_another_host_is_read_without_the_credentials(site, other):
    site.routes |= {"/robots.txt": reply(f"Sitemap: {other / 'map'}"), "/": page(), "/a": page()}
    other.routes["/map"] = sitemap({site / "a": None})
    secrets = {"auth": ("ann", "secret"), "default_headers": {"X-Key": "secret"}}
    found = crawled(site.url, client=secrets | {"default_params": {"key": "secret"}})
    [asked] = other.to("/map")
    assert found.paths == ["/", "/a"] and site.to("/a")[0].headers["Authorization"]
    assert "secret" not in f"{asked.target}{asked.headers}" and not asked.headers["Authorization"]


@pytest.mark.parametrize("answer", [page(), reply(b""), reply(status=403), redirect("sitemap.xml")])
def test_a_site_needs_no_sitemap(site, answer):
    site.routes |= {"/": page(), "/sitemap.xml": answer}
    assert crawled(site.url).errors == []


@pytest.mark.parametrize("answer", [reply(status=500), reply("<urlset><url>")])
def test_an_unreadable_sitemap_is_one_failure_and_the_links_are_followed(site, answer):
    site.routes |= {"/": page("a"), "/a": page(), "/sitemap.xml": answer}
    found = crawled(site.url)
    [error] = found.errors
    assert found.paths == ["/", "/a"] and f"cannot read the sitemap {site / 'sitemap.xml'}" in error


def test_max_depth_counts_links_and_neither_redirects_nor_the_sitemap(site):
    site.routes |= {
        "/start": redirect("/"),
        "/": page("old", "b/index.html"),
        "/old": redirect("/a"),
        "/a": page("deep"),
        "/b/index.html": page(text="B"),
        "/b/": page(text="B"),
        "/sitemap.xml": sitemap({site / "deep": None}),
        "/deep": page(),
    }
    assert crawled(site / "start", config=RunConfig(max_depth=1)).paths == ["/", "/a", "/b/"]


def test_each_of_several_sites_has_its_own_scope_and_a_dead_one_is_one_failure(site, other):
    site.routes |= {"/a/": page("1", "/b/", other / "x/2"), "/a/1": page(), "/b/": page()}
    other.routes |= {"/x/": page("1"), "/x/1": page(), "/moved": redirect(site / "a/")}
    starts = [site / "gone/", site / "a/", other / "x/", other / "moved", site / "a/", "no site"]
    found = crawled(starts)
    assert found.urls == sorted([site / "a/", site / "a/1", other / "x/", other / "x/1"])
    assert [error.split("': ")[1] for error in found.errors] == [
        f"HTTP 404 from {site / 'gone/'}",
        "url must be like https://example.com/docs/, got 'no site'",
    ]
