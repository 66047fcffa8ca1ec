"""What ``ladon try`` fetches, and when it fails."""

import json
from pathlib import Path

import pytest
from running import run
from sites import redirect, reply

PLUGIN = """
import sys
from ladon import Expansion, Ref
from ladon_scrapy import Page

class Plugin:
    name = "pages"

    def __init__(self, url, exit_in=None):
        self.url, self.exit_in = url, exit_in
        self.source, self.expanders, self.sink = self, [self], self
        self.reach("constructor")

    def reach(self, place):
        if place == self.exit_in:
            sys.exit(0)

    def discover(self, client):
        return [Ref(self.url)]

    def expand(self, ref, client):
        page = Page(client.get(ref.url))
        leaves, further = page.links("a.leaf"), page.links("a.more")
        return Expansion(None, list(map(Ref, leaves)), follow=list(map(Ref, further)))

    def consume(self, ref, client):
        self.reach("sink")
        yield from Page(client.get(ref.url)).extract(rows=["p::text"])["rows"]
"""


def page(leaves=(), more=(), text=""):
    links = [f'<a class="leaf" href="{path}">x</a>' for path in leaves]
    links += [f'<a class="more" href="{path}">x</a>' for path in more]
    return reply(f"<div>{''.join(links)}{text}</div>", headers={"Content-Type": "text/html"})


@pytest.fixture
def trial(site):
    Path("pages.py").write_text(PLUGIN)
    site.routes["/leaf"] = page(text="<p>found</p>")

    def start(*flags, **arguments):
        given = json.dumps({"url": site / "0", **arguments})
        return run("ladon", "try", "--plugin", "pages.py:Plugin", "--plugin-args", given, *flags)

    return start


def test_it_stops_at_the_first_page_with_refs_and_goes_back_from_a_dead_end(site, trial):
    site.routes |= {
        "/0": page(more=["/about", "/1"]),
        "/about": page(more=["/0"]),
        "/1": page(["/leaf"], more=["/2"]),
    }
    result = trial()
    assert result.returncode == 0 and result.stdout.endswith("record: 'found'\n")
    assert site.paths == ["/0", "/about", "/1", "/leaf"]


@pytest.mark.parametrize(("pages", "complaint"), [(1, "no refs, so"), (50, "in 10 pages")])
def test_it_fails_when_it_finds_no_refs(site, trial, pages, complaint):
    site.routes |= {f"/{n}": page(more=[f"/{(n + 1) % pages}"]) for n in range(pages)}
    result = trial()
    assert result.returncode == 1 and complaint in result.stdout
    assert len(site.paths) == min(pages, 10)


@pytest.mark.parametrize("place", ["constructor", "sink"])
def test_a_plugin_that_exits_with_0_has_failed(site, trial, place):
    site.routes["/0"] = page(["/leaf"])
    result = trial(exit_in=place)
    assert result.returncode == 1 and "SystemExit: 0" in result.stdout


def test_a_given_ref_has_a_url_and_a_redirect_and_a_dropped_leaf_are_shown(site, trial):
    site.routes |= {"/old": redirect("/new"), "/new": page(["/empty"]), "/empty": page()}
    shown = trial("--ref", site / "old").stdout
    assert f"GET {site.url}/old -> {site.url}/new -> 200" in shown
    assert f"GET {site.url}/empty -> 200" in shown and "would drop this leaf" in shown


def test_it_names_the_add_ons_that_it_runs_without(site, trial):
    site.routes["/0"] = page(["/leaf"])
    result = trial("-s", 'ADDONS={"mine.Addon": 0}')
    assert result.returncode == 0 and "without add-ons: mine.Addon" in result.stderr


@pytest.mark.parametrize(
    ("markup", "notes"), [("<p>a <b>bold</b> one</p><p><i>b</i></p>", 1), ("<p>a<br>b</p>", 0)]
)
def test_it_says_when_text_drops_part_of_an_elements_text(site, trial, markup, notes):
    site.routes["/leaf"] = page(text=markup)
    result = trial("--stage", "sink", "--ref", site / "leaf")
    assert result.returncode == 0
    assert result.stdout.count("note: 'p::text' drops part of the text 'a bold one'") == notes
    assert result.stdout.count("note:") == notes
