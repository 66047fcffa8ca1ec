import random
from pathlib import Path

import pytest
from running import read_feed, run
from scripted import HTML
from sites import reply

from ladon_scrapy.downloader.shells import is_script_shell

SCRIPT = '<script src="/app.js"></script>'
PROSE = "<p>" + "A sentence of the page's own. " * 10 + "</p>"
MANUALS = ["/usr/share/doc/python3.11/html", "/usr/share/doc/postgresql-doc-15/html"]


@pytest.mark.parametrize(
    "html",
    [
        f'<noscript>You need to enable JavaScript.</noscript><div id="root"></div>{SCRIPT}',
        '<head><title>Vite</title><script type="module" src="/a.js"></script></head><div id=app>',
        f"<app-root>Loading…</app-root>{SCRIPT}",
        f'<div id="app"><img src="logo.svg">Chargement...</div>{SCRIPT}',
        f'<nav><a href="#!/">Home</a></nav><div ng-view></div><footer>2026</footer>{SCRIPT}',
        f'<DIV CLASS="own"></DIV>{SCRIPT.upper()}',
        f"<div></div><script>document.write({PROSE!r})</script><style>{PROSE}</style>",
        f"<!-- {PROSE} --><template>{PROSE}</template><svg><text>{'a' * 300}</text></svg>{SCRIPT}",
    ],
)
def test_a_shell(html):
    assert is_script_shell(html.encode())


@pytest.mark.parametrize(
    "html",
    [
        "",
        '<div id="root"></div>',
        f"<h1>Hello</h1>{SCRIPT}",
        f'<div id="app"><h1>Rendered on the server</h1></div>{SCRIPT}',
        f'{PROSE}<div id="app"></div>{SCRIPT}',
        f'<img src="photo.jpg">{SCRIPT}',
        f'<meta http-equiv="Refresh" content="0; url=/new">{SCRIPT}',
        f'{SCRIPT}<frameset><frame src="/menu"></frameset>',
        '<script type="application/ld+json">{}</script>',
    ],
)
def test_no_shell(html):
    assert not is_script_shell(html.encode())


LINKS = "".join(f'<li><a href="/{n}">Department {n}</a></li>' for n in range(40))
FRAMES = [
    f"<header><h1>Shop</h1><nav>{LINKS}</nav><input></header>%s<footer>{PROSE}</footer>{SCRIPT}",
    f"<HEADER>{LINKS}</HEADER>%s<ASIDE>{PROSE}</ASIDE>{SCRIPT}",
    f'<div class="top"><ul>{LINKS}</ul></div>%s<div id="siteFooter">{PROSE}</div>{SCRIPT}',
    f'<div class="has-sidebar"><nav>{LINKS}</nav>%s<p class="cookies">{PROSE[3:]}</div>{SCRIPT}',
]


@pytest.mark.parametrize(
    "middle",
    [
        '<div id="app"></div>',
        "<div class=wide id=root>\n<!-- here --></div>",
        "<main></main>",
        '<main class="a"><div><div class="spinner"></div></div></main>',
        "<main><p>Loading…</p></main>",
        "<main><noscript>Please turn on your scripts.</noscript></main>",
        '<div role="main"></div>',
        '<main><h1>Pans</h1><div id="app"></div></main>',
        "<app-root></app-root>",
    ],
)
def test_an_empty_middle_between_a_menu_and_a_footer_is_a_shell(middle):
    assert [is_script_shell((frame % middle).encode()) for frame in FRAMES] == [True] * 4


@pytest.mark.parametrize("middle", ['<div id="catalogue"></div>', "<shop-list></shop-list>"])
def test_any_empty_element_counts_if_all_else_is_marked_as_menu_or_footer(middle):
    assert is_script_shell((FRAMES[0] % middle).encode())


@pytest.mark.parametrize(
    "middle",
    [
        "",
        "<main><h1>Contact</h1><p>Write to us.</p></main>",
        '<main><h1>JavaScript tips</h1><a href="/1">One</a></main>',
        '<main><img src="photo.jpg"></main>',
        '<main><form><input name="user"></form></main>',
        '<main><h1>Pan</h1><p>9.50</p></main><div id="root"></div>',
        f'<main><ul>{LINKS}</ul><div id="app"></div></main>',
        f"<main></main>{PROSE}",
        f'<article><header>{PROSE}</header></article><div id="app"></div>',
        '<h1>Pan</h1><div id="reviews"></div>',
        '<img src="photo.jpg"><div id="lightbox"></div>',
        '<div class="clear"></div>',
    ],
)
def test_a_middle_with_content_is_no_shell(middle):
    assert [is_script_shell((frame % middle).encode()) for frame in FRAMES] == [False] * 4


def test_a_page_of_prose_is_not_parsed_though_it_has_an_empty_element(monkeypatch):
    monkeypatch.setattr("turbohtml.parse", None)
    middle = f'<div id="app"></div><main>{PROSE * 8}</main>'
    assert [is_script_shell((frame % middle).encode()) for frame in FRAMES] == [False] * 4


def test_a_page_with_prose_is_no_shell_whatever_is_around_it():
    pieces = [
        SCRIPT,
        "<div id=app></div>",
        "<!-- a -->",
        "<style>a{}</style>",
        "<p>",
        "\0",
        "<br/>",
    ]
    rng = random.Random(1)
    for _ in range(200):
        before, after = ("".join(rng.choices(pieces, k=6)) for _ in range(2))
        assert not is_script_shell(f"{before}{PROSE}{after}".encode())


@pytest.mark.parametrize("opening", ["<", "<!--", "<script", "<script>", "<svg><", "<a ", " "])
def test_a_large_broken_page_is_judged(opening):
    assert is_script_shell(f"{SCRIPT}{opening * 100_000}".encode()) is (opening != "<")


@pytest.mark.slow
def test_ladon_crawl_renders_the_middle_unasked(site):
    fill = "<script>document.querySelector('main').innerHTML = '<h1>Pan</h1>'</script>"
    site.routes["/"] = reply(FRAMES[0] % "<main></main>" + fill, headers=HTML)
    site.routes["/app.js"] = reply("")
    result = run("ladon", "crawl", site.url, "--max-depth", "0", "-O", "out.jsonl")
    assert result.returncode == 0, result.stderr
    assert [row["markdown"] for row in read_feed("out.jsonl")] == ["# Pan"]


@pytest.mark.slow
@pytest.mark.parametrize("manual", MANUALS)
def test_no_page_of_a_manual_is_a_shell(manual):
    pages = list(Path(manual).rglob("*.html"))
    assert len(pages) > 500
    assert [page for page in pages if is_script_shell(page.read_bytes())] == []
