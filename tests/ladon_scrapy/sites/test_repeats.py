"""A page with several URLs is saved once, and links that lead on for ever end."""

import itertools

import pytest
from sites import redirect, reply, reset
from web import canonical, crawled, gets, page, serve_names


def test_tracking_parameters_make_no_new_page(site):
    site.routes |= {"/": page("a?utm_source=1", "a?fbclid=2", "a?n=2&utm_term=3"), "/a": page()}
    assert crawled(site / "?gclid=4").paths == ["/", "/a", "/a?n=2"]


def test_a_new_session_id_in_each_answer_makes_no_new_page(site):
    sessions = itertools.count()

    def with_session(call):
        session = next(sessions)
        page(f"/a?PHPSESSID={session}", f"/b;jsessionid={session}", "/index.php")(call)

    site.routes |= dict.fromkeys(["/", "/index.php", "/a", "/b"], with_session)
    assert crawled(site.url).paths == ["/", "/a", "/b"]


def test_a_page_that_redirects_to_its_session_is_saved_without_it(site):
    def needs_session(call):
        (page() if "?" in call.path else redirect("/a?PHPSESSID=1"))(call)

    site.routes |= {"/": page("a"), "/a": needs_session}
    assert crawled(site.url).paths == ["/", "/a"]


@pytest.mark.parametrize("start", ["", "index.html"])
def test_a_folder_and_its_index_file_are_one_page(site, start):
    home = page("index.html", "./", "a", text="See <a href='#more'>below</a> and <a href=a>A</a>.")
    site.routes |= {"/": home, "/index.html": home, "/a": page()}
    found = crawled(site / start)
    assert (found.paths, found.report.pages["repeats"]) == (["/", "/a"], 1)


@pytest.mark.parametrize(
    "folder", [reply(status=403), redirect("/a/index.html"), reply(status=500)]
)
def test_an_index_file_is_kept_if_its_folder_serves_nothing_of_its_own(site, folder):
    site.routes |= {"/": page("a/index.html"), "/a/index.html": page("b"), "/a/b": page()}
    site.routes["/a/"] = folder
    found = crawled(site.url)
    assert (found.paths, found.errors) == (["/", "/a/b", "/a/index.html"], [])


def test_an_index_file_fails_if_its_folder_cannot_be_asked(site):
    site.routes |= {"/": page("a/index.html"), "/a/index.html": page(), "/a/": reset}
    found = crawled(site.url)
    assert (found.paths, len(found.errors)) == (["/"], 1)


def test_aliases_give_way_to_their_canonical_url(site):
    article = page(text="Pans", head=canonical("/wiki/Frying_pan"))
    site.routes |= dict.fromkeys(["/wiki/Pan", "/wiki/Skillet", "/wiki/Frying_pan"], article)
    site.routes["/wiki/"] = page("Pan", "Skillet")
    assert crawled(site / "wiki/").paths == ["/wiki/", "/wiki/Frying_pan"]


@pytest.mark.parametrize("options", [{}, {"fields": {"title": "title"}}])
def test_different_content_is_never_dropped_for_a_canonical_link(site, options):
    for path, following in [("/", "2"), ("/2", "3"), ("/3", "2")]:
        site.routes[path] = page(following, text=f"Page {path}", head=canonical("/"))
    assert crawled(site.url, **options).paths == ["/", "/2", "/3"]


@pytest.mark.parametrize(
    "target",
    [reply(status=404), page(head="<meta name=robots content=noindex>"), redirect("/a")],
    ids=["dead", "noindex", "redirects back"],
)
def test_a_page_is_kept_if_its_canonical_url_gives_no_record(site, target):
    site.routes |= {"/": page("a"), "/a": page(head=canonical("/b")), "/b": target}
    assert crawled(site.url).paths == ["/", "/a"]


def test_of_pages_that_name_each_other_as_canonical_one_is_kept(site):
    site.routes["/"] = page("ccc", "tail")
    for path, target in [("/a", "/bb"), ("/bb", "/ccc"), ("/ccc", "/a"), ("/tail", "/bb")]:
        site.routes[path] = page(text="Same", head=canonical(target))
    assert crawled(site.url).paths == ["/", "/a"]


def test_a_twin_on_www_is_dropped_only_if_it_is_equal(site):
    routes = {
        "shop.test/": page("a", "b", "c", "http://www.shop.test/a", "http://www.shop.test/b"),
        "shop.test/a": page("c", text="A"),
        "www.shop.test/a": page("c", text="A"),
        "shop.test/b": page(text="B"),
        "www.shop.test/b": page(text="Another B"),
        "shop.test/c": page(),
    }
    found = crawled("http://shop.test/", client=serve_names(site, routes))
    assert [url for url in found.urls if "www" in url] == ["http://www.shop.test/b"]
    assert len(found.urls) == 5 and "http://www.shop.test/c" not in gets(site)


@pytest.mark.parametrize("links", [["shop/"], ["shop/", "blog/", "help/faq.html", "about.html"]])
def test_a_home_page_that_answers_every_path_is_saved_once(site, links):
    site.default = page(*links, text="Welcome to <a href='shop/'>our shop</a>.")
    expected = ["/", "/about.html"] if "about.html" in links else ["/"]
    assert crawled(site.url).paths == expected


@pytest.mark.parametrize("links", [["shop/"], ["a/", "b/", "c/x.html"]])
def test_relative_links_end_even_if_each_answer_differs(site, links):
    site.default = lambda call: page(*links, text=f"Nothing at {call.path}")(call)
    found = crawled(site.url)
    assert len(found.paths) == sum(len(links) ** depth for depth in range(4))
    assert "for a path that repeats itself" in found.report.lines()[-1]
