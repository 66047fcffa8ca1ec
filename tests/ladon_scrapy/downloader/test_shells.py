import random
from pathlib import Path

import pytest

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
@pytest.mark.parametrize("manual", MANUALS)
def test_no_page_of_a_manual_is_a_shell(manual):
    pages = list(Path(manual).rglob("*.html"))
    assert len(pages) > 500
    assert [page for page in pages if is_script_shell(page.read_bytes())] == []
